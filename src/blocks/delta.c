#include "blocks/delta.h"

#include <math.h>

#include "base/elementary.h"
#include "base/numbers.h"
#include "blocks/project.h"

/* A head's matrix is too large for a first-level cache, but its columns are independent. So it is
 * kept in strips, and each strip goes through several rows at a time. */
enum { STRIP_VALUES = 64, STAGED_ROWS = 8, N_CONVOLVED = WEIR_DECAY };

/* A staged row is one head's query, key, value and decay, and then its output. */
enum { OUT = WEIR_DECAY + 1, N_STAGED };

static size_t staged_width(const weir_delta_config *c)
{
    return WEIR_MAX(c->key_width, c->value_width);
}

weir_delta_job weir_delta_layout(const weir_delta_block *b, const weir_ops *ops, uint32_t n_rows,
                                 weir_arena *arena)
{
    const uint32_t out_width = b->config.n_heads * b->config.value_width;
    weir_delta_job job = {.block = b};
    job.drive = weir_arena_f32(arena, n_rows, b->drive_stride);
    job.gate = weir_arena_f32(arena, n_rows, out_width);
    job.staged = weir_arena_f32(arena, (uint64_t)ops->n_threads * STAGED_ROWS * N_STAGED,
                                staged_width(&b->config));
    job.out_inputs = weir_inputs_layout(arena, ops, n_rows, out_width);
    return job;
}

/* The channels of a part of the drive that one head reads. */
typedef struct {
    size_t first, count;
} channels;

static channels channels_of(const weir_delta_config *c, size_t part, size_t head)
{
    if (part == WEIR_VALUE) return (channels){head * c->value_width, c->value_width};
    if (part == WEIR_BETA || (part == WEIR_DECAY && c->head_decay)) return (channels){head, 1};
    if (part != WEIR_DECAY)
        head = c->tiles_keys ? head % c->n_key_heads : head / (c->n_heads / c->n_key_heads);
    return (channels){head * c->key_width, c->key_width};
}

static const float *drive_of(const weir_delta_job *job, const weir_segment *segment)
{
    return job->gate ? job->drive + segment->first_row * job->block->drive_stride
                     : weir_delta_trace(job->block, segment);
}

/* Channel 0 of a part at row `t` of a segment; rows before its first are in the history. */
static const float *part_at(const weir_delta_job *job, const weir_segment *segment, size_t part,
                            int64_t t)
{
    const weir_delta_block *b = job->block;
    if (t >= 0) return drive_of(job, segment) + (size_t)t * b->drive_stride + b->starts[part];
    const float *history = (const void *)(segment->state + b->history);
    return history + b->starts[part + 1] * (b->config.n_taps - 1) -
           (size_t)-t * weir_delta_width(b, part);
}

static void convolve(const weir_delta_job *job, const weir_segment *segment, size_t part, int64_t t,
                     uint32_t head, float *out)
{
    const weir_delta_block *b = job->block;
    const weir_kernels *k = job->step->ops->kernels;
    const channels own = channels_of(&b->config, part, head);
    const float *taps =
        weir_step_vector(job->step, b->taps[part].tensor) + b->taps[part].first + own.first;
    const size_t d = own.count;
    t -= b->config.n_taps - 1; /* the last tap is the current row */
    k->multiply(out, part_at(job, segment, part, t) + own.first, taps, 1, d);
    for (uint32_t tap = 1; tap < b->config.n_taps; tap++)
        k->multiply_add(out, part_at(job, segment, part, t + tap) + own.first,
                        taps + tap * b->taps[part].stride, d);
    k->silu(out, out, d);
    if (part == WEIR_VALUE) return;
    const float unit = 1 / sqrtf(k->dot(out, out, d) + 1e-6F);
    k->scale(out, out, part == WEIR_QUERY ? unit / sqrtf((float)d) : unit, d);
}

static void compute_decay(const weir_delta_job *job, const float *projected, uint32_t head,
                          float *decay)
{
    const weir_delta_block *b = job->block;
    const weir_kernels *k = job->step->ops->kernels;
    const channels own = channels_of(&b->config, WEIR_DECAY, head);
    const size_t d = own.count;
    const float rate = weir_expf(weir_step_vector(job->step, b->decay_rate)[head]);
    memcpy(decay, projected + own.first, d * sizeof *decay);
    k->add_scaled(decay, weir_step_vector(job->step, b->decay_bias) + own.first, 1, d);
    if (b->config.decay_bound) {
        k->scale(decay, decay, rate, d);
        k->sigmoid(decay, decay, d);
        k->exp(decay, decay, 0, b->config.decay_bound, d);
    } else {
        k->softplus(decay, decay, d);
        k->exp(decay, decay, 0, -rate, d);
    }
    const float only = decay[0];
    for (size_t i = d; i < b->config.key_width; i++) decay[i] = only;
}

static size_t matrix_at(const weir_delta_block *b, size_t head, size_t column)
{
    return b->matrices +
           (head * b->config.value_width + column) * b->config.key_width * sizeof(float);
}

/* Completes one head's part of `mark`, when the next state's matrix has come that far. */
static void save_state(const weir_delta_job *job, const weir_segment *segment, weir_mark mark,
                       uint32_t head)
{
    const weir_delta_block *b = job->block;
    const weir_delta_config *c = &b->config;
    const size_t matrix = matrix_at(b, head, 0), n_past = c->n_taps - 1;
    if (mark.state != segment->next_state)
        memcpy(mark.state + matrix, segment->next_state + matrix,
               matrix_at(b, head + 1, 0) - matrix);
    /* Of the heads that share queries and keys, the first saves them. */
    const bool is_first =
        c->tiles_keys ? head < c->n_key_heads : head % (c->n_heads / c->n_key_heads) == 0;
    for (size_t part = is_first ? WEIR_QUERY : WEIR_VALUE; part < N_CONVOLVED; part++) {
        const channels own = channels_of(c, part, head);
        float *to = (float *)(void *)(mark.state + b->history) + b->starts[part] * n_past;
        for (int64_t t = mark.n_rows - (int64_t)n_past; t < mark.n_rows; t++) {
            memcpy(to + own.first, part_at(job, segment, part, t) + own.first,
                   own.count * sizeof *to);
            to += weir_delta_width(b, part);
        }
    }
}

/* Computes what one head's recurrence takes from row `t`. */
static void stage_row(const weir_delta_job *job, const weir_segment *segment, uint32_t t,
                      uint32_t head, float *staged)
{
    const size_t d = staged_width(&job->block->config);
    for (size_t part = 0; part < N_CONVOLVED; part++)
        convolve(job, segment, part, t, head, staged + part * d);
    compute_decay(job, part_at(job, segment, WEIR_DECAY, t), head, staged + WEIR_DECAY * d);
}

static float *gate_of(const weir_delta_job *job, size_t row, uint32_t head)
{
    const weir_delta_config *c = &job->block->config;
    return job->gate + (row * c->n_heads + head) * c->value_width;
}

/* A head's part of a row is a few short, distant runs, which no hardware prefetcher foresees.
 * GCC takes a function that only prefetches for one without effect, and drops calls to it. */
__attribute__((always_inline)) static inline void
prefetch_row(const weir_delta_job *job, const weir_segment *segment, uint32_t t, uint32_t head)
{
    const weir_delta_config *c = &job->block->config;
    if (t >= segment->n_rows || !job->gate) return;
    for (size_t part = 0; part < WEIR_DRIVE_PARTS; part++) {
        const channels own = channels_of(c, part, head);
        const float *run = part_at(job, segment, part, t) + own.first;
        for (size_t i = 0; i < own.count; i += 16) __builtin_prefetch(run + i, 0, 2);
    }
    const float *gate = gate_of(job, segment->first_row + t, head);
    for (size_t i = 0; i < c->value_width; i += 16) __builtin_prefetch(gate + i, 1, 2);
}

/* Takes a head through the staged rows [start, end), one strip of its matrix after another. */
static void recur(const weir_delta_job *job, const weir_segment *segment, uint32_t head,
                  uint32_t start, uint32_t end, float *staged)
{
    const weir_delta_config *c = &job->block->config;
    const size_t d = staged_width(c);
    for (size_t column = 0; column < c->value_width; column += STRIP_VALUES) {
        const size_t at = matrix_at(job->block, head, column);
        for (uint32_t t = start; t < end; t++) {
            float *row = staged + (size_t)(t - start) * N_STAGED * d;
            if (!column) prefetch_row(job, segment, t + STAGED_ROWS, head);
            job->step->ops->kernels->delta_step(&(weir_delta_step){
                .from = (const void *)((t ? segment->next_state : segment->state) + at),
                .to = (void *)(segment->next_state + at),
                .query = row + WEIR_QUERY * d,
                .key = row + WEIR_KEY * d,
                .decay = row + WEIR_DECAY * d,
                .value = row + WEIR_VALUE * d + column,
                .beta = 1 / (1 + weir_expf(-part_at(job, segment, WEIR_BETA, t)[head])),
                .n_keys = c->key_width,
                .n_values = (uint32_t)WEIR_MIN(STRIP_VALUES, c->value_width - column),
                .out = row + OUT * d + column});
        }
    }
}

static void gate_row(const weir_delta_job *job, size_t row, uint32_t head, float *out)
{
    const weir_delta_block *b = job->block;
    const weir_kernels *k = job->step->ops->kernels;
    const size_t d = b->config.value_width;
    float *gate = gate_of(job, row, head);
    weir_rms_norm(k, out, out, weir_step_vector(job->step, b->out_gains), d, b->base.epsilon);
    (b->config.silu_gate ? k->silu : k->sigmoid)(gate, gate, d);
    k->multiply(gate, gate, out, 1, d);
}

/* One head over all the rows of one segment, so that its state stays in the CPU's cache. */
static void run_head(void *argument, uint32_t task, uint32_t thread)
{
    const weir_delta_job *job = argument;
    const weir_delta_config *c = &job->block->config;
    const weir_segment *segment = &job->step->segments[task / c->n_heads];
    const uint32_t head = task % c->n_heads;
    const size_t d = staged_width(c), stride = N_STAGED * d;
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

void weir_delta_rewind(const weir_block *block, const weir_step *step)
{
    weir_arena arena = step->scratch;
    weir_delta_job job = weir_delta_layout((const weir_delta_block *)block, step->ops, 0, &arena);
    job.step = step;
    job.gate = NULL;
    weir_pool_run(step->ops->pool, run_head, &job, step->n_segments * job.block->config.n_heads);
}

weir_status weir_delta_finish(weir_delta_job *job, weir_error *err)
{
    const weir_delta_block *b = job->block;
    const weir_step *step = job->step;
    weir_pool_run(step->ops->pool, run_head, job, step->n_segments * b->config.n_heads);
    for (const weir_segment *s = step->segments; s < step->segments + step->n_segments; s++)
        if (s->trace)
            memcpy(weir_delta_trace(b, s), drive_of(job, s),
                   s->n_rows * b->drive_stride * sizeof(float));
    return weir_project_out(step, b->out, &job->out_inputs, job->gate, err);
}

weir_taps weir_add_taps(weir_blueprint *bp, const char *name, uint64_t n_channels, uint32_t n_taps)
{
    weir_tensor_spec spec = weir_blueprint_spec(bp, WEIR_ROLE_VECTOR, name, n_taps, n_channels);
    spec.origins[0].rows = n_channels;
    spec.origins[0].cols = n_taps;
    spec.origins[0].transposed = true;
    spec.typical = 1 / (float)n_taps;
    return (weir_taps){weir_blueprint_add(bp, &spec), 0, n_channels};
}

void weir_delta_init(weir_delta_block *b, weir_blueprint *bp, const weir_delta_config *c)
{
    b->config = *c;
    for (size_t part = 0; part < WEIR_DRIVE_PARTS; part++) {
        const channels last = channels_of(c, part, c->n_heads - 1);
        b->starts[part + 1] = b->starts[part] + last.first + last.count;
    }
    b->drive_stride = weir_round_up(b->starts[WEIR_DRIVE_PARTS], 16);
    b->trace = weir_add_trace(bp, b->drive_stride);
    b->matrices = weir_add_state(bp, (uint64_t)c->n_heads * c->key_width * c->value_width);
    b->history = weir_add_state(bp, (uint64_t)(c->n_taps - 1) * b->starts[N_CONVOLVED]);
}
