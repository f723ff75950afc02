/* Holds snapshots for later prompts: in memory that gives way to every other use of the budget, and
 * in a folder if there is one.
 *
 * The model's lock guards all but `writer`. Files are written without it, by one thread at a time:
 * that takes `turn`, then the model's lock to choose what to write, then `writing`, and lets go of
 * the model's lock. Whoever must write with that lock, to evict an entry that is unsaved, or must
 * change the entry that is being written, waits for `writing`. */
#ifndef WEIR_PREFIX_CACHE_H
#define WEIR_PREFIX_CACHE_H

#include "prefix/in_flight.h"
#include "prefix/snapshot_chain.h"

/* A snapshot in memory. */
typedef struct weir_prefix_entry weir_prefix_entry;
struct weir_prefix_entry {
    weir_prefix_entry *next;
    weir_state state;
    weir_arena logits; /* unmapped if they are unknown */
    weir_suspension suspension;
    uint64_t spared_until; /* by the clock: till then it does not count towards the default limit */
    bool is_anchor;        /* a caller marked this position */
    bool is_unsaved;       /* the folder may lack it */
    uint64_t used_at;      /* by the cache's clock */
};

struct weir_prefixes {
    weir_model *model;
    weir_snapshot_kind kind;
    uint64_t memory_bytes;
    bool is_default_limit;
    uint32_t interval;          /* 0: it grows with the position */
    weir_prefix_entry *entries; /* longest first */
    uint64_t clock;             /* counts prompts */
    weir_snapshot_folder own;
    weir_snapshot_folder consulted; /* never written */
    pthread_mutex_t turn, writing;
    const weir_prefix_entry *in_writing; /* may be NULL */
    weir_snapshot_folder writer;         /* `own`, with a list of its own; guarded by `writing` */
    bool told_of_failure;                /* likewise */
    weir_in_flight in_flight;            /* has a lock of its own */
};

/* `options` has every field. Close it in any case. */
weir_status weir_prefixes_init(weir_prefixes *prefixes, weir_model *model,
                               const weir_prefix_options *options, weir_error *err);
void weir_prefixes_close(weir_prefixes *prefixes);
weir_status weir_prefixes_set_consulted(weir_prefixes *prefixes, const char *folder,
                                        weir_error *err);

weir_snapshot_view weir_prefix_entry_view(const weir_prefix_entry *entry);

/* An empty entry, or NULL if there is no room for it beside `n_others` that are being made. */
weir_prefix_entry *weir_prefix_entry_new(weir_prefixes *prefixes, uint32_t n_others);
void weir_prefix_entry_free(weir_prefixes *prefixes, weir_prefix_entry *entry);

/* Takes over an entry that has been filled. */
void weir_prefixes_adopt(weir_prefixes *prefixes, weir_prefix_entry *entry);

/* Keeps a copy of the calling thread's own state. If memory has no room, it goes straight to the
 * folder, and the model's lock is let go of meanwhile. */
void weir_prefixes_keep(weir_prefixes *prefixes, const weir_snapshot_view *view);

/* Keeps what an interrupted prompt has computed, for its retry: `state`, and any suspended step
 * that goes on from there, which it takes over. It may let go of the lock too. */
void weir_prefixes_keep_interrupted(weir_prefixes *prefixes, const weir_state *state,
                                    weir_suspension *suspension);

/* Call it before changing an entry. */
void weir_prefixes_settle(weir_prefixes *prefixes, const weir_prefix_entry *entry);
/* Takes an entry out of the cache, and frees it. */
void weir_prefixes_remove(weir_prefixes *prefixes, weir_prefix_entry *entry);

/* Makes the entry at the end of `history`, if there is one, the last to be evicted. */
void weir_prefixes_favour(weir_prefixes *prefixes, weir_history history);

/* Writes what the folder lacks, and lets go of the model's lock meanwhile. A failure is only a
 * notice. */
void weir_prefixes_flush(weir_prefixes *prefixes);

/* Evicts down to the limit, which may also be passed when a context lets go of shared pages. */
void weir_prefixes_trim(weir_prefixes *prefixes);

#endif
