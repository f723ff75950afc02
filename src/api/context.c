/* The public functions on contexts and their snapshots. */
#include <stdlib.h>

#include "api/sized.h"
#include "engine/gpu.h"
#include "generate/draft_logits.h"
#include "generate/feed.h"
#include "generate/generate.h"
#include "prefix/cache.h"

weir_status weir_context_new(weir_model *model, weir_context **context, weir_error *err)
{
    if (!(*context = malloc(sizeof **context))) return weir_fail_memory(err);
    const weir_status st = weir_context_init(*context, model, err);
    if (st) {
        weir_context_free(*context);
        *context = NULL;
    }
    return st;
}

void weir_context_free(weir_context *context)
{
    if (context) weir_context_close(context);
    free(context);
}

void weir_context_reset(weir_context *context)
{
    weir_lock(&context->model->scheduler);
    weir_state_reset(&context->state);
    weir_twin_free(context->model->description.gpu, context->state.ledger, &context->state.twin);
    weir_unlock(&context->model->scheduler);
}

size_t weir_context_length(const weir_context *context) { return context->state.length; }

weir_status weir_context_fill(weir_context *context, size_t n_positions, weir_error *err)
{
    weir_context_reset(context);
    weir_status st = weir_context_check(context, 0, NULL, n_positions, err);
    if (st) return st;
    weir_lock(&context->model->scheduler);
    context->state.length = n_positions;
    if ((st = weir_context_reserve(context, 0, err)))
        weir_state_reset(&context->state);
    else
        weir_state_fill(&context->state);
    weir_unlock(&context->model->scheduler);
    return st;
}

/* Points `*reuse`, unless it is NULL, at a copy that has every field. */
static weir_status read_reuse(weir_reuse **reuse, weir_reuse *ours, const weir_context *context,
                              weir_error *err)
{
    const weir_status st = weir_sized_read(ours, sizeof *ours, *reuse, "weir_reuse", err);
    if (st || !*reuse) return st;
    if (!ours->prefixes || ours->prefixes->model != context->model)
        return weir_fail(err, WEIR_E_ARGUMENT, "the prefix cache is NULL, or another model's");
    if (ours->n_marks && !ours->marks)
        return weir_fail(err, WEIR_E_ARGUMENT, "the marks are NULL but have a count");
    ours->n_positions = ours->n_reused = 0;
    *reuse = ours;
    return WEIR_OK;
}

weir_status weir_feed(weir_context *context, const int32_t *ids, size_t n_ids,
                      const weir_feed_options *options, weir_error *err)
{
    weir_feed_options o;
    weir_reuse reuse;
    weir_status st = weir_sized_read(&o, sizeof o, options, "weir_feed_options", err);
    if (st || (st = read_reuse(&o.reuse, &reuse, context, err))) return st;
    weir_scheduler_join(&context->model->scheduler);
    st = (o.on_draft_logits ? weir_feed_with_draft_logits : weir_context_feed)(context, ids, n_ids,
                                                                               &o, err);
    weir_scheduler_leave(&context->model->scheduler);
    if (o.reuse) weir_sized_write(options->reuse, &reuse, sizeof reuse);
    return st;
}

weir_status weir_generate(weir_context *context, const int32_t *prompt, size_t n_prompt,
                          const weir_generate_options *options, weir_finish *finish,
                          weir_error *err)
{
    weir_generate_options o;
    weir_sampling sampling = context->model->description.blueprint.sampling;
    weir_reuse reuse;
    weir_finish unwanted;
    weir_status st = weir_sized_read(&o, sizeof o, options, "weir_generate_options", err);
    if (!st && o.sampling)
        st = weir_sized_read(&sampling, sizeof sampling, o.sampling, "weir_sampling", err);
    if (st || (st = read_reuse(&o.reuse, &reuse, context, err))) return st;
    o.sampling = &sampling;
    st = weir_context_generate(context, prompt, n_prompt, &o, finish ? finish : &unwanted, err);
    if (o.reuse) weir_sized_write(options->reuse, &reuse, sizeof reuse);
    return st;
}

weir_status weir_snapshot_new(const weir_context *context, weir_snapshot **out, weir_error *err)
{
    weir_model *m = context->model;
    weir_snapshot *snapshot = malloc(sizeof *snapshot);
    if (!(*out = snapshot)) return weir_fail_memory(err);
    snapshot->model = m;
    weir_lock(&m->scheduler);
    weir_status st =
        weir_state_init(&snapshot->state, &m->ledger, &m->description.blueprint, &m->ops, err);
    weir_context_catch_up((weir_context *)context); /* which changes nothing that can be seen */
    if (!st) st = weir_state_copy(&snapshot->state, &context->state, err);
    weir_unlock(&m->scheduler);
    if (st) {
        weir_snapshot_free(snapshot);
        *out = NULL;
    }
    return st;
}

void weir_snapshot_free(weir_snapshot *snapshot)
{
    if (!snapshot) return;
    weir_lock(&snapshot->model->scheduler);
    weir_state_free(&snapshot->state);
    weir_unlock(&snapshot->model->scheduler);
    free(snapshot);
}

weir_status weir_context_restore(weir_context *context, const weir_snapshot *snapshot,
                                 weir_error *err)
{
    if (snapshot->model != context->model)
        return weir_fail(err, WEIR_E_ARGUMENT, "the snapshot belongs to another model");
    weir_lock(&context->model->scheduler);
    const weir_status st = weir_state_copy(&context->state, &snapshot->state, err);
    weir_unlock(&context->model->scheduler);
    return st;
}
