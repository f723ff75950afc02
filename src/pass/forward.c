#include "pass/forward.h"

#include <stdio.h>

#include "base/numbers.h"
#include "blocks/sliced_products.h"
#include "pass/lookups.h"

enum { HEAD_ROWS = 16 }; /* a vocabulary is wide, so logits are made a few rows at a time */

typedef struct {
    const weir_segment **segment_of;
    uint32_t *chosen;
    weir_residual residual;
    weir_lookups lookups;
    weir_arena exchange;
} step_rows;

static step_rows layout_rows(weir_arena *arena, const weir_blueprint *bp, const weir_ops *ops,
                             uint32_t n_rows)
{
    step_rows rows;
    rows.segment_of = weir_arena_take(arena, n_rows, sizeof(weir_segment *));
    rows.chosen = weir_arena_take(arena, n_rows, bp->chosen_width * sizeof *rows.chosen);
    rows.residual = weir_residual_layout(arena, bp, ops, n_rows);
    rows.lookups = weir_lookups_layout(arena, bp, n_rows);
    rows.exchange = (weir_arena){.capacity = weir_sliced_products_bytes(ops->peers, n_rows)};
    if (rows.exchange.capacity)
        rows.exchange.base = weir_arena_take(arena, 1, rows.exchange.capacity);
    return rows;
}

static float *layout_logits(weir_arena *arena, const weir_blueprint *bp, uint32_t n_rows)
{
    return weir_arena_f32(arena, WEIR_MIN(n_rows, HEAD_ROWS), bp->vocab_size);
}

uint64_t weir_forward_scratch_bytes(const weir_blueprint *bp, const weir_ops *ops, uint32_t n_rows)
{
    weir_arena rows = {0};
    layout_rows(&rows, bp, ops, n_rows);
    weir_arena reading = rows, own = rows;
    weir_reading_plan(&bp->final_reading, ops, n_rows, &reading);
    layout_logits(&own, bp, n_rows);
    uint64_t most = WEIR_MAX(reading.used, own.used);
    if (ops->gpu)
        most = WEIR_MAX(most, rows.used + weir_gpu_scratch_needs(bp, ops, n_rows).host_bytes);
    for (const weir_block *block = bp->blocks; block; block = block->next) {
        reading = own = rows;
        weir_reading_plan(&block->reading, ops, n_rows, &reading);
        block->ops->plan(block, ops, n_rows, &own);
        most = WEIR_MAX(most, WEIR_MAX(reading.used, own.used));
    }
    return most;
}

static weir_status refuse_numbers(const weir_block *last, const char *otherwise, weir_error *err)
{
    char layer[32];
    snprintf(layer, sizeof layer, "layer %u", last ? last->layer : 0);
    return weir_fail(err, WEIR_E_CORRUPT,
                     "%s gives numbers that are not finite" WEIR_DAMAGED_WEIGHTS,
                     last ? layer : otherwise);
}

static weir_status send_logits(const weir_blueprint *bp, const weir_step *step,
                               const weir_feeding *feedings, const uint32_t *rows, uint32_t n_rows,
                               bool has_logits, weir_error *err)
{
    weir_arena arena = step->scratch;
    float *logits = layout_logits(&arena, bp, n_rows);
    weir_input inputs[HEAD_ROWS];
    for (uint32_t i = 0; i < n_rows; i++) inputs[i] = step->inputs[rows[i]];
    const weir_status st =
        has_logits
            ? WEIR_OK
            : weir_project(step, n_rows,
                           &(weir_projection){bp->head, inputs, logits, bp->vocab_size}, 1, err);
    for (uint32_t i = 0; !st && i < n_rows; i++, logits += bp->vocab_size) {
        const weir_feeding *feeding = &feedings[step->segment_of[rows[i]] - step->segments];
        if (!weir_all_finite(step->ops->kernels, logits, bp->vocab_size))
            return refuse_numbers(NULL, "the output layer", err);
        if (bp->logit_scale != 1)
            step->ops->kernels->scale(logits, logits, bp->logit_scale, bp->vocab_size);
        if (bp->logit_cap)
            step->ops->kernels->soft_cap(logits, logits, bp->logit_cap, bp->vocab_size);
        feeding->on_logits(feeding->user, weir_step_position(step, rows[i]), logits);
    }
    return st;
}

static weir_status run_head(const weir_blueprint *bp, const weir_step *step,
                            const weir_feeding *feedings, bool has_logits, weir_error *err)
{
    uint32_t rows[HEAD_ROWS], n = 0;
    for (uint32_t s = 0; s < step->n_segments; s++) {
        const uint32_t end = step->segments[s].first_row + step->segments[s].n_rows;
        for (uint32_t row = step->segments[s].first_row; feedings[s].on_hidden && row < end; row++)
            feedings[s].on_hidden(feedings[s].user, weir_step_position(step, row),
                                  step->inputs[row].values);
        for (uint32_t row = end - feedings[s].n_logit_rows; row < end; row++) {
            rows[n++] = row;
            if (n < HEAD_ROWS) continue;
            const weir_status st = send_logits(bp, step, feedings, rows, n, has_logits, err);
            if (st) return st;
            n = 0;
        }
    }
    return n ? send_logits(bp, step, feedings, rows, n, has_logits, err) : WEIR_OK;
}

static void tap_rows(const weir_blueprint *bp, const weir_step *step, const weir_feeding *feedings)
{
    for (uint32_t row = 0; row < step->n_rows; row++) {
        const weir_segment *segment = step->segment_of[row];
        const weir_tap *tap = &feedings[segment - step->segments].tap;
        if (tap->take)
            tap->take(tap->user, segment->ids, weir_step_position(step, row),
                      bp->taps_streams ? weir_residual_row(step->residual, row)
                                       : step->inputs[row].values);
    }
}

/* The block at which the pass stops early, or NULL. A draft head's cache depends only on each row's
 * own input, so rows whose logits are not wanted stop at its attention, which follows the join. */
static const weir_block *last_needed(const weir_blueprint *bp, const weir_step *step,
                                     const weir_feeding *feedings)
{
    for (uint32_t s = 0; s < step->n_segments; s++)
        if (feedings[s].n_logit_rows) return NULL;
    return bp->is_draft_head ? bp->blocks->next : NULL;
}

uint32_t weir_count_blocks(const weir_blueprint *bp)
{
    uint32_t n = 0;
    for (const weir_block *block = bp->blocks; block; block = block->next) n++;
    return n;
}

void weir_pass_save_row(const weir_blueprint *bp, const weir_pass *pass, uint32_t row, float *to)
{
    const size_t n = bp->chosen_width;
    memcpy(to, weir_residual_row(&pass->residual, row), weir_residual_floats(bp) * sizeof *to);
    memcpy(to + weir_residual_floats(bp), pass->chosen + row * n, n * sizeof *to);
}

static void load_row(const weir_blueprint *bp, weir_pass *pass, uint32_t row, const float *from)
{
    const size_t n = bp->chosen_width;
    memcpy(weir_residual_row(&pass->residual, row), from, weir_residual_floats(bp) * sizeof *from);
    memcpy(pass->chosen + row * n, from + weir_residual_floats(bp), n * sizeof *from);
}

static weir_lookups start_rows(const weir_blueprint *bp, weir_step *step,
                               const weir_feeding *feedings, weir_pass *pass)
{
    const step_rows rows = layout_rows(&step->scratch, bp, step->ops, step->n_rows);
    pass->residual = rows.residual;
    step->segment_of = rows.segment_of;
    step->chosen = pass->chosen = rows.chosen;
    step->chosen_width = bp->chosen_width;
    step->exchange = rows.exchange;
    for (uint32_t s = 0, row = 0; s < step->n_segments; s++) {
        const weir_feeding *feeding = &feedings[s];
        for (uint32_t i = 0; i < step->segments[s].n_rows; i++, row++) {
            rows.segment_of[row] = &step->segments[s];
            if (pass->n_blocks) {
                load_row(bp, pass, row, feeding->stream + i * weir_carried_floats(bp));
            } else if (feeding->embeddings && feeding->embeddings[i]) {
                memcpy(weir_residual_row(&rows.residual, row), feeding->embeddings[i],
                       bp->width * sizeof(float));
                weir_residual_start(&rows.residual, row);
            } else {
                weir_lookups_embed(&rows.lookups, &rows.residual, row, (uint32_t)feeding->ids[i]);
            }
        }
    }
    return rows.lookups;
}

static bool is_on_gpu(const weir_step *step, uint32_t block)
{
    return step->gpu && step->gpu->runs[block];
}

static weir_status leave_gpu(const weir_blueprint *bp, weir_pass *pass, bool wants_rows,
                             weir_error *err)
{
    if (!pass->on_gpu.has_rows) return WEIR_OK;
    const weir_status st = weir_gpu_leave(&pass->on_gpu, &pass->residual, wants_rows, err);
    const uint32_t reader = pass->on_gpu.fault_block;
    if (st || reader == UINT32_MAX) return st;
    const weir_block *last = reader ? bp->blocks : NULL;
    for (uint32_t i = 1; i < reader && last && last->next; i++) last = last->next;
    return refuse_numbers(last, "the embedding", err);
}

/* For the next block, on its side. `last` has run, unless that is NULL. */
static weir_status read_rows(const weir_blueprint *bp, weir_step *step, weir_pass *pass,
                             const weir_reading *reading, const weir_block *last, weir_error *err)
{
    if (is_on_gpu(step, pass->n_blocks)) {
        weir_gpu_read(&pass->on_gpu, &pass->residual, reading, pass->n_blocks);
        return WEIR_OK;
    }
    bool is_finite;
    weir_status st = leave_gpu(bp, pass, true, err);
    if (st || (st = weir_residual_read(&pass->residual, step, reading, &is_finite, err))) return st;
    if (is_finite) return WEIR_OK;
    return refuse_numbers(last, reading == &bp->final_reading ? "the last norm" : "the embedding",
                          err);
}

static weir_status run_blocks(const weir_blueprint *bp, weir_step *step,
                              const weir_lookups *lookups, const weir_block *stop, weir_pass *pass,
                              weir_error *err)
{
    const uint32_t n_blocks = weir_count_blocks(bp);
    const weir_block *block = bp->blocks, *last = NULL;
    for (uint32_t i = 0; block && i < pass->n_blocks; i++) block = block->next;
    weir_status st = weir_lookups_start(lookups, step, &pass->residual, block, err);
    if (st) return st;
    for (; block; last = block, block = block->next, pass->n_blocks++) {
        pass->before_block(pass->user);
        if ((st = read_rows(bp, step, pass, &block->reading, last, err))) return st;
        step->done = (uint64_t)step->n_rows * pass->n_blocks / n_blocks;
        step->only_caches = block == stop;
        if ((st = weir_step_check(step, err)) ||
            (st = weir_lookups_wait(lookups, step, block, err)))
            return st;
        st = is_on_gpu(step, pass->n_blocks) ? weir_gpu_run(&pass->on_gpu, block, err)
                                             : block->ops->run(block, step, err);
        if (st || block == stop) return st;
    }
    return read_rows(bp, step, pass, &bp->final_reading, last, err);
}

/* Of a segment's last rows: those whose input to the head is used. */
static uint32_t rows_used(const weir_segment *segment, const weir_feeding *feeding)
{
    return feeding->on_hidden || feeding->tap.take ? segment->n_rows : feeding->n_logit_rows;
}

static void ready_head_row(void *argument, uint32_t nth, uint32_t thread)
{
    const weir_step *step = argument;
    const weir_normed *normed = &step->residual->normed;
    const uint32_t row = step->n_rows - 1 - nth;
    weir_inputs_set(step->ops, thread, &normed->inputs, row,
                    normed->values + (size_t)row * normed->inputs.cols);
}

/* Takes the head's inputs from a GPU that did the last reading. If all the logits that are wanted
 * are of a few rows in a run, it makes those in the same round trip. */
static weir_status fetch_results(const weir_blueprint *bp, weir_step *step,
                                 const weir_feeding *feedings, weir_pass *pass, bool *has_logits,
                                 weir_error *err)
{
    uint32_t first = step->n_rows, end = 0, n_logit_rows = 0;
    for (uint32_t s = 0; s < step->n_segments; s++) {
        const weir_segment *segment = &step->segments[s];
        const uint32_t own_end = segment->first_row + segment->n_rows,
                       n = rows_used(segment, &feedings[s]);
        weir_gpu_fetch_normed(&pass->on_gpu, &pass->residual, own_end - n, n);
        if (!feedings[s].n_logit_rows) continue;
        first = WEIR_MIN(first, own_end - feedings[s].n_logit_rows);
        end = own_end;
        n_logit_rows += feedings[s].n_logit_rows;
    }
    weir_arena arena = step->scratch;
    *has_logits = first + n_logit_rows == end && n_logit_rows <= HEAD_ROWS &&
                  weir_gpu_fetch_logits(&pass->on_gpu, first, n_logit_rows,
                                        layout_logits(&arena, bp, n_logit_rows));
    const weir_status st = leave_gpu(bp, pass, pass->wants_rows, err);
    pass->has_dropped_rows = !pass->wants_rows;
    step->residual = &pass->residual;
    step->inputs = pass->residual.normed.inputs.rows;
    for (uint32_t s = 0; !st && s < step->n_segments; s++) {
        weir_step some = *step;
        some.n_rows = step->segments[s].first_row + step->segments[s].n_rows;
        weir_pool_run(step->ops->pool, ready_head_row, &some,
                      rows_used(&step->segments[s], &feedings[s]));
    }
    return st;
}

weir_status weir_forward(const weir_blueprint *bp, weir_step *step, const weir_feeding *feedings,
                         weir_pass *pass, weir_error *err)
{
    const weir_lookups lookups = start_rows(bp, step, feedings, pass);
    const weir_block *stop = last_needed(bp, step, feedings);
    bool has_logits = false;
    if (step->gpu) weir_gpu_step_begin(&pass->on_gpu, bp, step);
    weir_status st = run_blocks(bp, step, &lookups, stop, pass, err);
    if (!st && pass->on_gpu.has_rows)
        st = fetch_results(bp, step, feedings, pass, &has_logits, err);
    if (step->gpu) {
        weir_gpu_leave(&pass->on_gpu, &pass->residual, true, NULL); /* for a suspension */
        weir_gpu_step_end(&pass->on_gpu);
    }
    weir_lookups_end(&lookups, step);
    if (st || stop) return st;
    tap_rows(bp, step, feedings);
    return run_head(bp, step, feedings, has_logits, err);
}

void weir_rewind(const weir_blueprint *bp, const weir_step *step)
{
    uint32_t index = 0;
    if (step->gpu) weir_gpu_rewind(bp, step);
    for (const weir_block *block = bp->blocks; block; block = block->next)
        if (!is_on_gpu(step, index++) && block->ops->rewind) block->ops->rewind(block, step);
}
