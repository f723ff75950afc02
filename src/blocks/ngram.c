#include "blocks/ngram.h"

#include <math.h>

#include "base/elementary.h"
#include "base/numbers.h"
#include "blocks/delta.h"
#include "blocks/project.h"
#include "blocks/residual.h"

typedef struct {
    uint64_t factors[WEIR_MAX_NGRAM];
    uint64_t sizes[WEIR_MAX_TABLE_ROWS], offsets[WEIR_MAX_TABLE_ROWS]; /* [head] */
} hash_constants;

typedef struct {
    weir_block base;
    weir_ngram_config config;
    uint32_t n_streams;
    hash_constants hash;
    weir_tensor_id factors, sizes, offsets; /* if the constants are tensors instead */
    weir_tensor_id scale;
    weir_tensor_id keys, value; /* without `value`, it follows the keys in their matrix */
    weir_norm key_norm, query_norm;

    /* The convolution's taps are `config.length` positions apart. */
    uint32_t n_taps; /* 0: there is none */
    weir_norm tap_norm;
    weir_tensor_id taps;
    uint64_t history; /* state: its last inputs, oldest first */
    uint64_t trace;   /* of those inputs */
} ngram_block;

static size_t all_streams(const ngram_block *b) { return (size_t)b->n_streams * b->base.width; }
static size_t history_rows(const ngram_block *b) { return (b->n_taps - 1ULL) * b->config.length; }

/* ---- Hashing ---- */

static void hash_tokens(const weir_ngram_config *c, const hash_constants *hash,
                        const uint64_t *tokens, uint64_t *rows)
{
    uint64_t mixed = tokens[0] * hash->factors[0];
    for (size_t back = 1, head = 0; back < c->length; back++) {
        mixed ^= tokens[back] * hash->factors[back];
        for (; head < back * c->n_heads; head++)
            rows[head] = hash->offsets[head] + mixed % WEIR_MAX(hash->sizes[head], 1);
    }
}

static void choose_ple_rows(const weir_block *block, const weir_step *step, uint32_t row,
                            uint64_t *chosen)
{
    const ngram_block *b = (const ngram_block *)block;
    hash_constants hash = {0};
    uint64_t tokens[WEIR_MAX_NGRAM] = {0};
    bool is_hidden = false;
    for (size_t back = 0; back < b->config.length; back++) {
        const int32_t token = weir_step_token(step, row, back);
        is_hidden |= token < 0 || (back && token == b->config.padding);
        tokens[back] = (uint64_t)(is_hidden ? b->config.padding : token);
        hash.factors[back] = weir_step_integer(step, b->factors, back);
    }
    for (size_t head = 0; head < block->table.n_chosen; head++) {
        hash.sizes[head] = weir_step_integer(step, b->sizes, head);
        hash.offsets[head] = weir_step_integer(step, b->offsets, head);
    }
    hash_tokens(&b->config, &hash, tokens, chosen);
}

static void choose_engram_rows(const weir_block *block, const weir_step *step, uint32_t row,
                               uint64_t *chosen)
{
    const ngram_block *b = (const ngram_block *)block;
    uint64_t tokens[WEIR_MAX_NGRAM] = {0};
    for (size_t back = 0; back < b->config.length; back++) {
        const int32_t token = weir_step_token(step, row, back);
        const size_t id = (size_t)(token < 0 ? b->config.padding : token);
        tokens[back] = step->token_classes[id];
    }
    hash_tokens(&b->config, &b->hash, tokens, chosen);
}

/* ---- The update ---- */

typedef struct {
    const ngram_block *block;
    const weir_step *step;
    weir_normed found; /* [row]: its rows of the table, scaled */
    float *projected;  /* [row][keys | value]; the keys become the convolution's input */
    float *spare;      /* [thread][stream][width] */
} ngram_job;

static size_t projected_width(const ngram_block *b) { return all_streams(b) + b->base.width; }

static ngram_job layout(const ngram_block *b, const weir_ops *ops, uint32_t n_rows,
                        weir_arena *arena)
{
    ngram_job job = {.block = b};
    job.found = weir_normed_layout(arena, ops, n_rows, b->base.table.n_chosen * b->base.table.cols);
    job.projected = weir_arena_f32(arena, n_rows, projected_width(b));
    job.spare = weir_arena_f32(arena, ops->n_threads, all_streams(b));
    return job;
}

static void plan(const weir_block *block, const weir_ops *ops, uint32_t n_rows, weir_arena *arena)
{
    layout((const ngram_block *)block, ops, n_rows, arena);
}

static void prepare_row(void *argument, uint32_t row, uint32_t thread)
{
    const ngram_job *job = argument;
    const weir_step *step = job->step;
    const size_t n = job->found.inputs.cols;
    const float scale = job->block->scale ? *weir_step_vector(step, job->block->scale) : 1;
    step->ops->kernels->scale(job->found.values + row * n, step->table_rows + row * n, scale, n);
    weir_inputs_set(step->ops, thread, &job->found.inputs, row, job->found.values + row * n);
}

static float gate_of(float score)
{
    const float root = sqrtf(fmaxf(fabsf(score), 1e-6F));
    return 1 / (1 + weir_expf(score == 0 ? 0 : -copysignf(root, score)));
}

static void add_value(void *argument, uint32_t row, uint32_t thread)
{
    const ngram_job *job = argument;
    const ngram_block *b = job->block;
    const weir_step *step = job->step;
    const weir_kernels *k = step->ops->kernels;
    const size_t width = b->base.width;
    float *x = weir_residual_row(step->residual, row),
          *keys = job->projected + row * projected_width(b),
          *queries = job->spare + thread * all_streams(b);
    const float *value = keys + all_streams(b);
    weir_normalise_each(step, &b->key_norm, b->n_streams, keys, keys);
    weir_normalise_each(step, &b->query_norm, b->n_streams, queries, x);
    for (size_t at = 0; at < all_streams(b); at += width) {
        const float score = k->dot(keys + at, queries + at, width) / sqrtf((float)width);
        k->scale(keys + at, value, gate_of(score), width);
    }
    k->add_scaled(x, keys, 1, all_streams(b));
    if (b->n_taps) weir_normalise_each(step, &b->tap_norm, b->n_streams, keys, keys);
}

/* The convolution's inputs for one segment. */
typedef struct {
    const weir_segment *segment;
    const float *rows;
    size_t stride;
} tap_inputs;

static tap_inputs inputs_of(const ngram_job *job, const weir_segment *segment)
{
    const size_t stride = projected_width(job->block);
    return (tap_inputs){segment, job->projected + segment->first_row * stride, stride};
}

/* Rows before the segment's first are in the history. */
static const float *input_at(const ngram_block *b, const tap_inputs *in, int64_t t)
{
    if (t >= 0) return in->rows + (size_t)t * in->stride;
    const float *history = (const void *)(in->segment->state + b->history);
    return history + (history_rows(b) - (size_t)-t) * all_streams(b);
}

static void add_convolved(void *argument, uint32_t row, uint32_t thread)
{
    const ngram_job *job = argument;
    const ngram_block *b = job->block;
    const weir_kernels *k = job->step->ops->kernels;
    const tap_inputs in = inputs_of(job, job->step->segment_of[row]);
    const size_t n = all_streams(b);
    const float *taps = weir_step_vector(job->step, b->taps);
    float *sum = memset(job->spare + thread * n, 0, n * sizeof *sum);
    int64_t t = (int64_t)(row - in.segment->first_row) - (int64_t)history_rows(b);
    for (size_t tap = 0; tap < b->n_taps; tap++, t += b->config.length)
        k->multiply_add(sum, input_at(b, &in, t), taps + tap * n, n);
    k->silu(sum, sum, n);
    k->add_scaled(weir_residual_row(job->step->residual, row), sum, 1, n);
}

static void save_history(const ngram_block *b, const tap_inputs *in, weir_mark mark)
{
    float *to = (void *)(mark.state + b->history);
    for (int64_t t = mark.n_rows - (int64_t)history_rows(b); t < mark.n_rows; t++) {
        memcpy(to, input_at(b, in, t), all_streams(b) * sizeof *to);
        to += all_streams(b);
    }
}

static void save_state(const ngram_block *b, const tap_inputs *in)
{
    const weir_segment *s = in->segment;
    const size_t n = all_streams(b);
    for (uint32_t m = 0; m < s->n_marks; m++) save_history(b, in, s->marks[m]);
    save_history(b, in, (weir_mark){s->n_rows, s->next_state});
    for (uint32_t t = 0; s->trace && t < s->n_rows; t++)
        memcpy(s->trace + b->trace + t * n, input_at(b, in, t), n * sizeof(float));
}

static void rewind_history(const weir_block *block, const weir_step *step)
{
    const ngram_block *b = (const ngram_block *)block;
    for (const weir_segment *s = step->segments; s < step->segments + step->n_segments; s++)
        save_history(b, &(tap_inputs){s, s->trace + b->trace, all_streams(b)},
                     (weir_mark){s->n_rows, s->next_state});
}

static weir_status run(const weir_block *block, const weir_step *step, weir_error *err)
{
    const ngram_block *b = (const ngram_block *)block;
    weir_arena arena = step->scratch;
    ngram_job job = layout(b, step->ops, step->n_rows, &arena);
    job.step = step;
    const weir_projection in[] = {
        {b->keys, job.found.inputs.rows, job.projected, projected_width(b)},
        {b->value, job.found.inputs.rows, b->value ? job.projected + all_streams(b) : NULL,
         projected_width(b)}};
    weir_pool_run(step->ops->pool, prepare_row, &job, step->n_rows);
    const weir_status st = weir_project(step, step->n_rows, in, WEIR_COUNT(in), err);
    if (st) return st;
    weir_pool_run(step->ops->pool, add_value, &job, step->n_rows);
    if (!b->n_taps) return WEIR_OK;
    weir_pool_run(step->ops->pool, add_convolved, &job, step->n_rows);
    for (uint32_t s = 0; s < step->n_segments; s++) {
        const tap_inputs inputs = inputs_of(&job, &step->segments[s]);
        save_state(b, &inputs);
    }
    return WEIR_OK;
}

/* ---- Building ---- */

static bool is_prime(uint32_t n)
{
    for (uint32_t divisor = 2; divisor * divisor <= n; divisor++)
        if (n % divisor == 0) return false;
    return n >= 2;
}

/* Leaves the sizes of the table in the block. */
static ngram_block *begin(weir_blueprint *bp, const weir_block_ops *ops, const char *scope,
                          weir_ngram_config *c)
{
    ngram_block *b = weir_add_block(bp, ops, sizeof *b, weir_direct_reading(), scope);
    if (!b) return NULL;
    weir_table *table = &b->base.table;
    b->config = *c;
    b->n_streams = bp->n_streams;
    *table = (weir_table){.cols = c->head_width, .n_chosen = (c->length - 1) * c->n_heads};
    for (uint32_t head = 0; head < table->n_chosen; head++) {
        while (!is_prime(c->least_rows)) c->least_rows++;
        b->hash.offsets[head] = table->n_rows;
        table->n_rows += b->hash.sizes[head] = c->least_rows++;
    }
    return b;
}

void weir_add_ple(weir_blueprint *bp, const char *scope, weir_ngram_config *c,
                  const weir_ple_config *ple)
{
    static const weir_block_ops ops = {
        .plan = plan, .run = run, .rewind = rewind_history, .choose_rows = choose_ple_rows};
    ngram_block *b = begin(bp, &ops, scope, c);
    if (!b) return;
    weir_table table = b->base.table;
    const uint64_t found_width = (uint64_t)table.n_chosen * table.cols;
    table.n_rows = weir_round_up(table.n_rows, ple->row_multiple);
    table.part_rows = (uint32_t)weir_ceil_div(table.n_rows, ple->n_parts);
    b->base.table =
        weir_add_table(bp, "ple_embedding.ngram_embedding.shard_#.weight", table, ple->has_scale);
    if (ple->has_scale)
        b->scale = weir_add_vector(bp, "ple_embedding.ngram_embedding.weight_scale", 1, 1);
    b->factors = weir_add_integers(bp, "ple_embedding.layer_multipliers", 1, c->length, 2);
    b->sizes = weir_add_integers(bp, "ple_embedding.ngram_heads_vocab_sizes", 1, table.n_chosen, 2);
    b->offsets = weir_add_integers(bp, "ple_embedding.ngram_heads_offsets", 1, table.n_chosen, 2);
    /* The keys only set one gate for each stream. */
    b->keys = weir_add_matrix(bp, WEIR_ROLE_TRUNK, "key_proj.weight", all_streams(b), found_width);
    b->value = weir_add_matrix(bp, WEIR_ROLE_FINE, "value_proj.weight", bp->width, found_width);
    b->key_norm = weir_add_norms(bp, "norm_key.weight", b->n_streams, bp->width);
    b->query_norm = weir_add_norms(bp, "norm_query.weight", b->n_streams, bp->width);
    b->tap_norm = weir_add_norms(bp, "norm_conv.weight", b->n_streams, bp->width);
    b->n_taps = ple->n_taps;
    b->taps = weir_add_taps(bp, "conv1d.weight", all_streams(b), b->n_taps).tensor;
    b->history = weir_add_state(bp, history_rows(b) * all_streams(b));
    b->trace = weir_add_trace(bp, all_streams(b));
}

void weir_add_engram(weir_blueprint *bp, const char *scope, weir_ngram_config *c,
                     const uint64_t *factors)
{
    static const weir_block_ops ops = {.plan = plan, .run = run, .choose_rows = choose_engram_rows};
    ngram_block *b = begin(bp, &ops, scope, c);
    if (!b) return;
    const weir_table table = b->base.table =
        weir_add_table(bp, "embed.weight", b->base.table, false);
    memcpy(b->hash.factors, factors, c->length * sizeof *factors);
    b->keys = weir_add_matrix(bp, WEIR_ROLE_TRUNK, "wkv.weight", projected_width(b),
                              (uint64_t)table.n_chosen * table.cols);
    b->key_norm = weir_add_norms(bp, "k_weight", b->n_streams, bp->width);
    b->query_norm = weir_add_norms(bp, "q_weight", b->n_streams, bp->width);
}
