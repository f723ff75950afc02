#include "blocks/mla.h"

#include "base/numbers.h"
#include "blocks/project.h"
#include "blocks/queries.h"

typedef struct {
    const weir_mla_block *block;
    const weir_step *step;
    float *low_query;     /* [row][query_rank] */
    float *queries;       /* [row][head][key_width + shared_width] */
    float *latents;       /* [row][cached width] */
    float *gate, *result; /* [row][head][value_width] */
    weir_inputs low_inputs, out_inputs;
    weir_inputs key_inputs, value_inputs; /* [thread][WEIR_MAX_QUERIES] rows */
    weir_attender attender;
    weir_pinned keys, values;
} mla_job;

static uint32_t cached_width(const weir_mla_config *c) { return c->latent_width + c->shared_width; }
static size_t query_width(const weir_mla_config *c) { return c->key_width + c->shared_width; }

/* The latents are both keys and values. */
static void set_strips(const mla_job *job, uint32_t row, weir_view *view)
{
    const weir_mla_block *b = job->block;
    view->keys = view->values =
        weir_step_strip(job->step, row, b->latent_columns, 0, b->config.latent_width);
    view->more_keys = weir_step_strip(job->step, row, b->shared_columns, 0, b->config.shared_width);
}

/* Turns a row's queries and its shared key, and caches that with its latent. */
static void prepare_row(void *argument, uint32_t row, uint32_t thread)
{
    const mla_job *job = argument;
    const weir_step *step = job->step;
    const weir_mla_config *c = &job->block->config;
    float *latent = job->latents + (size_t)row * cached_width(c);
    weir_rms_norm(step->ops->kernels, latent, latent,
                  weir_step_vector(step, job->block->latent_norm), c->latent_width,
                  c->latent_epsilon);
    weir_angles angles;
    weir_angles_init(&angles, &c->rope, weir_step_position(step, row));
    weir_angles_turn(&angles, latent + c->latent_width);
    float *queries = job->queries + (size_t)row * c->n_heads * query_width(c);
    for (size_t h = 0; c->rope.n_pairs && h < c->n_heads; h++)
        weir_angles_turn(&angles, queries + h * query_width(c) + c->key_width);
    const size_t position = weir_step_position(step, row);
    weir_view view;
    set_strips(job, row, &view);
    weir_strip_write(step->ops, thread, &view.keys, position, latent);
    if (c->shared_width)
        weir_strip_write(step->ops, thread, &view.more_keys, position, latent + c->latent_width);
}

static weir_matrix head_matrix(const mla_job *job, weir_tensor_id id, const weir_pinned *pinned,
                               uint32_t head)
{
    const weir_tensor *tensor = &job->step->tensors[id];
    return weir_record_group(tensor->spec, tensor->storage.format, pinned->data, head);
}

/* Moves one head's queries into the latent's space. */
static void absorb(void *argument, const weir_queries *q, float *absorbed, size_t stride,
                   uint32_t thread)
{
    const mla_job *job = argument;
    const weir_mla_config *c = &job->block->config;
    const uint32_t head = q->first_head, held = thread * WEIR_MAX_QUERIES;
    for (uint32_t r = 0; r < q->n_rows; r++) {
        const float *query =
            job->queries + ((size_t)(q->first_row + r) * c->n_heads + head) * query_width(c);
        weir_inputs_set(job->step->ops, thread, &job->key_inputs, held + r, query);
        memcpy(absorbed + r * stride + c->latent_width, query + c->key_width,
               c->shared_width * sizeof *query);
    }
    weir_matmul_here(job->step->ops, thread,
                     &(weir_matmul){head_matrix(job, job->block->keys, &job->keys, head),
                                    job->key_inputs.rows + held, q->n_rows, absorbed, stride});
}

/* Turns one head's attended latents into its values, and gates them. */
static void expand(void *argument, const weir_queries *q, const float *latents,
                   size_t latent_stride, uint32_t thread)
{
    const mla_job *job = argument;
    const weir_mla_config *c = &job->block->config;
    const weir_ops *ops = job->step->ops;
    const uint32_t head = q->first_head, held = thread * WEIR_MAX_QUERIES;
    const size_t n = c->value_width, stride = c->n_heads * n,
                 first = q->first_row * stride + head * n;
    for (uint32_t r = 0; r < q->n_rows; r++)
        weir_inputs_set(ops, thread, &job->value_inputs, held + r, latents + r * latent_stride);
    weir_matmul_here(ops, thread,
                     &(weir_matmul){head_matrix(job, job->block->values, &job->values, head),
                                    job->value_inputs.rows + held, q->n_rows, job->result + first,
                                    stride});
    for (size_t at = first; c->gated && at < first + q->n_rows * stride; at += stride) {
        ops->kernels->sigmoid(job->gate + at, job->gate + at, n);
        ops->kernels->multiply(job->result + at, job->result + at, job->gate + at, 1, n);
    }
}

static uint32_t describe(void *argument, const weir_queries *q, weir_view *view)
{
    const mla_job *job = argument;
    set_strips(job, q->first_row, view);
    weir_view_causally(job->step, q, job->block->choice, view);
    return 1;
}

static weir_attention_shape shape_of(const weir_mla_block *b)
{
    const weir_mla_config *c = &b->config;
    return (weir_attention_shape){c->latent_width, c->shared_width, c->latent_width, c->scale,
                                  b->choice.capacity};
}

static mla_job layout(const weir_mla_block *b, const weir_ops *ops, uint32_t n_rows,
                      weir_arena *arena)
{
    const weir_mla_config *c = &b->config;
    const uint32_t out_width = c->n_heads * c->value_width,
                   n_held = ops->n_threads * WEIR_MAX_QUERIES;
    mla_job job = {.block = b};
    job.low_query = weir_arena_f32(arena, n_rows, c->query_rank);
    job.queries = weir_arena_f32(arena, n_rows, c->n_heads * query_width(c));
    job.latents = weir_arena_f32(arena, n_rows, cached_width(c));
    job.gate = weir_arena_f32(arena, n_rows, c->gated ? out_width : 0);
    job.result = weir_arena_f32(arena, n_rows, out_width);
    job.low_inputs = weir_inputs_layout(arena, ops, n_rows, c->query_rank);
    job.out_inputs = weir_inputs_layout(arena, ops, n_rows, out_width);
    job.key_inputs = weir_inputs_layout(arena, ops, n_held, c->key_width);
    job.value_inputs = weir_inputs_layout(arena, ops, n_held, c->latent_width);
    const weir_attending attending = {.shape = shape_of(b),
                                      .n_heads = c->n_heads,
                                      .group_heads = c->n_heads,
                                      .describe = describe,
                                      .prepare = absorb,
                                      .finish = expand};
    job.attender = weir_attender_layout(arena, ops, n_rows, &attending);
    return job;
}

static weir_status project_inputs(const mla_job *job, weir_error *err)
{
    const weir_mla_block *b = job->block;
    const weir_mla_config *c = &b->config;
    const weir_step *step = job->step;
    if (c->query_rank) {
        const weir_projection down = {b->query_down, step->inputs, job->low_query, c->query_rank};
        const weir_status st = weir_project(step, step->n_rows, &down, 1, err);
        if (st) return st;
        weir_inputs_set_all(step->ops, &job->low_inputs, job->low_query, step->n_rows,
                            weir_step_vector(step, b->query_norm), c->latent_epsilon);
    }
    const weir_projection wide[] = {
        {b->gate, step->inputs, c->gated ? job->gate : NULL, job->out_inputs.cols},
        {b->query, c->query_rank ? job->low_inputs.rows : step->inputs, job->queries,
         c->n_heads * query_width(c)},
        {b->latent, step->inputs, job->latents, cached_width(c)},
    };
    return weir_project(step, step->n_rows, wide, WEIR_COUNT(wide), err);
}

static weir_status run(const weir_block *block, const weir_step *step, weir_error *err)
{
    const weir_mla_block *b = (const weir_mla_block *)block;
    weir_arena arena = step->scratch;
    mla_job job = layout(b, step->ops, step->n_rows, &arena);
    job.step = step;
    weir_status st = project_inputs(&job, err);
    if (!st)
        st = weir_indexer_run(&b->indexer, step, arena, step->inputs,
                              b->config.query_rank ? job.low_inputs.rows : step->inputs, err);
    if (!st) st = weir_trunk_pin(step->trunk, &step->tensors[b->keys], 0, &job.keys, err);
    if (!st) st = weir_trunk_pin(step->trunk, &step->tensors[b->values], 0, &job.values, err);
    if (!st) {
        weir_pool_run(step->ops->pool, prepare_row, &job, step->n_rows);
        if (!step->only_caches) weir_attend_all(step, &job.attender, &job);
    }
    weir_trunk_unpin(step->trunk, &job.keys);
    weir_trunk_unpin(step->trunk, &job.values);
    return st || step->only_caches
               ? st
               : weir_project_out(step, b->out, &job.out_inputs, job.result, err);
}

static void plan(const weir_block *block, const weir_ops *ops, uint32_t n_rows, weir_arena *arena)
{
    const weir_mla_block *b = (const weir_mla_block *)block;
    layout(b, ops, n_rows, arena);
    weir_indexer_plan(&b->indexer, ops, n_rows, arena);
}

static void rewind_indexer(const weir_block *block, const weir_step *step)
{
    weir_indexer_rewind(&((const weir_mla_block *)block)->indexer, step);
}

/* kv_b_proj has, for each head, the rows of its key matrix and then those of its value matrix. */
static weir_tensor_id add_head_matrices(weir_blueprint *bp, const weir_mla_config *c, bool keys)
{
    const uint32_t head_rows = c->key_width + c->value_width;
    weir_origin origin = weir_blueprint_spec(bp, WEIR_ROLE_FINE, "kv_b_proj.weight",
                                             (uint64_t)c->n_heads * head_rows, c->latent_width)
                             .origins[0];
    origin.first_row = keys ? 0 : c->key_width;
    origin.group_stride = head_rows;
    origin.transposed = keys;
    weir_tensor_spec spec = keys ? weir_blueprint_spec(bp, WEIR_ROLE_FINE, "kv_b_proj.keys",
                                                       c->latent_width, c->key_width)
                                 : weir_blueprint_spec(bp, WEIR_ROLE_FINE, "kv_b_proj.values",
                                                       c->value_width, c->latent_width);
    spec.n_groups = c->n_heads;
    spec.origins[0] = origin;
    return weir_blueprint_add(bp, &spec);
}

const weir_block_ops weir_mla_ops = {.plan = plan, .run = run, .rewind = rewind_indexer};

void weir_add_mla(weir_blueprint *bp, weir_reading reading, const char *scope,
                  const weir_mla_config *c)
{
    weir_mla_block *b = weir_add_block(bp, &weir_mla_ops, sizeof *b, reading, scope);
    if (!b) return;
    const uint64_t out_width = (uint64_t)c->n_heads * c->value_width;
    b->config = *c;
    if (c->query_rank) {
        b->query_down =
            weir_add_matrix(bp, WEIR_ROLE_TRUNK, "q_a_proj.weight", c->query_rank, bp->width);
        b->query_norm = weir_add_vector(bp, "q_a_layernorm.weight", c->query_rank, 1);
    }
    if (c->gated)
        b->gate = weir_add_matrix(bp, WEIR_ROLE_TRUNK, "g_proj.weight", out_width, bp->width);
    b->query =
        weir_add_matrix(bp, WEIR_ROLE_TRUNK, c->query_rank ? "q_b_proj.weight" : "q_proj.weight",
                        c->n_heads * query_width(c), c->query_rank ? c->query_rank : bp->width);
    /* Every head's keys and values pass through this one small matrix. */
    b->latent = weir_add_matrix(bp, WEIR_ROLE_FINE, "kv_a_proj_with_mqa.weight", cached_width(c),
                                bp->width);
    b->latent_norm = weir_add_vector(bp, "kv_a_layernorm.weight", c->latent_width, 1);
    weir_indexer_declare(&b->indexer, bp, &c->indexer);
    if (c->indexer.n_heads || c->reuses_choice) b->choice = bp->choice;
    b->keys = add_head_matrices(bp, c, true);
    b->values = add_head_matrices(bp, c, false);
    b->out = weir_add_matrix(bp, WEIR_ROLE_TRUNK, "o_proj.weight", bp->width, out_width);
    /* A shared key is not normalised, and can be far larger than its latent. */
    b->latent_columns = weir_add_strips(bp, 1, c->latent_width, 0);
    if (c->shared_width) b->shared_columns = weir_add_strips(bp, 1, c->shared_width, 0);
    weir_add_scan(bp,
                  (weir_scan){shape_of(b), c->n_heads, c->n_heads, 1, b->choice.capacity, true});
}
