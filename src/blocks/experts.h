/* Applies a layer's routed experts to their rows. Each distinct expert is asked for once, and is
 * applied when it lands, in whatever order that is. A pair is one row's use of one expert. */
#ifndef WEIR_BLOCKS_EXPERTS_H
#define WEIR_BLOCKS_EXPERTS_H

#include "blocks/mlp.h"
#include "blocks/router.h"

struct weir_experts {
    weir_tensor_id tensor;
    uint32_t width, hidden;
    weir_activation activation;
    /* [expert][2 * hidden] and [expert][width], or neither. With them, the gate and up matrices
     * are the two halves of one in which their rows alternate. */
    weir_tensor_id paired_biases, down_biases;
    weir_tensor_id apart_biases[2]; /* instead of the first: [expert][hidden] for gate and for up */
};

typedef struct {
    uint32_t expert;
    uint32_t first_pair, n_pairs;
    bool missed; /* it was not in the cache */
} weir_demand;

/* A device that applies some of the experts. Either function returns whether it takes that one. */
typedef struct {
    bool (*claim)(void *user, const weir_demand *demand); /* before any is read */
    bool (*take)(void *user, const weir_demand *demand, const weir_expert *expert);
    void (*before_unpinning)(void *user);
    void *user;
} weir_accelerator;

typedef struct {
    const weir_experts *experts;
    const weir_router *router;
    const weir_accelerator *accelerator; /* may be NULL */
    const weir_step *step;
    uint32_t *pair_of;             /* [row][n_active]; pairs are numbered expert by expert */
    weir_input *pair_inputs;       /* [pair] */
    float *pair_outputs;           /* [pair][width] */
    uint32_t *counts, *next_pairs; /* [n_experts] */
    weir_demand
        *demands;      /* the pinned ones, then a gap, then from `n_asked` those still to ask for */
    weir_slot **slots; /* [n_pinned] */
    uint32_t n_demands, n_asked, n_pinned;
    uint32_t n_pinned_misses, max_pinned_misses;
    uint32_t n_misses;
    weir_hidden hidden;
    uint32_t max_wave_rows;
} weir_dispatch;

weir_dispatch weir_dispatch_layout(weir_arena *arena, const weir_experts *experts,
                                   const weir_router *router, const weir_ops *ops, uint32_t n_rows);

/* Starts the reads. From here on, weir_apply_experts must be called. */
void weir_dispatch_begin(weir_dispatch *dispatch, const weir_step *step, const weir_routes *routes);

/* Gives the experts their inputs, [row]. */
void weir_dispatch_bind(weir_dispatch *dispatch, const weir_input *inputs);

/* Applies the experts as they land, unless `status` is a failure already. Either way it lets go of
 * them. */
weir_status weir_apply_experts(weir_dispatch *dispatch, weir_status status, weir_error *err);

static inline bool weir_dispatch_done(const weir_dispatch *dispatch) { return !dispatch->n_pinned; }

/* Adds a row's weighted expert outputs to `sum`. */
void weir_dispatch_add(const weir_dispatch *dispatch, const weir_routes *routes, uint32_t row,
                       float *sum);

#endif
