/* An open model: the weights, the caches and the threads that all its contexts share. */
#ifndef WEIR_ENGINE_MODEL_H
#define WEIR_ENGINE_MODEL_H

#include <stdatomic.h>

#include "blocks/lookahead.h"
#include "budget/ledger.h"
#include "engine/scheduler.h"
#include "plan/guests.h"

typedef struct weir_idle_watch weir_idle_watch;
typedef struct weir_drafters weir_drafters;

struct weir_model {
    weir_description description;
    uint32_t *token_classes; /* NULL, or [vocab] */
    weir_layout layout;
    weir_log log;
    char *usage_folder;    /* NULL unless the cache's counts are to be saved */
    uint64_t loaded_bytes; /* read while opening */
    atomic_uint_fast64_t n_rows;
    weir_tally tally;
    atomic_uint_fast64_t n_drafted, n_accepted;
    weir_model *guests[WEIR_N_GUESTS]; /* each may be NULL */
    weir_drafters *drafters;       /* their contexts; NULL without guests. See draft/drafters.h */
    atomic_bool has_reply;         /* one is using the memory that the plan allows for sampling */
    const weir_tensor *not_finite; /* a vector that fails every step; NULL if there is none */
    weir_peers *peers;           /* may be NULL; a leader owns them, and a follower borrows them */
    weir_idle_watch *idle_watch; /* may be NULL */

    /* The model's lock, which guards all below. One step runs at a time: several would only fight
     * for the cores and the disk. */
    weir_scheduler scheduler;
    weir_ops ops;
    weir_arena fixed, scratch;
    weir_trunk *trunk;
    weir_row_reader *rows;
    weir_cache *experts; /* NULL for a dense model */
    weir_ledger ledger;
    bool looks_ahead;
    weir_lookahead lookahead;
};

/* `options` has every field, and so has its cluster. */
weir_status weir_model_load(const weir_io *io, const char *path, const weir_options *options,
                            weir_model **out, weir_error *err);
/* The same for a follower, which has been summoned. */
weir_status weir_model_load_among(const weir_io *io, const char *path, const weir_options *options,
                                  weir_peers *peers, weir_model **out, weir_error *err);
void weir_model_unload(weir_model *model);

/* A thread that computes is one of the pool's, so it is confined too. Returns the CPUs it had. */
weir_cpu_set weir_model_confine(const weir_model *model);
void weir_model_unconfine(const weir_model *model, const weir_cpu_set *own);

/* This never waits for a step. */
weir_stats weir_model_counters(weir_model *model);
weir_status weir_model_probe(weir_model *model, weir_rates *rates, weir_error *err);

/* Call it once the cache's counts are loaded. A read that fails is left for whoever needs it. */
weir_status weir_warm_cache(weir_model *model, const weir_progress *progress, weir_error *err);

/* A thread that watches the system's memory between steps. */
weir_status weir_idle_watch_new(weir_model *model, double period_seconds, weir_idle_watch **out,
                                weir_error *err);
void weir_idle_watch_free(weir_idle_watch *watch);

#endif
