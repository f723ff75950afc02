/* What a kind of block needs in order to run on the device, and the parts that kinds share. */
#ifndef WEIR_GPU_BLOCKS_KINDS_H
#define WEIR_GPU_BLOCKS_KINDS_H

#include "blocks/mlp.h"
#include "gpu/blocks/step.h"

typedef struct {
    const weir_block_ops *of;
    /* NULL if the shaders cover every block of the kind. Its matrices' formats are checked apart.
     */
    bool (*can_run)(const weir_block *block, const weir_ops *ops);
    /* Takes what `run` takes from the step's two scratch arenas. */
    void (*plan)(const weir_block *block, weir_gpu_step *g);
    weir_status (*run)(const weir_block *block, weir_gpu_step *g, weir_error *err);
    void (*rewind)(const weir_block *block, weir_gpu_step *g); /* NULL without recurrent state */
    uint32_t (*cache_of)(const weir_block *block);             /* NULL without a cache */
} weir_gpu_kind;

extern const weir_gpu_kind weir_gpu_gqa, weir_gpu_mla, weir_gpu_kda, weir_gpu_gdn, weir_gpu_mlp,
    weir_gpu_moe;

static inline uint32_t weir_gpu_vector(const weir_gpu_step *g, weir_tensor_id id)
{
    return id ? g->gpu->vector_of[id] : 0;
}

static inline weir_gpu_norm weir_gpu_norm_of(const weir_gpu_step *g, weir_norm norm)
{
    return (weir_gpu_norm){weir_gpu_vector(g, norm.gains), norm.width ? norm.epsilon : -1,
                           norm.adds_one};
}

#define WEIR_NO_NORM ((weir_gpu_norm){.epsilon = -1})

/* ---- project.c ---- */

/* Rows of floats with room for their other forms. */
weir_gpu_inputs weir_gpu_rows_layout(weir_gpu_step *g, uint64_t n_rows, uint32_t cols);

/* Makes the forms of the step's rows. With a norm, or a gate as in weir_inputs_args, the values are
 * made first, from those at `from`. */
void weir_gpu_ready(const weir_gpu_step *g, const weir_gpu_inputs *inputs, uint64_t from,
                    weir_gpu_norm norm, uint64_t gate);

/* A tensor of several groups takes an input for each: [row][group], and likewise gives its outputs.
 */
typedef struct {
    weir_tensor_id tensor; /* 0 skips the projection */
    const weir_gpu_inputs *inputs;
    uint64_t outs;
    uint32_t out_stride;
    weir_tensor_id bias;
    bool adds; /* to what `outs` holds */
} weir_gpu_projection;

/* As weir_project. None may depend on another. */
weir_status weir_gpu_project(weir_gpu_step *g, const weir_gpu_projection *projections,
                             size_t n_projections, weir_error *err);

/* ---- mlp.c ---- */

typedef struct {
    uint64_t values; /* [row][gate | up] */
    weir_gpu_inputs activated;
} weir_gpu_hidden;

weir_gpu_hidden weir_gpu_hidden_layout(weir_gpu_step *g, uint64_t n_rows, uint32_t width);
weir_activate_args weir_gpu_hidden_args(const weir_gpu_hidden *hidden);

/* The gate's, the up matrix's and the down matrix's. */
void weir_gpu_mlp_projections(const weir_gpu_step *g, const weir_mlp *mlp,
                              const weir_gpu_hidden *hidden, weir_gpu_projection three[3]);

#endif
