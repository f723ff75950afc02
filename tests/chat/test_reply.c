/* Reading replies, on toy vocabularies. read_reply also checks every event. */
#include "base/numbers.h"
#include "support/replies.h"

#define OPEN(header) "«<|open|>»" header "«<|sep|>»"
#define CLOSE(tag) "«<|close|>»" tag "«<|sep|>»"
#define CALL_F CLOSE("response") OPEN("tools") OPEN("call tool=\"f\"")
#define ARGUMENT(type) OPEN("argument key=\"k\" type=\"" type "\"")

static const reply_setting whole = {.finish = WEIR_FINISH_STOP},
                           cut = {.finish = WEIR_FINISH_LENGTH};

/* `want` is the finish reason, reasoning, content and each call's name and arguments, with bars
 * between them. */
static void assert_reply(const weir_chat_format *format, reply_setting setting, const char *shown,
                         const char *want)
{
    weir_tokenizer t;
    load_toy(&t, format, weir_span_of(format->signatures[0]).text);
    weir_buffer ids = {0}, outcome = {0}, got = {0};
    encode_shown(&t, shown, &ids);
    read_reply(&t, &ids, setting, &outcome);
    weir_span json = weir_span_of_buffer(&outcome), reason;
    weir_span_cut(&json, " ", &reason);
    weir_json_document *document = parse_or_fail(json);
    const weir_json *message = weir_json_root(document),
                    *calls = weir_json_get(message, "tool_calls");
    weir_buffer_printf(&got, "%.*s|%s|%s", WEIR_SPAN_QUOTED(reason),
                       weir_span_of_json(weir_json_get(message, "reasoning_content")).text,
                       weir_json_get(message, "content")->text);
    for (uint32_t i = 0; calls && i < calls->length; i++) {
        const weir_json *function = weir_json_get(&calls->items[i], "function");
        weir_buffer_printf(&got, "|%s|%s", weir_json_get(function, "name")->text,
                           weir_json_get(function, "arguments")->text);
    }
    assert_string_equal(got.data, want);
    weir_json_free(document);
    weir_buffer_free(&ids);
    weir_buffer_free(&outcome);
    weir_buffer_free(&got);
    weir_tokenizer_unload(&t);
}

static void broken_characters_become_replacements(void **state)
{
    (void)state;
    assert_reply(&weir_chat_k3, cut, "水\xf0\x9f\x8c", "length||水\ufffd");
    assert_reply(&weir_chat_k3, whole, "\xe6\xb0!\xff\xe6" CLOSE("response"),
                 "stop||\ufffd!\ufffd\ufffd");
}

static void k3_survives_imperfect_markup(void **state)
{
    (void)state;
    const weir_chat_format *k3 = &weir_chat_k3;
    assert_reply(k3, whole, "a" OPEN("odd") "b" CLOSE("think") "«<|sep|>»«<|media_pad|>»c",
                 "stop||abc");
    assert_reply(k3, whole, CALL_F ARGUMENT("string") "x<|close|>argument<|sep|>",
                 "tool_calls|||f|{\"k\": \"x<|close|>argument<|sep|>\"}");
    assert_reply(k3, whole, CALL_F ARGUMENT("number") "1 m" OPEN("call tool=\"g\"") "noise",
                 "tool_calls|||f|{\"k\": \"1 m\"}|g|{}");
    assert_reply(k3, cut, CALL_F ARGUMENT("array") "[1,", "length|||f|{\"k\": [1,");
    assert_reply(k3, cut, CALL_F "«<|end_of_msg|>»more", "tool_calls|||f|{}");
    assert_reply(k3, whole, CLOSE("response") OPEN("call") ARGUMENT("string") "x", "stop||");
}

static void kimi_k2_calls_are_read(void **state)
{
    (void)state;
#define K2_CALL(id) "«<|tool_call_begin|>»" id "«<|tool_call_argument_begin|>»"
    assert_reply(&weir_chat_k2, whole,
                 "«<think>»t«</think>»c«<|tool_calls_section_begin|>»\n" K2_CALL(
                     " functions.a.b:12\n") " {\"k\": 1} «<|tool_call_end|>»\n" K2_CALL("g:1"),
                 "tool_calls|t|c|a.b|{\"k\": 1}|g|{}");
    assert_reply(&weir_chat_k2, cut, "c«<|tool_call_begin|>»functions.f", "length||c");
}

static void granite_calls_are_read(void **state)
{
    (void)state;
    assert_reply(&weir_chat_granite, whole,
                 "c«<|tool_call|>»[{\"arguments\": {\"k\":1}, \"name\": \"f\"}, {\"name\": \"g\"}]",
                 "tool_calls||c|f|{\"k\":1}|g|{}");
    assert_reply(&weir_chat_granite, whole, "«<|tool_call|>»No tool fits.", "stop||No tool fits.");
    assert_reply(&weir_chat_granite, cut, "c«<|tool_call|>»[{\"name\": \"f", "length||c");
}

static void plain_and_raw_replies_are_read(void **state)
{
    (void)state;
    assert_reply(&weir_chat_chatml, cut, "«<think>»t«</think>»c«<|im_end|>»x", "stop|t|c");
    assert_reply(&weir_chat_llama3, whole, "a«<|start_header_id|>»b", "stop||ab");
    assert_reply(&weir_chat_k3, (reply_setting){.start = WEIR_START_RAW}, "a" CLOSE("response") "b",
                 "stop||aresponseb");
}

static void stop_strings_apply_to_content_only(void **state)
{
    (void)state;
    const reply_setting setting = {WEIR_START_REASONING, WEIR_FINISH_CALLER,
                                   (const char *[]){"", "END", NULL}};
    assert_reply(&weir_chat_k3, setting, "END" CLOSE("think") OPEN("response") "ENENDx" CALL_F,
                 "stop|END|EN");
    assert_reply(&weir_chat_k3, setting, OPEN("response") "EN", "length||EN");
}

/* The definition: add a byte at a time until the text ends in a stop string, the longest first. */
static size_t content_before(const char *text, const char *const *stops)
{
    for (size_t end = 1; end <= strlen(text); end++)
        for (size_t start = 0; start < end; start++)
            for (const char *const *stop = stops; *stop; stop++)
                if (weir_span_is((weir_span){text + start, end - start}, *stop)) return start;
    return strlen(text);
}

static void stop_strings_cut_wherever_tokens_end(void **state)
{
    (void)state;
    weir_tokenizer t;
    load_toy(&t, &weir_chat_k3, "");
    for (uint64_t seed = 0; seed < 2000; seed++) {
        char words[3][16] = {0};
        uint64_t random = seed;
        for (size_t w = 0; w < 3; w++)
            for (size_t n = w ? 2 + weir_random(&random) % 5 : 15; n--;)
                words[w][n] = "ab"[weir_random(&random) % 2];
        const char *stops[] = {words[1], words[2], NULL};
        weir_buffer ids = {0}, got = {0}, want = {0};
        encode_shown(&t, words[0], &ids);
        read_reply(&t, &ids, (reply_setting){.stops = stops}, &got);
        weir_buffer_printf(&want, "stop {\"role\":\"assistant\",\"content\":\"%.*s\"}",
                           (int)content_before(words[0], stops), words[0]);
        assert_string_equal(got.data, want.data);
        weir_buffer_free(&ids);
        weir_buffer_free(&got);
        weir_buffer_free(&want);
    }
    weir_tokenizer_unload(&t);
}

static void append_random_string(uint64_t *random, weir_buffer *out, const char *before)
{
    weir_buffer text = {0};
    weir_buffer_append_text(&text, "x");
    append_random_text(random, weir_random(random) % 8, &text);
    weir_buffer_append_text(out, before);
    weir_json_quote(out, text.data, text.length);
    weir_buffer_free(&text);
}

/* In the very form that the reader writes. */
static void append_random_message(uint64_t *random, weir_buffer *out)
{
    append_random_string(random, out, "{\"role\":\"assistant\",\"content\":");
    append_random_string(random, out, ",\"reasoning_content\":");
    for (int i = 0; i < 2; i++) {
        weir_buffer arguments = {0};
        append_random_string(random, &arguments, "{");
        append_random_string(random, &arguments, ": ");
        append_random_string(random, &arguments, ", \"list\": [1e2,");
        weir_buffer_append_text(&arguments, "]}");
        weir_buffer_printf(out, "%s{\"id\":\"call_%d\"", i ? "," : ",\"tool_calls\":[", i);
        append_random_string(random, out, ",\"type\":\"function\",\"function\":{\"name\":");
        weir_buffer_append_text(out, ",\"arguments\":");
        weir_json_quote(out, arguments.data, arguments.length);
        weir_buffer_append_text(out, "}}");
        weir_buffer_free(&arguments);
    }
    weir_buffer_append_text(out, "]}");
}

static weir_prompt *render_after_user(const weir_tokenizer *t, const char *message)
{
    weir_buffer json = {0};
    weir_buffer_printf(&json, "{\"messages\": [{\"role\": \"user\"}%s%s]}", *message ? "," : "",
                       message);
    weir_prompt *prompt;
    assert_int_equal(weir_prompt_from_json(t, json.data, json.length, NULL, &prompt, NULL), 0);
    weir_buffer_free(&json);
    return prompt;
}

static void a_k3_message_reads_back_from_its_rendering(void **state)
{
    (void)state;
    weir_tokenizer t;
    load_toy(&t, &weir_chat_k3, "");
    weir_prompt *before = render_after_user(&t, "");
    size_t n_before, n_after;
    const int32_t *prefix = weir_prompt_ids(before, &n_before);
    for (uint64_t seed = 0; seed < 300; seed++) {
        weir_buffer want = {0}, ids = {0}, got = {0};
        weir_buffer_append_text(&want, "tool_calls ");
        append_random_message(&(uint64_t){seed}, &want);
        weir_prompt *after = render_after_user(&t, want.data + strlen("tool_calls "));
        const int32_t *all = weir_prompt_ids(after, &n_after);
        assert_memory_equal(all, prefix, n_before * sizeof *all);
        weir_buffer_append(&ids, all + n_before, (n_after - n_before) * sizeof *all);
        read_reply(&t, &ids, (reply_setting){.start = WEIR_START_REASONING}, &got);
        assert_string_equal(got.data, want.data);
        weir_buffer_truncate(&ids, seed % (n_after - n_before) * sizeof *all);
        read_reply(&t, &ids, (reply_setting){WEIR_START_REASONING, WEIR_FINISH_LENGTH, NULL}, &got);
        weir_prompt_free(after);
        weir_buffer_free(&want);
        weir_buffer_free(&ids);
        weir_buffer_free(&got);
    }
    weir_prompt_free(before);
    weir_tokenizer_unload(&t);
}

static void append_noise(const weir_tokenizer *t, uint64_t *random, weir_buffer *ids)
{
    static const char *const k3_headers[] = {
        OPEN("think"),     OPEN("response"), OPEN("call tool=\"f\""), ARGUMENT("string"),
        ARGUMENT("array"), OPEN("json"),     CLOSE("argument"),       CLOSE("call"),
        CLOSE("json"),     CLOSE("tools"),   CLOSE("think"),
    };
    const uint64_t kind = weir_random(random) % 4, pick = weir_random(random);
    const int32_t id =
        kind ? (int32_t)(pick % 400) : t->marker_ids[1 + pick % (WEIR_MAX_MARKERS - 1)];
    if (kind == 1 && t->format == &weir_chat_k3)
        encode_shown(t, k3_headers[pick % WEIR_COUNT(k3_headers)], ids);
    else if (id != WEIR_NO_TOKEN)
        weir_buffer_append(ids, &id, sizeof id);
}

static void any_tokens_give_consistent_events_and_no_markup(void **state)
{
    (void)state;
    const weir_chat_format *const formats[] = {&weir_chat_k3, &weir_chat_k2, &weir_chat_granite};
    for (size_t f = 0; f < WEIR_COUNT(formats); f++) {
        weir_tokenizer t;
        load_toy(&t, formats[f], weir_chat_granite.signatures[0]);
        for (uint64_t seed = 0; seed < 1000; seed++) {
            uint64_t random = seed;
            weir_buffer ids = {0}, outcome = {0};
            for (int i = 0; i < 60; i++) append_noise(&t, &random, &ids);
            read_reply(&t, &ids, seed % 2 ? whole : cut, &outcome);
            /* A thought or a string may mention markers, but an answer shows none. */
            weir_json_document *message = parse_or_fail(weir_span_of(strchr(outcome.data, ' ')));
            const weir_span content =
                weir_span_of_json(weir_json_get(weir_json_root(message), "content"));
            const bool may_quote =
                weir_span_contains(content, "`") || weir_span_contains(content, "\"");
            for (int m = 0; !may_quote && m < WEIR_MAX_MARKERS && formats[f]->markers[m]; m++)
                assert_false(weir_span_contains(content, formats[f]->markers[m]));
            assert_false(weir_span_contains(content, "key="));
            weir_json_free(message);
            weir_buffer_free(&ids);
            weir_buffer_free(&outcome);
        }
        weir_tokenizer_unload(&t);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(broken_characters_become_replacements),
        cmocka_unit_test(k3_survives_imperfect_markup),
        cmocka_unit_test(kimi_k2_calls_are_read),
        cmocka_unit_test(granite_calls_are_read),
        cmocka_unit_test(plain_and_raw_replies_are_read),
        cmocka_unit_test(stop_strings_apply_to_content_only),
        cmocka_unit_test(stop_strings_cut_wherever_tokens_end),
        cmocka_unit_test(a_k3_message_reads_back_from_its_rendering),
        cmocka_unit_test(any_tokens_give_consistent_events_and_no_markup),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
