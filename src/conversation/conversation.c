/* The public functions on conversations. The history is kept as the messages of a chat-completions
 * request, and each turn writes the whole prompt from them; the prefix cache makes that cheap. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "api/sized.h"
#include "base/json.h"
#include "conversation/completion.h"
#include "prefix/cache.h"

struct weir_conversation {
    weir_completion_parts parts;
    weir_tokenizer *own_tokenizer; /* if not NULL, the model and the prefix cache are its own too */
    weir_context *context;         /* NULL until it is needed */
    bool owns_context;

    uint32_t effort;
    char date[24]; /* some formats put it at the start of the prompt, so it must not move on */
    weir_buffer request; /* the JSON before the first message */
    weir_buffer history; /* the messages, each after a comma */
    /* Lengths of the history: as far as it is known to make a prompt, and before the last send. */
    size_t n_accepted, n_before_turn;
    unsigned n_turns;
    weir_completion *completion; /* the last turn's, or NULL */
    bool owes_reply;             /* to the history */
};

/* ---- The history ---- */

/* Refusing bad text where it enters keeps it from spoiling every later prompt. */
static weir_status check_json(const char *json, size_t length, const char *name, weir_error *err)
{
    weir_json_document *document;
    const weir_status st = weir_json_parse(json, length, &document, err);
    weir_json_free(document);
    if (st != WEIR_E_CORRUPT) return st;
    if (err) err->status = WEIR_E_ARGUMENT;
    weir_error_prefix(err, "%s", name);
    return WEIR_E_ARGUMENT;
}

/* The history stays usable even after an append that ran out of memory. */
static void cut_history(weir_conversation *c, size_t length)
{
    weir_buffer_truncate(&c->history, length);
    c->history.failed = false;
}

static void append_member(weir_buffer *out, const char *before, const char *text)
{
    weir_buffer_append_text(out, before);
    weir_json_quote(out, text, strlen(text));
}

static weir_status add_message(weir_conversation *c, const char *role, const char *call_id,
                               const char *text, weir_error *err)
{
    const size_t before = c->history.length;
    if (!text) return weir_fail(err, WEIR_E_ARGUMENT, "the message's text is NULL");
    append_member(&c->history, ",{\"role\":", role);
    if (call_id) append_member(&c->history, ",\"tool_call_id\":", call_id);
    append_member(&c->history, ",\"content\":", text);
    weir_buffer_append_text(&c->history, "}");
    weir_status st = weir_buffer_status(&c->history, err);
    if (!st)
        st = check_json(c->history.data + before + 1, c->history.length - before - 1, "the message",
                        err);
    if (st) cut_history(c, before);
    return st;
}

/* Ends the last turn, and enters its reply in the history, however far it came. A prompt that
 * did not fit is taken back, or no later one would fit either. */
static weir_status close_turn(weir_conversation *c, weir_error *err)
{
    weir_status st = weir_conversation_stop(c, err);
    if (st || !c->owes_reply) return st;
    const weir_turn_result *r = weir_completion_result(c->completion);
    if (r->finish == WEIR_FINISH_CONTEXT_FULL && !r->n_sampled)
        cut_history(c, c->n_before_turn);
    else if (r->reply && (r->n_ids > r->n_prompt_ids || r->finish == WEIR_FINISH_STOP))
        weir_buffer_printf(&c->history, ",%s", r->reply->message);
    st = weir_buffer_status(&c->history, err);
    cut_history(c, c->n_accepted = c->history.length);
    c->owes_reply = st != WEIR_OK;
    return st;
}

weir_status weir_conversation_add(weir_conversation *c, const char *role, const char *text,
                                  weir_error *err)
{
    if (!role || !(!strcmp(role, "system") || !strcmp(role, "user") || !strcmp(role, "assistant")))
        return weir_fail(err, WEIR_E_ARGUMENT, "the role must be system, user or assistant");
    const weir_status st = close_turn(c, err);
    return st ? st : add_message(c, role, NULL, text, err);
}

weir_status weir_conversation_add_result(weir_conversation *c, const char *call_id,
                                         const char *text, weir_error *err)
{
    if (!call_id) return weir_fail(err, WEIR_E_ARGUMENT, "the call's id is NULL");
    const weir_status st = close_turn(c, err);
    return st ? st : add_message(c, "tool", call_id, text, err);
}

static weir_status write_prompt(const weir_conversation *c, weir_prompt **prompt, weir_error *err)
{
    const weir_tokenizer *tokenizer = c->parts.tokenizer;
    const weir_chat_options options = {
        .size = sizeof options, .effort = c->effort, .date = c->date};
    weir_buffer json = {0};
    weir_buffer_append(&json, c->request.data, c->request.length);
    if (c->history.length) weir_buffer_append(&json, c->history.data + 1, c->history.length - 1);
    weir_buffer_append_text(&json, "]}");
    weir_status st = weir_buffer_status(&json, err);
    if (!st) st = weir_prompt_from_json(tokenizer, json.data, json.length, &options, prompt, err);
    weir_buffer_free(&json);
    const weir_turn_result *last = weir_conversation_result(c);
    return st || !last ? st : weir_prompt_follow(*prompt, tokenizer, last->ids, last->n_ids, err);
}

/* ---- Turns ---- */

static weir_status begin_turn(weir_conversation *c, const weir_prompt *prompt,
                              const weir_turn_options *options, weir_error *err)
{
    weir_turn_options o;
    weir_completion *made;
    char prefix[24]; /* so that no two calls of a conversation share an id */
    snprintf(prefix, sizeof prefix, "call_%u_", c->n_turns);
    weir_status st = weir_sized_read(&o, sizeof o, options, "weir_turn_options", err);
    if (!st && o.reserved)
        return weir_fail(err, WEIR_E_UNSUPPORTED, "weir_turn_options.reserved must be 0");
    if (!o.call_id_prefix) o.call_id_prefix = prefix;
    if (st || (st = weir_completion_new(&c->parts, prompt, &o, &made, err))) return st;
    weir_completion_free(c->completion);
    c->completion = made;
    c->n_turns++;
    return WEIR_OK;
}

weir_status weir_conversation_start(weir_conversation *c, const weir_prompt *prompt,
                                    const weir_turn_options *options, weir_error *err)
{
    const weir_status st = close_turn(c, err);
    return st ? st : begin_turn(c, prompt, options, err);
}

weir_status weir_conversation_send(weir_conversation *c, const char *text,
                                   const weir_turn_options *options, weir_error *err)
{
    if (!c->parts.tokenizer)
        return weir_fail(err, WEIR_E_ARGUMENT,
                         "without a tokenizer there are only ids to continue");
    weir_status st = close_turn(c, err);
    const size_t before = c->history.length;
    weir_prompt *prompt = NULL;
    if (!st && text) st = add_message(c, "user", NULL, text, err);
    if (st) return st;
    st = write_prompt(c, &prompt, err);
    const bool is_refused = st && st != WEIR_E_MEMORY; /* it would be again, on every later turn */
    if (!st) st = begin_turn(c, prompt, options, err);
    weir_prompt_free(prompt);
    if (st) {
        cut_history(c, is_refused ? c->n_accepted : before);
        return st;
    }
    c->n_before_turn = c->n_accepted;
    c->n_accepted = c->history.length;
    c->owes_reply = true;
    return WEIR_OK;
}

weir_status weir_conversation_next(weir_conversation *c, const weir_event **event, weir_error *err)
{
    *event = NULL;
    if (!c->completion)
        return weir_fail(err, WEIR_E_ARGUMENT, "no reply has begun; send a message first");
    if (!c->context && !weir_completion_result(c->completion)->has_ended) {
        const weir_status st = weir_context_new(c->parts.model, &c->context, err);
        if (st) return st;
    }
    return weir_completion_next(c->completion, c->context, event, err);
}

weir_status weir_conversation_stop(weir_conversation *c, weir_error *err)
{
    return c->completion ? weir_completion_stop(c->completion, err) : WEIR_OK;
}

void weir_conversation_rest(weir_conversation *c)
{
    if (c->completion) weir_completion_suspend(c->completion);
    if (!c->owns_context) return;
    weir_context_free(c->context);
    c->context = NULL;
}

const weir_turn_result *weir_conversation_result(const weir_conversation *c)
{
    return c->completion ? weir_completion_result(c->completion) : NULL;
}

weir_model *weir_conversation_model(const weir_conversation *c) { return c->parts.model; }

/* ---- Life ---- */

static weir_status read_options(weir_conversation *c, weir_conversation_options *o,
                                const weir_conversation_options *theirs, weir_error *err)
{
    weir_status st = weir_sized_read(o, sizeof *o, theirs, "weir_conversation_options", err);
    if (st) return st;
    const time_t now = time(NULL);
    struct tm today;
    if (o->date)
        snprintf(c->date, sizeof c->date, "%s", o->date);
    else if (gmtime_r(&now, &today))
        strftime(c->date, sizeof c->date, "%Y-%m-%d", &today);
    c->effort = o->effort;
    c->owns_context = true;
    if (o->tools && (st = check_json(o->tools, strlen(o->tools), "the tools", err))) return st;
    weir_buffer_printf(&c->request, "{\"tools\":%s,\"messages\":[", o->tools ? o->tools : "null");
    if ((st = weir_buffer_status(&c->request, err))) return st;
    if (o->system) st = add_message(c, "system", NULL, o->system, err);
    c->n_accepted = c->history.length;
    return st;
}

static weir_status hand_over(weir_conversation *c, weir_status st, weir_conversation **out)
{
    if (st) weir_conversation_close(c);
    *out = st ? NULL : c;
    return st;
}

weir_status weir_conversation_open(const char *path, const weir_conversation_options *options,
                                   weir_conversation **out, weir_error *err)
{
    weir_conversation_options o;
    weir_conversation *c = calloc(1, sizeof *c);
    if (!c) return hand_over(c, weir_fail_memory(err), out);
    weir_status st = read_options(c, &o, options, err);
    if (!st) st = weir_tokenizer_open(path, &c->own_tokenizer, err);
    c->parts.tokenizer = c->own_tokenizer;
    if (!st) st = weir_model_open(path, o.model_options, &c->parts.model, err);
    if (!st) st = weir_prefixes_new(c->parts.model, o.prefix_options, &c->parts.prefixes, err);
    return hand_over(c, st, out);
}

weir_status weir_conversation_new(weir_model *model, const weir_tokenizer *tokenizer,
                                  const weir_conversation_options *options, weir_conversation **out,
                                  weir_error *err)
{
    weir_conversation_options o;
    weir_conversation *c = calloc(1, sizeof *c);
    if (!c) return hand_over(c, weir_fail_memory(err), out);
    const weir_status st = read_options(c, &o, options, err);
    if (st) return hand_over(c, st, out);
    if ((o.prefixes && o.prefixes->model != model) || (o.context && o.context->model != model))
        return hand_over(
            c,
            weir_fail(err, WEIR_E_ARGUMENT, "the prefix cache or the context is another model's"),
            out);
    c->parts = (weir_completion_parts){model, tokenizer, o.prefixes};
    c->context = o.context;
    c->owns_context = !o.context;
    return hand_over(c, WEIR_OK, out);
}

void weir_conversation_close(weir_conversation *c)
{
    if (!c) return;
    weir_conversation_rest(c);
    weir_completion_free(c->completion);
    if (c->own_tokenizer) {
        weir_prefixes_free(c->parts.prefixes);
        weir_model_close(c->parts.model);
        weir_tokenizer_close(c->own_tokenizer);
    }
    weir_buffer_free(&c->request);
    weir_buffer_free(&c->history);
    free(c);
}
