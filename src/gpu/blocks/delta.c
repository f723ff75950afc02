/* blocks/kda.c and blocks/gdn.c on the device. */
#include "blocks/delta.h"

#include "gpu/blocks/kinds.h"
#include "gpu/twin.h"

typedef struct {
    uint64_t drive;        /* [row][drive_stride] */
    weir_gpu_inputs gated; /* [row][head][value_width]: the gate, and then the heads' output */
    weir_gpu_inputs low[WEIR_N_LOW]; /* KDA's */
} delta_job;

static delta_job layout(const weir_delta_block *b, weir_gpu_step *g)
{
    delta_job job = {.drive = weir_gpu_floats(&g->scratch, g->n_rows, b->drive_stride)};
    job.gated = weir_gpu_rows_layout(g, g->n_rows, b->config.n_heads * b->config.value_width);
    for (size_t i = 0; i < WEIR_N_LOW; i++)
        job.low[i] = weir_gpu_rows_layout(g, g->n_rows, b->config.key_width);
    return job;
}

static void plan(const weir_block *block, weir_gpu_step *g)
{
    layout((const weir_delta_block *)block, g);
}

static bool can_run(const weir_block *block, const weir_ops *ops)
{
    (void)ops;
    const weir_delta_config *c = &((const weir_delta_block *)block)->config;
    return WEIR_MAX(c->key_width, c->value_width) <= WEIR_MAX_GPU_DELTA_WIDTH;
}

/* Takes a segment from row `first` to `end`. `gate` is 0 when rewinding. */
static void recur(const weir_delta_block *b, const weir_gpu_step *g, const weir_segment *segment,
                  uint64_t drive, uint64_t gate, uint32_t first, uint32_t end)
{
    const weir_delta_config *c = &b->config;
    weir_delta_args args = {g->gpu->vectors.address,
                            drive,
                            gate,
                            .state = weir_twin_state(segment->twin, false) + b->matrices,
                            .next_state = weir_twin_state(segment->twin, true) + b->matrices,
                            .history_at = (uint32_t)((b->history - b->matrices) / sizeof(float)),
                            .first_row = first,
                            .end_row = end,
                            .drive_stride = (uint32_t)b->drive_stride,
                            .n_heads = c->n_heads,
                            .n_key_heads = c->n_key_heads,
                            .tiles_keys = c->tiles_keys,
                            .value_width = c->value_width,

                            .head_decay = c->head_decay,
                            .silu_gate = c->silu_gate,
                            .decay_bias = weir_gpu_vector(g, b->decay_bias),
                            .decay_rate = weir_gpu_vector(g, b->decay_rate),
                            .out_gains = weir_gpu_vector(g, b->out_gains),
                            .decay_bound = c->decay_bound,
                            .epsilon = b->base.epsilon};
    for (size_t part = WEIR_QUERY; part <= WEIR_VALUE; part++) {
        args.taps[part] = weir_gpu_vector(g, b->taps[part].tensor) + (uint32_t)b->taps[part].first;
        args.tap_strides[part] = (uint32_t)b->taps[part].stride;
    }
    const weir_launch launch = {WEIR_SHADER_delta, .constants = {c->key_width, c->n_taps},
                                .groups = {c->n_heads}};
    weir_launch_with(g->queue, launch, args,
                     16ULL * (end - first) * c->n_heads * c->key_width * c->value_width);
}

static void fetch_state(const weir_delta_block *b, const weir_gpu_step *g,
                        const weir_segment *segment, uint8_t *to)
{
    const uint64_t end =
        b->history + (b->config.n_taps - 1) * b->starts[WEIR_DECAY] * sizeof(float);
    weir_queue_fetch(g->queue, to + b->matrices, weir_twin_state(segment->twin, true) + b->matrices,
                     end - b->matrices);
}

static uint64_t drive_bytes(const weir_delta_block *b, const weir_segment *segment)
{
    return segment->n_rows * b->drive_stride * sizeof(float);
}

static weir_status finish(const weir_delta_block *b, weir_gpu_step *g, const delta_job *job,
                          weir_error *err)
{
    const weir_segment *const segments = g->step->segments, *end = segments + g->step->n_segments;
    for (const weir_segment *s = segments; s < end; s++) {
        const uint64_t drive = weir_gpu_row(job->drive, s->first_row, b->drive_stride),
                       gate = weir_gpu_row(job->gated.values, s->first_row, job->gated.forms.cols);
        uint32_t done = 0;
        if (s > segments) weir_queue_beside(g->queue);
        for (const weir_mark *mark = s->marks; mark < s->marks + s->n_marks;
             done = mark++->n_rows) {
            if (mark->n_rows > s->n_rows) break;
            recur(b, g, s, drive, gate, done, mark->n_rows);
            fetch_state(b, g, s, mark->state);
        }
        if (done < s->n_rows) recur(b, g, s, drive, gate, done, s->n_rows);
    }
    weir_gpu_ready(g, &job->gated, job->gated.values, WEIR_NO_NORM, 0);
    for (const weir_segment *s = segments; s < end; s++) {
        if (s->trace) {
            weir_queue_beside(g->queue);
            weir_queue_fetch(g->queue, weir_delta_trace(b, s),
                             weir_gpu_row(job->drive, s->first_row, b->drive_stride),
                             drive_bytes(b, s));
        }
        if (s->twin->lags) continue;
        weir_queue_beside(g->queue);
        fetch_state(b, g, s, s->next_state);
    }
    return weir_gpu_project(
        g, &(weir_gpu_projection){b->out, &job->gated, g->outs, .out_stride = b->base.width}, 1,
        err);
}

static void rewind_block(const weir_block *block, weir_gpu_step *g)
{
    const weir_delta_block *b = (const weir_delta_block *)block;
    const weir_segment *segment = g->step->segments;
    const uint64_t drive = g->gpu->transit.address;
    weir_queue_send(g->queue, drive, weir_delta_trace(b, segment), drive_bytes(b, segment));
    recur(b, g, segment, drive, 0, 0, segment->n_rows);
    if (!segment->twin->lags) fetch_state(b, g, segment, segment->next_state);
}

static weir_gpu_projection into_drive(const weir_delta_block *b, const delta_job *job,
                                      weir_tensor_id tensor, size_t part,
                                      const weir_gpu_inputs *inputs)
{
    return (weir_gpu_projection){tensor, inputs, job->drive + b->starts[part] * sizeof(float),
                                 .out_stride = (uint32_t)b->drive_stride};
}

static weir_gpu_projection into_rows(weir_tensor_id tensor, const weir_gpu_inputs *inputs,
                                     const weir_gpu_inputs *rows)
{
    return (weir_gpu_projection){tensor, inputs, rows->values, .out_stride = rows->forms.cols};
}

/* All that takes the block's own input comes first, since the small matrices alone would leave the
 * device idle. */
static weir_status run_kda(const weir_block *block, weir_gpu_step *g, weir_error *err)
{
    const weir_kda_block *b = (const weir_kda_block *)block;
    const weir_delta_block *delta = &b->delta;
    const delta_job job = layout(delta, g);
    const bool has_low_gate = b->down[WEIR_GATE_LOW];
    const weir_gpu_projection first[] = {
        into_rows(b->down[WEIR_DECAY_LOW], &g->normed, &job.low[WEIR_DECAY_LOW]),
        into_rows(b->down[WEIR_GATE_LOW], &g->normed, &job.low[WEIR_GATE_LOW]),
        into_drive(delta, &job, b->projections[WEIR_QUERY], WEIR_QUERY, &g->normed),
        into_drive(delta, &job, b->projections[WEIR_KEY], WEIR_KEY, &g->normed),
        into_drive(delta, &job, b->projections[WEIR_VALUE], WEIR_VALUE, &g->normed),
        into_rows(has_low_gate ? 0 : b->gate, &g->normed, &job.gated),
        into_drive(delta, &job, b->projections[WEIR_BETA], WEIR_BETA, &g->normed)};
    const weir_gpu_projection second[] = {
        into_rows(has_low_gate ? b->gate : 0, &job.low[WEIR_GATE_LOW], &job.gated),
        into_drive(delta, &job, b->projections[WEIR_DECAY], WEIR_DECAY, &job.low[WEIR_DECAY_LOW])};
    weir_status st;
    if ((st = weir_gpu_project(g, first, WEIR_COUNT(first), err))) return st;
    for (size_t i = 0; i < WEIR_N_LOW && b->down[i]; i++) {
        if (i) weir_queue_beside(g->queue);
        weir_gpu_ready(g, &job.low[i], job.low[i].values, WEIR_NO_NORM, 0);
    }
    if ((st = weir_gpu_project(g, second, WEIR_COUNT(second), err))) return st;
    return finish(delta, g, &job, err);
}

static weir_status run_gdn(const weir_block *block, weir_gpu_step *g, weir_error *err)
{
    const weir_gdn_block *b = (const weir_gdn_block *)block;
    const weir_delta_block *delta = &b->delta;
    const delta_job job = layout(delta, g);
    const weir_gpu_projection in[] = {into_drive(delta, &job, b->convolved, WEIR_QUERY, &g->normed),
                                      into_rows(b->gate, &g->normed, &job.gated),
                                      into_drive(delta, &job, b->decay, WEIR_DECAY, &g->normed),
                                      into_drive(delta, &job, b->beta, WEIR_BETA, &g->normed)};
    const weir_status st = weir_gpu_project(g, in, WEIR_COUNT(in), err);
    return st ? st : finish(delta, g, &job, err);
}

const weir_gpu_kind weir_gpu_kda = {&weir_kda_ops, can_run, plan, run_kda, .rewind = rewind_block};
const weir_gpu_kind weir_gpu_gdn = {&weir_gdn_ops, can_run, plan, run_gdn, .rewind = rewind_block};
