/* A state in a file. Its parts are a header, the ids, the images' tags, the recurrent state, the
 * logits if they are known or else a suspended step, and each cache's pages. After every part comes
 * a CRC-32C of all parts so far, so a reader may stop early. */
#ifndef WEIR_PREFIX_SNAPSHOT_FILE_H
#define WEIR_PREFIX_SNAPSHOT_FILE_H

#include "engine/model.h"
#include "os/file.h"
#include "pass/state.h"
#include "pass/suspension.h"

/* Raise it with any change to what a forward pass computes, or to the layout of its state. */
enum { WEIR_NUMERICS_VERSION = 4 };

/* What all of a model's snapshots have in common. */
typedef struct {
    weir_digest identity; /* of the weights, and of every setting that changes a result */
    const weir_blueprint *blueprint;
    uint64_t recurrent_bytes, logit_bytes;
    weir_paging pagings[WEIR_MAX_CACHES];
    bool serves_prefixes; /* of its history too: there is no recurrent state, and no window */
} weir_snapshot_kind;

weir_snapshot_kind weir_snapshot_kind_of(const weir_model *model);

/* A state to be kept. If it serves prefixes, the history may stop before the state does. With a
 * suspended step, the history goes on to that step's end, and the snapshot serves only to resume
 * it. */
typedef struct {
    const weir_state *state;
    weir_history history;
    const float *logits;               /* after the last position; NULL if unknown */
    bool is_anchor;                    /* the caller marked this position */
    const weir_suspension *suspension; /* may be NULL */
} weir_snapshot_view;

uint64_t weir_snapshot_bytes(const weir_snapshot_kind *kind, const weir_snapshot_view *view);
weir_status weir_snapshot_write(const weir_file *file, const weir_snapshot_kind *kind,
                                const weir_snapshot_view *view, weir_error *err);

typedef struct {
    weir_history history;
    bool has_logits, is_anchor;
    weir_suspension_shape suspended;

    const weir_snapshot_kind *kind;
    weir_file file;
    uint64_t offset;
    uint32_t checksum;
    weir_buffer ids, tags;
} weir_snapshot_reader;

/* Reads as far as the history. WEIR_E_CORRUPT if the file is damaged or of another kind. Close the
 * reader in any case. */
weir_status weir_snapshot_open(weir_snapshot_reader *reader, const weir_snapshot_kind *kind,
                               const weir_io *io, const char *folder, const char *name,
                               weir_error *err);
void weir_snapshot_close(weir_snapshot_reader *reader);

/* Replaces `state` with the first `length` positions, and leaves it empty on failure. `logits` has
 * room for the file's. `suspension` gets the file's, and `length` is then where that starts. */
weir_status weir_snapshot_read(weir_snapshot_reader *reader, size_t length, weir_state *state,
                               float *logits, weir_suspension *suspension, weir_error *err);

#endif
