#include "pass/lookups.h"

weir_lookups weir_lookups_layout(weir_arena *arena, const weir_blueprint *bp, uint32_t n_rows)
{
    weir_lookups lookups = {.count = 1};
    for (const weir_block *b = bp->blocks; b; b = b->next) lookups.count += b->table.n_chosen > 0;
    weir_lookup *next = lookups.all = weir_arena_take(arena, lookups.count, sizeof *lookups.all);
    weir_row_request *requests = weir_arena_take(arena, n_rows, sizeof *requests);
    if (next) *next++ = (weir_lookup){.batch.requests = requests};
    for (const weir_block *b = bp->blocks; b; b = b->next) {
        if (!b->table.n_chosen) continue;
        const uint64_t n = (uint64_t)n_rows * b->table.n_chosen;
        float *values = weir_arena_f32(arena, n, b->table.cols);
        requests = weir_arena_take(arena, n, sizeof *requests);
        if (next) *next++ = (weir_lookup){b, values, {.requests = requests}};
    }
    return lookups;
}

void weir_lookups_embed(const weir_lookups *lookups, const weir_residual *residual, uint32_t row,
                        uint32_t id)
{
    weir_row_batch *batch = &lookups->all->batch;
    batch->requests[batch->n_requests++] =
        (weir_row_request){WEIR_EMBEDDING, id, weir_residual_row(residual, row)};
}

static void start_table(weir_lookup *lookup, const weir_step *step)
{
    const weir_table *table = &lookup->block->table;
    weir_row_batch *batch = &lookup->batch;
    for (uint32_t row = 0; row < step->n_rows; row++) {
        uint64_t chosen[WEIR_MAX_TABLE_ROWS];
        lookup->block->ops->choose_rows(lookup->block, step, row, chosen);
        for (uint32_t i = 0; i < table->n_chosen; i++, batch->n_requests++) {
            const uint64_t nth = chosen[i] % table->n_rows;
            batch->requests[batch->n_requests] =
                (weir_row_request){table->first_part + (uint32_t)(nth / table->part_rows),
                                   (uint32_t)(nth % table->part_rows),
                                   lookup->values + batch->n_requests * table->cols};
        }
    }
    weir_rows_start(step->rows, batch);
}

static weir_status finish(const weir_step *step, weir_row_batch *batch, weir_error *err)
{
    while (!weir_rows_wait(step->rows, batch)) {
        const weir_status st = weir_step_check(step, err);
        if (st) return st;
    }
    return weir_rows_end(step->rows, batch, err);
}

typedef struct {
    const weir_step *step;
    const weir_residual *residual;
    const weir_row_request *requests;
} embedding_job;

static void embed_row(void *argument, uint32_t nth, uint32_t thread)
{
    const embedding_job *job = argument;
    const weir_ops *ops = job->step->ops;
    const weir_tensor *t = &job->step->tensors[WEIR_EMBEDDING];
    const weir_matrix all =
        weir_matrix_at(t->storage.format, t->spec->rows, t->spec->cols, t->resident);
    float *x = job->requests[nth].values;
    if (t->resident)
        weir_plain_row(ops->kernels, ops->signs, &all, job->requests[nth].row,
                       weir_ops_scratch(ops, thread), x);
    const weir_residual *r = job->residual;
    ops->kernels->scale(x, x, r->blueprint->embedding_scale, all.cols);
    weir_residual_start(r, (uint32_t)((size_t)(x - r->rows) / weir_residual_floats(r->blueprint)));
}

weir_status weir_lookups_start(const weir_lookups *lookups, const weir_step *step,
                               const weir_residual *residual, const weir_block *first,
                               weir_error *err)
{
    weir_row_batch *embeddings = &lookups->all->batch;
    const uint32_t n_embeddings = (uint32_t)embeddings->n_requests;
    if (step->tensors[WEIR_EMBEDDING].resident) embeddings->n_requests = 0;
    weir_rows_start(step->rows, embeddings);
    for (const weir_block *block = first; block && lookups->count > 1; block = block->next)
        for (weir_lookup *lookup = lookups->all; lookup < lookups->all + lookups->count; lookup++)
            if (lookup->block == block) start_table(lookup, step);
    weir_status st = embeddings->n_requests ? weir_step_check(step, err) : WEIR_OK;
    if (!st) st = finish(step, embeddings, err);
    if (!st)
        weir_pool_run(step->ops->pool, embed_row,
                      &(embedding_job){step, residual, embeddings->requests}, n_embeddings);
    return st;
}

weir_status weir_lookups_wait(const weir_lookups *lookups, weir_step *step, const weir_block *block,
                              weir_error *err)
{
    for (weir_lookup *lookup = lookups->all; lookup < lookups->all + lookups->count; lookup++) {
        if (lookup->block != block) continue;
        step->table_rows = lookup->values;
        return finish(step, &lookup->batch, err);
    }
    return WEIR_OK;
}

void weir_lookups_end(const weir_lookups *lookups, const weir_step *step)
{
    for (uint32_t i = 0; i < lookups->count; i++)
        weir_rows_end(step->rows, &lookups->all[i].batch, NULL);
}
