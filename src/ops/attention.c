#include "ops/attention.h"

#include <math.h>

#include "base/elementary.h"
#include "base/numbers.h"

enum { ROUND_POSITIONS = WEIR_MAX_SHARES * WEIR_SPAN_POSITIONS };

static bool is_rounded(const weir_ops *ops) { return ops->kv_format == WEIR_INT8; }

/* What turns a stored score into a natural logarithm. */
static float score_unit(const weir_ops *ops, const weir_attention_shape *shape)
{
    return is_rounded(ops) ? (float)WEIR_LN2 : shape->scale;
}

/* An odd number of cache lines, so that neighbouring rows do not compete for cache sets. */
static size_t row_stride(uint32_t width) { return weir_padded_cols(width) | 16; }

weir_query_rows weir_query_rows_layout(weir_arena *arena, const weir_attention_shape *shape,
                                       uint64_t n_rows)
{
    weir_query_rows q = {.stride = row_stride(shape->key_width + shape->more_width)};
    q.rows = weir_arena_f32(arena, n_rows, q.stride);
    for (size_t i = 0; i < WEIR_COUNT(q.rounded); i++)
        q.rounded[i] = weir_arena_take(arena, n_rows, sizeof(weir_int8_query));
    return q;
}

weir_partials weir_partials_layout(weir_arena *arena, const weir_attention_shape *shape,
                                   uint64_t n_rows)
{
    weir_partials p = {.stride = row_stride(shape->value_width)};
    p.softmaxes = weir_arena_take(arena, n_rows, sizeof *p.softmaxes);
    p.sums = weir_arena_f32(arena, n_rows, p.stride);
    return p;
}

size_t weir_gathered_bytes(const weir_ops *ops, const weir_attention_shape *shape)
{
    if (!shape->has_choices) return 0;
    return WEIR_PAGE_POSITIONS * (weir_strip_bytes(ops->kv_format, shape->key_width) +
                                  weir_strip_bytes(ops->kv_format, shape->more_width) +
                                  weir_strip_bytes(ops->kv_format, shape->value_width));
}

void weir_queries_ready(const weir_ops *ops, uint32_t thread, const weir_attention_shape *shape,
                        weir_query_rows queries, uint32_t n_queries)
{
    if (!is_rounded(ops)) return;
    const uint32_t padded = weir_padded_cols(shape->key_width);
    const float scale = shape->scale / score_unit(ops, shape);
    float *rotated = weir_ops_scratch(ops, thread);
    for (size_t q = 0; q < n_queries; q++) {
        float *row = queries.rows + q * queries.stride;
        int8_t *levels = (int8_t *)row;
        weir_rotate_into(ops, rotated, row, shape->key_width);
        if (shape->more_width) {
            weir_rotate_into(ops, rotated + padded, row + shape->key_width, shape->more_width);
            ops->kernels->round_query(rotated + padded, weir_padded_cols(shape->more_width),
                                      levels + padded, &queries.rounded[1][q]);
            queries.rounded[1][q].scale *= scale;
        }
        ops->kernels->round_query(rotated, padded, levels, &queries.rounded[0][q]);
        queries.rounded[0][q].scale *= scale;
    }
}

/* ---- Which positions ---- */

typedef struct {
    size_t first, end;
} range;

static range seen_by(const weir_view *view, uint32_t query)
{
    const size_t end = view->lengths[query];
    return (range){view->window ? weir_saturating_sub(end, view->window) : 0, end};
}

static range seen_by_any(const weir_view *view, uint32_t n_queries)
{
    range any = {SIZE_MAX, 0};
    for (uint32_t q = 0; q < n_queries; q++) {
        const range own = seen_by(view, q);
        any = (range){WEIR_MIN(any.first, own.first), WEIR_MAX(any.end, own.end)};
    }
    return any;
}

/* The start of the share's first page that has positions from `position` on. */
static size_t next_page(size_t position, size_t share)
{
    const size_t span = position - position % ROUND_POSITIONS + share * WEIR_SPAN_POSITIONS;
    if (position >= span + WEIR_SPAN_POSITIONS) return span + ROUND_POSITIONS;
    return WEIR_MAX(span, position - position % WEIR_PAGE_POSITIONS);
}

static bool keys_are_values(const weir_view *view)
{
    return view->keys.pages == view->values.pages && view->keys.offset == view->values.offset;
}

weir_attention_work weir_work_of(const weir_attention *a)
{
    const weir_attention_shape *shape = &a->shape;
    weir_attention_work work = {0};
    for (const weir_view *view = a->views; view < a->views + a->n_views; view++) {
        const weir_format format = view->keys.format;
        const size_t n_seen = seen_by(view, 0).end - seen_by(view, 0).first;
        work.multiply_adds += n_seen * (shape->key_width + shape->more_width + shape->value_width);
        work.cache_bytes += n_seen * weir_strip_bytes(format, shape->key_width);
        if (shape->more_width)
            work.cache_bytes += n_seen * weir_strip_bytes(format, shape->more_width);
        if (!keys_are_values(view))
            work.cache_bytes += n_seen * weir_strip_bytes(format, shape->value_width);
    }
    return work;
}

uint32_t weir_attention_shares(const weir_attention *a, uint8_t shares[WEIR_MAX_SHARES])
{
    bool is_used[WEIR_MAX_SHARES] = {0};
    for (const weir_view *view = a->views; view < a->views + a->n_views; view++) {
        const range any = seen_by_any(view, a->n_queries);
        for (size_t share = 0; share < WEIR_MAX_SHARES; share++)
            is_used[share] |= next_page(any.first, share) < any.end;
    }
    uint32_t n_shares = 0;
    for (uint32_t share = 0; share < WEIR_MAX_SHARES; share++)
        if (is_used[share]) shares[n_shares++] = (uint8_t)share;
    return n_shares;
}

/* ---- One page ---- */

typedef struct {
    const weir_ops *ops;
    const weir_attention *attention;
    void *scratch;
    weir_partials out;
    weir_strip keys, more_keys, values;
    size_t start, next; /* of this page in those strips, and of the one to prefetch */
    uint32_t n_rows;
    weir_seen seen[WEIR_MAX_QUERIES];
} page_job;

static weir_int8_page int8_page(const page_job *job, const weir_strip *strip)
{
    for (size_t i = 0; i < WEIR_PAGE_POSITIONS; i += 16)
        __builtin_prefetch(weir_strip_scale(strip, job->next) + i, 0, 2);
    return (weir_int8_page){(const int8_t *)weir_strip_row(strip, job->start),
                            weir_strip_scale(strip, job->start), weir_padded_cols(strip->width),
                            (const int8_t *)weir_strip_row(strip, job->next)};
}

/* Part 0 is of the keys, and part 1 of the rest of them. */
static void score_page(const page_job *job, size_t part, weir_page_scores *scores)
{
    const weir_kernels *k = job->ops->kernels;
    const weir_attention *a = job->attention;
    const weir_strip *keys = part ? &job->more_keys : &job->keys;
    if (is_rounded(job->ops)) {
        k->score_int8(&(weir_scoring){int8_page(job, keys), job->n_rows, a->queries.rounded[part],
                                      a->n_queries, scores, job->scratch});
        return;
    }
    weir_input inputs[WEIR_MAX_QUERIES];
    for (size_t q = 0; q < a->n_queries; q++)
        inputs[q].values = a->queries.rows + q * a->queries.stride + part * a->shape.key_width;
    k->product[keys->format](&(weir_product){
        weir_strip_row(keys, job->start), weir_strip_row_bytes(keys->format, keys->width),
        job->n_rows, keys->width, inputs, a->n_queries, scores[0], WEIR_PAGE_POSITIONS, NULL});
}

static void blend_rounded(const page_job *job, const float *scores)
{
    const weir_kernels *k = job->ops->kernels;
    const uint32_t n_queries = job->attention->n_queries;
    const weir_int8_page values = int8_page(job, &job->values);
    weir_page_weights weights[WEIR_MAX_QUERIES];
    k->weigh_int8(
        &(weir_weighing){scores, values.scales, job->seen, n_queries, job->out.softmaxes, weights});
    k->blend_int8(&(weir_int8_blend){values, weights, n_queries, job->out.sums, job->out.stride,
                                     job->scratch});
}

/* Turns a query's scores into weights; what it does not see gets exactly none. */
static void weigh_floats(const page_job *job, size_t query, float *scores)
{
    const weir_kernels *k = job->ops->kernels;
    const weir_attention_shape *shape = &job->attention->shape;
    const weir_seen seen = job->seen[query];
    const size_t n_seen = seen.end - seen.first;
    weir_running_softmax *softmax = &job->out.softmaxes[query];
    float *sums = job->out.sums + query * job->out.stride;
    memset(scores, 0, seen.first * sizeof *scores);
    memset(scores + seen.end, 0, (job->n_rows - seen.end) * sizeof *scores);
    if (!n_seen) return;
    scores += seen.first;
    const float top = k->max(scores, n_seen);
    if (top > softmax->top) {
        const float shrink = weir_expf((softmax->top - top) * shape->scale);
        k->scale(sums, sums, shrink, shape->value_width);
        *softmax = (weir_running_softmax){top, softmax->sum * shrink};
    }
    softmax->sum += k->exp(scores, scores, softmax->top, shape->scale, n_seen);
}

static void blend_floats(const page_job *job, weir_page_scores *scores)
{
    const weir_kernels *k = job->ops->kernels;
    const weir_strip *values = &job->values;
    const uint32_t n_queries = job->attention->n_queries;
    for (size_t q = 0; q < n_queries; q++) weigh_floats(job, q, scores[q]);
    (values->format == WEIR_F16 ? k->blend_f16 : k->blend_f32)(&(weir_blend){
        weir_strip_row(values, job->start), weir_strip_row_bytes(values->format, values->width),
        job->n_rows, values->width, scores[0], WEIR_PAGE_POSITIONS, job->out.sums, n_queries,
        job->out.stride});
}

static void attend_page(const page_job *job)
{
    const weir_attention *a = job->attention;
    _Alignas(64) weir_page_scores scores[WEIR_MAX_QUERIES], more[WEIR_MAX_QUERIES];
    score_page(job, 0, scores);
    if (a->shape.more_width) {
        score_page(job, 1, more);
        for (size_t q = 0; q < a->n_queries; q++)
            job->ops->kernels->add_scaled(scores[q], more[q], 1, job->n_rows);
    }
    if (is_rounded(job->ops))
        blend_rounded(job, scores[0]);
    else
        blend_floats(job, scores);
}

/* Copies chosen rows into a strip of the one page at `*page`, and moves `*offset` past that. */
static weir_strip gather(const weir_strip *from, const uint32_t *chosen, uint32_t n_rows,
                         uint8_t *const *page, size_t *offset)
{
    const weir_strip to = {page, from->format, *offset, from->width};
    *offset += weir_strip_bytes(to.format, to.width);
    for (size_t i = 0; i < n_rows; i++) weir_strip_copy(&to, i, from, chosen[i]);
    return to;
}

static void gather_page(page_job *job, const weir_view *view, uint8_t *const *page)
{
    const uint32_t *chosen = view->chosen + job->start;
    size_t offset = 0;
    job->keys = gather(&view->keys, chosen, job->n_rows, page, &offset);
    if (job->attention->shape.more_width)
        job->more_keys = gather(&view->more_keys, chosen, job->n_rows, page, &offset);
    job->values = keys_are_values(view) ? job->keys
                                        : gather(&view->values, chosen, job->n_rows, page, &offset);
    job->start = job->next = 0;
}

/* ---- Shares ---- */

/* The kernels leave the padding of rotated sums in use. */
static uint32_t sum_width(const weir_ops *ops, const weir_attention_shape *shape)
{
    return is_rounded(ops) ? weir_padded_cols(shape->value_width) : shape->value_width;
}

void weir_partials_clear(weir_partials total, uint32_t n_queries)
{
    for (size_t q = 0; q < n_queries; q++)
        total.softmaxes[q] = (weir_running_softmax){-INFINITY, 0};
    memset(total.sums, 0, n_queries * total.stride * sizeof *total.sums);
}

static uint32_t within_page(size_t position, const page_job *job)
{
    return (uint32_t)WEIR_MIN(job->n_rows, weir_saturating_sub(position, job->start));
}

void weir_attend_share(const weir_ops *ops, uint32_t thread, const weir_attention *a,
                       const uint8_t *shares, bool has_next, uint8_t *gathered, weir_partials out)
{
    page_job job = {ops, a, weir_ops_scratch(ops, thread), .out = out};
    weir_partials_clear(out, a->n_queries);
    for (const weir_view *view = a->views; view < a->views + a->n_views; view++) {
        const range any = seen_by_any(view, a->n_queries);
        job.keys = view->keys;
        job.more_keys = view->more_keys;
        job.values = view->values;
        for (size_t start = next_page(any.first, shares[0]), next; start < any.end; start = next) {
            job.start = start;
            job.next = next = next_page(start + WEIR_PAGE_POSITIONS, shares[0]);
            if (job.next >= any.end && has_next) job.next = next_page(any.first, shares[1]);
            if (job.next >= any.end) job.next = start;
            job.n_rows = (uint32_t)WEIR_MIN(WEIR_PAGE_POSITIONS, any.end - start);
            for (uint32_t q = 0; q < a->n_queries; q++) {
                const range own = seen_by(view, q);
                job.seen[q] = (weir_seen){within_page(own.first, &job), within_page(own.end, &job)};
            }
            if (view->chosen) gather_page(&job, view, &gathered);
            attend_page(&job);
        }
    }
}

/* Adds another softmax to the first query's, and returns the factor for its sums. */
static float join(const weir_ops *ops, const weir_attention_shape *shape, weir_partials total,
                  weir_running_softmax other)
{
    weir_running_softmax *own = total.softmaxes;
    const float smaller = weir_expf(-fabsf(own->top - other.top) * score_unit(ops, shape));
    if (other.top > own->top) {
        ops->kernels->scale(total.sums, total.sums, smaller, sum_width(ops, shape));
        *own = (weir_running_softmax){other.top, own->sum * smaller + other.sum};
        return 1;
    }
    own->sum += other.sum * smaller;
    return smaller;
}

void weir_partials_merge(const weir_ops *ops, const weir_attention_shape *shape,
                         weir_partials total, weir_partials share, uint32_t n_queries)
{
    for (size_t q = 0; q < n_queries; q++) {
        if (share.softmaxes[q].sum == 0) continue;
        const weir_partials own = weir_partials_from(total, q);
        ops->kernels->add_scaled(own.sums, share.sums + q * share.stride,
                                 join(ops, shape, own, share.softmaxes[q]), sum_width(ops, shape));
    }
}

void weir_partials_finish(const weir_ops *ops, const weir_attention_shape *shape,
                          weir_partials total, const float *sink)
{
    if (total.softmaxes->sum == 0) return;
    if (sink) join(ops, shape, total, (weir_running_softmax){*sink / score_unit(ops, shape), 1});
    const uint32_t width = sum_width(ops, shape);
    ops->kernels->scale(total.sums, total.sums, 1 / total.softmaxes->sum, width);
    if (is_rounded(ops)) weir_unrotate(ops->kernels, ops->signs, total.sums, width);
}

void weir_attend(const weir_ops *ops, uint32_t thread, const weir_attention *a,
                 weir_attention_scratch scratch, weir_partials total)
{
    uint8_t shares[WEIR_MAX_SHARES];
    const uint32_t n_shares = weir_attention_shares(a, shares);
    weir_partials_clear(total, a->n_queries);
    for (uint32_t i = 0; i < n_shares; i++) {
        weir_attend_share(ops, thread, a, shares + i, i + 1 < n_shares, scratch.gathered,
                          scratch.share);
        weir_partials_merge(ops, &a->shape, total, scratch.share, a->n_queries);
    }
}
