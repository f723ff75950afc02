/* One of a snapshot's files; prefix/snapshot_chain.h says how they make a whole.
 *
 * It starts with a header, and then the ids and images' tags of its own positions. A state file
 * goes on with the recurrent state, and the logits if they are known or else a suspended step. Last
 * come its entries of each cache, a page at a time. Every such piece ends with a CRC-32C that also
 * depends on the start and on the piece's offset, so a reader may skip any. */
#ifndef WEIR_PREFIX_SNAPSHOT_FILE_H
#define WEIR_PREFIX_SNAPSHOT_FILE_H

#include "engine/model.h"
#include "os/file.h"
#include "pass/state.h"
#include "pass/suspension.h"
#include "prefix/snapshot_name.h"

/* Raise it with any change to what a forward pass computes, or to the layout of its state. */
enum { WEIR_NUMERICS_VERSION = 5 };

/* What all of a model's snapshots have in common. */
typedef struct {
    weir_digest identity; /* of the weights, and of every setting that changes a result */
    const weir_blueprint *blueprint;
    const weir_ops *ops;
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

/* What one file holds of a view. */
typedef struct {
    const weir_snapshot_view *view;
    weir_file_role role;
    size_t first, end; /* its own positions: none in a state file, but for a suspended step's */
    bool has_windows;  /* a state file that also has the earlier entries that `first` sees */
} weir_snapshot_part;

weir_snapshot_name weir_snapshot_part_name(const weir_snapshot_kind *kind,
                                           const weir_snapshot_part *part);
/* Of the state file at the end of a history. */
weir_snapshot_name weir_snapshot_state_name(const weir_snapshot_kind *kind, weir_history history);
uint64_t weir_snapshot_bytes(const weir_snapshot_kind *kind, const weir_snapshot_part *part);
weir_status weir_snapshot_write(const weir_file *file, const weir_snapshot_kind *kind,
                                const weir_snapshot_part *part, weir_error *err);

typedef struct {
    weir_file_role role;
    size_t first, end;
    bool has_logits, is_anchor, has_windows;
    weir_suspension_shape suspended;
    weir_buffer ids, tags;

    const weir_snapshot_kind *kind;
    weir_file file;
    uint64_t offset; /* of the first piece that has not been read */
    uint32_t seed;   /* of the pieces' checksums */
} weir_snapshot_reader;

/* Reads as far as the tags. WEIR_E_CORRUPT if the file is damaged, of another kind or not what its
 * name says. Close the reader in any case. */
weir_status weir_snapshot_open(weir_snapshot_reader *reader, const weir_snapshot_kind *kind,
                               const weir_io *io, const char *folder,
                               const weir_snapshot_name *name, weir_error *err);
void weir_snapshot_close(weir_snapshot_reader *reader);

/* Where the file leaves a history that its name fits, or else its end. */
size_t weir_snapshot_common(const weir_snapshot_reader *reader, weir_history history);

/* These two read on, in this order, into memory that is ready. Only a state file has the first.
 * `logits` may be NULL. The second fills the state's pages as far as position `end`, and may
 * overwrite the rest of the last one. */
weir_status weir_snapshot_read_state(weir_snapshot_reader *reader, weir_state *state, float *logits,
                                     weir_suspension *suspension, weir_error *err);
weir_status weir_snapshot_read_entries(weir_snapshot_reader *reader, weir_state *state, size_t end,
                                       weir_error *err);

#endif
