#include "blocks/indexer.h"

#include <math.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/numbers.h"
#include "blocks/project.h"

/* What one scan of some of a row's entries has found. */
typedef struct {
    _Alignas(64) weir_best entries;
    weir_best blocks;
} findings;

typedef struct {
    const weir_indexer *indexer;
    const weir_step *step;
    weir_compressed keys;
    float *queries;     /* [row][head][head_width] */
    float *weights;     /* [row][head] */
    weir_inputs inputs; /* [thread][head] */
    float *dots;        /* [thread][head][WEIR_PAGE_POSITIONS] */
    /* With fewer rows than threads, a row's scan is cut into parts, and each part has its own
     * findings. Otherwise each thread has. */
    findings *found;
    uint32_t n_parts;
    atomic_bool is_finite;
} index_job;

static uint32_t n_findings(const weir_ops *ops) { return 2 * ops->n_threads; }

static void layout(index_job *job, const weir_ops *ops, uint32_t n_rows, weir_arena *arena)
{
    const weir_indexer_config *c = &job->indexer->config;
    const uint64_t n_held = (uint64_t)ops->n_threads * c->n_heads;
    job->keys = weir_compressed_layout(arena, &job->indexer->keys, ops, n_rows);
    job->queries = weir_arena_f32(arena, (uint64_t)n_rows * c->n_heads, c->head_width);
    job->weights = weir_arena_f32(arena, n_rows, c->n_heads);
    job->inputs = weir_inputs_layout(arena, ops, n_held, c->head_width);
    job->dots = weir_arena_f32(arena, n_held, WEIR_PAGE_POSITIONS);
    job->found = weir_arena_take(arena, n_findings(ops), sizeof *job->found);
    for (uint32_t i = 0; i < n_findings(ops); i++) {
        const weir_best entries = weir_best_layout(arena, c->n_chosen),
                        blocks = weir_best_layout(arena, c->n_candidates);
        if (job->found) job->found[i] = (findings){entries, blocks};
    }
}

static weir_index_keys keys_for(const index_job *job, uint32_t row)
{
    const weir_indexer *ix = job->indexer;
    return (weir_index_keys){job->step->segment_of[row]->pages[ix->columns.cache],
                             ix->columns.first, ix->config.head_width};
}

static size_t n_entries(const index_job *job, uint32_t row)
{
    return (weir_step_position(job->step, row) + 1) / job->indexer->config.stride;
}

/* The most entries that its candidate blocks hold. */
static uint64_t candidate_entries(const weir_indexer_config *c)
{
    return (uint64_t)c->n_candidates * c->block_entries;
}

/* False if a row has so few entries that every list holds them all. */
static bool needs_scores(const index_job *job, uint32_t row)
{
    const weir_indexer_config *c = &job->indexer->config,
                              *blocks = c->candidates_of ? &c->candidates_of->config : c;
    const size_t n = n_entries(job, row);
    return n > c->n_chosen || (blocks->n_candidates && n > candidate_entries(blocks));
}

static void check_finite(index_job *job, const float *x, size_t n)
{
    if (!weir_all_finite(job->step->ops->kernels, x, n)) job->is_finite = false;
}

static void cache_key(index_job *job, uint32_t row, uint32_t thread)
{
    const weir_indexer_config *c = &job->indexer->config;
    const size_t entry = n_entries(job, row) - 1;
    const uint32_t held = thread * c->n_heads;
    float *key = job->keys.entries + (size_t)row * c->head_width;
    weir_angles angles;
    weir_angles_init(&angles, &c->rope, entry * c->stride);
    weir_angles_turn(&angles, key + c->first_turned);
    check_finite(job, key, c->head_width);
    weir_inputs_set(job->step->ops, thread, &job->inputs, held, key);
    const weir_index_keys keys = keys_for(job, row);
    weir_index_write(job->step->ops, &keys, entry, &job->inputs.rows[held]);
}

static void prepare_row(void *argument, uint32_t row, uint32_t thread)
{
    index_job *job = argument;
    const weir_indexer *ix = job->indexer;
    const weir_indexer_config *c = &ix->config;
    const size_t position = weir_step_position(job->step, row);
    if (!c->keys_of && weir_completes_entry(position, c->stride)) cache_key(job, row, thread);
    if (!needs_scores(job, row)) return;
    float *weights = job->weights + (size_t)row * c->n_heads,
          *queries = job->queries + (size_t)row * c->n_heads * c->head_width;
    weir_angles angles;
    weir_angles_init(&angles, &c->rope, position);
    for (size_t h = 0; h < c->n_heads; h++) {
        float *query = queries + h * c->head_width;
        if (ix->query_norm.width) weir_normalise(job->step, &ix->query_norm, query, query);
        weir_angles_turn(&angles, query + c->first_turned);
        if (!ix->weights) weights[h] = 1;
    }
    check_finite(job, queries, (size_t)c->n_heads * c->head_width);
    check_finite(job, weights, c->n_heads);
}

/* ---- Scanning ---- */

typedef struct {
    const index_job *job;
    weir_index_keys keys;
    weir_index_query query;
    size_t n_entries;
    findings *found;
    float block_top;
} scan;

static void offer_blocks(scan *s, const float *scores, size_t first, uint32_t n)
{
    const uint32_t size = s->job->indexer->config.block_entries;
    for (size_t entry = first, place = first % size; entry < first + n; entry++) {
        const float score = scores[entry - first];
        s->block_top = place ? WEIR_MAX(s->block_top, score) : score;
        if (entry + 1 == s->n_entries)
            s->block_top = INFINITY;
        else if (++place < size)
            continue;
        weir_best_offer(&s->found->blocks, &s->block_top, entry / size, 1);
        place = 0;
    }
}

static void scan_range(scan *s, size_t first, size_t end)
{
    end = WEIR_MIN(end, s->n_entries);
    for (uint32_t n; first < end; first += n) {
        n = (uint32_t)WEIR_MIN(end - first, WEIR_PAGE_POSITIONS - first % WEIR_PAGE_POSITIONS);
        float room[WEIR_PAGE_POSITIONS];
        const float *scores =
            weir_index_score(s->job->step->ops, &s->keys, &s->query, first, n, room);
        weir_best_offer(&s->found->entries, scores, first, n);
        if (s->job->indexer->config.n_candidates) offer_blocks(s, scores, first, n);
    }
}

static void scan_candidates(scan *s, uint32_t row, uint32_t part, uint32_t n_parts)
{
    const weir_indexer *source = s->job->indexer->config.candidates_of;
    const weir_chosen blocks =
        weir_step_chosen(s->job->step, row, source->candidates, s->n_entries);
    const size_t size = source->config.block_entries,
                 end = (size_t)blocks.count * (part + 1) / n_parts;
    for (size_t i = (size_t)blocks.count * part / n_parts, n; i < end; i += n) {
        const size_t first = blocks.entries[i];
        for (n = 1; i + n < end && blocks.entries[i + n] == first + n;) n++;
        scan_range(s, first * size, (first + n) * size);
    }
}

/* A part that is no longer than the list would only add to the merging. */
static uint32_t parts_of(const index_job *job, uint32_t row)
{
    const size_t most = n_entries(job, row) / job->indexer->config.n_chosen;
    return (uint32_t)WEIR_MAX(WEIR_MIN(job->n_parts, most), 1);
}

static void scan_part(const index_job *job, uint32_t row, uint32_t part, uint32_t thread,
                      findings *found)
{
    const weir_indexer_config *c = &job->indexer->config;
    const uint32_t held = thread * c->n_heads, n_parts = parts_of(job, row);
    const size_t first_head = (size_t)row * c->n_heads;
    for (uint32_t h = 0; h < c->n_heads; h++)
        weir_inputs_set(job->step->ops, thread, &job->inputs, held + h,
                        job->queries + (first_head + h) * c->head_width);
    scan s = {.job = job,
              .keys = keys_for(job, row),
              .query = {job->inputs.rows + held, job->weights + first_head, c->n_heads, thread,
                        job->dots + (size_t)held * WEIR_PAGE_POSITIONS},
              .n_entries = n_entries(job, row),
              .found = found};
    weir_best_clear(&found->entries);
    weir_best_clear(&found->blocks);
    if (c->candidates_of) {
        scan_candidates(&s, row, part, n_parts);
    } else {
        const size_t unit = (size_t)WEIR_PAGE_POSITIONS * WEIR_MAX(c->block_entries, 1),
                     n_units = weir_ceil_div(s.n_entries, unit);
        scan_range(&s, n_units * part / n_parts * unit, n_units * (part + 1) / n_parts * unit);
    }
    weir_best_settle(&found->entries);
    weir_best_settle(&found->blocks);
}

/* ---- The lists ---- */

static void list_best(uint32_t *list, weir_best *best)
{
    weir_best_settle(best);
    list[0] = best->count;
    for (uint32_t i = 0; i < best->count; i++) list[1 + i] = best->items[i].entry;
}

static void list_all(uint32_t *list, size_t n)
{
    list[0] = (uint32_t)n;
    for (uint32_t i = 0; i < n; i++) list[1 + i] = i;
}

static void list_positions(uint32_t *list, uint32_t stride, uint32_t n_positions)
{
    uint32_t *items = list + 1, n = list[0] * stride;
    for (uint32_t i = n; i--;) items[i] = items[i / stride] * stride + i % stride;
    for (uint32_t t = n_positions - n_positions % stride; t < n_positions; t++) items[n++] = t;
    list[0] = n;
}

static void write_lists(const index_job *job, uint32_t row, findings *found)
{
    const weir_indexer *ix = job->indexer;
    const weir_indexer_config *c = &ix->config;
    uint32_t *choice = weir_step_list(job->step, row, ix->choice),
             *candidates = weir_step_list(job->step, row, ix->candidates);
    if (needs_scores(job, row)) {
        for (uint32_t part = 1; part < parts_of(job, row); part++) {
            weir_best_merge(&found->entries, &found[part].entries);
            weir_best_merge(&found->blocks, &found[part].blocks);
        }
        list_best(choice, &found->entries);
        if (c->n_candidates) list_best(candidates, &found->blocks);
    } else {
        list_all(choice, n_entries(job, row));
        if (c->n_candidates)
            list_all(candidates, weir_ceil_div(n_entries(job, row), c->block_entries));
    }
    if (c->lists_positions && c->stride > 1)
        list_positions(choice, c->stride, (uint32_t)weir_step_position(job->step, row) + 1);
}

static void choose_for_row(void *argument, uint32_t row, uint32_t thread)
{
    const index_job *job = argument;
    if (needs_scores(job, row)) scan_part(job, row, 0, thread, &job->found[thread]);
    write_lists(job, row, &job->found[thread]);
}

static void scan_for_part(void *argument, uint32_t task, uint32_t thread)
{
    const index_job *job = argument;
    const uint32_t row = task / job->n_parts, part = task % job->n_parts;
    if (needs_scores(job, row) && part < parts_of(job, row))
        scan_part(job, row, part, thread, &job->found[task]);
}

static void merge_for_row(void *argument, uint32_t row, uint32_t thread)
{
    (void)thread;
    const index_job *job = argument;
    write_lists(job, row, &job->found[(size_t)row * job->n_parts]);
}

static void report(const weir_indexer *ix, const weir_step *step)
{
    for (uint32_t row = 0; row < step->n_rows; row++) {
        const weir_observers *observers = &step->segment_of[row]->observers;
        const uint32_t *list = weir_step_list(step, row, ix->choice);
        if (observers->on_chosen)
            observers->on_chosen(observers->user, ix->layer, weir_step_position(step, row),
                                 list + 1, list[0]);
    }
}

/* A segment's rows score the same keys, so its bytes count once. */
static void tally_work(const index_job *job)
{
    const weir_step *step = job->step;
    const weir_indexer_config *c = &job->indexer->config;
    const uint64_t key_bytes =
        weir_index_columns(c->head_width) * (step->ops->exact ? sizeof(float) : 1);
    for (uint32_t row = 0; row < step->n_rows; row++) {
        if (!needs_scores(job, row)) continue;
        const weir_segment *segment = step->segment_of[row];
        uint64_t n_keys = n_entries(job, row);
        if (c->candidates_of)
            n_keys = WEIR_MIN(n_keys, candidate_entries(&c->candidates_of->config));
        step->tally->multiply_adds += n_keys * c->n_heads * c->head_width;
        if (row + 1 == segment->first_row + segment->n_rows)
            step->tally->cache_bytes += n_keys * key_bytes;
    }
}

weir_status weir_indexer_run(const weir_indexer *ix, const weir_step *step, weir_arena arena,
                             const weir_input *key_inputs, const weir_input *query_inputs,
                             weir_error *err)
{
    const weir_indexer_config *c = &ix->config;
    if (!c->n_heads) return WEIR_OK;
    index_job job = {.indexer = ix,
                     .step = step,
                     .n_parts = WEIR_MAX(n_findings(step->ops) / step->n_rows, 1),
                     .is_finite = true};
    layout(&job, step->ops, step->n_rows, &arena);
    bool scores = false;
    for (const weir_segment *s = step->segments; s < step->segments + step->n_segments; s++)
        scores |= needs_scores(&job, s->first_row + s->n_rows - 1);
    const weir_projection in[] = {
        {ix->queries, query_inputs, job.queries, (size_t)c->n_heads * c->head_width},
        {ix->weights, step->inputs, ix->weights ? job.weights : NULL, c->n_heads}};
    weir_status st =
        c->keys_of ? WEIR_OK : weir_compress(&ix->keys, step, key_inputs, &job.keys, err);
    if (!st && scores) st = weir_project(step, step->n_rows, in, WEIR_COUNT(in), err);
    if (st) return st;
    weir_pool *pool = step->ops->pool;
    weir_pool_run(pool, prepare_row, &job, step->n_rows);
    /* Such numbers would reach no logit, only the choice. */
    if (!job.is_finite)
        return weir_fail(
            err, WEIR_E_CORRUPT,
            "layer %u's indexer gives numbers that are not finite" WEIR_DAMAGED_WEIGHTS, ix->layer);
    if (scores && job.n_parts > 1) {
        weir_pool_run(pool, scan_for_part, &job, step->n_rows * job.n_parts);
        weir_pool_run(pool, merge_for_row, &job, step->n_rows);
    } else {
        weir_pool_run(pool, choose_for_row, &job, step->n_rows);
    }
    tally_work(&job);
    report(ix, step);
    return WEIR_OK;
}

void weir_indexer_plan(const weir_indexer *ix, const weir_ops *ops, uint32_t n_rows,
                       weir_arena *arena)
{
    if (ix->config.n_heads) layout(&(index_job){.indexer = ix}, ops, n_rows, arena);
}

void weir_indexer_rewind(const weir_indexer *ix, const weir_step *step)
{
    weir_compressor_rewind(&ix->keys, step);
}

static void declare_tensors(weir_indexer *ix, weir_blueprint *bp)
{
    const weir_indexer_config *c = &ix->config;
    const uint32_t n_query_rows = c->n_heads * c->head_width;
    weir_tensor_spec queries = weir_blueprint_spec(bp, WEIR_ROLE_TRUNK, c->queries, n_query_rows,
                                                   c->query_rank ? c->query_rank : bp->width);
    if (!c->keys_of) {
        weir_compressor_config keys = c->keys;
        keys.width = c->head_width;
        if (strcmp(keys.values, c->queries) == 0) {
            keys.n_rows_before = n_query_rows;
            const weir_origin both = queries.origins[0];
            queries = weir_blueprint_spec(bp, queries.role, "queries", queries.rows, queries.cols);
            queries.origins[0] = both;
            queries.origins[0].rows += keys.width;
        }
        ix->keys = weir_compressor_declare(bp, &keys);
    }
    ix->queries = weir_blueprint_add(bp, &queries);
    ix->query_norm = weir_add_norm(bp, c->query_norm, c->head_width);
    if (c->weights)
        ix->weights = weir_add_matrix(bp, WEIR_ROLE_PUBLISHED, c->weights, c->n_heads, bp->width);
}

void weir_indexer_declare(weir_indexer *ix, weir_blueprint *bp, const weir_indexer_config *c)
{
    *ix = (weir_indexer){.config = *c, .layer = bp->layer};
    if (!c->n_heads) return;
    char outer[sizeof bp->scope], scope[sizeof outer + 8];
    memcpy(outer, bp->scope, sizeof outer);
    snprintf(scope, sizeof scope, "%sindexer.", outer);
    weir_blueprint_scope(bp, scope);
    declare_tensors(ix, bp);
    weir_blueprint_scope(bp, outer);
    bp->max_cols = WEIR_MAX(bp->max_cols, c->head_width); /* a page of keys is a matrix too */
    ix->columns = c->keys_of
                      ? c->keys_of->columns
                      : weir_add_entries(bp, (weir_cache_spec){c->stride, 0, WEIR_INDEX_KEYS,
                                                               weir_index_columns(c->head_width)});
    /* Blocks read only the latest choice, so indexers take turns with one list. */
    const uint32_t capacity = c->lists_positions ? (c->n_chosen + 1) * c->stride - 1 : c->n_chosen;
    if (bp->choice.capacity != capacity) bp->choice = weir_add_list(bp, capacity);
    ix->choice = bp->choice;
    if (c->n_candidates) ix->candidates = weir_add_list(bp, c->n_candidates);
    const uint64_t most_keys = c->candidates_of ? candidate_entries(&c->candidates_of->config) : 0;
    weir_add_scan(bp, (weir_scan){{.key_width = c->head_width},
                                  c->n_heads,
                                  c->n_heads,
                                  c->stride,
                                  .most_entries = (uint32_t)most_keys});
}
