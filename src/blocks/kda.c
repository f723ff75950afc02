#include "blocks/kda.h"

#include <math.h>

#include "base/numbers.h"
#include "blocks/project.h"

enum { QUERY, KEY, VALUE, N_CONVOLVED, DECAY = N_CONVOLVED, BETA };

typedef struct {
    weir_block base;
    weir_kda_config config;
    uint32_t channels; /* n_heads * head_width */
    weir_tensor_id projections[N_CONVOLVED], taps[N_CONVOLVED];
    weir_tensor_id beta, decay_down, decay_up, decay_bias, decay_rate;
    weir_tensor_id gate_down, gate, out_norm, out;
    uint64_t matrices; /* state: [head][key][value] */
    uint64_t history;  /* state: [3][n_taps - 1][channels], the last projections, oldest first */
    uint64_t trace;    /* of the rows of `drive` */
} kda_block;

typedef struct {
    const kda_block *block;
    const weir_step *step;
    float *drive;  /* [row][query | key | value | decay | beta]: all that moves the state */
    float *gate;   /* [row][channels]; becomes the heads' output. NULL when rewinding */
    float *low[2]; /* [row][head_width], on the way to the decay and to a low-rank gate */
    weir_inputs low_inputs[2], out_inputs;
} kda_job;

static size_t drive_width(const kda_block *b)
{
    return weir_round_up((size_t)BETA * b->channels + b->config.n_heads, 16);
}

static kda_job layout(const kda_block *b, const weir_ops *ops, uint32_t n_rows, weir_arena *arena)
{
    kda_job job = {.block = b};
    job.drive = weir_arena_f32(arena, n_rows, drive_width(b));
    job.gate = weir_arena_f32(arena, n_rows, b->channels);
    for (int i = 0; i < 2; i++) {
        job.low[i] = weir_arena_f32(arena, n_rows, b->config.head_width);
        job.low_inputs[i] = weir_inputs_layout(arena, ops, n_rows, b->config.head_width);
    }
    job.out_inputs = weir_inputs_layout(arena, ops, n_rows, b->channels);
    return job;
}

static const float *drive_of(const kda_job *job, const weir_segment *segment)
{
    return job->gate ? job->drive + segment->first_row * drive_width(job->block)
                     : segment->trace + job->block->trace;
}

/* Channel 0 of a projection at row `t` of a segment; rows before its first are in the history. */
static const float *projection_at(const kda_job *job, const weir_segment *segment, size_t which,
                                  int64_t t)
{
    const kda_block *b = job->block;
    const size_t n_past = b->config.n_taps - 1;
    if (t >= 0) return drive_of(job, segment) + (size_t)t * drive_width(b) + which * b->channels;
    const float *history = (const void *)(segment->state + b->history);
    return history + ((which + 1) * n_past - (size_t)-t) * b->channels;
}

static void convolve(const kda_job *job, const weir_segment *segment, size_t which, int64_t t,
                     size_t first, float *out)
{
    const kda_block *b = job->block;
    const weir_kernels *k = job->step->ops->kernels;
    const float *taps = weir_step_vector(job->step, b->taps[which]) + first;
    const size_t d = b->config.head_width;
    t -= b->config.n_taps - 1; /* the last tap is the current row */
    k->multiply(out, projection_at(job, segment, which, t) + first, taps, 1, d);
    for (uint32_t tap = 1; tap < b->config.n_taps; tap++)
        k->multiply_add(out, projection_at(job, segment, which, t + tap) + first,
                        taps + (size_t)tap * b->channels, d);
    k->silu(out, out, d);
    if (which == VALUE) return;
    const float unit = 1 / sqrtf(k->dot(out, out, d) + 1e-6F);
    k->scale(out, out, which == QUERY ? unit / sqrtf((float)d) : unit, d);
}

static void compute_decay(const kda_job *job, const float *projected, size_t first, float rate,
                          float *decay)
{
    const kda_block *b = job->block;
    const weir_kernels *k = job->step->ops->kernels;
    const size_t d = b->config.head_width;
    memcpy(decay, projected + first, d * sizeof *decay);
    k->add_scaled(decay, weir_step_vector(job->step, b->decay_bias) + first, 1, d);
    if (b->config.decay_bound) {
        k->scale(decay, decay, rate, d);
        k->sigmoid(decay, decay, d);
        k->exp(decay, decay, 0, b->config.decay_bound, d);
    } else {
        k->softplus(decay, decay, d);
        k->exp(decay, decay, 0, -rate, d);
    }
}

/* Completes one head's part of `mark`, given its matrix after that many rows. */
static void save_state(const kda_job *job, const weir_segment *segment, weir_mark mark,
                       size_t first, const float *matrix)
{
    const kda_block *b = job->block;
    const size_t d = b->config.head_width;
    const int64_t n_past = b->config.n_taps - 1;
    float *to = (float *)(void *)(mark.state + b->matrices) + first * d;
    if (to != matrix) memcpy(to, matrix, d * d * sizeof *to);
    to = (float *)(void *)(mark.state + b->history) + first;
    for (size_t which = 0; which < N_CONVOLVED; which++)
        for (int64_t t = mark.n_rows - n_past; t < mark.n_rows; t++, to += b->channels)
            memcpy(to, projection_at(job, segment, which, t) + first, d * sizeof *to);
}

/* A head's part of each row is a few short, distant runs, which no hardware prefetcher foresees. */
static void prefetch_row(const kda_job *job, const weir_segment *segment, uint32_t t, size_t first)
{
    const kda_block *b = job->block;
    if (t >= segment->n_rows || !job->gate) return;
    const float *drive = projection_at(job, segment, QUERY, t), *gate = job->gate + (size_t)(segment->first_row + t) * b->channels;
    for (size_t c = first; c < first + b->config.head_width; c += 16) {
        for (size_t which = 0; which <= DECAY; which++) __builtin_prefetch(drive + which * b->channels + c, 0, 2);
        __builtin_prefetch(gate + c, 1, 2);
    }
    __builtin_prefetch(drive + (size_t)BETA * b->channels + first / b->config.head_width, 0, 2);
}

/* One head over all the rows of one segment, so that its state stays in the CPU's cache. */
static void run_head(void *argument, uint32_t task, uint32_t thread)
{
    (void)thread;
    const kda_job *job = argument;
    const kda_block *b = job->block;
    const weir_kernels *k = job->step->ops->kernels;
    const weir_segment *segment = &job->step->segments[task / b->config.n_heads];
    const uint32_t head = task % b->config.n_heads, d = b->config.head_width;
    const size_t first = (size_t)head * d, matrix = b->matrices + first * d * sizeof(float);
    const float rate = expf(weir_step_vector(job->step, b->decay_rate)[head]);
    _Alignas(64) float values[DECAY + 1][WEIR_MAX_HEAD_WIDTH], out[WEIR_MAX_HEAD_WIDTH];
    weir_delta_step delta = {.from = (const void *)(segment->state + matrix),
                             .to = (void *)(segment->next_state + matrix),
                             .query = values[QUERY],
                             .key = values[KEY],
                             .decay = values[DECAY],
                             .value = values[VALUE],
                             .n_keys = d,
                             .n_values = d,
                             .out = out};
    for (uint32_t t = 0, m = 0; t < segment->n_rows; t++, delta.from = delta.to) {
        for (size_t which = 0; which < N_CONVOLVED; which++)
            convolve(job, segment, which, t, first, values[which]);
        compute_decay(job, projection_at(job, segment, DECAY, t), first, rate, values[DECAY]);
        prefetch_row(job, segment, t + 1, first);
        delta.beta = 1 / (1 + expf(-projection_at(job, segment, BETA, t)[head]));
        k->delta_step(&delta);
        for (; m < segment->n_marks && segment->marks[m].n_rows == t + 1; m++)
            save_state(job, segment, segment->marks[m], first, delta.to);
        if (!job->gate) continue;

        float *gate = job->gate + (size_t)(segment->first_row + t) * b->channels + first;
        weir_rms_norm(k, out, out, weir_step_vector(job->step, b->out_norm), d, b->base.epsilon);
        k->sigmoid(gate, gate, d);
        k->multiply(gate, gate, out, 1, d);
    }
    save_state(job, segment, (weir_mark){segment->n_rows, segment->next_state}, first, delta.to);
}

static void rewind_rows(const weir_block *block, const weir_step *step)
{
    kda_job job = {.block = (const kda_block *)block, .step = step};
    weir_pool_run(step->ops->pool, run_head, &job, step->n_segments * job.block->config.n_heads);
}

static weir_status run(const weir_block *block, const weir_step *step, weir_error *err)
{
    const kda_block *b = (const kda_block *)block;
    weir_arena arena = step->scratch;
    kda_job job = layout(b, step->ops, step->n_rows, &arena);
    job.step = step;
    const size_t stride = drive_width(b), channels = b->channels, d = b->config.head_width;
    const bool low_gate = !b->config.full_rank_gate;
    const weir_projection down[] = {{b->decay_down, step->inputs, job.low[0], d},
                                    {b->gate_down, step->inputs, low_gate ? job.low[1] : NULL, d}};
    const weir_projection wide[] = {
        {b->projections[QUERY], step->inputs, job.drive + QUERY * channels, stride},
        {b->projections[KEY], step->inputs, job.drive + KEY * channels, stride},
        {b->projections[VALUE], step->inputs, job.drive + VALUE * channels, stride},
        {b->gate, low_gate ? job.low_inputs[1].rows : step->inputs, job.gate, channels},
        {b->decay_up, job.low_inputs[0].rows, job.drive + DECAY * channels, stride},
        {b->beta, step->inputs, job.drive + BETA * channels, stride},
    };
    weir_status st;
    if ((st = weir_project(step, step->n_rows, down, WEIR_COUNT(down), err))) return st;
    for (int i = 0; i <= low_gate; i++)
        weir_inputs_set_all(step->ops, &job.low_inputs[i], job.low[i], step->n_rows, NULL, 0);
    if ((st = weir_project(step, step->n_rows, wide, WEIR_COUNT(wide), err))) return st;
    weir_pool_run(step->ops->pool, run_head, &job, step->n_segments * b->config.n_heads);
    for (const weir_segment *s = step->segments; s < step->segments + step->n_segments; s++)
        if (s->trace)
            memcpy(s->trace + b->trace, drive_of(&job, s), s->n_rows * stride * sizeof(float));
    return weir_project_out(step, b->out, &job.out_inputs, job.gate, err);
}

static void plan(const weir_block *block, const weir_ops *ops, uint32_t n_rows, weir_arena *arena)
{
    layout((const kda_block *)block, ops, n_rows, arena);
}

/* Published as [channel][tap], and stored as [tap][channel]. */
static weir_tensor_id add_taps(weir_blueprint *bp, const char *name, uint32_t channels,
                               uint32_t n_taps)
{
    weir_tensor_spec spec = weir_blueprint_spec(bp, WEIR_ROLE_VECTOR, name, n_taps, channels);
    spec.origins[0].rows = channels;
    spec.origins[0].cols = n_taps;
    spec.origins[0].transposed = true;
    spec.typical = 1 / (float)n_taps;
    return weir_blueprint_add(bp, &spec);
}

void weir_add_kda(weir_blueprint *bp, weir_reading reading, const char *scope,
                  const weir_kda_config *config)
{
    static const weir_block_ops ops = {.plan = plan, .run = run, .rewind = rewind_rows};
    static const char *const projections[] = {"q_proj.weight", "k_proj.weight", "v_proj.weight"};
    static const char *const taps[] = {"q_conv1d.weight", "k_conv1d.weight", "v_conv1d.weight"};
    kda_block *b = weir_add_block(bp, &ops, sizeof *b, reading, scope);
    if (!b) return;
    const uint32_t d = config->head_width, channels = config->n_heads * d;
    b->config = *config;
    b->channels = channels;

    /* The small matrices steer the state for many positions to come, and cost little at 8 bits. */
    b->decay_down = weir_add_matrix(bp, WEIR_ROLE_FINE, "f_a_proj.weight", d, bp->width);
    if (!config->full_rank_gate)
        b->gate_down = weir_add_matrix(bp, WEIR_ROLE_FINE, "g_a_proj.weight", d, bp->width);
    for (int i = 0; i < N_CONVOLVED; i++) {
        b->projections[i] =
            weir_add_matrix(bp, WEIR_ROLE_TRUNK, projections[i], channels, bp->width);
        b->taps[i] = add_taps(bp, taps[i], channels, config->n_taps);
    }
    b->gate = config->full_rank_gate
                  ? weir_add_matrix(bp, WEIR_ROLE_TRUNK, "g_proj.weight", channels, bp->width)
                  : weir_add_matrix(bp, WEIR_ROLE_FINE, "g_b_proj.weight", channels, d);
    b->decay_up = weir_add_matrix(bp, WEIR_ROLE_FINE, "f_b_proj.weight", channels, d);
    b->beta = weir_add_matrix(bp, WEIR_ROLE_FINE, "b_proj.weight", config->n_heads, bp->width);
    b->decay_bias = weir_add_vector(bp, "dt_bias", channels, -2);
    weir_tensor_spec rate = weir_blueprint_spec(bp, WEIR_ROLE_VECTOR, "A_log", 1, config->n_heads);
    rate.origins[0].may_be_padded = true; /* K3 pads it to the head width, but it is one a head */
    b->decay_rate = weir_blueprint_add(bp, &rate);
    b->out_norm = weir_add_vector(bp, "o_norm.weight", d, 1);
    b->out = weir_add_matrix(bp, WEIR_ROLE_TRUNK, "o_proj.weight", bp->width, channels);

    b->trace = weir_add_trace(bp, drive_width(b));
    b->matrices = weir_add_state(bp, (uint64_t)channels * d);
    b->history = weir_add_state(bp, (uint64_t)N_CONVOLVED * (config->n_taps - 1) * channels);
}
