#include "pass/suspension.h"

#include <assert.h>

#include "base/numbers.h"

bool weir_suspension_is_valid(const weir_suspension_shape *shape, const weir_blueprint *bp)
{
    if (shape->n_blocks > weir_count_blocks(bp) || shape->n_marks > WEIR_MAX_MARKS) return false;
    uint32_t last = 0;
    for (uint32_t i = 0; i < shape->n_marks; last = shape->marks[i++])
        if (shape->marks[i] <= last) return false;
    return shape->n_rows > last;
}

static uint64_t stream_offset(const weir_suspension_shape *shape, const weir_blueprint *bp)
{
    return (shape->n_marks + 1) * bp->state_bytes;
}

uint64_t weir_suspension_bytes(const weir_suspension_shape *shape, const weir_blueprint *bp)
{
    if (!shape->n_blocks) return 0;
    return stream_offset(shape, bp) + shape->n_rows * weir_carried_floats(bp) * sizeof(float);
}

/* Rows depend only on earlier ones, but recurrent state is known only where it was written. */
uint32_t weir_suspension_cut(const weir_suspension_shape *shape, const weir_blueprint *bp,
                             size_t most)
{
    if (most >= shape->n_rows) return shape->n_rows;
    if (!bp->state_bytes || !shape->n_blocks) return (uint32_t)most;
    uint32_t n_rows = 0;
    for (uint32_t i = 0; i < shape->n_marks && shape->marks[i] <= most; i++)
        n_rows = shape->marks[i];
    return n_rows;
}

void weir_suspension_narrow(weir_suspension *s, const weir_blueprint *bp, uint32_t n_rows)
{
    weir_suspension_shape *shape = &s->shape;
    const uint64_t from = stream_offset(shape, bp);
    shape->n_rows = n_rows;
    while (shape->n_marks && shape->marks[shape->n_marks - 1] >= n_rows) shape->n_marks--;
    const uint64_t to = stream_offset(shape, bp);
    if (shape->n_blocks && to < from)
        memmove(s->memory.base + to, s->memory.base + from, weir_suspension_bytes(shape, bp) - to);
}

static bool find_room(weir_suspension *s, weir_ledger *ledger, const weir_blueprint *bp)
{
    const uint64_t bytes = weir_suspension_bytes(&s->shape, bp);
    return s->memory.base ? bytes <= s->memory.capacity
                          : !weir_ledger_map(ledger, bytes, &s->memory, NULL);
}

void weir_suspension_save(weir_suspension *s, weir_ledger *ledger, const weir_blueprint *bp,
                          const weir_pass *pass, const weir_segment *segment)
{
    weir_suspension_shape *shape = &s->shape;
    *shape = (weir_suspension_shape){.n_rows = segment->n_rows, .n_blocks = pass->n_blocks};
    for (uint32_t i = 0; bp->state_bytes && i < segment->n_marks; i++)
        if (segment->marks[i].n_rows < segment->n_rows)
            shape->marks[shape->n_marks++] = segment->marks[i].n_rows;
    /* Marks are only snapshots for later. Without them, a step that was resumed always fits. */
    if (!find_room(s, ledger, bp)) shape->n_marks = 0;
    if (!find_room(s, ledger, bp)) {
        assert(!s->memory.base);
        weir_suspension_give_up(s, ledger, bp);
        return;
    }
    for (uint32_t i = 0; i <= shape->n_marks; i++)
        memcpy(s->memory.base + i * bp->state_bytes,
               i < shape->n_marks ? segment->marks[i].state : segment->next_state, bp->state_bytes);
    float *stream = (void *)(s->memory.base + stream_offset(shape, bp));
    for (uint32_t i = 0; i < segment->n_rows; i++)
        weir_pass_save_row(bp, pass, segment->first_row + i, stream + i * weir_carried_floats(bp));
}

const float *weir_suspension_restore(const weir_suspension *s, const weir_blueprint *bp,
                                     const weir_segment *segment)
{
    const weir_suspension_shape *shape = &s->shape;
    assert(shape->n_blocks && segment->n_rows == shape->n_rows);
    for (const weir_mark *mark = segment->marks; mark < segment->marks + segment->n_marks; mark++)
        for (uint32_t i = 0; i < shape->n_marks; i++)
            if (shape->marks[i] == mark->n_rows)
                memcpy(mark->state, s->memory.base + i * bp->state_bytes, bp->state_bytes);
    memcpy(segment->next_state, s->memory.base + shape->n_marks * bp->state_bytes, bp->state_bytes);
    return (const void *)(s->memory.base + stream_offset(shape, bp));
}

void weir_suspension_give_up(weir_suspension *s, weir_ledger *ledger, const weir_blueprint *bp)
{
    const uint32_t n_done = weir_rows_done(bp, s->shape.n_rows, s->shape.n_blocks);
    weir_suspension_free(s, ledger);
    s->shape.n_rows = WEIR_MAX(n_done / 2, 1);
}

void weir_suspension_free(weir_suspension *s, weir_ledger *ledger)
{
    weir_ledger_unmap(ledger, &s->memory);
    *s = (weir_suspension){0};
}
