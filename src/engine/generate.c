#include "engine/generate.h"

#include <stdlib.h>

#include "sample/sampler.h"

typedef struct {
    weir_context *context;
    const weir_generate_options *options;
    size_t n_prompt;
    weir_sampler *sampler;
    float *logits; /* [vocab] */
} generation;

static bool is_among(int32_t id, const int32_t *ids, size_t n_ids)
{
    for (size_t i = 0; i < n_ids; i++)
        if (ids[i] == id) return true;
    return false;
}

static int ask_while_replying(void *user, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    const generation *g = user;
    return weir_report(&g->options->progress, g->n_prompt, g->n_prompt, NULL) != WEIR_OK;
}

static weir_status reply(generation *g, weir_finish *finish, weir_error *err)
{
    const weir_generate_options *o = g->options;
    const weir_blueprint *bp = &g->context->model->description.blueprint;
    const weir_feed_options feed = {.last_logits = g->logits, .progress = {ask_while_replying, g}};
    for (uint64_t n_tokens = 1;; n_tokens++) {
        const int32_t id = weir_sampler_pick(g->sampler, g->logits);
        *finish = WEIR_FINISH_STOP;
        if (is_among(id, o->stop_ids, o->n_stop_ids) || is_among(id, bp->stop_ids, bp->n_stop_ids))
            return WEIR_OK;
        *finish = WEIR_FINISH_CALLER;
        if (o->on_token && o->on_token(o->user, id)) return WEIR_OK;
        *finish = WEIR_FINISH_LENGTH;
        if (n_tokens == o->max_tokens) return WEIR_OK;
        *finish = WEIR_FINISH_CONTEXT_FULL;
        const weir_status st = weir_context_feed(g->context, &id, 1, &feed, err);
        if (st) return st == WEIR_E_CONTEXT_FULL ? WEIR_OK : st;
    }
}

weir_status weir_context_generate(weir_context *context, const int32_t *prompt, size_t n_prompt,
                                  const weir_generate_options *o, weir_finish *finish,
                                  weir_error *err)
{
    const uint32_t vocab_size = context->model->description.blueprint.vocab_size;
    if (!n_prompt)
        return weir_fail(err, WEIR_E_ARGUMENT, "the prompt is empty; give at least one token");
    generation g = {context, o, n_prompt, NULL, malloc(vocab_size * sizeof(float))};
    weir_status st = g.logits ? weir_sampler_new(o->sampling, vocab_size, &g.sampler, err)
                              : weir_fail_memory(err);
    if (!st)
        st = weir_context_feed(
            context, prompt, n_prompt,
            &(weir_feed_options){.last_logits = g.logits, .progress = o->progress}, err);
    if (!st) st = reply(&g, finish, err);
    weir_sampler_free(g.sampler);
    free(g.logits);
    return st;
}
