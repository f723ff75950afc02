/* Whatever a history holds, every format writes it, in place and within a limit of memory. */
#include "chat/toys.h"
#include "chat/writer.h"
#include "support/fault_alloc.h"

#define ASK "{'role': 'user', 'content': 'Ask'}"
#define CALL(function)                                                                             \
    "{'role': 'assistant', 'tool_calls': [{'id': 'c', 'function': " function "}]}"
#define RESULT(content) "{'role': 'tool', 'tool_call_id': 'c', 'content': " content "}"
#define REFER(name) "{'type': 'tool_reference', 'tool_name': '" name "'}"
#define IMAGE "[{'type': 'image_url', 'image_url': {'url': 'data:image/gif;base64,R0lGODlh'}}]"
#define SEARCH CALL("{'name': 'search'}")
#define DEFERRED(name, description)                                                                \
    "{'type': 'function', 'defer_loading': true, 'function': {'name': '" name                      \
    "', 'description': '" description "'}}, "

/* The prompt as text, which the caller frees. */
static weir_buffer shown_for(const weir_tokenizer *t, const char *fields, const char *messages)
{
    weir_buffer request = {0}, shown = {0};
    weir_buffer_printf(&request, "{%s 'enable_thinking': false, 'messages': [%s]}", fields,
                       messages);
    weir_prompt *prompt = prompt_of(t, request.data);
    size_t n_ids;
    const int32_t *ids = weir_prompt_ids(prompt, &n_ids);
    show_ids(t, ids, n_ids, &shown);
    weir_prompt_free(prompt);
    weir_buffer_free(&request);
    return shown;
}

static const struct {
    const char *messages, *shows;
} oddities[] = {
    {CALL("{'arguments': '{}'}") ", " RESULT("'Kept'"), "unknown"},
    {CALL("{'name': 'f', 'arguments': '[\\'Kept\\']'}"), "Kept"},
    {CALL("{'name': 'f', 'arguments': [71, null]}"), "[71, null]"},
    {CALL("{'name': 'f', 'arguments': '{Kept'}"), "{Kept"},
    {"{'role': 'assistant', 'tool_calls': [7, null], 'reasoning': {}}", "unknown"},
    {"{'role': 'assistant', 'content': 'Kept', 'tool_calls': 'f', 'name': 1}", "Kept"},
    {RESULT("'Kept'"), "Kept"},
    {SEARCH ", " ASK ", {'role': 'tool', 'tool_call_id': 4, 'content': 'Kept'}", "Kept"},
    {SEARCH ", " RESULT("{'level': 71}"), "71}"},
    {SEARCH ", " RESULT("['Kept', 5]"), "Kept"},
    {SEARCH ", " RESULT("[{'type': 'input_text', 'text': 'Kept'}]"), "Kept"},
    {SEARCH ", " RESULT("[{'type': 'file', 'file': {}}]"), WEIR_NOTE_UNREADABLE},
    {SEARCH ", " RESULT("[{'type': 'image_url'}]"), WEIR_NOTE_UNREADABLE},
    {SEARCH ", " RESULT(IMAGE), WEIR_NOTE_IMAGE},
    {SEARCH ", " RESULT("''") ", {'role': 'user', 'content': " IMAGE "}", WEIR_NOTE_IMAGE},
    {SEARCH ", " RESULT("[" REFER("gone") "]"), "[Tool: gone]"},
    {"{'role': 'system', 'content': " IMAGE "}, " ASK, WEIR_NOTE_IMAGE},
    {"{'role': 'function', 'name': 'f', 'content': 'Kept'}", "Kept"},
    {"null, {'role': 'robot', 'content': 'Kept'}, " ASK, "Kept"},
    {"{'role': 'system', 'tools': [{'function': {'name': 'Kept'}}]}", "\"Kept\""},
};

static void no_history_is_refused(void **state)
{
    (void)state;
    static const char *const around[][2] = {{"", ""}, {ASK ", ", ""}, {ASK ", ", ", " ASK}};
    for (toy_name name = 0; name < N_TOYS; name++) {
        weir_tokenizer t;
        load_published_toy(&t, name);
        for (size_t i = 0; i < WEIR_COUNT(oddities) * WEIR_COUNT(around); i++) {
            const char *const *ends = around[i % WEIR_COUNT(around)];
            const size_t which = i / WEIR_COUNT(around);
            weir_buffer messages = {0};
            weir_buffer_printf(&messages, "%s%s%s", ends[0], oddities[which].messages, ends[1]);
            weir_buffer shown = shown_for(&t, "", messages.data);
            if (!strstr(shown.data, oddities[which].shows)) fail_msg("%s", shown.data);
            weir_buffer_free(&messages);
            weir_buffer_free(&shown);
        }
        weir_tokenizer_unload(&t);
    }
}

/* `later` must hold `text` once, and only after all of `earlier` but the opening of its reply. */
static void assert_only_added(const weir_buffer *earlier, const weir_buffer *later,
                              const char *last_kept, const char *text)
{
    const char *end = strstr(earlier->data, last_kept), *found = strstr(later->data, text);
    if (!end || !found || strstr(earlier->data, text) || strstr(found + 1, text))
        fail_msg("%s", later->data);
    assert_memory_equal(earlier->data, later->data, (size_t)(end - earlier->data));
    assert_true(found - later->data > end - earlier->data);
}

static void a_deferred_tool_is_declared_where_it_is_found(void **state)
{
    (void)state;
#define FOUND ASK ", " SEARCH ", " RESULT("[" REFER("tide") ", " REFER("tide") "]")
#define TOOLS(deferred)                                                                            \
    "'tools': [" deferred "{'type': 'function', 'function': {'name': 'search'}}],"
    static const char tools[] =
        TOOLS(DEFERRED("tide", "Tells the tide") DEFERRED("wind", "Unseen"));
    for (toy_name name = 0; name < N_TOYS_WITH_TOOLS; name++) {
        weir_tokenizer t;
        load_published_toy(&t, name);
        weir_buffer first = shown_for(&t, TOOLS(""), ASK), next = shown_for(&t, tools, FOUND);
        assert_only_added(&first, &next, "Ask", "Tells the tide");
        assert_null(strstr(next.data, "Unseen"));
        assert_null(strstr(next.data, "defer_loading"));
        assert_true(name != K3 || strstr(next.data, "New Tools Available"));
        weir_buffer_free(&first);
        weir_buffer_free(&next);

        static const char *const histories[] = {ASK, FOUND, ASK ", " CALL("{'name': 'tide'}")};
        for (size_t i = 0; i < WEIR_COUNT(histories); i++) {
            weir_buffer request = {0};
            weir_buffer_printf(&request, "{%s 'messages': [%s]}", tools, histories[i]);
            weir_prompt *prompt = prompt_of(&t, request.data);
            const weir_tool *callable = (const void *)prompt->demands.tools.data;
            assert_int_equal(prompt->demands.tools.length / sizeof *callable, i ? 2 : 1);
            if (i) assert_span(callable[1].name, weir_span_of("tide"));
            weir_prompt_free(prompt);
            weir_buffer_free(&request);
        }
        weir_tokenizer_unload(&t);
    }
}

static void a_later_system_message_stays_in_place(void **state)
{
    (void)state;
#define START "{'role': 'system', 'content': 'First'}, " ASK
#define LATER "{'role': 'system', 'content': 'Later'}"
    static const char *const histories[] = {
        START ", " LATER, START ", {'role': 'assistant', 'content': 'So'}, " LATER ", " ASK,
        START ", " SEARCH ", " RESULT("'So'") ", " LATER};
    for (toy_name name = 0; name < N_TOYS; name++) {
        weir_tokenizer t;
        load_published_toy(&t, name);
        weir_buffer first = shown_for(&t, "", START);
        for (size_t i = 0; i < WEIR_COUNT(histories); i++) {
            weir_buffer next = shown_for(&t, "", histories[i]);
            assert_only_added(&first, &next, "Ask", "Later");
            weir_buffer_free(&next);
        }
        weir_buffer_free(&first);
        weir_tokenizer_unload(&t);
    }
}

/* ---- Limits ---- */

static void repeat(weir_buffer *json, const char *pattern, size_t n)
{
    while (n--) append_json(json, pattern, weir_span_of(NULL));
}

static weir_status try_within(const weir_tokenizer *t, const weir_buffer *json, uint64_t max_bytes)
{
    const weir_chat_options options = {.size = sizeof options, .max_bytes = max_bytes};
    weir_prompt *prompt;
    weir_error err = {0};
    const weir_status st =
        weir_prompt_from_json(t, json->data, json->length, &options, &prompt, &err);
    assert_int_equal(err.status, st);
    weir_prompt_free(prompt);
    return st;
}

static void a_request_that_multiplies_is_stopped_early(void **state)
{
    (void)state;
    weir_buffer names = {0}, nested = {0};
    repeat(&names, "{'messages': [{'role': 'assistant', 'tool_calls': [{'id': 'c', 'name': '", 1);
    repeat(&names, "ab c ", 2000);
    repeat(&names, "'}]}", 1);
    repeat(&names, ", " RESULT("''"), 300);
    repeat(&names, "]}", 1);
    repeat(&nested, "{'messages': [" ASK "], 'tools': ", 1);
    repeat(&nested, "[", 190);
    repeat(&nested, "0,", 20000);
    repeat(&nested, "0", 1);
    repeat(&nested, "]", 190);
    repeat(&nested, "}", 1);
    for (toy_name name = 0; name < N_TOYS_WITH_TOOLS; name++) {
        weir_tokenizer t;
        load_published_toy(&t, name);
        const bool repeats =
            name == K3 || name == K2 || name == K2_THINKING || name == GEMMA || name == HARMONY;
        const size_t before = fault_alloc_asked();
        assert_int_equal(try_within(&t, &names, UINT64_MAX), repeats ? WEIR_E_LIMIT : WEIR_OK);
        assert_in_range(fault_alloc_asked() - before, 0, 16 * WEIR_MIB);
        assert_int_equal(try_within(&t, &nested, 0),
                         name == GRANITE || name == LLAMA ? WEIR_E_LIMIT : WEIR_OK);
        weir_tokenizer_unload(&t);
    }
    weir_buffer_free(&names);
    weir_buffer_free(&nested);
}

/* A list of values, of messages or of arguments, one endless word, and prose. */
static void what_does_not_fit_is_not_built(void **state)
{
    (void)state;
    static const char *const shapes[][3] = {
        {"{'messages': [" ASK "], 'other': [", "0,", "0]}"},
        {"{'messages': [", "{'role': 'user'},", ASK "]}"},
        {"{'messages': [{'role': 'assistant', 'tool_calls': [{'arguments': '{\\'k\\':[", "0,",
         "0]}'}]}]}"},
        {"{'messages': [{'role': 'user', 'content': '", "ab", "'}]}"},
        {"{'messages': [{'role': 'user', 'content': '", "x y ", "'}]}"},
    };
    enum { TIGHT = 96 << 10 };
    for (size_t i = 0; i < WEIR_COUNT(shapes) * N_TOYS; i++) {
        weir_tokenizer t;
        load_published_toy(&t, i % N_TOYS);
        weir_buffer json = {0};
        for (int part = 0; part < 3; part++)
            repeat(&json, shapes[i / N_TOYS][part], part != 1 ? 1 : i / N_TOYS == 1 ? 3000 : 12000);
        const size_t before = fault_alloc_asked();
        assert_int_equal(try_within(&t, &json, TIGHT), WEIR_E_BUDGET);
        assert_in_range(fault_alloc_asked() - before, 0, 2 * TIGHT); /* freed or not */
        assert_int_equal(try_within(&t, &json, 0), WEIR_OK);
        weir_buffer_free(&json);
        weir_tokenizer_unload(&t);
    }
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    fault_trigger *trigger = fault_alloc_trigger();
    weir_buffer json = {0};
    repeat(&json,
           "{'tool_choice': 'none', " TOOLS(DEFERRED("tide", "")) "'messages': [" FOUND ", " CALL(
               "{'arguments': [1]}") ", " RESULT("{}") ", " ASK
                                                       ", {'role': 'system', 'tools': [{}]}]}",
           1);
    for (toy_name name = 0; name < N_TOYS; name++) {
        weir_tokenizer t;
        load_published_toy(&t, name);
        for (fault_sweep sweep = {0}; fault_sweep_next(&sweep, trigger);) {
            const weir_status st = try_within(&t, &json, 0);
            assert_int_equal(st, trigger->fired ? WEIR_E_MEMORY : WEIR_OK);
        }
        weir_tokenizer_unload(&t);
    }
    weir_buffer_free(&json);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_history_is_refused),
        cmocka_unit_test(a_deferred_tool_is_declared_where_it_is_found),
        cmocka_unit_test(a_later_system_message_stays_in_place),
        cmocka_unit_test(a_request_that_multiplies_is_stopped_early),
        cmocka_unit_test(what_does_not_fit_is_not_built),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
