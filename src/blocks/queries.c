#include "blocks/queries.h"

#include "base/numbers.h"

weir_attender weir_attender_layout(weir_arena *arena, const weir_ops *ops, uint32_t n_rows,
                                   const weir_attending *attending)
{
    const weir_attention_shape *shape = &attending->shape;
    const uint64_t for_threads = (uint64_t)ops->n_threads * WEIR_MAX_QUERIES;
    weir_attender a = {*attending, .n_held = WEIR_MAX(attending->n_heads, WEIR_MAX_QUERIES)};
    a.queries = weir_query_rows_layout(arena, shape, WEIR_MAX(for_threads, a.n_held));
    a.totals = weir_partials_layout(arena, shape, WEIR_MAX(for_threads, a.n_held));
    a.shares = weir_partials_layout(arena, shape,
                                    WEIR_MAX(for_threads, (uint64_t)WEIR_MAX_SHARES * a.n_held));
    a.gathered = weir_arena_take(arena, ops->n_threads, weir_gathered_bytes(ops, shape));
    a.is_split = weir_arena_take(arena, n_rows, sizeof *a.is_split);
    return a;
}

void weir_view_causally(const weir_step *step, const weir_queries *q, weir_list choice,
                        weir_view *view)
{
    size_t length = weir_step_position(step, q->first_row) + 1;
    if (choice.capacity) {
        const weir_chosen chosen = weir_step_chosen(step, q->first_row, choice, length);
        view->chosen = chosen.entries;
        length = chosen.count;
    }
    for (uint32_t i = 0; i < q->n_heads * q->n_rows; i++) view->lengths[i] = length + i % q->n_rows;
}

/* A way to cut segments into groups. */
typedef struct {
    const weir_step *step;
    const weir_attender *attender;
    void *job;
    uint32_t n_heads, n_rows;               /* of a group, at most */
    uint32_t n_cache_ranges, n_head_ranges; /* of heads: for one cache, and in all */

    /* For a segment that is split, and the groups of it that are held: */
    const weir_segment *segment;
    uint32_t first_group, n_groups;
    uint32_t n_parts; /* tasks that divide a group's shares */
} grouping;

/* Groups of as many queries as leave every thread a few tasks, if `n_rows` come `n_times`. */
static grouping group_for(grouping g, uint32_t n_rows, uint32_t n_times)
{
    const weir_attending *how = &g.attender->attending;
    const uint64_t each =
        (uint64_t)n_rows * n_times * how->n_heads / (2ULL * g.step->ops->n_threads);
    const uint32_t n_queries =
        (uint32_t)WEIR_MIN(weir_round_up(WEIR_MAX(each, 1), 4), WEIR_MAX_QUERIES);
    g.n_rows = how->shape.has_choices ? 1 : WEIR_MAX(WEIR_MIN(n_queries, n_rows), 1);
    g.n_heads = WEIR_MAX(WEIR_MIN(n_queries / g.n_rows, how->group_heads), 1);
    g.n_cache_ranges = (uint32_t)weir_ceil_div(how->group_heads, g.n_heads);
    g.n_head_ranges = how->n_heads / how->group_heads * g.n_cache_ranges;
    return g;
}

static uint32_t count_groups(const grouping *g, const weir_segment *segment)
{
    return (uint32_t)weir_ceil_div(segment->n_rows, g->n_rows) * g->n_head_ranges;
}

/* Neighbours read the same cache, and the rows that see least come last. */
static weir_queries group_at(const grouping *g, const weir_segment *segment, uint32_t nth)
{
    const uint32_t group_heads = g->attender->attending.group_heads,
                   n_row_ranges = (uint32_t)weir_ceil_div(segment->n_rows, g->n_rows),
                   each_cache = n_row_ranges * g->n_cache_ranges,
                   head = nth % g->n_cache_ranges * g->n_heads,
                   row = (n_row_ranges - 1 - nth % each_cache / g->n_cache_ranges) * g->n_rows;
    return (weir_queries){nth / each_cache * group_heads + head,
                          WEIR_MIN(g->n_heads, group_heads - head), segment->first_row + row,
                          WEIR_MIN(g->n_rows, segment->n_rows - row)};
}

static weir_attention attention_of(const grouping *g, const weir_queries *q, size_t held)
{
    const weir_attending *how = &g->attender->attending;
    weir_attention a = {how->shape, .n_queries = q->n_heads * q->n_rows,
                        .queries = weir_query_rows_from(g->attender->queries, held)};
    a.n_views = how->describe(g->job, q, a.views);
    return a;
}

static weir_queries one_head(const weir_queries *q, uint32_t nth)
{
    return (weir_queries){q->first_head + nth, 1, q->first_row, q->n_rows};
}

static void prepare_head(const grouping *g, weir_queries q, size_t held, uint32_t thread)
{
    const weir_attending *how = &g->attender->attending;
    const weir_query_rows queries = weir_query_rows_from(g->attender->queries, held);
    how->prepare(g->job, &q, queries.rows, queries.stride, thread);
    weir_queries_ready(g->step->ops, thread, &how->shape, queries, q.n_rows);
}

static void finish_head(const grouping *g, weir_queries q, size_t held, uint32_t thread)
{
    const weir_attender *a = g->attender;
    const weir_partials totals = weir_partials_from(a->totals, held);
    for (uint32_t r = 0; r < q.n_rows; r++)
        weir_partials_finish(g->step->ops, &a->attending.shape, weir_partials_from(totals, r),
                             a->sinks ? a->sinks + q.first_head : NULL);
    a->attending.finish(g->job, &q, totals.sums, totals.stride, thread);
}

static uint8_t *gathered_of(const grouping *g, uint32_t thread)
{
    const weir_attender *a = g->attender;
    return a->gathered + thread * weir_gathered_bytes(g->step->ops, &a->attending.shape);
}

/* ---- A task for each group ---- */

static uint32_t count_whole(const grouping *g, uint32_t segment)
{
    return g->attender->is_split[segment] ? 0 : count_groups(g, &g->step->segments[segment]);
}

static void attend_whole(void *argument, uint32_t task, uint32_t thread)
{
    const grouping *g = argument;
    uint32_t segment = 0;
    for (; task >= count_whole(g, segment); segment++) task -= count_whole(g, segment);
    const weir_queries q = group_at(g, &g->step->segments[segment], task);
    const size_t held = (size_t)thread * WEIR_MAX_QUERIES;
    const weir_attention a = attention_of(g, &q, held);
    const weir_attention_scratch scratch = {weir_partials_from(g->attender->shares, held),
                                            gathered_of(g, thread)};
    for (uint32_t h = 0; h < q.n_heads; h++)
        prepare_head(g, one_head(&q, h), held + (size_t)h * q.n_rows, thread);
    weir_attend(g->step->ops, thread, &a, scratch, weir_partials_from(g->attender->totals, held));
    for (uint32_t h = 0; h < q.n_heads; h++)
        finish_head(g, one_head(&q, h), held + (size_t)h * q.n_rows, thread);
}

/* ---- Several tasks for each group ---- */

typedef struct {
    weir_queries queries;
    size_t held; /* the place of the first */
} held_group;

static held_group held_at(const grouping *g, uint32_t nth)
{
    return (held_group){group_at(g, g->segment, g->first_group + nth),
                        (size_t)nth * g->n_heads * g->n_rows};
}

static weir_partials share_of(const grouping *g, size_t share, size_t held)
{
    return weir_partials_from(g->attender->shares, share * g->attender->n_held + held);
}

static void prepare_held(void *argument, uint32_t task, uint32_t thread)
{
    const grouping *g = argument;
    const held_group group = held_at(g, task / g->n_heads);
    const uint32_t h = task % g->n_heads;
    if (h < group.queries.n_heads)
        prepare_head(g, one_head(&group.queries, h), group.held + (size_t)h * group.queries.n_rows,
                     thread);
}

static void attend_part(void *argument, uint32_t task, uint32_t thread)
{
    const grouping *g = argument;
    const held_group group = held_at(g, task % g->n_groups);
    const weir_attention a = attention_of(g, &group.queries, group.held);
    uint8_t shares[WEIR_MAX_SHARES];
    const uint32_t n_shares = weir_attention_shares(&a, shares), part = task / g->n_groups,
                   end = n_shares * (part + 1) / g->n_parts;
    for (uint32_t i = n_shares * part / g->n_parts; i < end; i++)
        weir_attend_share(g->step->ops, thread, &a, shares + i, i + 1 < end, gathered_of(g, thread),
                          share_of(g, shares[i], group.held));
}

static void finish_held(void *argument, uint32_t task, uint32_t thread)
{
    const grouping *g = argument;
    const held_group group = held_at(g, task / g->n_heads);
    const uint32_t h = task % g->n_heads, n_rows = group.queries.n_rows;
    if (h >= group.queries.n_heads) return;
    const weir_attention a = attention_of(g, &group.queries, group.held);
    uint8_t shares[WEIR_MAX_SHARES];
    const uint32_t n_shares = weir_attention_shares(&a, shares);
    const size_t held = group.held + (size_t)h * n_rows;
    const weir_partials totals = weir_partials_from(g->attender->totals, held);
    weir_partials_clear(totals, n_rows);
    for (uint32_t i = 0; i < n_shares; i++)
        weir_partials_merge(g->step->ops, &a.shape, totals, share_of(g, shares[i], held), n_rows);
    finish_head(g, one_head(&group.queries, h), held, thread);
}

/* Attends for a segment if splitting it makes more tasks, and it needs them. */
static bool attend_split(grouping g, const weir_segment *segment, uint32_t n_shares)
{
    weir_pool *pool = g.step->ops->pool;
    g = group_for(g, segment->n_rows, WEIR_MAX(n_shares, 1));
    g.segment = segment;
    const uint32_t n_wanted = 4 * g.step->ops->n_threads, n_groups = count_groups(&g, segment),
                   n_at_once = WEIR_MIN(n_groups, g.attender->n_held / (g.n_heads * g.n_rows));
    if (n_groups >= WEIR_MIN(n_wanted, n_at_once * n_shares)) return false;
    for (; g.first_group < n_groups; g.first_group += g.n_groups) {
        g.n_groups = WEIR_MIN(n_at_once, n_groups - g.first_group);
        g.n_parts = WEIR_MIN(n_shares, (uint32_t)weir_ceil_div(n_wanted, g.n_groups));
        weir_pool_run(pool, prepare_held, &g, g.n_groups * g.n_heads);
        weir_pool_run(pool, attend_part, &g, g.n_groups * g.n_parts);
        weir_pool_run(pool, finish_held, &g, g.n_groups * g.n_heads);
    }
    return true;
}

/* Adds a segment's work to the tally, and returns how many shares its last row has. */
static uint32_t survey(const grouping *g, const weir_segment *segment)
{
    const weir_attending *how = &g->attender->attending;
    weir_attention a = {0};
    for (uint32_t r = 0; r < segment->n_rows; r++) {
        a = attention_of(g, &(weir_queries){0, 1, segment->first_row + r, 1}, 0);
        g->step->tally->multiply_adds += weir_work_of(&a).multiply_adds * how->n_heads;
    }
    g->step->tally->cache_bytes += weir_work_of(&a).cache_bytes * (how->n_heads / how->group_heads);
    return weir_attention_shares(&a, (uint8_t[WEIR_MAX_SHARES]){0});
}

void weir_attend_all(const weir_step *step, const weir_attender *attender, void *job)
{
    grouping g = {step, attender, .job = job};
    uint32_t n_rows = 0, n_segments = 0, n_tasks = 0;
    for (uint32_t i = 0; i < step->n_segments; i++) {
        const weir_segment *segment = &step->segments[i];
        if ((attender->is_split[i] = attend_split(g, segment, survey(&g, segment)))) continue;
        n_rows += segment->n_rows;
        n_segments++;
    }
    if (!n_segments) return;
    g = group_for(g, n_rows / n_segments, n_segments);
    for (uint32_t i = 0; i < step->n_segments; i++) n_tasks += count_whole(&g, i);
    weir_pool_run(step->ops->pool, attend_whole, &g, n_tasks);
}
