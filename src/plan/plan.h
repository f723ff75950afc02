/* Shares out the budget. Every figure comes from the function that later allocates it.
 *
 * Above the floor, memory goes first to a useful batch and a token's worth of expert slots, then to
 * the trunk, which every token uses whole, then to larger batches, and last to the expert cache. A
 * larger budget never gives any of those less. The cache also has the pages that are promised to
 * the context, until that needs them. */
#ifndef WEIR_PLAN_PLAN_H
#define WEIR_PLAN_PLAN_H

#include "budget/ledger.h"
#include "plan/gpu_plan.h"

/* For each id: of a tokenizer, a constraint's trie, a sampler and the logits. */
enum { WEIR_TOKEN_BYTES = 144 };

/* Of what the plan allows for the program itself, this much is free for it to spend. */
enum { WEIR_PROGRAM_SHARE_BYTES = 2 << 20 };

typedef struct {
    weir_plan figures;
    uint32_t held_rows; /* that the model's own scratch is for; a larger step borrows its scratch */
    uint64_t lendable_bytes; /* the most that is worth borrowing for that */
    weir_ops ops;            /* yet to be laid out, and without a pool */
    bool confined;
    weir_cpu_set cpus;
    uint32_t max_positions; /* of a context */
    bool *keep;             /* [tensor] resident */
    weir_gpu_plan gpu;
    weir_cache_shape ring, cache;
    uint32_t min_slots;  /* of the cache */
    uint32_t safe_slots; /* those that can be given RAM at once, without making the machine page */
    /* For contexts and snapshots; what they leave holds the cache's slots. */
    uint64_t flexible_bytes;
} weir_layout;

/* `options` has every field. Succeeds below the floor too, with `figures.fits` zero. Free the
 * layout in any case. */
weir_status weir_layout_plan(weir_layout *layout, const weir_description *description,
                             const weir_options *options, weir_error *err);
void weir_layout_free(weir_layout *layout);

/* Of the scratch for a step of that many rows, on this machine or rank. */
uint64_t weir_scratch_bytes(const weir_blueprint *bp, const weir_ops *ops, uint32_t n_rows);

/* Sets the CPUs to run on, and the ops' threads and kernels. */
weir_status weir_choose_threads(const weir_io *io, const weir_options *options, weir_cpu_set *cpus,
                                weir_ops *ops, weir_error *err);

/* What the cache has left beside one context of this length. */
uint64_t weir_layout_cache_bytes(const weir_layout *layout, const weir_description *description,
                                 uint32_t n_positions);

/* The ledger of a model that has this layout and this cache. */
weir_ledger weir_layout_ledger(const weir_layout *layout, weir_cache *cache, const weir_io *io,
                               weir_log log);

#endif
