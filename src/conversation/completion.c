#include "conversation/completion.h"

#include <stdlib.h>

#include "api/sized.h"
#include "base/numbers.h"
#include "os/clock.h"

/* An event whose strings are offsets, since the buffers that hold them move. */
typedef struct {
    weir_event event;
    size_t text_at, call_id_at; /* in `texts`, and in `call_texts` */
} queued_event;

struct weir_completion {
    weir_turn_options turn; /* its pointers are stale, except for the images */
    weir_generate_options options;
    weir_sampling sampling;
    weir_reuse reuse;
    weir_buffer biases, marks;
    weir_constraint *own_constraint;
    weir_generation generation;
    weir_reply *reply; /* NULL without a tokenizer */
    size_t n_thought;  /* tokens sampled inside a thought */
    bool is_full;      /* the last failure was WEIR_E_CONTEXT_FULL */
    double started_at; /* when the generation began to decode */

    weir_buffer events, texts; /* of the last token */
    size_t n_lent;
    weir_buffer call_texts;   /* each call's id, name and arguments, with a NUL between */
    weir_buffer call_offsets; /* size_t, three for each call */
    weir_buffer calls;        /* weir_tool_call, once it has ended */
    weir_reply_result text;
    weir_turn_result result;
};

/* ---- Events ---- */

static void begin_call_text(weir_completion *c, const char *text, size_t length)
{
    weir_buffer_append(&c->call_texts, "", 1);
    weir_buffer_append(&c->call_offsets, &c->call_texts.length, sizeof(size_t));
    weir_buffer_append(&c->call_texts, text, length);
}

static void queue_event(void *user, const weir_event *event)
{
    weir_completion *c = user;
    if (event->type == WEIR_EVENT_CALL) {
        begin_call_text(c, event->call_id, strlen(event->call_id));
        begin_call_text(c, event->text, event->length);
        begin_call_text(c, "", 0);
    } else if (event->type == WEIR_EVENT_ARGUMENTS) {
        weir_buffer_append(&c->call_texts, event->text, event->length);
    }
    queued_event queued = {.event = *event, .text_at = c->texts.length};
    if (event->call_id && !c->call_offsets.failed)
        queued.call_id_at = ((size_t *)(void *)c->call_offsets.data)[3 * (size_t)event->call_index];
    weir_buffer_append(&c->texts, event->text, event->length);
    weir_buffer_append(&c->events, &queued, sizeof queued);
}

static const weir_event *lend_event(weir_completion *c)
{
    queued_event *queued = (queued_event *)(void *)c->events.data + c->n_lent++;
    queued->event.text = c->texts.data + queued->text_at;
    if (queued->event.call_id) queued->event.call_id = c->call_texts.data + queued->call_id_at;
    return &queued->event;
}

static void forget_events(weir_completion *c)
{
    weir_buffer_truncate(&c->events, 0);
    weir_buffer_truncate(&c->texts, 0);
    c->n_lent = 0;
}

static bool has_event(const weir_completion *c)
{
    return c->n_lent < c->events.length / sizeof(queued_event);
}

static weir_status memory_status(const weir_completion *c, weir_error *err)
{
    const bool failed = c->biases.failed || c->marks.failed || c->events.failed ||
                        c->texts.failed || c->call_texts.failed || c->call_offsets.failed ||
                        c->calls.failed;
    return failed ? weir_fail_memory(err) : WEIR_OK;
}

/* ---- Tokens ---- */

/* Reads tokens that the generation has just added. */
static weir_status read_ids(weir_completion *c, const int32_t *ids, size_t n_ids, weir_error *err)
{
    weir_status st = WEIR_OK;
    size_t n_closing = 0;
    for (size_t i = 0; c->reply && !st && i < n_ids; i++)
        st = weir_reply_push(c->reply, ids[i], err);
    if (c->reply) weir_reply_closing_ids(c->reply, &n_closing);
    c->result.is_thinking = n_closing > 0;
    c->result.ids = (const void *)c->generation.ids.data;
    c->result.n_ids = c->generation.ids.length / sizeof(int32_t);
    c->result.n_sampled = c->generation.n_sampled;
    return st;
}

static weir_status insert(weir_completion *c, const int32_t *ids, size_t n_ids, weir_error *err)
{
    const weir_status st = weir_generation_insert(&c->generation, ids, n_ids, err);
    const weir_status read = read_ids(c, ids, st ? 0 : n_ids, err);
    return st ? st : read;
}

static weir_status start(weir_completion *c, weir_context *context, weir_error *err)
{
    weir_turn_result *r = &c->result;
    if (context->is_replying)
        return weir_fail(err, WEIR_E_ARGUMENT,
                         "another conversation is replying on this context; stop it, or let it "
                         "rest");
    const double before = weir_seconds();
    if (!c->options.reuse) weir_context_reset(context);
    c->reuse.n_reused = 0;
    const weir_status st = weir_generation_start(&c->generation, context, err);
    c->started_at = weir_seconds();
    r->prefill_seconds += c->started_at - before;
    if (!r->n_sampled) r->n_reused = c->reuse.n_reused;
    /* A prompt that is refused leaves in the context whatever was there. */
    if (!st || st == WEIR_E_CANCELLED)
        r->n_prefilled +=
            context->state.length - WEIR_MIN(c->reuse.n_reused, context->state.length);
    return st;
}

void weir_completion_suspend(weir_completion *c)
{
    const weir_context *context = c->generation.context;
    if (!context) return;
    c->result.decode_seconds += weir_seconds() - c->started_at;
    weir_generation_suspend(&c->generation);
    c->result.n_decoded += context->state.length - c->generation.n_started;
}

/* Sends the text that was held back, and sums up. */
static weir_status end(weir_completion *c, weir_finish finish, weir_error *err)
{
    weir_turn_result *r = &c->result;
    /* What is left to feed serves only later prompts, so a failure does not spoil this reply. */
    weir_generation_end(&c->generation, finish, NULL);
    weir_completion_suspend(c);
    r->has_ended = true;
    r->finish = c->reply && weir_reply_ended(c->reply) ? WEIR_FINISH_STOP : c->generation.finish;
    if (!c->reply) return WEIR_OK;
    c->text.size = sizeof c->text;
    weir_status st = weir_reply_finish(c->reply, r->finish, &c->text, err);
    if (st || (st = memory_status(c, err))) return st;
    const size_t *offsets = (const void *)c->call_offsets.data;
    const char *base = c->call_texts.data;
    for (uint32_t i = 0; i < c->text.n_calls; i++, offsets += 3)
        weir_buffer_append(
            &c->calls, &(weir_tool_call){base + offsets[0], base + offsets[1], base + offsets[2]},
            sizeof(weir_tool_call));
    if ((st = memory_status(c, err))) return st;
    r->reply = &c->text;
    r->calls = (const void *)c->calls.data;
    r->n_calls = c->text.n_calls;
    return WEIR_OK;
}

/* Queues the events of one more token, or those of the end. */
static weir_status advance(weir_completion *c, weir_context *context, weir_error *err)
{
    weir_status st;
    const weir_pick *pick;
    if (c->reply && weir_reply_ended(c->reply)) return end(c, WEIR_FINISH_CALLER, err);
    if (c->result.is_thinking && c->turn.has_think_budget && c->n_thought >= c->turn.think_budget) {
        size_t n_ids;
        const int32_t *ids = weir_reply_closing_ids(c->reply, &n_ids);
        if ((st = insert(c, ids, n_ids, err))) return st;
    }
    if (!c->generation.context && (st = start(c, context, err))) return st;
    if (c->turn.prompt_only) return end(c, WEIR_FINISH_LENGTH, err);
    if ((st = weir_generation_next(&c->generation, &pick, err))) return st;
    if (!pick) return end(c, c->generation.finish, err);
    c->n_thought += c->result.is_thinking;
    queue_event(c, &(weir_event){.type = WEIR_EVENT_TOKEN,
                                 .text = "",
                                 .token = &pick->token,
                                 .top = pick->top,
                                 .n_top = pick->n_top});
    return read_ids(c, &pick->token.id, 1, err);
}

weir_status weir_completion_next(weir_completion *c, weir_context *context,
                                 const weir_event **event, weir_error *err)
{
    weir_status st = memory_status(c, err);
    while (!st && !has_event(c) && !c->result.has_ended) {
        forget_events(c);
        if (!(st = advance(c, context, err))) st = memory_status(c, err);
    }
    c->is_full = st == WEIR_E_CONTEXT_FULL;
    if (st) weir_completion_suspend(c);
    *event = !st && has_event(c) ? lend_event(c) : NULL;
    return st;
}

weir_status weir_completion_stop(weir_completion *c, weir_error *err)
{
    if (c->result.has_ended) return WEIR_OK;
    return end(c, c->is_full ? WEIR_FINISH_CONTEXT_FULL : WEIR_FINISH_CALLER, err);
}

const weir_turn_result *weir_completion_result(const weir_completion *c) { return &c->result; }

/* ---- Life ---- */

/* The generation works out log-probabilities for a caller that has this callback. */
static void want_logprobs(void *user, const weir_logprob *sampled, const weir_logprob *top,
                          uint32_t n_top)
{
    (void)user, (void)sampled, (void)top, (void)n_top;
}

static weir_status copy_settings(weir_completion *c, const weir_completion_parts *parts,
                                 const weir_prompt *prompt, weir_error *err)
{
    const weir_turn_options *o = &c->turn;
    weir_sampling *s = &c->sampling;
    *s = parts->model->description.blueprint.sampling;
    const weir_status st =
        o->sampling ? weir_sized_read(s, sizeof *s, o->sampling, "weir_sampling", err) : WEIR_OK;
    if (st) return st;
    if (s->biases) weir_buffer_append(&c->biases, s->biases, s->n_biases * sizeof *s->biases);
    s->biases = (const void *)c->biases.data;
    size_t n_marks = 0;
    const size_t *marks = prompt ? weir_prompt_marks(prompt, &n_marks) : NULL;
    weir_buffer_append(&c->marks, marks, n_marks * sizeof *marks);
    c->reuse = (weir_reuse){.n_marks = (uint32_t)n_marks,
                            .prefixes = parts->prefixes,
                            .marks = (const void *)c->marks.data};
    c->options = (weir_generate_options){.max_tokens = o->max_tokens,
                                         .sampling = s,
                                         .progress = o->progress,
                                         .no_speculation = o->no_speculation,
                                         .images = o->images,
                                         .n_images = o->n_images,
                                         .reuse = parts->prefixes ? &c->reuse : NULL,
                                         .constraint = o->constraint,
                                         .on_logprobs = o->has_logprobs ? want_logprobs : NULL,
                                         .n_top_logprobs = o->n_top_logprobs};
    return memory_status(c, err);
}

static weir_status prepare_text(weir_completion *c, const weir_tokenizer *tokenizer,
                                const weir_prompt *prompt, weir_error *err)
{
    const weir_turn_options *o = &c->turn;
    if (!tokenizer && (prompt || o->schema || o->n_stops))
        return weir_fail(err, WEIR_E_ARGUMENT,
                         "without a tokenizer there are only ids: no prompt, schema or stops");
    if (!tokenizer) return WEIR_OK;
    c->options.stop_ids = weir_tokenizer_stop_ids(tokenizer, &c->options.n_stop_ids);
    const weir_reply_options reading = {.size = sizeof reading,
                                        .n_stops = o->n_stops,
                                        .stops = o->stops,
                                        .call_id_prefix = o->call_id_prefix,
                                        .on_event = queue_event,
                                        .user = c};
    weir_status st = weir_reply_new(tokenizer, prompt, &reading, &c->reply, err);
    if (st || o->constraint) return st;
    const weir_constraint_options rules = {.size = sizeof rules, .strict = 1, .schema = o->schema};
    st = weir_constraint_new(tokenizer, prompt, &rules, &c->own_constraint, err);
    c->options.constraint = c->own_constraint;
    return st;
}

weir_status weir_completion_new(const weir_completion_parts *parts, const weir_prompt *prompt,
                                const weir_turn_options *o, weir_completion **out, weir_error *err)
{
    weir_completion *c = calloc(1, sizeof *c);
    if (!(*out = c)) return weir_fail_memory(err);
    size_t n_ids = o->ids ? o->n_ids : 0;
    const int32_t *ids = prompt ? weir_prompt_ids(prompt, &n_ids) : o->ids;
    c->turn = *o;
    c->result = (weir_turn_result){.size = sizeof c->result, .n_prompt_ids = n_ids};
    weir_status st = copy_settings(c, parts, prompt, err);
    if (!st) st = prepare_text(c, parts->tokenizer, prompt, err);
    if (!st) st = weir_generation_init(&c->generation, parts->model, ids, n_ids, &c->options, err);
    if (!st) st = insert(c, o->ids, prompt && o->ids ? o->n_ids : 0, err);
    forget_events(c); /* an earlier run has shown them */
    if (st) {
        weir_completion_free(c);
        *out = NULL;
    }
    return st;
}

void weir_completion_free(weir_completion *c)
{
    if (!c) return;
    weir_generation_close(&c->generation);
    weir_reply_free(c->reply);
    weir_constraint_free(c->own_constraint);
    weir_buffer *buffers[] = {&c->biases,     &c->marks,        &c->events, &c->texts,
                              &c->call_texts, &c->call_offsets, &c->calls};
    for (size_t i = 0; i < WEIR_COUNT(buffers); i++) weir_buffer_free(buffers[i]);
    free(c);
}
