#include "blocks/csa.h"

#include <math.h>
#include <stdio.h>

#include "base/numbers.h"
#include "blocks/project.h"
#include "blocks/queries.h"

struct weir_csa {
    weir_block base;
    weir_csa_config config;
    weir_tensor_id query_down, query_norm, query, vector, sinks, out;
    weir_tensor_id groups[WEIR_MAX_OUT_GROUPS];
    weir_norm head_norm, vector_norm;
    weir_compressor compressor; /* without a stride if it makes no entries */
    weir_indexer indexer;
    weir_columns window, entries;
    uint32_t stride;  /* of the entries that it reads; 0: there are none */
    weir_list choice; /* among them, if any */
};

typedef struct {
    const weir_csa *block;
    const weir_step *step;
    float *low_query; /* [row][query_rank] */
    float *heads;     /* [row][head][head_width]: the queries, and then the results */
    float *vectors;   /* [row][head_width] */
    float *narrowed;  /* [row][group][group_rank] */
    weir_compressed compressed;
    weir_inputs low_inputs, entry_inputs, out_inputs;
    weir_inputs group_inputs; /* [group][row] */
    weir_arena indexing;
    weir_attender attender;
} csa_job;

static size_t heads_width(const weir_csa_config *c) { return (size_t)c->n_heads * c->head_width; }
static size_t first_turned(const weir_csa_config *c) { return c->head_width - 2 * c->rope.n_pairs; }

static float *head_of(const csa_job *job, size_t row, size_t head)
{
    const weir_csa_config *c = &job->block->config;
    return job->heads + (row * c->n_heads + head) * c->head_width;
}

static weir_strip strip_of(const csa_job *job, uint32_t row, weir_columns columns)
{
    return weir_step_strip(job->step, row, columns, 0, job->block->config.head_width);
}

/* Readies a row's queries, and caches its vector and any entry that it completes. */
static void prepare_row(void *argument, uint32_t row, uint32_t thread)
{
    const csa_job *job = argument;
    const weir_csa *b = job->block;
    const weir_csa_config *c = &b->config;
    const weir_step *step = job->step;
    const size_t position = weir_step_position(step, row), at = (size_t)row * c->head_width;
    weir_angles angles;
    weir_angles_init(&angles, &c->rope, position);
    for (size_t h = 0; h < c->n_heads; h++) {
        float *query = head_of(job, row, h);
        if (c->norms_queries) weir_normalise(step, &b->head_norm, query, query);
        weir_angles_turn(&angles, query + first_turned(c));
    }
    float *vector = job->vectors + at;
    weir_normalise(step, &b->vector_norm, vector, vector);
    weir_angles_turn(&angles, vector + first_turned(c));
    const weir_strip window = strip_of(job, row, b->window);
    weir_strip_write(step->ops, thread, &window, position, vector);

    if (!b->compressor.stride || !weir_completes_entry(position, b->stride)) return;
    float *entry = job->compressed.entries + at;
    weir_angles_init(&angles, &c->rope, position + 1 - b->stride);
    weir_angles_turn(&angles, entry + first_turned(c));
    const weir_strip entries = strip_of(job, row, b->entries);
    weir_strip_write(step->ops, thread, &entries, position / b->stride, entry);
}

static uint32_t describe(void *argument, const weir_queries *q, weir_view *views)
{
    const csa_job *job = argument;
    const weir_csa *b = job->block;
    weir_view *window = &views[0], *past = &views[1];
    window->keys = window->values = strip_of(job, q->first_row, b->window);
    window->window = b->config.window;
    weir_view_causally(job->step, q, (weir_list){0}, window);
    if (!b->stride) return 1;
    const uint32_t n_queries = q->n_heads * q->n_rows;
    past->keys = past->values = strip_of(job, q->first_row, b->entries);
    for (uint32_t i = 0; i < n_queries; i++) past->lengths[i] = window->lengths[i] / b->stride;
    if (!b->choice.capacity) return 2;
    const weir_chosen chosen =
        weir_step_chosen(job->step, q->first_row, b->choice, past->lengths[0]);
    past->chosen = chosen.entries;
    for (uint32_t i = 0; i < n_queries; i++) past->lengths[i] = chosen.count;
    return 2;
}

static void copy_queries(void *argument, const weir_queries *q, float *queries, size_t stride,
                         uint32_t thread)
{
    (void)thread;
    const csa_job *job = argument;
    for (size_t r = 0; r < q->n_rows; r++)
        memcpy(queries + r * stride, head_of(job, q->first_row + r, q->first_head),
               job->block->config.head_width * sizeof *queries);
}

static void take_results(void *argument, const weir_queries *q, const float *results, size_t stride,
                         uint32_t thread)
{
    (void)thread;
    const csa_job *job = argument;
    for (size_t r = 0; r < q->n_rows; r++)
        memcpy(head_of(job, q->first_row + r, q->first_head), results + r * stride,
               job->block->config.head_width * sizeof *results);
}

/* The values were turned, being keys. Turning the results back leaves only relative positions. */
static void turn_back(void *argument, uint32_t row, uint32_t thread)
{
    (void)thread;
    const csa_job *job = argument;
    const weir_csa_config *c = &job->block->config;
    weir_angles angles;
    weir_angles_init(&angles, &c->rope, weir_step_position(job->step, row));
    for (size_t i = 0; i < c->rope.n_pairs; i++) angles.sines[i] = -angles.sines[i];
    for (size_t h = 0; h < c->n_heads; h++)
        weir_angles_turn(&angles, head_of(job, row, h) + first_turned(c));
}

static void set_group_input(void *argument, uint32_t task, uint32_t thread)
{
    const csa_job *job = argument;
    const size_t row = task % job->step->n_rows, group = task / job->step->n_rows;
    weir_inputs_set(job->step->ops, thread, &job->group_inputs, task,
                    head_of(job, row, 0) + group * job->group_inputs.cols);
}

static weir_attention_shape shape_of(const weir_csa *b)
{
    const uint32_t width = b->config.head_width;
    return (weir_attention_shape){width, 0, width, 1 / sqrtf((float)width), b->choice.capacity};
}

static csa_job layout(const weir_csa *b, const weir_ops *ops, uint32_t n_rows, weir_arena *arena)
{
    const weir_csa_config *c = &b->config;
    const uint32_t narrow_width = c->n_groups * c->group_rank;
    csa_job job = {.block = b};
    job.low_query = weir_arena_f32(arena, n_rows, c->query_rank);
    job.heads = weir_arena_f32(arena, n_rows, heads_width(c));
    job.vectors = weir_arena_f32(arena, n_rows, c->head_width);
    job.compressed = weir_compressed_layout(arena, &b->compressor, ops, n_rows);
    job.low_inputs = weir_inputs_layout(arena, ops, n_rows, c->query_rank);
    if (c->indexes_entries)
        job.entry_inputs = weir_inputs_layout(arena, ops, n_rows, c->head_width);
    /* The indexer is done before any of the rest is used. */
    weir_arena indexing = job.indexing = *arena;
    weir_indexer_plan(&b->indexer, ops, n_rows, &indexing);
    job.group_inputs = weir_inputs_layout(arena, ops, (uint64_t)n_rows * c->n_groups,
                                          (uint32_t)(heads_width(c) / c->n_groups));
    job.narrowed = weir_arena_f32(arena, n_rows, narrow_width);
    job.out_inputs = weir_inputs_layout(arena, ops, n_rows, narrow_width);
    const weir_attending attending = {.shape = shape_of(b),
                                      .n_heads = c->n_heads,
                                      .group_heads = c->n_heads,
                                      .describe = describe,
                                      .prepare = copy_queries,
                                      .finish = take_results};
    job.attender = weir_attender_layout(arena, ops, n_rows, &attending);
    arena->used = WEIR_MAX(arena->used, indexing.used);
    return job;
}

static weir_status project_inputs(const csa_job *job, weir_error *err)
{
    const weir_csa *b = job->block;
    const weir_csa_config *c = &b->config;
    const weir_step *step = job->step;
    const weir_projection down[] = {{b->query_down, step->inputs, job->low_query, c->query_rank},
                                    {b->vector, step->inputs, job->vectors, c->head_width}},
                          up = {b->query, job->low_inputs.rows, job->heads, heads_width(c)};
    weir_status st = weir_project(step, step->n_rows, down, WEIR_COUNT(down), err);
    if (st) return st;
    weir_inputs_set_all(step->ops, &job->low_inputs, job->low_query, step->n_rows,
                        weir_step_vector(step, b->query_norm), b->base.epsilon);
    st = weir_project(step, step->n_rows, &up, 1, err);
    if (!st && b->compressor.stride)
        st = weir_compress(&b->compressor, step, step->inputs, &job->compressed, err);
    if (st) return st;
    if (c->indexes_entries)
        weir_inputs_set_all(step->ops, &job->entry_inputs, job->compressed.entries, step->n_rows,
                            NULL, 0);
    return weir_indexer_run(&b->indexer, step, job->indexing,
                            c->indexes_entries ? job->entry_inputs.rows : step->inputs,
                            job->low_inputs.rows, err);
}

static weir_status project_results(csa_job *job, weir_error *err)
{
    const weir_csa *b = job->block;
    const weir_csa_config *c = &b->config;
    const weir_step *step = job->step;
    weir_pool_run(step->ops->pool, turn_back, job, step->n_rows);
    weir_pool_run(step->ops->pool, set_group_input, job, step->n_rows * c->n_groups);
    weir_projection groups[WEIR_MAX_OUT_GROUPS];
    for (size_t g = 0; g < c->n_groups; g++)
        groups[g] = (weir_projection){b->groups[g], job->group_inputs.rows + g * step->n_rows,
                                      job->narrowed + g * c->group_rank, job->out_inputs.cols};
    const weir_status st = weir_project(step, step->n_rows, groups, c->n_groups, err);
    return st ? st : weir_project_out(step, b->out, &job->out_inputs, job->narrowed, err);
}

static weir_status run(const weir_block *block, const weir_step *step, weir_error *err)
{
    const weir_csa *b = (const weir_csa *)block;
    weir_arena arena = step->scratch;
    csa_job job = layout(b, step->ops, step->n_rows, &arena);
    job.step = step;
    const weir_status st = project_inputs(&job, err);
    if (st) return st;
    weir_pool_run(step->ops->pool, prepare_row, &job, step->n_rows);
    job.attender.sinks = weir_step_vector(step, b->sinks);
    weir_attend_all(step, &job.attender, &job);
    return project_results(&job, err);
}

static void plan(const weir_block *block, const weir_ops *ops, uint32_t n_rows, weir_arena *arena)
{
    layout((const weir_csa *)block, ops, n_rows, arena);
}

static void rewind_groups(const weir_block *block, const weir_step *step)
{
    const weir_csa *b = (const weir_csa *)block;
    weir_compressor_rewind(&b->compressor, step);
    weir_indexer_rewind(&b->indexer, step);
}

/* wo_a has the groups' matrices one below the other. */
static void add_groups(weir_csa *b, weir_blueprint *bp)
{
    const weir_csa_config *c = &b->config;
    const uint64_t n_rows = (uint64_t)c->n_groups * c->group_rank,
                   cols = heads_width(c) / c->n_groups;
    const weir_origin all =
        weir_blueprint_spec(bp, WEIR_ROLE_TRUNK, "wo_a.weight", n_rows, cols).origins[0];
    for (uint32_t g = 0; g < c->n_groups; g++) {
        char name[16];
        snprintf(name, sizeof name, "wo_a.%u", g);
        weir_tensor_spec spec = weir_blueprint_spec(bp, WEIR_ROLE_TRUNK, name, c->group_rank, cols);
        spec.origins[0] = all;
        spec.origins[0].first_row = g * c->group_rank;
        b->groups[g] = weir_blueprint_add(bp, &spec);
    }
    b->out = weir_add_matrix(bp, WEIR_ROLE_TRUNK, "wo_b.weight", bp->width, n_rows);
}

static void add_past(weir_csa *b, weir_blueprint *bp)
{
    weir_csa_config *c = &b->config;
    if (c->entries.stride) {
        c->entries.width = c->head_width;
        b->compressor = weir_compressor_declare(bp, &c->entries);
        b->stride = c->entries.stride;
        b->entries = weir_add_entries(
            bp, (weir_cache_spec){b->stride, 0, WEIR_KEYS_AND_VALUES, c->head_width});
    } else if (c->entries_of) {
        b->stride = c->entries_of->stride;
        b->entries = c->entries_of->entries;
    }
    weir_indexer_declare(&b->indexer, bp, &c->indexer);
    if (c->indexer.n_heads || c->reuses_choice) b->choice = bp->choice;
}

const weir_csa *weir_add_csa(weir_blueprint *bp, weir_reading reading, const char *scope,
                             const weir_csa_config *c)
{
    static const weir_block_ops ops = {.plan = plan, .run = run, .rewind = rewind_groups};
    weir_csa *b = weir_add_block(bp, &ops, sizeof *b, reading, scope);
    if (!b) return NULL;
    b->config = *c;
    b->query_down = weir_add_matrix(bp, WEIR_ROLE_TRUNK, "wq_a.weight", c->query_rank, bp->width);
    b->query_norm = weir_add_vector(bp, "q_norm.weight", c->query_rank, 1);
    /* Every head's keys and values pass through this one small matrix. */
    b->vector = weir_add_matrix(bp, WEIR_ROLE_FINE, "wkv.weight", c->head_width, bp->width);
    b->vector_norm = weir_add_norm(bp, "kv_norm.weight", c->head_width);
    b->query = weir_add_matrix(bp, WEIR_ROLE_TRUNK, "wq_b.weight", heads_width(c), c->query_rank);
    b->head_norm = (weir_norm){.width = c->head_width, .epsilon = bp->epsilon};
    b->window = weir_add_strips(bp, 1, c->head_width, c->window);
    add_past(b, bp);
    weir_add_scan(bp, (weir_scan){shape_of(b), c->n_heads, c->n_heads, 1, c->window, true});
    if (b->stride)
        weir_add_scan(bp, (weir_scan){shape_of(b), c->n_heads, c->n_heads, b->stride,
                                      b->choice.capacity, true});
    b->sinks = weir_add_vector(bp, "attn_sink", c->n_heads, 0);
    add_groups(b, bp);
    return b;
}

const weir_indexer *weir_csa_indexer(const weir_csa *block) { return &block->indexer; }
