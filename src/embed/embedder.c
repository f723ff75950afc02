/* The public functions for embeddings. An encoder takes texts in batches, and a decoder one at a
 * time. Calls take turns at that, in the order of their tickets, so that a query need not wait for
 * all of another caller's documents. `lock` guards the tickets; a turn guards the encoder. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "api/sized.h"
#include "base/numbers.h"
#include "base/utf8.h"
#include "chat/tokenizer.h"
#include "embed/bert.h"
#include "embed/pooling.h"
#include "engine/model.h"
#include "families/family.h"
#include "text/unicode.h"

/* A decoder that is given no context size is planned for texts of this length, at most. */
enum { USUAL_TOKENS = 8192 };

struct weir_embedder {
    weir_embedder_info info;
    weir_pooling pooling;
    int32_t start_id, end_id;

    weir_folder *folder;  /* NULL if the model is borrowed */
    weir_bert *encoder;   /* NULL for a decoder */
    weir_options options; /* of a decoder, between planning and opening */
    weir_model *model;
    const weir_tokenizer *tokenizer;

    pthread_mutex_t lock;
    pthread_cond_t turned;
    uint64_t n_tickets, n_turns;
};

/* ---- Opening ---- */

static weir_embedder *new_embedder(void)
{
    weir_embedder *e = calloc(1, sizeof *e);
    if (!e) return NULL;
    pthread_mutex_init(&e->lock, NULL);
    pthread_cond_init(&e->turned, NULL);
    return e;
}

void weir_embedder_close(weir_embedder *e)
{
    if (!e) return;
    if (e->encoder) weir_bert_close(e->encoder);
    free(e->encoder);
    if (e->folder) {
        weir_model_close(e->model);
        weir_tokenizer_close((weir_tokenizer *)e->tokenizer);
    }
    weir_folder_close(e->folder);
    weir_pooling_free(&e->pooling);
    pthread_mutex_destroy(&e->lock);
    pthread_cond_destroy(&e->turned);
    free(e);
}

static weir_status keep_if_opened(weir_status st, weir_embedder **e)
{
    if (!st) return WEIR_OK;
    weir_embedder_close(*e);
    *e = NULL;
    return st;
}

static uint32_t capped(uint32_t n, uint32_t cap) { return cap ? WEIR_MIN(n, cap) : n; }

static weir_status set_sizes(weir_embedder *e, uint32_t width, uint32_t max_positions,
                             weir_error *err)
{
    e->info.n_dimensions = width;
    e->info.max_tokens = capped(max_positions, e->pooling.max_tokens);
    e->info.has_pooling = e->pooling.is_stated;
    if (e->info.max_tokens > 2) return WEIR_OK;
    return weir_fail(err, WEIR_E_LIMIT, "%u positions leave no room for a text; allow 3 or more",
                     e->info.max_tokens);
}

static weir_status plan_encoder(weir_embedder *e, const weir_json *config, weir_error *err)
{
    if (!(e->encoder = calloc(1, sizeof *e->encoder))) return weir_fail_memory(err);
    const weir_blueprint *bp = &e->encoder->blueprint;
    const weir_status st = weir_bert_plan(e->encoder, e->folder, config, &e->options, err);
    e->info.bytes = e->encoder->bytes;
    return st ? st
              : set_sizes(e, bp->width, capped(bp->max_positions, e->options.context_size), err);
}

static weir_status plan_decoder(weir_embedder *e, const char *path, weir_error *err)
{
    weir_options *o = &e->options;
    weir_info info = {.size = sizeof info};
    weir_plan plan = {.size = sizeof plan};
    weir_status st = weir_describe(path, &info, err);
    if (st == WEIR_E_UNSUPPORTED)
        weir_error_reword(
            err, (const char *const[][2]){{"architectures:", "architectures: bert xlm-roberta"}},
            1);
    if (st ||
        (st = set_sizes(
             e, info.width,
             capped(info.max_positions, o->context_size ? o->context_size : USUAL_TOKENS), err)))
        return st;
    o->context_size = e->info.max_tokens;
    o->no_speculation = true;
    if (!o->kv_bits && !o->exact) o->kv_bits = 16;
    weir_options unbounded = *o;
    unbounded.log = (weir_log){0};
    unbounded.budget_bytes = 0;
    st = weir_make_plan(path, &unbounded, &plan, err);
    e->info.bytes = plan.resident_bytes + info.expert_bytes;
    return st;
}

static weir_status plan(const char *path, const weir_options *options, weir_embedder **out,
                        weir_error *err)
{
    weir_embedder *e = *out = new_embedder();
    if (!e) return weir_fail_memory(err);
    if (!path) return weir_fail(err, WEIR_E_ARGUMENT, "the embedder's path is NULL");
    weir_options *o = &e->options;
    weir_json_document *config = NULL;
    weir_status st = weir_sized_read(o, sizeof *o, options, "weir_options", err);
    o->size = sizeof *o;
    if (!o->trunk) o->trunk = WEIR_PRECISION_EXACT;
    if (!st) st = weir_folder_open(&weir_io_system, path, &e->folder, err);
    if (!st) st = weir_read_optional_json(e->folder, "config.json", &config, err);
    e->info.is_encoder = config && weir_config_is_encoder(weir_json_root(config));
    if (!st)
        st = weir_pooling_read(&e->pooling, e->folder,
                               e->info.is_encoder ? WEIR_POOL_MEAN : WEIR_POOL_LAST, err);
    if (!st)
        st = e->info.is_encoder ? plan_encoder(e, weir_json_root(config), err)
                                : plan_decoder(e, path, err);
    weir_json_free(config);
    return st;
}

weir_status weir_embedder_describe(const char *path, const weir_options *options,
                                   weir_embedder_info *info, weir_error *err)
{
    if (weir_sized_check(info, "weir_embedder_info", err)) return WEIR_E_ARGUMENT;
    weir_embedder *e;
    const weir_status st = plan(path, options, &e, err);
    if (!st) weir_embedder_get_info(e, info);
    weir_embedder_close(e);
    return st;
}

static weir_status load_encoder(weir_embedder *e, weir_error *err)
{
    const uint64_t budget = e->options.budget_bytes;
    if (budget && budget < e->info.bytes)
        return weir_fail(err, WEIR_E_BUDGET, "%s needs %s, and the budget is %s; raise the budget",
                         e->folder->path, weir_size(e->info.bytes).text, weir_size(budget).text);
    const weir_status st = weir_bert_load(e->encoder, e->folder, &e->options.progress, err);
    e->start_id = e->encoder->subwords.start_id;
    e->end_id = e->encoder->subwords.end_id;
    return st;
}

static void take_decoder(weir_embedder *e, weir_model *model, const weir_tokenizer *tokenizer)
{
    e->model = model;
    e->tokenizer = tokenizer;
    e->start_id = tokenizer->encoding.start_id;
    e->end_id = tokenizer->encoding.end_id;
}

static weir_status load_decoder(weir_embedder *e, const char *path, weir_error *err)
{
    weir_tokenizer *tokenizer;
    const weir_status st = weir_tokenizer_open(path, &tokenizer, err);
    if (st) return st;
    take_decoder(e, NULL, tokenizer);
    return weir_model_open(path, &e->options, &e->model, err);
}

weir_status weir_embedder_open(const char *path, const weir_options *options, weir_embedder **out,
                               weir_error *err)
{
    weir_status st = plan(path, options, out, err);
    if (!st) st = (*out)->encoder ? load_encoder(*out, err) : load_decoder(*out, path, err);
    return keep_if_opened(st, out);
}

weir_status weir_embedder_new(weir_model *model, const weir_tokenizer *tokenizer,
                              weir_embedder **out, weir_error *err)
{
    *out = NULL;
    if (!tokenizer) return weir_fail(err, WEIR_E_ARGUMENT, "an embedder needs a tokenizer");
    weir_embedder *e = *out = new_embedder();
    if (!e) return weir_fail_memory(err);
    take_decoder(e, model, tokenizer);
    weir_status st = weir_pooling_read(&e->pooling, model->description.folder, WEIR_POOL_LAST, err);
    if (!st)
        st = set_sizes(e, model->description.blueprint.width, model->layout.max_positions, err);
    return keep_if_opened(st, out);
}

void weir_embedder_get_info(const weir_embedder *e, weir_embedder_info *info)
{
    weir_sized_write(info, &e->info, sizeof e->info);
}

/* ---- Embedding ---- */

typedef struct {
    weir_embedder *embedder;
    weir_embed_options options;
    weir_span prompt;
    uint8_t *inputs;
    size_t n_inputs, input_bytes;
    size_t n_done;
    float *vectors;
    weir_buffer text, ids; /* of the text in hand */
    weir_error *err;
} call;

static void await_turn(weir_embedder *e)
{
    pthread_mutex_lock(&e->lock);
    for (const uint64_t ticket = e->n_tickets++; e->n_turns != ticket;)
        pthread_cond_wait(&e->turned, &e->lock);
    pthread_mutex_unlock(&e->lock);
}

static void end_turn(weir_embedder *e)
{
    pthread_mutex_lock(&e->lock);
    e->n_turns++;
    pthread_cond_broadcast(&e->turned);
    pthread_mutex_unlock(&e->lock);
}

static void append_lowered(weir_buffer *out, weir_span text)
{
    while (text.length) {
        uint32_t code, lower[WEIR_UNICODE_MAX_CASED];
        char bytes[4];
        const size_t used = weir_utf8_decode(text.text, text.length, &code),
                     n = weir_unicode_recase(code, false, lower);
        for (size_t i = 0; i < n; i++)
            weir_buffer_append(out, bytes, weir_utf8_encode(lower[i], bytes));
        if (!n) weir_buffer_append(out, text.text, used);
        text = weir_span_skip(text, used);
    }
}

static weir_span prompted(call *c, weir_span text)
{
    if (!c->prompt.length && !c->embedder->pooling.lowers) return text;
    const weir_span parts[] = {c->prompt, text};
    weir_buffer_truncate(&c->text, 0);
    for (size_t i = 0; i < WEIR_COUNT(parts); i++) {
        if (c->embedder->pooling.lowers)
            append_lowered(&c->text, parts[i]);
        else
            weir_buffer_append(&c->text, parts[i].text, parts[i].length);
    }
    c->ids.failed |= c->text.failed;
    return weir_span_of_buffer(&c->text);
}

/* Leaves an input's ids in `ids`, and tells the caller how many they are. */
static weir_status tokenize(call *c, size_t nth)
{
    const weir_embedder *e = c->embedder;
    weir_embed_input input;
    void *theirs = c->inputs + nth * c->input_bytes;
    weir_status st = weir_sized_read(&input, sizeof input, theirs, "weir_embed_input", c->err);
    if (st) return st;
    if (input.size != c->input_bytes || !input.text)
        return weir_fail(c->err, WEIR_E_ARGUMENT, "input %zu lacks its text, or the first's size",
                         nth);
    const weir_span text =
        prompted(c, (weir_span){input.text, input.length ? input.length : strlen(input.text)});
    const size_t most = e->info.max_tokens - (e->end_id != WEIR_NO_TOKEN);
    weir_buffer_truncate(&c->ids, 0);
    if (e->start_id != WEIR_NO_TOKEN) weir_buffer_append(&c->ids, &e->start_id, sizeof(int32_t));
    if (!e->encoder)
        st = weir_encode(&e->tokenizer->encoding, text, &c->ids, c->err);
    else if (e->encoder->subwords.is_unigram)
        weir_unigram_encode(&e->encoder->subwords, text, most, &c->ids);
    else
        weir_wordpiece_encode(&e->encoder->subwords, text, most, &c->ids);
    input.is_truncated = c->ids.length > most * sizeof(int32_t);
    if (input.is_truncated) weir_buffer_truncate(&c->ids, most * sizeof(int32_t));
    if (e->end_id != WEIR_NO_TOKEN) weir_buffer_append(&c->ids, &e->end_id, sizeof(int32_t));
    input.n_tokens = c->ids.length / sizeof(int32_t);
    weir_sized_write(theirs, &input, sizeof input);
    if (st || (st = weir_buffer_status(&c->ids, c->err)) || input.n_tokens) return st;
    return weir_fail(c->err, WEIR_E_ARGUMENT,
                     "text %zu is empty, and this model needs at least one token", nth + 1);
}

static void take_state(void *user, size_t position, const float *state)
{
    const call *c = user;
    weir_pooling_add(&c->embedder->pooling, c->vectors, c->options.n_dimensions, position, state);
}

static weir_status finish_vector(call *c, size_t n_tokens)
{
    if (!weir_pooling_finish(&c->embedder->pooling, c->vectors, c->options.n_dimensions, n_tokens))
        return weir_fail(c->err, WEIR_E_CORRUPT, "a vector is not finite" WEIR_DAMAGED_WEIGHTS);
    c->vectors += c->options.n_dimensions;
    c->n_done++;
    return WEIR_OK;
}

static weir_status encode_batch(call *c)
{
    weir_bert *encoder = c->embedder->encoder;
    uint32_t *starts = encoder->starts, n_texts = 0;
    weir_status st;
    for (starts[0] = 0; c->n_done + n_texts < c->n_inputs; n_texts++) {
        if ((st = tokenize(c, c->n_done + n_texts))) return st;
        const uint32_t end = starts[n_texts] + (uint32_t)(c->ids.length / sizeof(int32_t));
        if (end > encoder->max_rows) break;
        memcpy(encoder->ids + starts[n_texts], c->ids.data, c->ids.length);
        starts[n_texts + 1] = end;
    }
    st = weir_bert_run(encoder, n_texts, &c->options.progress, c->n_done, c->n_inputs, c->err);
    for (const uint32_t *start = starts; !st && start < starts + n_texts; start++) {
        for (size_t row = start[0]; row < start[1]; row++)
            take_state(c, row - start[0], encoder->x + row * encoder->blueprint.width);
        st = finish_vector(c, start[1] - start[0]);
    }
    return st;
}

static int report_texts(void *user, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    const call *c = user;
    return weir_report(&c->options.progress, c->n_done, c->n_inputs, NULL) != WEIR_OK;
}

static weir_status decode_text(call *c)
{
    const weir_feed_options options = {
        .size = sizeof options, .user = c, .progress = {report_texts, c}, .on_hidden = take_state};
    weir_context *context = NULL;
    weir_status st = tokenize(c, c->n_done);
    const size_t n_ids = c->ids.length / sizeof(int32_t);
    if (!st) st = weir_context_new(c->embedder->model, &context, c->err);
    if (!st) st = weir_feed(context, (const void *)c->ids.data, n_ids, &options, c->err);
    weir_context_free(context);
    return st ? st : finish_vector(c, n_ids);
}

weir_status weir_embed(weir_embedder *e, weir_embed_input *inputs, size_t n_inputs,
                       const weir_embed_options *options, float *vectors, weir_error *err)
{
    if (n_inputs && (!inputs || !vectors))
        return weir_fail(err, WEIR_E_ARGUMENT, "the inputs or the vectors are NULL");
    call c = {.embedder = e,
              .inputs = (uint8_t *)inputs,
              .n_inputs = n_inputs,
              .input_bytes = n_inputs ? inputs->size : 0,
              .err = err};
    c.vectors = vectors;
    weir_embed_options *o = &c.options;
    weir_status st = weir_sized_read(o, sizeof *o, options, "weir_embed_options", err);
    if (st || (st = weir_pooling_prompt(&e->pooling, o->prompt_name, &c.prompt, err))) return st;
    if (o->n_dimensions > e->info.n_dimensions)
        return weir_fail(err, WEIR_E_ARGUMENT, "this model has %u dimensions, not %u",
                         e->info.n_dimensions, o->n_dimensions);
    if (!o->n_dimensions) o->n_dimensions = e->info.n_dimensions;
    while (!st && c.n_done < n_inputs) {
        await_turn(e);
        st = e->encoder ? encode_batch(&c) : decode_text(&c);
        end_turn(e);
    }
    weir_buffer_free(&c.text);
    weir_buffer_free(&c.ids);
    return st ? st : weir_report(&o->progress, n_inputs, n_inputs, err);
}
