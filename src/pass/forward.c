#include "pass/forward.h"

#include <stdio.h>

#include "base/numbers.h"
#include "blocks/project.h"
#include "pass/lookups.h"

enum { HEAD_ROWS = 16 }; /* a vocabulary is wide, so logits are made a few rows at a time */

typedef struct {
    const weir_segment **segment_of;
    uint32_t *chosen;
    weir_residual residual;
    weir_lookups lookups;
} step_rows;

static step_rows layout_rows(weir_arena *arena, const weir_blueprint *bp, const weir_ops *ops,
                             uint32_t n_rows)
{
    step_rows rows;
    rows.segment_of = weir_arena_take(arena, n_rows, sizeof(weir_segment *));
    rows.chosen = weir_arena_take(arena, n_rows, bp->chosen_width * sizeof *rows.chosen);
    rows.residual = weir_residual_layout(arena, bp, ops, n_rows);
    rows.lookups = weir_lookups_layout(arena, bp, n_rows);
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
                               weir_error *err)
{
    weir_arena arena = step->scratch;
    float *logits = layout_logits(&arena, bp, n_rows);
    weir_input inputs[HEAD_ROWS];
    for (uint32_t i = 0; i < n_rows; i++) inputs[i] = step->inputs[rows[i]];
    const weir_status st = weir_project(
        step, n_rows, &(weir_projection){bp->head, inputs, logits, bp->vocab_size}, 1, err);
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
                            const weir_feeding *feedings, weir_error *err)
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
            const weir_status st = send_logits(bp, step, feedings, rows, n, err);
            if (st) return st;
            n = 0;
        }
    }
    return n ? send_logits(bp, step, feedings, rows, n, err) : WEIR_OK;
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

static weir_status run_blocks(const weir_blueprint *bp, weir_step *step,
                              const weir_lookups *lookups, const weir_block *stop, weir_pass *pass,
                              weir_error *err)
{
    const uint32_t n_blocks = weir_count_blocks(bp);
    const weir_block *block = bp->blocks, *last = NULL;
    bool is_finite;
    for (uint32_t i = 0; block && i < pass->n_blocks; i++) block = block->next;
    weir_status st = weir_lookups_start(lookups, step, &pass->residual, block, err);
    if (st) return st;
    for (; block; last = block, block = block->next, pass->n_blocks++) {
        pass->before_block(pass->user);
        if ((st = weir_residual_read(&pass->residual, step, &block->reading, &is_finite, err)))
            return st;
        if (!is_finite) return refuse_numbers(last, "the embedding", err);
        step->done = (uint64_t)step->n_rows * pass->n_blocks / n_blocks;
        step->only_caches = block == stop;
        if ((st = weir_step_check(step, err)) ||
            (st = weir_lookups_wait(lookups, step, block, err)) ||
            (st = block->ops->run(block, step, err)) || block == stop)
            return st;
    }
    if ((st = weir_residual_read(&pass->residual, step, &bp->final_reading, &is_finite, err)))
        return st;
    return is_finite ? WEIR_OK : refuse_numbers(last, "the last norm", err);
}

weir_status weir_forward(const weir_blueprint *bp, weir_step *step, const weir_feeding *feedings,
                         weir_pass *pass, weir_error *err)
{
    const weir_lookups lookups = start_rows(bp, step, feedings, pass);
    const weir_block *stop = last_needed(bp, step, feedings);
    const weir_status st = run_blocks(bp, step, &lookups, stop, pass, err);
    weir_lookups_end(&lookups, step);
    if (st || stop) return st;
    tap_rows(bp, step, feedings);
    return run_head(bp, step, feedings, err);
}

void weir_rewind(const weir_blueprint *bp, const weir_step *step)
{
    for (const weir_block *block = bp->blocks; block; block = block->next)
        if (block->ops->rewind) block->ops->rewind(block, step);
}
