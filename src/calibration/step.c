#include "calibration/step.h"

#include "base/numbers.h"
#include "os/pages.h"
#include "pass/state.h"

#define MOST_STEP_BYTES (19 * WEIR_GIB / 4) /* so that Kimi K3 converts on 16 threads in 8 GiB */

enum {
    WINDOW_PAGES = WEIR_WINDOW_TOKENS / WEIR_PAGE_POSITIONS,
    TOKENS_A_COLUMN = 16, /* more would tell a covariance little */
};

/* Only the running block's state is needed: zeros, and then each window's next. A block finds its
 * part at an offset, which is taken off beforehand, so that much of the arena must lie before. */
static void layout_state(weir_corpus_step *s, weir_arena *arena)
{
    const weir_blueprint *bp = s->blueprint;
    for (const weir_block *b = bp->blocks; b; b = b->next) {
        const uint64_t end = b->next ? b->next->first_state : bp->state_bytes;
        s->state_bytes = WEIR_MAX(s->state_bytes, end - b->first_state);
    }
    weir_arena_take(arena, 1, weir_saturating_sub(bp->state_bytes, arena->used));
    s->states = weir_arena_take(arena, 1 + s->n_windows, s->state_bytes);
}

weir_corpus_step weir_corpus_step_layout(weir_arena *arena, const weir_blueprint *bp, weir_ops ops,
                                         uint32_t n_windows, uint32_t n_rows)
{
    weir_corpus_step s = {.blueprint = bp, .ops = ops, .n_windows = n_windows};
    weir_ops_layout(&s.ops, arena);
    for (uint32_t c = 0; c < WEIR_MAX_CACHES; c++) {
        const weir_paging paging = weir_paging_of(bp, c, &s.ops);
        const size_t n_needed = weir_pages_for(paging, WEIR_WINDOW_TOKENS).end;
        s.pages[c] = weir_arena_take(arena, n_windows, WINDOW_PAGES * sizeof(uint8_t *));
        for (size_t i = 0; i < n_windows * n_needed; i++) {
            uint8_t *page = weir_arena_take(arena, 1, paging.page_bytes);
            if (page) s.pages[c][i / n_needed * WINDOW_PAGES + i % n_needed] = page;
        }
    }
    weir_arena_align(arena, WEIR_PAGE_BYTES);
    s.scratch.capacity = weir_forward_scratch_bytes(bp, &s.ops, n_rows);
    s.scratch.base = weir_arena_take(arena, 1, s.scratch.capacity);
    layout_state(&s, arena);
    return s;
}

/* By the model alone: neither the machine nor the jobs may change a container's bytes. */
weir_corpus_limits weir_corpus_limits_for(const weir_blueprint *bp)
{
    const weir_ops ops = {.n_threads = 1, .kv_format = WEIR_INT8, .max_cols = bp->max_cols};
    const uint32_t length = WEIR_MIN(WEIR_WINDOW_TOKENS, bp->max_positions);
    uint32_t n = (uint32_t)WEIR_MIN(weir_ceil_div((uint64_t)TOKENS_A_COLUMN * bp->width, length),
                                    WEIR_MAX_WINDOWS);
    for (; n > 1; n--) {
        weir_arena arena = {0};
        weir_corpus_step_layout(&arena, bp, ops, n, n * length);
        if (arena.used <= MOST_STEP_BYTES) break;
    }
    return (weir_corpus_limits){n, length, bp->vocab_size};
}

typedef struct {
    const weir_corpus_step *step;
    weir_segment *segments;
    const weir_block *block;
    void (*enter)(void *user, const weir_block *block);
    void *user;
} cursor;

static void before_block(void *user)
{
    cursor *c = user;
    const weir_corpus_step *s = c->step;
    uint8_t *zeros = s->states - c->block->first_state;
    for (size_t w = 0; w < s->n_windows; w++) {
        c->segments[w].state = zeros;
        c->segments[w].next_state = zeros + (w + 1) * s->state_bytes;
    }
    c->enter(c->user, c->block);
    c->block = c->block->next;
}

weir_status weir_corpus_step_run(const weir_corpus_step *s, const weir_corpus *corpus,
                                 weir_step step, void (*enter)(void *user, const weir_block *block),
                                 void *user, weir_error *err)
{
    const weir_blueprint *bp = s->blueprint;
    weir_segment segments[WEIR_MAX_WINDOWS];
    weir_feeding feedings[WEIR_MAX_WINDOWS];
    for (size_t w = 0; w < corpus->n_windows; w++) {
        const uint32_t first = corpus->starts[w];
        feedings[w] = (weir_feeding){.ids = corpus->ids + first};
        segments[w] = (weir_segment){.first_row = first,
                                     .n_rows = corpus->starts[w + 1] - first,
                                     .ids = corpus->ids + first};
        for (size_t c = 0; c < WEIR_MAX_CACHES; c++)
            segments[w].pages[c] = s->pages[c] + w * WINDOW_PAGES;
    }
    weir_tally tally = {0};
    step.ops = &s->ops;
    step.tally = &tally;
    step.segments = segments;
    step.n_segments = corpus->n_windows;
    step.total = step.n_rows = weir_corpus_tokens(corpus);
    step.scratch = s->scratch;
    weir_pass pass = {.before_block = before_block,
                      .user = &(cursor){s, segments, bp->blocks, enter, user}};
    return weir_forward(bp, &step, feedings, &pass, err);
}
