#include "blocks/kda.h"

#include <math.h>

#include "base/numbers.h"
#include "blocks/project.h"

enum { QUERY, KEY, VALUE, N_CONVOLVED, DECAY = N_CONVOLVED, BETA };

/* A head's matrix is too large for a first-level cache, but its columns are independent. So it is
 * kept in strips, and each strip goes through several rows at a time. */
enum { STRIP_VALUES = 64, STAGED_ROWS = 8, OUT = DECAY + 1, N_STAGED };

typedef struct {
    weir_block base;
    weir_kda_config config;
    uint32_t channels; /* n_heads * head_width */
    weir_tensor_id projections[N_CONVOLVED], taps[N_CONVOLVED];
    weir_tensor_id beta, decay_down, decay_up, decay_bias, decay_rate;
    weir_tensor_id gate_down, gate, out_norm, out;
    uint64_t matrices; /* state: [head][strip][key][value] */
    uint64_t history;  /* state: [3][n_taps - 1][channels], the last projections, oldest first */
    uint64_t trace;    /* of the rows of `drive` */
} kda_block;

typedef struct {
    const kda_block *block;
    const weir_step *step;
    float *drive;  /* [row][query | key | value | decay | beta]: all that moves the state */
    float *gate;   /* [row][channels]; becomes the heads' output. NULL when rewinding */
    float *low[2]; /* [row][head_width], on the way to the decay and to a low-rank gate */
    float *staged; /* [thread][STAGED_ROWS][query | key | value | decay | out], of one head */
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
    job.staged = weir_arena_f32(arena, (uint64_t)ops->n_threads * STAGED_ROWS * N_STAGED,
                                b->config.head_width);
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

static void compute_decay(const kda_job *job, const float *projected, uint32_t head, float *decay)
{
    const kda_block *b = job->block;
    const weir_kernels *k = job->step->ops->kernels;
    const size_t d = b->config.head_width, first = head * d;
    const float rate = expf(weir_step_vector(job->step, b->decay_rate)[head]);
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

/* Completes one head's part of `mark`, when the next state's matrix has come that far. */
static void save_state(const kda_job *job, const weir_segment *segment, weir_mark mark,
                       uint32_t head)
{
    const kda_block *b = job->block;
    const size_t d = b->config.head_width, first = head * d,
                 matrix = b->matrices + first * d * sizeof(float);
    const int64_t n_past = b->config.n_taps - 1;
    if (mark.state != segment->next_state)
        memcpy(mark.state + matrix, segment->next_state + matrix, d * d * sizeof(float));
    float *to = (float *)(void *)(mark.state + b->history) + first;
    for (size_t which = 0; which < N_CONVOLVED; which++)
        for (int64_t t = mark.n_rows - n_past; t < mark.n_rows; t++, to += b->channels)
            memcpy(to, projection_at(job, segment, which, t) + first, d * sizeof *to);
}

/* Computes what one head's recurrence takes from row `t`. */
static void stage_row(const kda_job *job, const weir_segment *segment, uint32_t t, uint32_t head,
                      float *staged)
{
    const size_t d = job->block->config.head_width, first = head * d;
    for (size_t which = 0; which < N_CONVOLVED; which++)
        convolve(job, segment, which, t, first, staged + which * d);
    compute_decay(job, projection_at(job, segment, DECAY, t), head, staged + DECAY * d);
}

/* A head's part of a row is a few short, distant runs, which no hardware prefetcher foresees. */
static void prefetch_row(const kda_job *job, const weir_segment *segment, uint32_t t, uint32_t head)
{
    const kda_block *b = job->block;
    if (t >= segment->n_rows || !job->gate) return;
    const size_t d = b->config.head_width;
    const float *drive = projection_at(job, segment, QUERY, t),
                *gate = job->gate + (size_t)(segment->first_row + t) * b->channels;
    for (size_t c = head * d; c < (head + 1) * d; c += 16) {
        for (size_t which = 0; which <= DECAY; which++)
            __builtin_prefetch(drive + which * b->channels + c, 0, 2);
        __builtin_prefetch(gate + c, 1, 2);
    }
    __builtin_prefetch(drive + (size_t)BETA * b->channels + head, 0, 2);
}

/* Takes a head through the staged rows [start, end), one strip of its matrix after another. */
static void recur(const kda_job *job, const weir_segment *segment, uint32_t head, uint32_t start,
                  uint32_t end, float *staged)
{
    const kda_block *b = job->block;
    const size_t d = b->config.head_width;
    for (size_t column = 0; column < d; column += STRIP_VALUES) {
        const size_t at = b->matrices + (head * d + column) * d * sizeof(float);
        for (uint32_t t = start; t < end; t++) {
            float *row = staged + (size_t)(t - start) * N_STAGED * d;
            if (!column) prefetch_row(job, segment, t + STAGED_ROWS, head);
            job->step->ops->kernels->delta_step(&(weir_delta_step){
                .from = (const void *)((t ? segment->next_state : segment->state) + at),
                .to = (void *)(segment->next_state + at),
                .query = row + QUERY * d,
                .key = row + KEY * d,
                .decay = row + DECAY * d,
                .value = row + VALUE * d + column,
                .beta = 1 / (1 + expf(-projection_at(job, segment, BETA, t)[head])),
                .n_keys = (uint32_t)d,
                .n_values = (uint32_t)WEIR_MIN(STRIP_VALUES, d - column),
                .out = row + OUT * d + column});
        }
    }
}

static void gate_row(const kda_job *job, size_t row, uint32_t head, float *out)
{
    const kda_block *b = job->block;
    const weir_kernels *k = job->step->ops->kernels;
    const size_t d = b->config.head_width;
    float *gate = job->gate + row * b->channels + head * d;
    weir_rms_norm(k, out, out, weir_step_vector(job->step, b->out_norm), d, b->base.epsilon);
    k->sigmoid(gate, gate, d);
    k->multiply(gate, gate, out, 1, d);
}

/* One head over all the rows of one segment, so that its state stays in the CPU's cache. */
static void run_head(void *argument, uint32_t task, uint32_t thread)
{
    const kda_job *job = argument;
    const weir_kda_config *c = &job->block->config;
    const weir_segment *segment = &job->step->segments[task / c->n_heads];
    const uint32_t head = task % c->n_heads;
    const size_t d = c->head_width, stride = N_STAGED * d;
    float *staged = job->staged + thread * stride * STAGED_ROWS;
    for (uint32_t start = 0, end, m = 0; start < segment->n_rows; start = end) {
        end = WEIR_MIN(start + STAGED_ROWS,
                       m < segment->n_marks ? segment->marks[m].n_rows : segment->n_rows);
        for (uint32_t t = start; t < end; t++)
            stage_row(job, segment, t, head, staged + (t - start) * stride);
        recur(job, segment, head, start, end, staged);
        for (uint32_t t = start; job->gate && t < end; t++)
            gate_row(job, segment->first_row + t, head, staged + (t - start) * stride + OUT * d);
        for (; m < segment->n_marks && segment->marks[m].n_rows == end; m++)
            save_state(job, segment, segment->marks[m], head);
    }
    save_state(job, segment, (weir_mark){segment->n_rows, segment->next_state}, head);
}

static void rewind_rows(const weir_block *block, const weir_step *step)
{
    weir_arena arena = step->scratch;
    kda_job job = layout((const kda_block *)block, step->ops, 0, &arena);
    job.step = step;
    job.gate = NULL;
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
