/* Snapshots as chains of files, so that each position is written once.
 *
 * A snapshot is the extents that cover its positions and, where cache entries are not all that it
 * has, one state file. Histories that start alike share extents: where one leaves another, in the
 * middle of an extent or at its end, an extent of its own begins. Names are the only links, so any
 * file may be lost or replaced at any time, and that only shortens chains. */
#ifndef WEIR_PREFIX_SNAPSHOT_CHAIN_H
#define WEIR_PREFIX_SNAPSHOT_CHAIN_H

#include "prefix/snapshot_folder.h"

typedef struct {
    weir_snapshot_name name;
    size_t length; /* of its key */
    weir_file_role role;
} weir_keyed_file;

typedef struct {
    weir_snapshot_name name;
    size_t first, end;
    size_t common; /* where it leaves the history, or else its end */
} weir_link;

/* What a folder has of one history. */
typedef struct {
    weir_buffer links;  /* weir_link; rising, and without gaps */
    size_t length;      /* positions that they cover */
    weir_buffer states; /* weir_keyed_file; rising. Some may lie beyond the length */
} weir_chain;

/* With `is_private`, it ends before the first extent that holds any other history's positions.
 * Without memory it is shorter. */
weir_chain weir_chain_follow(weir_snapshot_folder *folder, weir_history history, bool is_private);
void weir_chain_free(weir_chain *chain);
/* Appends each extent's weir_snapshot_name. */
void weir_chain_list(const weir_chain *chain, weir_buffer *names);

/* Whether the extents and an opened state file make a whole snapshot. */
bool weir_chain_serves(const weir_chain *chain, const weir_snapshot_reader *state_file);

/* Writes what the folder lacks of a snapshot, and makes its files the last to lose their room.
 * `private_history` is NULL, or starts with the snapshot's and is all that they may hold. Their
 * names are added to `needed`, whose files lose no room to them. */
weir_status weir_chain_put(weir_snapshot_folder *folder, const weir_snapshot_view *view,
                           const weir_history *private_history, weir_buffer *needed,
                           weir_error *err);

/* Replaces `state` with the first `length` positions of `history`, and leaves it empty on failure,
 * which is only a notice. `state_name` is that of a state file there, or NULL. `logits` is NULL, or
 * gets any that it has, and `suspension` its step, of which `n_rows` must be of the history.
 *
 * The caller has the model's lock. If `scheduler` is given, that is let go of during the reads. */
typedef struct {
    weir_history history;
    size_t length;
    const weir_snapshot_name *state_name;
    uint32_t n_rows;
    bool needs_logits;
    float *logits;
    weir_suspension *suspension;
    weir_scheduler *scheduler;
} weir_restoration;

bool weir_chain_restore(weir_snapshot_folder *folder, const weir_restoration *what,
                        weir_state *state);

#endif
