/* The public functions on prefix caches. */
#include <stdlib.h>

#include "api/sized.h"
#include "chat/date.h"
#include "engine/gpu.h"
#include "generate/snapshotter.h"
#include "prefix/search.h"

weir_status weir_prefixes_new(weir_model *model, const weir_prefix_options *options,
                              weir_prefixes **prefixes, weir_error *err)
{
    weir_prefix_options o;
    *prefixes = NULL;
    weir_status st = weir_sized_read(&o, sizeof o, options, "weir_prefix_options", err);
    if (st) return st;
    weir_prefixes *made = malloc(sizeof *made);
    if (!made) return weir_fail_memory(err);
    weir_lock(&model->scheduler);
    st = weir_prefixes_init(made, model, &o, err);
    weir_unlock(&model->scheduler);
    if (st)
        weir_prefixes_free(made);
    else
        *prefixes = made;
    return st;
}

void weir_prefixes_free(weir_prefixes *prefixes)
{
    if (!prefixes) return;
    weir_lock(&prefixes->model->scheduler);
    weir_prefixes_close(prefixes);
    weir_unlock(&prefixes->model->scheduler);
    free(prefixes);
}

weir_status weir_prefixes_consult(weir_prefixes *prefixes, const char *folder, weir_error *err)
{
    weir_lock(&prefixes->model->scheduler);
    const weir_status st = weir_prefixes_set_consulted(prefixes, folder, err);
    weir_unlock(&prefixes->model->scheduler);
    return st;
}

/* A caller's sequence, and the state of its context. */
typedef struct {
    const weir_state *state;
    weir_rows rows;
    weir_buffer tags;
    weir_history history;
} query;

/* Takes the model's lock, whatever the result. */
static weir_status begin_query(query *q, weir_model *m, const weir_context *context,
                               const weir_sequence *sequence, weir_error *err)
{
    weir_sequence s;
    *q = (query){.state = context ? &context->state : NULL};
    weir_status st = weir_sized_read(&s, sizeof s, sequence, "weir_sequence", err);
    if (!st && context && context->model != m)
        st = weir_fail(err, WEIR_E_ARGUMENT, "the context belongs to another model");
    if (!st) st = weir_rows_expand(&q->rows, m, s.ids, s.n_ids, 0, s.images, s.n_images, err);
    if (!st) st = weir_rows_history(&q->rows, &q->tags, &q->history, err);
    weir_lock(&m->scheduler);
    return st;
}

static void end_query(query *q, weir_model *m)
{
    weir_unlock(&m->scheduler);
    weir_rows_free(&q->rows);
    weir_buffer_free(&q->tags);
}

weir_status weir_prefixes_find(weir_prefixes *prefixes, const weir_context *context,
                               const weir_sequence *sequence, size_t *n_positions, size_t *n_found,
                               weir_error *err)
{
    query q;
    *n_found = 0;
    weir_status st = begin_query(&q, prefixes->model, context, sequence, err);
    if (!st) st = weir_prefixes_depth(prefixes, q.state, q.history, false, n_found, err);
    *n_positions = q.history.length;
    end_query(&q, prefixes->model);
    return st;
}

typedef struct {
    weir_prefixes *prefixes;
    bool has_lock; /* taken once, since each time may wait for a step; likewise folders' lists */
} date_search;

static weir_status find_ids(void *user, const weir_buffer *ids, size_t *n_found, weir_error *err)
{
    date_search *s = user;
    const bool is_first = !s->has_lock;
    if (is_first) weir_lock(&s->prefixes->model->scheduler);
    s->has_lock = true;
    const weir_history history = {.ids = (const void *)ids->data,
                                  .length = ids->length / sizeof(int32_t)};
    return weir_prefixes_depth(s->prefixes, NULL, history, !is_first, n_found, err);
}

weir_status weir_prompt_keep_date(weir_prompt *prompt, const weir_tokenizer *tokenizer,
                                  weir_prefixes *prefixes, weir_error *err)
{
    date_search s = {.prefixes = prefixes};
    const weir_status st =
        prefixes ? weir_keep_date(prompt, tokenizer, find_ids, &s, err) : WEIR_OK;
    if (s.has_lock) weir_unlock(&prefixes->model->scheduler);
    return st;
}

weir_status weir_prefixes_save(weir_prefixes *prefixes, const weir_context *context,
                               const weir_sequence *sequence, const char *folder, weir_error *err)
{
    if (!folder) return weir_fail(err, WEIR_E_ARGUMENT, "name a folder for the snapshots");
    query q;
    weir_status st = begin_query(&q, prefixes->model, context, sequence, err);
    if (!st && context) weir_context_catch_up((weir_context *)context);
    if (!st) st = weir_prefixes_export(prefixes, q.state, q.history, folder, err);
    end_query(&q, prefixes->model);
    return st;
}
