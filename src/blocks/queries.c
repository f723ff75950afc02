#include "blocks/queries.h"

#include "base/numbers.h"

typedef struct {
    const weir_step *step;
    weir_queries_task *run;
    void *job;
    uint32_t group_heads;
    uint32_t task_heads, task_rows;
    uint32_t n_group_ranges, n_head_ranges; /* of heads: in a group, and in all */
} split;

static void run_task(void *argument, uint32_t task, uint32_t thread)
{
    const split *s = argument;
    const uint32_t heads = task % s->n_head_ranges,
                   in_group = heads % s->n_group_ranges * s->task_heads;
    uint32_t rows = task / s->n_head_ranges;
    const weir_segment *segment = s->step->segments;
    for (; rows * s->task_rows >= segment->n_rows; segment++)
        rows -= (uint32_t)weir_ceil_div(segment->n_rows, s->task_rows);
    const weir_queries queries = {heads / s->n_group_ranges * s->group_heads + in_group,
                                  WEIR_MIN(s->task_heads, s->group_heads - in_group),
                                  segment->first_row + rows * s->task_rows,
                                  WEIR_MIN(s->task_rows, segment->n_rows - rows * s->task_rows)};
    s->run(s->job, &queries, thread);
}

void weir_for_queries(const weir_step *step, uint32_t n_heads, uint32_t group_heads,
                      bool row_by_row, weir_queries_task *run, void *job)
{
    /* As many queries a task as leave every thread a few tasks; the kernels take them in fours. */
    const uint64_t share = (uint64_t)step->n_rows * n_heads / (2ULL * step->ops->n_threads);
    const uint32_t n_queries =
        (uint32_t)WEIR_MIN(weir_round_up(WEIR_MAX(share, 1), 4), WEIR_MAX_QUERIES);
    split s = {.step = step, .run = run, .job = job, .group_heads = group_heads};
    s.task_rows = row_by_row ? 1 : WEIR_MIN(n_queries, step->n_rows / step->n_segments);
    s.task_heads = WEIR_MIN(n_queries / s.task_rows, group_heads);
    s.n_group_ranges = (uint32_t)weir_ceil_div(group_heads, s.task_heads);
    s.n_head_ranges = n_heads / group_heads * s.n_group_ranges;
    uint32_t n_row_ranges = 0;
    for (uint32_t i = 0; i < step->n_segments; i++)
        n_row_ranges += (uint32_t)weir_ceil_div(step->segments[i].n_rows, s.task_rows);
    weir_pool_run(step->ops->pool, run_task, &s, n_row_ranges * s.n_head_ranges);
}
