/* Kimi Delta Attention: the delta rule with a decay for each key channel. */
#include "blocks/delta.h"

#include "base/numbers.h"
#include "blocks/project.h"

typedef struct {
    weir_delta_job delta;
    float *low[WEIR_N_LOW]; /* [row][head_width], on the way to the decay and to a low-rank gate */
    weir_inputs low_inputs[WEIR_N_LOW];
} kda_job;

static kda_job layout(const weir_kda_block *b, const weir_ops *ops, uint32_t n_rows,
                      weir_arena *arena)
{
    kda_job job = {.delta = weir_delta_layout(&b->delta, ops, n_rows, arena)};
    for (int i = 0; i < WEIR_N_LOW; i++) {
        job.low[i] = weir_arena_f32(arena, n_rows, b->delta.config.key_width);
        job.low_inputs[i] = weir_inputs_layout(arena, ops, n_rows, b->delta.config.key_width);
    }
    return job;
}

static weir_projection into_drive(const weir_kda_block *b, const kda_job *job, size_t part,
                                  const weir_input *inputs)
{
    return (weir_projection){b->projections[part], inputs, job->delta.drive + b->delta.starts[part],
                             b->delta.drive_stride};
}

static weir_status run(const weir_block *block, const weir_step *step, weir_error *err)
{
    const weir_kda_block *b = (const weir_kda_block *)block;
    weir_arena arena = step->scratch;
    kda_job job = layout(b, step->ops, step->n_rows, &arena);
    job.delta.step = step;
    const size_t d = b->delta.config.key_width;
    const bool low_gate = b->down[WEIR_GATE_LOW];
    const weir_projection down[] = {
        {b->down[WEIR_DECAY_LOW], step->inputs, job.low[WEIR_DECAY_LOW], d},
        {b->down[WEIR_GATE_LOW], step->inputs, low_gate ? job.low[WEIR_GATE_LOW] : NULL, d}};
    const weir_projection wide[] = {
        into_drive(b, &job, WEIR_QUERY, step->inputs),
        into_drive(b, &job, WEIR_KEY, step->inputs),
        into_drive(b, &job, WEIR_VALUE, step->inputs),
        {b->gate, low_gate ? job.low_inputs[WEIR_GATE_LOW].rows : step->inputs, job.delta.gate,
         job.delta.out_inputs.cols},
        into_drive(b, &job, WEIR_DECAY, job.low_inputs[WEIR_DECAY_LOW].rows),
        into_drive(b, &job, WEIR_BETA, step->inputs),
    };
    weir_status st;
    if ((st = weir_project(step, step->n_rows, down, WEIR_COUNT(down), err))) return st;
    for (int i = 0; i < WEIR_N_LOW && b->down[i]; i++)
        weir_inputs_set_all(step->ops, &job.low_inputs[i], job.low[i], step->n_rows, NULL, 0);
    if ((st = weir_project(step, step->n_rows, wide, WEIR_COUNT(wide), err))) return st;
    return weir_delta_finish(&job.delta, err);
}

static void plan(const weir_block *block, const weir_ops *ops, uint32_t n_rows, weir_arena *arena)
{
    layout((const weir_kda_block *)block, ops, n_rows, arena);
}

const weir_block_ops weir_kda_ops = {.plan = plan, .run = run, .rewind = weir_delta_rewind};

void weir_add_kda(weir_blueprint *bp, weir_reading reading, const char *scope,
                  const weir_kda_config *config)
{
    static const char *const projections[] = {"q_proj.weight", "k_proj.weight", "v_proj.weight"};
    static const char *const taps[] = {"q_conv1d.weight", "k_conv1d.weight", "v_conv1d.weight"};
    weir_kda_block *b = weir_add_block(bp, &weir_kda_ops, sizeof *b, reading, scope);
    if (!b) return;
    const uint32_t d = config->head_width, channels = config->n_heads * d;
    weir_delta_block *delta = &b->delta;
    weir_delta_init(delta, bp,
                    &(weir_delta_config){.n_heads = config->n_heads,
                                         .n_key_heads = config->n_heads,
                                         .key_width = d,
                                         .value_width = d,
                                         .n_taps = config->n_taps,
                                         .decay_bound = config->decay_bound});

    /* The small matrices steer the state for many positions to come, and cost little at 8 bits. */
    b->down[WEIR_DECAY_LOW] = weir_add_matrix(bp, WEIR_ROLE_FINE, "f_a_proj.weight", d, bp->width);
    if (!config->full_rank_gate)
        b->down[WEIR_GATE_LOW] =
            weir_add_matrix(bp, WEIR_ROLE_FINE, "g_a_proj.weight", d, bp->width);
    for (int part = WEIR_QUERY; part <= WEIR_VALUE; part++) {
        b->projections[part] =
            weir_add_matrix(bp, WEIR_ROLE_TRUNK, projections[part], channels, bp->width);
        delta->taps[part] = weir_add_taps(bp, taps[part], channels, config->n_taps);
    }
    b->gate = config->full_rank_gate
                  ? weir_add_matrix(bp, WEIR_ROLE_TRUNK, "g_proj.weight", channels, bp->width)
                  : weir_add_matrix(bp, WEIR_ROLE_FINE, "g_b_proj.weight", channels, d);
    b->projections[WEIR_DECAY] =
        weir_add_matrix(bp, WEIR_ROLE_FINE, "f_b_proj.weight", channels, d);
    b->projections[WEIR_BETA] =
        weir_add_matrix(bp, WEIR_ROLE_FINE, "b_proj.weight", config->n_heads, bp->width);
    delta->decay_bias = weir_add_vector(bp, "dt_bias", channels, -2);
    weir_tensor_spec rate = weir_blueprint_spec(bp, WEIR_ROLE_VECTOR, "A_log", 1, config->n_heads);
    rate.origins[0].may_be_padded = true; /* K3 pads it to the head width, but it is one a head */
    delta->decay_rate = weir_blueprint_add(bp, &rate);
    delta->out_gains = weir_add_vector(bp, "o_norm.weight", d, 1);
    delta->out = weir_add_matrix(bp, WEIR_ROLE_TRUNK, "o_proj.weight", bp->width, channels);
}
