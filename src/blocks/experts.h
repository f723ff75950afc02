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
    uint32_t *pair_of;       /* [row][n_active]; pairs are numbered expert by expert */
    weir_input *pair_inputs; /* [pair] */
    float *pair_outputs;     /* [pair][out_stride] */
    size_t out_stride;
    weir_run hidden_rows, columns; /* that this machine computes: all, but in a cluster */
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

/* Writes the sum of a row's weighted expert outputs, [columns.count]. */
void weir_dispatch_sum(const weir_dispatch *dispatch, const weir_routes *routes, uint32_t row,
                       float *sum);

/* The parts of weir_apply_experts, for a cluster. A wave is the experts that are applied together:
 * enough to keep all threads busy, and few enough that their hidden values stay in the CPU's cache.
 */
enum { WEIR_MAX_WAVE_EXPERTS = WEIR_MAX_MATMULS / 2 };

typedef struct {
    uint32_t n_experts, n_rows;
    uint32_t n_members;                      /* with those that an accelerator took */
    uint32_t members[WEIR_MAX_WAVE_EXPERTS]; /* indices of pinned demands, rising */
    weir_matmul in[2 * WEIR_MAX_WAVE_EXPERTS], out[WEIR_MAX_WAVE_EXPERTS];
} weir_wave;

/* Adds a pinned demand that has landed, unless its read failed. */
weir_status weir_wave_join(const weir_dispatch *dispatch, weir_wave *wave, uint32_t member,
                           weir_error *err);
/* Lets go of its members, and asks for more experts. */
void weir_wave_release(weir_dispatch *dispatch, const weir_wave *wave);
/* Once all its experts have been asked for, has the lookahead's guesses read. */
void weir_dispatch_look_ahead(const weir_dispatch *dispatch);
void weir_dispatch_end(weir_dispatch *dispatch);

#endif
