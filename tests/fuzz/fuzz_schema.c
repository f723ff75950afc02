/* A schema, and a walk through the tokens that it allows: masks must be exact and not empty, and
 * a reply that ends must be read as JSON. Parts: the chat format, how the schema is used, the
 * schema, and the choices of tokens. */
#include "constraint/walks.h"
#include "fuzz/harness.h"

enum { MOST_STEPS = 48 };

static const weir_tokenizer *tokenizer_for(uint8_t mode)
{
    static weir_tokenizer tokenizers[WEIR_N_CHAT_FORMATS];
    const size_t i = mode % WEIR_N_CHAT_FORMATS;
    if (!tokenizers[i].format) load_awkward_toy(&tokenizers[i], weir_chat_formats[i]);
    return &tokenizers[i];
}

static weir_status prompt_for_call(const weir_tokenizer *t, weir_span schema, bool strict,
                                   weir_prompt **prompt, weir_error *err)
{
    weir_buffer request = {0};
    weir_buffer_printf(
        &request,
        "{\"messages\": [{\"role\": \"user\", \"content\": \"?\"}], \"tool_choice\": "
        "\"required\", \"reasoning_effort\": \"none\", \"tools\": [{\"function\": "
        "{\"name\": \"f\", \"strict\": %s, \"parameters\": ",
        strict ? "true" : "false");
    weir_buffer_append(&request, schema.text, schema.length);
    weir_buffer_append_text(&request, "}}]}");
    const weir_status st =
        weir_prompt_from_json(t, request.data, request.length, NULL, prompt, err);
    weir_buffer_free(&request);
    return st;
}

/* True if the reply ended. Forced tokens cost no choice, up to a limit. */
static bool walk(weir_constraint *c, weir_span choices, weir_reply *reply)
{
    for (size_t at = 0, n_tokens = 0; at < WEIR_MIN(choices.length, MOST_STEPS) && n_tokens < 2000;
         n_tokens++) {
        int32_t id, ids[TOY_VOCAB];
        REQUIRE(!weir_constraint_forced(c, &id, NULL));
        if (id == WEIR_FREE_CHOICE) {
            weir_constraint_prepare(c);
            if (c->matcher.status == WEIR_E_LIMIT) return false;
            /* A set may need more distinct items than there are. */
            if (c->grammar.needs_text && !memchr(c->allowed, 1, c->lexicon->n_ranks)) return false;
            const size_t n = allowed_tokens(c, ids);
            id = ids[n - 1 - (uint8_t)choices.text[at++] * n / 256];
        }
        if (weir_constraint_is_end(c, id)) return true;
        REQUIRE(!weir_constraint_push(c, id, NULL) && !weir_reply_push(reply, id, NULL));
    }
    return false;
}

static void check_reply(weir_reply *reply, bool is_call)
{
    weir_reply_result result = {.size = sizeof result};
    REQUIRE(!weir_reply_finish(reply, WEIR_FINISH_STOP, &result, NULL));
    if (!is_call) weir_json_free(parse_or_fail((weir_span){result.content, result.content_length}));
    weir_json_document *message = parse_or_fail(weir_span_of(result.message));
    const weir_json *calls = weir_json_get(weir_json_root(message), "tool_calls");
    REQUIRE(is_call == (calls != NULL));
    for (uint32_t i = 0; calls && i < calls->length; i++)
        weir_json_free(parse_or_fail(weir_span_of_json(
            weir_json_get(weir_json_get(&calls->items[i], "function"), "arguments"))));
    weir_json_free(message);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    weir_span input = {(const char *)data, size};
    const weir_tokenizer *t = tokenizer_for(next_mode(&input));
    const uint8_t mode = next_mode(&input);
    const bool strict = mode & 1, is_call = mode & 2;
    const weir_span schema = next_part(&input);
    weir_json_document *document;
    if (weir_json_parse(schema.text, schema.length, &document, NULL)) return 0;
    weir_json_free(document);

    const weir_constraint_options options = {.size = sizeof options,
                                             .strict = strict,
                                             .schema = schema.text,
                                             .schema_length = schema.length};
    weir_prompt *prompt = NULL;
    weir_constraint *c = NULL;
    weir_reply *reply = NULL;
    weir_error err;
    weir_status st = is_call ? prompt_for_call(t, schema, strict, &prompt, &err) : WEIR_OK;
    if (!st) st = weir_constraint_new(t, prompt, is_call ? NULL : &options, &c, &err);
    if (!st) st = weir_reply_new(t, prompt, NULL, &reply, &err);
    if (accepted(st, &err) && walk(c, input, reply)) check_reply(reply, is_call);
    weir_reply_free(reply);
    weir_constraint_free(c);
    weir_prompt_free(prompt);
    return 0;
}
