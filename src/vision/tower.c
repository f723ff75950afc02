#include "vision/tower.h"

#include <stdatomic.h>

#include "base/numbers.h"
#include "vision/stages.h"

enum { MIN_RUN = 16, RUNS_A_THREAD = 4 };

void weir_tower_layout(weir_tower *t, weir_arena *arena)
{
    const weir_vision_config *c = t->weights->config;
    const uint32_t n_patches = weir_picture_patches(t->picture);
    const uint32_t outer = WEIR_MAX(weir_patch_values(c), WEIR_MERGED * c->width),
                   inner = WEIR_MAX(c->n_heads * c->head_width, c->hidden_width);
    t->ops.max_cols = WEIR_MAX(outer, inner);
    weir_ops_layout(&t->ops, arena);
    weir_vision_weights_layout(t->weights, arena, &t->ops);
    t->x = weir_arena_f32(arena, n_patches, c->width);
    t->turns =
        weir_arena_f32(arena, WEIR_MAX(t->picture->rows, t->picture->cols), c->head_width / 2);
    t->cache = weir_patch_cache_layout(arena, &t->ops, n_patches, c->n_heads, c->head_width);
    weir_arena scratch = {0};
    weir_scratch_layout(&scratch, t, 0);
    weir_arena_align(&scratch, 64);
    t->scratches =
        (weir_arena){weir_arena_take(arena, t->ops.n_threads, scratch.used), 0, scratch.used};
}

/* All rows through one piece of work. */
typedef struct {
    weir_stage_work *work;
    uint32_t n_rows;
    uint64_t row_cost; /* multiply-adds */
    bool loads;        /* the next stage's weights, first */
} pass;

static uint32_t count_passes(const weir_tower *t) { return 2 * t->weights->config->n_blocks + 3; }

static pass pass_at(const weir_tower *t, uint32_t index)
{
    const weir_vision_config *c = t->weights->config;
    const uint32_t n = weir_picture_patches(t->picture), left = count_passes(t) - index;
    const uint64_t width = c->width, heads = (uint64_t)c->n_heads * c->head_width,
                   merged = WEIR_MERGED * width;
    if (!index) return (pass){weir_embed_patches, n, width * weir_patch_values(c), true};
    if (left == 2) return (pass){weir_merge_patches, n / WEIR_MERGED, merged * merged, true};
    if (left == 1)
        return (pass){weir_project_positions, n / WEIR_MERGED, merged * c->text_width, true};
    if (index % 2) return (pass){weir_store_keys, n, 2 * heads * width, true};
    return (pass){weir_finish_block, n, 2 * (heads * (width + n) + width * c->hidden_width), false};
}

typedef struct {
    const weir_tower *tower;
    pass pass;
    uint32_t run_rows;
    atomic_uint_fast64_t done;
    uint64_t total;
    atomic_bool cancelled;
    weir_error *err;
} tower_job;

static void run_task(void *argument, uint32_t task, uint32_t thread)
{
    tower_job *job = argument;
    const weir_tower *t = job->tower;
    if (job->cancelled) return;
    weir_arena own = t->scratches;
    own.base += thread * own.capacity;
    const weir_scratch scratch = weir_scratch_layout(&own, t, thread);
    const uint32_t first = task * job->run_rows,
                   n = WEIR_MIN(job->run_rows, job->pass.n_rows - first);
    job->pass.work(t, &scratch, first, n);
    job->done += n * job->pass.row_cost;
    const uint64_t done = job->done;
    if (!thread && done < job->total && weir_report(&t->progress, done, job->total, job->err))
        job->cancelled = true;
}

/* Long runs reuse weights and keys from the cache; short ones give every thread a share. */
static uint32_t choose_run_rows(uint32_t n_rows, uint32_t n_threads)
{
    uint32_t run_rows = WEIR_MAX_RUN;
    while (run_rows > MIN_RUN && run_rows * RUNS_A_THREAD * n_threads > n_rows) run_rows /= 2;
    return run_rows;
}

weir_status weir_tower_run(const weir_tower *t, weir_error *err)
{
    tower_job job = {.tower = t, .err = err};
    for (uint32_t i = 0; i < count_passes(t); i++)
        job.total += pass_at(t, i).n_rows * pass_at(t, i).row_cost;
    weir_make_turns(t);
    for (uint32_t i = 0, stage = 0; i < count_passes(t); i++) {
        job.pass = pass_at(t, i);
        job.run_rows = choose_run_rows(job.pass.n_rows, t->ops.n_threads);
        if (t->between_passes) t->between_passes(t->progress.user);
        weir_status st = weir_report(&t->progress, job.done, job.total, err);
        if (!st && job.pass.loads) st = weir_vision_weights_load(t->weights, &t->ops, stage++, err);
        if (st) return st;
        weir_pool_run(t->ops.pool, run_task, &job,
                      (uint32_t)weir_ceil_div(job.pass.n_rows, job.run_rows));
        if (job.cancelled) return WEIR_E_CANCELLED;
    }
    weir_report(&t->progress, job.total, job.total, NULL); /* too late to cancel */
    return WEIR_OK;
}
