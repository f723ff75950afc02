#include "gpu/blocks/kinds.h"

#include <assert.h>
#include <stdlib.h>

static const weir_gpu_kind *kind_of(const weir_block *block)
{
    static const weir_gpu_kind *const kinds[] = {&weir_gpu_gqa, &weir_gpu_mla, &weir_gpu_kda,
                                                 &weir_gpu_gdn, &weir_gpu_mlp, &weir_gpu_moe};
    for (size_t i = 0; i < WEIR_COUNT(kinds); i++)
        if (kinds[i]->of == block->ops) return kinds[i];
    return NULL;
}

/* Either side must be able to settle what the other's block gave. */
static bool can_read(const weir_blueprint *bp, const weir_reading *reading)
{
    return reading->ops == (bp->kept_width ? &weir_mixed_residual : &weir_plain_residual) &&
           reading->norm.width;
}

static bool can_run(const weir_block *block, const weir_ops *ops, const weir_tensor *tensors)
{
    const weir_gpu_kind *kind = kind_of(block);
    for (const weir_tensor *t = tensors + block->first_tensor; t < tensors + block->end_tensor; t++)
        if (!weir_gpu_multiplies(t->storage.format, t->spec->rows)) return false;
    return kind && (!kind->can_run || kind->can_run(block, ops));
}

bool weir_gpu_choose_blocks(weir_gpu *gpu, const weir_blueprint *bp, const weir_ops *ops,
                            const weir_tensor *tensors, bool *is_theirs)
{
    size_t n_blocks = 0, index = 0;
    bool has_stream = bp->n_streams == 1 && !bp->taps_streams && can_read(bp, &bp->final_reading);
    for (const weir_block *b = bp->blocks; b; b = b->next, n_blocks++)
        has_stream = has_stream && can_read(bp, &b->reading);
    free(gpu->runs);
    if (!(gpu->runs = calloc(n_blocks + 1, sizeof *gpu->runs))) return false;
    gpu->n_blocks_run = gpu->caches = 0;
    gpu->has_state = false;
    gpu->has_all_state = true;
    for (const weir_block *b = bp->blocks; b; b = b->next) {
        const bool runs = gpu->runs[index++] = has_stream && can_run(b, ops, tensors);
        gpu->n_blocks_run += runs;
        const bool has_state = b->first_state < (b->next ? b->next->first_state : bp->state_bytes);
        gpu->has_state |= has_state && runs;
        gpu->has_all_state &= !has_state || runs;
        if (runs && kind_of(b)->cache_of) gpu->caches |= 1U << kind_of(b)->cache_of(b);
        for (size_t t = b->first_tensor; t < b->end_tensor; t++) is_theirs[t] = runs;
    }
    gpu->runs[n_blocks] = n_blocks && gpu->runs[n_blocks - 1]; /* the last reading */
    return true;
}

static void lay_out_rows(weir_gpu_step *g)
{
    const weir_blueprint *bp = g->blueprint;
    g->rows = weir_gpu_floats(&g->scratch, g->n_rows, weir_residual_floats(bp));
    g->mixed = weir_gpu_floats(&g->scratch, bp->kept_width ? g->n_rows : 0, bp->width);
    g->unnormed = bp->kept_width ? g->mixed : g->rows;
    g->outs = weir_gpu_floats(&g->scratch, g->n_rows, bp->width);
    g->normed = weir_gpu_rows_layout(g, g->n_rows, bp->width);
    g->fault = weir_gpu_take(&g->scratch, 1, sizeof g->fault_block);
    g->angles = weir_gpu_floats(&g->scratch, g->n_rows, 2ULL * WEIR_MAX_PAIRS);
}

/* It lies with a block's own scratch, which holds nothing between two blocks. */
static void lay_out_host_products(weir_gpu_step *g, const weir_block *block)
{
    uint32_t most_rows = 0, most_cols = 0;
    for (size_t t = block->first_tensor; t < block->end_tensor; t++) {
        const weir_tensor_spec *spec = weir_blueprint_tensor(g->blueprint, t);
        if (spec->role == WEIR_ROLE_VECTOR) continue;
        most_rows = WEIR_MAX(most_rows, spec->rows);
        most_cols = WEIR_MAX(most_cols, spec->cols);
    }
    const uint32_t n_rows = WEIR_MIN(g->n_rows, WEIR_NARROW_ROWS);
    g->on_host.inputs = weir_normed_layout(&g->host_scratch, g->ops, n_rows, most_cols);
    g->on_host.outs = weir_arena_f32(&g->host_scratch, n_rows, most_rows);
    g->on_host.sums = weir_arena_f32(&g->host_scratch, n_rows, most_rows);
}

static uint64_t lay_out_logits(weir_gpu_step *g)
{
    return weir_gpu_floats(&g->scratch, WEIR_MIN(g->n_rows, WEIR_NARROW_ROWS),
                           g->blueprint->vocab_size);
}

weir_gpu_needs weir_gpu_scratch_needs(const weir_blueprint *bp, const weir_ops *ops,
                                      uint32_t n_rows)
{
    if (!ops->gpu || !ops->gpu->n_blocks_run) return (weir_gpu_needs){0};
    weir_gpu_step rows = {.blueprint = bp, .ops = ops, .gpu = ops->gpu, .n_rows = n_rows};
    lay_out_rows(&rows);
    weir_gpu_step own = rows;
    lay_out_logits(&own);
    weir_gpu_needs most = {own.scratch.used, 0};
    size_t index = 0;
    for (const weir_block *block = bp->blocks; block; block = block->next) {
        if (!ops->gpu->runs[index++]) continue;
        own = rows;
        lay_out_host_products(&own, block);
        kind_of(block)->plan(block, &own);
        most.device_bytes = WEIR_MAX(most.device_bytes, own.scratch.used);
        most.host_bytes = WEIR_MAX(most.host_bytes, own.host_scratch.used + 64); /* to align it */
    }
    return most;
}

static weir_gpu_step step_of(const weir_blueprint *bp, const weir_step *step)
{
    weir_gpu *gpu = step->gpu;
    return (weir_gpu_step){step,
                           bp,
                           step->ops,
                           gpu,
                           &gpu->queue,
                           step->n_rows,
                           .fault_block = UINT32_MAX,
                           .held_before = gpu->held_scratch,
                           .scratch = {gpu->scratch.address, gpu->held_scratch},
                           .host_scratch = step->scratch};
}

void weir_gpu_step_begin(weir_gpu_step *g, const weir_blueprint *bp, const weir_step *step)
{
    *g = step_of(bp, step);
    lay_out_rows(g);
    g->gpu->held_scratch = g->scratch.used;
}

void weir_gpu_step_end(const weir_gpu_step *g) { g->gpu->held_scratch = g->held_before; }

static uint64_t row_bytes(const weir_gpu_step *g)
{
    return g->n_rows * weir_residual_floats(g->blueprint) * sizeof(float);
}

static uint64_t out_bytes(const weir_gpu_step *g, const weir_residual *residual)
{
    return residual->last ? (uint64_t)g->n_rows * g->blueprint->width * sizeof(float) : 0;
}

/* Before the first block, rows have kept nothing, and no block reads what it has not saved. */
static void enter(weir_gpu_step *g, const weir_residual *residual, uint32_t index)
{
    const size_t stride = weir_residual_floats(g->blueprint), width = g->blueprint->width;
    weir_queue_send(g->queue, g->fault, &g->fault_block, sizeof g->fault_block);
    const bool is_whole = index || stride == width;
    for (size_t row = 0; row < (is_whole ? 1 : g->n_rows); row++) {
        weir_queue_beside(g->queue);
        weir_queue_send(g->queue, weir_gpu_row(g->rows, row, stride), residual->rows + row * stride,
                        is_whole ? row_bytes(g) : width * sizeof(float));
    }
    weir_queue_send(g->queue, g->outs, residual->out, out_bytes(g, residual));
    g->has_rows = true;
}

static void add_settling(const weir_gpu_step *g, const weir_reading *last, weir_read_args *args)
{
    args->outs = g->outs;
    args->out_scale = last->ops == &weir_plain_residual ? g->blueprint->residual_scale : 1;
    if (last->ops == &weir_mixed_residual) {
        const weir_mixing *mixing = last->own;
        args->saves_at = mixing->saves ? (1 + mixing->n_saved) * g->blueprint->width : 0;
    } else if (last->own) {
        const weir_sandwich *sandwich = last->own;
        args->out_gains = weir_gpu_vector(g, sandwich->out_norm.gains);
        args->sum_scale = weir_gpu_vector(g, sandwich->scale);
    }
}

void weir_gpu_read(weir_gpu_step *g, weir_residual *residual, const weir_reading *reading,
                   uint32_t index)
{
    if (!g->has_rows) enter(g, residual, index);
    weir_read_args args = {g->normed.forms,
                           g->rows,
                           g->mixed,
                           g->normed.values,
                           .fault = g->fault,
                           .block = index,
                           .row_stride = (uint32_t)weir_residual_floats(g->blueprint),
                           .norm = weir_gpu_norm_of(g, reading->norm)};
    if (residual->last) add_settling(g, residual->last, &args);
    if (reading->ops == &weir_mixed_residual) {
        const weir_mixing *mixing = reading->own;
        args.blend_gains = weir_gpu_vector(g, mixing->gains);
        args.blend_query = weir_gpu_vector(g, mixing->query);
        args.n_saved = mixing->n_saved;
    }
    weir_launch launch = weir_row_launch(WEIR_SHADER_read, g->blueprint->width);
    launch.groups[0] = g->n_rows;
    weir_launch_with(g->queue, launch, args, 0);
    residual->last = reading;
}

weir_status weir_gpu_run(weir_gpu_step *g, const weir_block *block, weir_error *err)
{
    if (g->queue->loss) return weir_gpu_status(g->gpu, err);
    weir_gpu_step own = *g;
    lay_out_host_products(&own, block);
    const weir_status st = kind_of(block)->run(block, &own, err);
    assert(own.scratch.used <= g->gpu->scratch.bytes);
    g->turned = own.turned;
    return st ? st : weir_gpu_status(g->gpu, err);
}

weir_status weir_gpu_leave(weir_gpu_step *g, const weir_residual *residual, bool wanted,
                           weir_error *err)
{
    if (!g->has_rows) return WEIR_OK;
    g->has_rows = false;
    weir_queue_fetch(g->queue, &g->fault_block, g->fault, sizeof g->fault_block);
    if (wanted) {
        weir_queue_fetch(g->queue, residual->rows, g->rows, row_bytes(g));
        weir_queue_fetch(g->queue, residual->out, g->outs, out_bytes(g, residual));
    }
    weir_queue_finish(g->queue);
    return weir_gpu_status(g->gpu, err);
}

void weir_gpu_fetch_normed(weir_gpu_step *g, const weir_residual *residual, uint32_t first_row,
                           uint32_t n_rows)
{
    const size_t width = g->blueprint->width;
    weir_queue_fetch(g->queue, residual->normed.values + first_row * width,
                     weir_gpu_row(g->normed.values, first_row, width),
                     n_rows * width * sizeof(float));
}

bool weir_gpu_fetch_logits(weir_gpu_step *g, uint32_t first_row, uint32_t n_rows, float *logits)
{
    const weir_tensor *head = &g->step->tensors[g->blueprint->head];
    const weir_format format = head->storage.format;
    const uint32_t vocab_size = g->blueprint->vocab_size;
    weir_gpu_step own = *g;
    weir_product_args args = {g->gpu->address_of[g->blueprint->head], .outs = lay_out_logits(&own),
                              .rows = vocab_size, .n_inputs = n_rows, .out_stride = vocab_size};
    if (!args.weights || n_rows > WEIR_NARROW_ROWS || g->ops->exact ||
        !weir_format_is_tiled(format) || !weir_gpu_multiplies(format, vocab_size))
        return false;
    weir_gpu_aim(&args, g->ops, format, &g->normed, first_row);
    weir_gpu_multiply(g->gpu, g->ops, format, args, 1);
    weir_queue_fetch(g->queue, logits, args.outs, (uint64_t)n_rows * vocab_size * sizeof *logits);
    return true;
}

void weir_gpu_rewind(const weir_blueprint *bp, const weir_step *step)
{
    size_t index = 0;
    for (const weir_block *block = bp->blocks; block; block = block->next) {
        if (!step->gpu->runs[index++] || !kind_of(block)->rewind) continue;
        weir_gpu_step g = step_of(bp, step);
        kind_of(block)->rewind(block, &g);
    }
}
