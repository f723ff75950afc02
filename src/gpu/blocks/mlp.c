/* blocks/mlp.c on the device. */
#include "gpu/blocks/kinds.h"

weir_gpu_hidden weir_gpu_hidden_layout(weir_gpu_step *g, uint64_t n_rows, uint32_t width)
{
    weir_gpu_hidden hidden = {.values = weir_gpu_floats(&g->scratch, n_rows, 2ULL * width)};
    hidden.activated = weir_gpu_rows_layout(g, n_rows, width);
    return hidden;
}

weir_activate_args weir_gpu_hidden_args(const weir_gpu_hidden *hidden)
{
    return (weir_activate_args){hidden->activated.forms, hidden->values,
                                .values = hidden->activated.values};
}

void weir_gpu_mlp_projections(const weir_gpu_step *g, const weir_mlp *mlp,
                              const weir_gpu_hidden *hidden, weir_gpu_projection three[3])
{
    for (uint32_t m = WEIR_GATE; m <= WEIR_UP; m++)
        three[m] = (weir_gpu_projection){m == WEIR_UP ? mlp->up : mlp->gate, &g->normed,
                                         weir_gpu_row(hidden->values, m, mlp->hidden),
                                         .out_stride = 2 * mlp->hidden};
    three[WEIR_DOWN] = (weir_gpu_projection){mlp->down, &hidden->activated, g->outs,
                                             .out_stride = g->blueprint->width};
}

static void plan(const weir_block *block, weir_gpu_step *g)
{
    weir_gpu_hidden_layout(g, g->n_rows, ((const weir_mlp_block *)block)->mlp.hidden);
}

static weir_status run(const weir_block *block, weir_gpu_step *g, weir_error *err)
{
    const weir_mlp *mlp = &((const weir_mlp_block *)block)->mlp;
    const weir_gpu_hidden hidden = weir_gpu_hidden_layout(g, g->n_rows, mlp->hidden);
    weir_gpu_projection three[WEIR_EXPERT_MATRICES];
    weir_gpu_mlp_projections(g, mlp, &hidden, three);
    const weir_status st = weir_gpu_project(g, three, WEIR_DOWN, err);
    if (st) return st;
    weir_gpu_activate(g->gpu, mlp->activation, weir_gpu_hidden_args(&hidden), g->n_rows, 1);
    return weir_gpu_project(g, &three[WEIR_DOWN], 1, err);
}

const weir_gpu_kind weir_gpu_mlp = {&weir_mlp_ops, .plan = plan, .run = run};
