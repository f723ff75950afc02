#include "plan/attention_cost.h"

#include <math.h>

#include "base/numbers.h"
#include "os/pages.h"
#include "plan/probe.h"

enum { N_PAGES = 32, N_ENTRIES = N_PAGES * WEIR_PAGE_POSITIONS };

double weir_scan_entries(const weir_scan *scan, double first, double end)
{
    const double from = first / scan->stride, to = end / scan->stride,
                 bend = scan->most_entries ? fmin(fmax(scan->most_entries, from), to) : to;
    return ((bend - from) * (from + bend) / 2 + (to - bend) * scan->most_entries) / (to - from);
}

typedef struct {
    const weir_ops *ops;
    const weir_arena *memory;
    const weir_scan *scan;
    uint32_t n_queries;
    /* WEIR_MAX_QUERIES rows for each thread. */
    weir_query_rows queries;
    weir_partials shares, totals;
    uint8_t *gathered;
    uint32_t chosen[N_ENTRIES];
} trial;

static void layout(trial *t, weir_arena *arena)
{
    const weir_attention_shape *shape = &t->scan->shape;
    const uint64_t n_rows = (uint64_t)t->ops->n_threads * WEIR_MAX_QUERIES;
    t->queries = weir_query_rows_layout(arena, shape, n_rows);
    t->shares = weir_partials_layout(arena, shape, n_rows);
    t->totals = weir_partials_layout(arena, shape, n_rows);
    t->gathered = weir_arena_take(arena, t->ops->n_threads, weir_gathered_bytes(t->ops, shape));
}

static uint64_t attend(void *user, uint64_t nth, uint32_t thread)
{
    const trial *t = user;
    const weir_attention_shape *shape = &t->scan->shape;
    const weir_format format = t->ops->kv_format;
    const size_t held = (size_t)thread * WEIR_MAX_QUERIES,
                 more = weir_strip_bytes(format, shape->key_width),
                 values = more + weir_strip_bytes(format, shape->more_width),
                 page_bytes =
                     (values + weir_strip_bytes(format, shape->value_width)) * WEIR_PAGE_POSITIONS;
    uint8_t *pages[N_PAGES];
    for (size_t i = 0; i < N_PAGES; i++)
        pages[i] =
            t->memory->base + weir_random(&nth) % (t->memory->capacity / page_bytes) * page_bytes;
    weir_attention a = {*shape, 1, t->n_queries, .queries = weir_query_rows_from(t->queries, held)};
    a.views[0] = (weir_view){
        .keys = {pages, format, 0, shape->key_width},
        .more_keys = {pages, format, more, shape->more_width},
        .values = {pages, format, t->scan->keys_are_values ? 0 : values, shape->value_width},
        .chosen = shape->has_choices ? t->chosen : NULL};
    for (size_t q = 0; q < t->n_queries; q++) a.views[0].lengths[q] = N_ENTRIES;
    const weir_attention_scratch scratch = {weir_partials_from(t->shares, held),
                                            t->gathered +
                                                thread * weir_gathered_bytes(t->ops, shape)};
    weir_attend(t->ops, thread, &a, scratch, weir_partials_from(t->totals, held));
    return (uint64_t)N_ENTRIES * t->n_queries;
}

weir_status weir_time_attention(const weir_ops *ops, const weir_arena *memory,
                                const weir_scan *scan, uint32_t n_rows, double *seconds,
                                weir_error *err)
{
    const uint64_t n_together =
        (uint64_t)scan->group_heads * (scan->shape.has_choices ? 1 : n_rows);
    trial t = {ops, memory, scan, .n_queries = (uint32_t)WEIR_MIN(n_together, WEIR_MAX_QUERIES)};
    weir_arena arena = {0};
    layout(&t, &arena);
    const weir_status st = weir_arena_map(&arena, err);
    if (st) return st;
    layout(&t, &arena);
    for (uint32_t i = 0; i < N_ENTRIES; i++) t.chosen[i] = i;
    const uint32_t n_queries = ops->n_threads * WEIR_MAX_QUERIES;
    for (size_t i = 0; i < n_queries * t.queries.stride; i++) t.queries.rows[i] = 1;
    weir_queries_ready(ops, 0, &scan->shape, t.queries, n_queries);
    *seconds = scan->n_heads / weir_probe_work(ops, attend, &t).mean;
    weir_arena_unmap(&arena);
    return WEIR_OK;
}
