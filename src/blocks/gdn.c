/* Gated DeltaNet: the delta rule with one decay for each head, and heads that share keys. */
#include "blocks/delta.h"

#include "base/numbers.h"
#include "blocks/project.h"

static weir_status run(const weir_block *block, const weir_step *step, weir_error *err)
{
    const weir_gdn_block *b = (const weir_gdn_block *)block;
    weir_arena arena = step->scratch;
    weir_delta_job job = weir_delta_layout(&b->delta, step->ops, step->n_rows, &arena);
    job.step = step;
    const size_t *starts = b->delta.starts, stride = b->delta.drive_stride;
    const weir_projection in[] = {{b->convolved, step->inputs, job.drive, stride},
                                  {b->gate, step->inputs, job.gate, job.out_inputs.cols},
                                  {b->decay, step->inputs, job.drive + starts[WEIR_DECAY], stride},
                                  {b->beta, step->inputs, job.drive + starts[WEIR_BETA], stride}};
    const weir_status st = weir_project(step, step->n_rows, in, WEIR_COUNT(in), err);
    return st ? st : weir_delta_finish(&job, err);
}

static void plan(const weir_block *block, const weir_ops *ops, uint32_t n_rows, weir_arena *arena)
{
    weir_delta_layout((const weir_delta_block *)block, ops, n_rows, arena);
}

const weir_block_ops weir_gdn_ops = {.plan = plan, .run = run, .rewind = weir_delta_rewind};

void weir_add_gdn(weir_blueprint *bp, weir_reading reading, const char *scope,
                  weir_delta_config config)
{
    weir_gdn_block *b = weir_add_block(bp, &weir_gdn_ops, sizeof *b, reading, scope);
    if (!b) return;
    weir_delta_block *delta = &b->delta;
    config.head_decay = true;
    weir_delta_init(delta, bp, &config);
    const uint64_t n_convolved = delta->starts[WEIR_DECAY],
                   n_values = weir_delta_width(delta, WEIR_VALUE);

    b->convolved =
        weir_add_matrix(bp, WEIR_ROLE_TRUNK, "in_proj_qkv.weight", n_convolved, bp->width);
    b->gate = weir_add_matrix(bp, WEIR_ROLE_TRUNK, "in_proj_z.weight", n_values, bp->width);
    b->decay = weir_add_matrix(bp, WEIR_ROLE_FINE, "in_proj_a.weight", config.n_heads, bp->width);
    b->beta = weir_add_matrix(bp, WEIR_ROLE_FINE, "in_proj_b.weight", config.n_heads, bp->width);
    const weir_taps taps = weir_add_taps(bp, "conv1d.weight", n_convolved, config.n_taps);
    for (int part = WEIR_QUERY; part <= WEIR_VALUE; part++)
        delta->taps[part] = (weir_taps){taps.tensor, delta->starts[part], taps.stride};
    delta->decay_bias = weir_add_vector(bp, "dt_bias", config.n_heads, -2);
    delta->decay_rate = weir_add_vector(bp, "A_log", config.n_heads, 0);
    delta->out_gains = weir_add_vector(bp, "norm.weight", config.value_width, 1);
    delta->out = weir_add_matrix(bp, WEIR_ROLE_TRUNK, "out_proj.weight", bp->width, n_values);
}
