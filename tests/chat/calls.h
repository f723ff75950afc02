/* Replies to a request that offers one tool, f. */
#ifndef WEIR_TESTS_CALLS_H
#define WEIR_TESTS_CALLS_H

#include "chat/toys.h"
#include "chat/writer.h"

#define REQUEST(more)                                                                              \
    "{'messages': [{'role': 'user', 'content': 'Hi'}], " more " 'tools': [{'function': {'name': "  \
    "'f', 'parameters': {'properties': {'s': {'type': 'string'}, 'n': {'type': 'integer'}, 'b': "  \
    "{'type': 'boolean'}, 'o': {'anyOf': [{'type': 'string'}, {'type': 'null'}]}}}}}]}"
#define THINKING REQUEST("'enable_thinking': true,")
#define DIRECT REQUEST("'enable_thinking': false,")

/* Gives the finish reason, reasoning, content and each call's name and arguments, with bars between
 * them. They must not depend on where tokens end. */
static inline void read_fields(const weir_tokenizer *t, const weir_prompt *prompt,
                               const weir_buffer *ids, weir_finish finish, const char *bar,
                               weir_buffer *fields)
{
    weir_buffer outcome = {0}, split = {0}, again = {0};
    read_reply_to(t, prompt, ids, (reply_setting){.finish = finish}, &outcome);
    split_into_bytes(t, ids, &split);
    read_reply_to(t, prompt, &split, (reply_setting){.finish = finish}, &again);
    assert_string_equal(outcome.data, again.data);
    weir_span json = weir_span_of_buffer(&outcome), reason;
    weir_span_cut(&json, " ", &reason);
    weir_json_document *document = parse_or_fail(json);
    const weir_json *message = weir_json_root(document);
    const weir_json *calls = weir_json_get(message, "tool_calls");
    weir_buffer_append(fields, reason.text, reason.length);
    for (uint32_t i = 0; i <= (calls ? calls->length : 0); i++) {
        const weir_json *from = i ? weir_json_get(&calls->items[i - 1], "function") : message;
        const char *keys[] = {i ? "name" : "reasoning_content", i ? "arguments" : "content"};
        for (size_t k = 0; k < WEIR_COUNT(keys); k++) {
            const weir_span text = weir_span_of_json(weir_json_get(from, keys[k]));
            weir_buffer_append_text(fields, bar);
            weir_buffer_append(fields, text.text, text.length);
        }
    }
    weir_json_free(document);
    weir_buffer_free(&outcome);
    weir_buffer_free(&split);
    weir_buffer_free(&again);
}

/* In `want`, ' stands for ". If it starts with "length", the reply is cut short. */
static inline void assert_reply(toy_name name, const char *request, const char *shown,
                                const char *want)
{
    weir_tokenizer t;
    load_named_toy(&t, name);
    weir_prompt *prompt = prompt_of(&t, request);
    weir_buffer ids = {0}, got = {0}, wanted = {0};
    encode_shown(&t, shown, &ids);
    read_fields(&t, prompt, &ids, *want == 'l' ? WEIR_FINISH_LENGTH : WEIR_FINISH_STOP, "|", &got);
    append_json(&wanted, want, weir_span_of(NULL));
    assert_string_equal(got.data, wanted.data);
    weir_prompt_free(prompt);
    weir_buffer_free(&ids);
    weir_buffer_free(&got);
    weir_buffer_free(&wanted);
    weir_tokenizer_unload(&t);
}

#define CALL(name) "«<tool_call>»\n<function=" name ">\n"
#define VALUE(key, text) "<parameter=" key ">\n" text "\n</parameter>\n"
#define END_CALL "</function>\n«</tool_call>»"

/* How many ids a constraint takes, with the end of the turn as one more. */
static inline size_t count_taken(weir_constraint *c, const weir_tokenizer *t,
                                 const weir_buffer *ids)
{
    const int32_t *all = (const void *)ids->data;
    size_t n = 0;
    while (n < ids->length / sizeof *all && !weir_constraint_push(c, all[n], NULL)) n++;
    return n + (n == ids->length / sizeof *all && !weir_constraint_push(c, t->stop_ids[0], NULL));
}

/* The request's constraint takes the reply up to the ^ in it, and not the byte, marker or end after
 * that. Without a ^ it takes all, and the end. */
static inline void assert_constrained(toy_name name, const char *request, const char *shown)
{
    weir_tokenizer t;
    load_named_toy(&t, name);
    weir_prompt *prompt = prompt_of(&t, request);
    weir_buffer text = {0}, ids = {0}, bytes = {0};
    size_t n_wanted = SIZE_MAX;
    for (weir_span rest = weir_span_of(shown), part; rest.length;) {
        const bool is_barred = weir_span_cut(&rest, "^", &part);
        weir_buffer_truncate(&text, 0);
        weir_buffer_truncate(&ids, 0);
        weir_buffer_append(&text, part.text, part.length);
        encode_shown(&t, weir_span_of_buffer(&text).text, &ids);
        split_into_bytes(&t, &ids, &bytes);
        if (n_wanted == SIZE_MAX) n_wanted = bytes.length / sizeof(int32_t) + !is_barred;
    }
    weir_constraint *c;
    weir_error err;
    if (weir_constraint_new(&t, prompt, NULL, &c, &err)) fail_msg("%s", err.message);
    assert_non_null(c);
    const size_t n_taken = count_taken(c, &t, &bytes);
    if (n_taken != n_wanted) fail_msg("%zu tokens taken, not %zu: %s", n_taken, n_wanted, shown);
    weir_constraint_free(c);
    weir_prompt_free(prompt);
    weir_buffer_free(&text);
    weir_buffer_free(&ids);
    weir_buffer_free(&bytes);
    weir_tokenizer_unload(&t);
}

#endif
