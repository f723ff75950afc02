/* Prompts in every format, on toy vocabularies. Requests are written with ' for ". */
#include "base/numbers.h"
#include "chat/image_size.h"
#include "chat/toys.h"

#define CHATML_TEMPLATE "<|im_start|>assistant\n"
#define HI "{'role': 'user', 'content': ' Hi '}"
#define ROUND_TRIP                                                                                 \
    "{'tools': [{'b': {}, 'a': [1e2]}], 'messages': [{'role': 'system', 'content': 'S'}, "         \
    "{'role': 'assistant', 'tool_calls': [{'id': 'x', 'function': {'name': 'f', 'arguments': "     \
    "{'k': 1}}}, {'id': 'functions.g:7', 'function': {'name': 'g'}}]}, {'role': 'tool', "          \
    "'tool_call_id': 'x', 'content': 'R'}]}"

static weir_status render(const weir_tokenizer *t, const char *request, weir_buffer *shown,
                          weir_error *err)
{
    weir_buffer json = {0};
    append_json(&json, request, weir_span_of(NULL));
    const weir_chat_options options = {.size = sizeof options, .date = "2025-03-07"};
    weir_prompt *prompt;
    const weir_status st = weir_prompt_from_json(t, json.data, json.length, &options, &prompt, err);
    size_t n = 0;
    const int32_t *ids = st ? NULL : weir_prompt_ids(prompt, &n);
    show_ids(t, ids, n, shown);
    weir_prompt_free(prompt);
    weir_buffer_free(&json);
    return st;
}

static void assert_prompt(const weir_chat_format *format, const char *chat_template,
                          const char *request, const char *want)
{
    weir_tokenizer t;
    load_toy(&t, format, chat_template);
    weir_buffer shown = {0};
    weir_error err;
    if (render(&t, request, &shown, &err)) fail_msg("%s", err.message);
    assert_string_equal(shown.data, want);
    weir_buffer_free(&shown);
    weir_tokenizer_unload(&t);
}

static void kimi_k2_renders(void **state)
{
    (void)state;
    assert_prompt(&weir_chat_k2, "",
                  "{'messages': [{'role': 'user', 'name': 'Ann', 'content': 'Hi'}]}",
                  "«<|im_user|>»Ann«<|im_middle|>»Hi«<|im_end|>»"
                  "«<|im_assistant|>»assistant«<|im_middle|>»");
    assert_prompt(&weir_chat_k2, "", ROUND_TRIP,
                  "«<|im_system|>»tool_declare«<|im_middle|>»[{\"a\":[100.0],\"b\":{}}]«<|im_end|>»"
                  "«<|im_system|>»system«<|im_middle|>»S«<|im_end|>»"
                  "«<|im_assistant|>»assistant«<|im_middle|>»«<|tool_calls_section_begin|>»"
                  "«<|tool_call_begin|>»functions.f:0«<|tool_call_argument_begin|>»{\"k\": 1}"
                  "«<|tool_call_end|>»«<|tool_call_begin|>»functions.g:7"
                  "«<|tool_call_argument_begin|>»{}«<|tool_call_end|>»"
                  "«<|tool_calls_section_end|>»«<|im_end|>»"
                  "«<|im_system|>»tool«<|im_middle|>»## Return of functions.f:0\nR«<|im_end|>»"
                  "«<|im_assistant|>»assistant«<|im_middle|>»");
}

static void kimi_k25_declares_tools_in_typescript(void **state)
{
    (void)state;
#define DECLARING(parameters)                                                                      \
    "{'messages': [" HI "], 'tools': [{'type': 'function', 'function': {'name': 'f', "             \
    "'description': 'Do.\\n\\nNow.', 'parameters': " parameters "}}]}"
#define DECLARED(text)                                                                             \
    "«<|im_system|>»tool_declare«<|im_middle|>»" text "«<|im_end|>»«<|im_user|>»user"          \
    "«<|im_middle|>» Hi «<|im_end|>»«<|im_assistant|>»assistant«<|im_middle|>»"
#define NAMESPACE(text) DECLARED("# Tools\n\n## functions\nnamespace functions {\n" text "\n}\n")
    assert_prompt(&weir_chat_k2, "tools_ts_str",
                  DECLARING("{'type': 'object', 'required': ['z'], 'additionalProperties': false, "
                            "'$defs': {'P': {'type': ['integer', 'null']}}, 'properties': {"
                            "'a': {'enum': ['x', 1, true], 'default': 'x'}, "
                            "'b': {'anyOf': [{'$ref': '#/$defs/P'}, {}], 'default': null}, "
                            "'z': {'type': 'array', 'description': 'Z', 'minItems': 1, 'items': "
                            "{'type': 'integer', 'minimum': 0, 'maximum': 9}}}}"),
                  NAMESPACE("interface P number | null\n// Do.\n\n// Now.\ntype f = (_: {\n"
                            "  // Z\n  // minItems: 1\n  z: Array<\n    // maximum: 9, minimum: 0\n"
                            "    number\n  >,\n  // Default: \"x\"\n  a?: \"x\" | 1 | True,\n"
                            "  b?: P | any,\n  [k: string]: never\n}) => any;"));
    assert_prompt(&weir_chat_k2, "tools_ts_str", DECLARING("{'properties': {'n': {'$ref': '#'}}}"),
                  NAMESPACE("interface parameters {\n  n?: parameters\n}\n// Do.\n\n// Now.\n"
                            "type f = (_: parameters) => any;"));
    assert_prompt(&weir_chat_k2, "tools_ts_str", DECLARING("{'properties': {'n': {'not': 1}}}"),
                  DECLARED("[{\"function\":{\"description\":\"Do.\\n\\nNow.\",\"name\":\"f\","
                           "\"parameters\":{\"properties\":{\"n\":{\"not\":1}}}},"
                           "\"type\":\"function\"}]"));
}

/* Granite's template writes no calls. */
static void earlier_calls_are_written_as_the_model_would(void **state)
{
    (void)state;
#define TURN(role) "«<|start_of_role|>»" role "«<|end_of_role|>»"
#define END "«<|end_of_text|>»\n"
    assert_prompt(
        &weir_chat_granite,
        "<|start_of_role|>tools<|end_of_role|>{{ tools }}{% for m in messages %}"
        "<|start_of_role|>{{ m.role }}<|end_of_role|>{{ m.content }}<|end_of_text|>\n"
        "{% endfor %}",
        ROUND_TRIP,
        TURN("tools") "[{'b': {}, 'a': [100.0]}]" TURN("system") "S" END TURN(
            "assistant") "«<|tool_call|>»[{\"name\": \"f\", \"arguments\": {\"k\": 1}}, "
                         "{\"name\": \"g\", \"arguments\": {}}]" END TURN("tool") "R" END);
}

/* Renders a conversation with the same text in every field, and keeps its control tokens. */
static void render_structure(const weir_tokenizer *t, bool tools, weir_span text, weir_buffer *kept)
{
    const char *request =
        tools ? "{'tools': [{@: @, 'function': {'name': @, 'description': @, 'parameters': "
                "{'properties': {@: {'type': @, 'description': @}}, 'required': [@]}}}], "
                "'thinking': {}, 'response_format': {'type': 'json_schema', 'json_schema': "
                "{'schema': {@: @}}}, 'messages': [{'role': 'user', 'name': @, 'content': @}, "
                "{'role': 'assistant', 'reasoning': @, 'content': @, 'tool_calls': [{'id': @, "
                "'function': {'name': @, 'arguments': {@: @}}}]}, "
                "{'role': 'tool', 'tool_call_id': @, 'content': [{'type': 'text', 'text': @}]}]}"
              : "{'messages': [{'role': 'system', 'content': @}, {'role': 'user', 'content': @}]}";
    weir_prompt *prompt = prompt_with(t, request, text);
    size_t n;
    const int32_t *ids = weir_prompt_ids(prompt, &n);
    for (size_t i = 0; i < n; i++)
        if (weir_vocab_kind(&t->encoding.vocab, ids[i]) != WEIR_TOKEN_ORDINARY)
            weir_buffer_append(kept, &ids[i], sizeof *ids);
    weir_prompt_free(prompt);
}

static void typed_markers_stay_text(void **state)
{
    (void)state;
    for (toy_name name = 0; name < N_TOYS; name++) {
        weir_tokenizer t;
        load_published_toy(&t, name);
        weir_buffer want = {0};
        render_structure(&t, name < N_TOYS_WITH_TOOLS, weir_span_of("plain"), &want);
        for (uint64_t seed = 0; seed < 100; seed++) {
            weir_buffer text = {0}, got = {0};
            append_random_text(&(uint64_t){seed}, 12, &text);
            weir_buffer_append_text(&text, t.format->markers[seed % (size_t)t.format->n_required]);
            render_structure(&t, name < N_TOYS_WITH_TOOLS, weir_span_of_buffer(&text), &got);
            assert_buffers_equal(&got, &want, text.data);
            weir_buffer_free(&text);
            weir_buffer_free(&got);
        }
        weir_buffer_free(&want);
        weir_tokenizer_unload(&t);
    }
}

static void schemas_of_any_shape_are_declared(void **state)
{
    (void)state;
    static const char *const functions[][2] = {
        {"{'name': 'f'}", "{\"name\":\"f\"}"},
        {"{'parameters': {'type': 'object'}}", "{\"parameters\":{\"type\":\"object\"}}"},
        {"{'default': null, 'anyOf': [{'$ref': '#'}], '$defs': {}}",
         "{\"$defs\":{},\"anyOf\":[{\"$ref\":\"#\"}],\"default\":null}"},
        {"{'a': 1, 'a': [-0, -0.0, 1e-7, 0.0001, 15e15, 1e15, 5.684341886080802e-14]}",
         "{\"a\":[0,-0.0,1e-07,0.0001,1.5e+16,1000000000000000.0,5.684341886080802e-14]}"},
    };
    weir_tokenizer t;
    load_toy(&t, &weir_chat_k3, "");
    for (size_t i = 0; i < WEIR_COUNT(functions); i++) {
        weir_buffer request = {0}, shown = {0};
        weir_buffer_printf(&request, "{'messages': [" HI "], 'tools': [{'function': %s}]}",
                           functions[i][0]);
        assert_int_equal(render(&t, request.data, &shown, NULL), WEIR_OK);
        if (!weir_span_contains(weir_span_of_buffer(&shown), functions[i][1]))
            fail_msg("%s", shown.data);
        weir_buffer_free(&request);
        weir_buffer_free(&shown);
    }
    weir_tokenizer_unload(&t);
}

static void assert_refused(const weir_chat_format *format, const char *chat_template,
                           const char *request, weir_status want, const char *mentions)
{
    weir_tokenizer t;
    load_toy(&t, format, chat_template);
    weir_error err;
    assert_error(render(&t, request, &(weir_buffer){0}, &err), &err, want, mentions);
    weir_tokenizer_unload(&t);
}

static void bad_requests_name_the_field(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{'messages': [", "line 1"},
        {"[]", "JSON object"},
        {"{'messages': []}", "no messages"},
        {"{'messages': [" HI ", {'role': 'robot'}]}", "messages[1]: unknown role \"robot\""},
        {"{'messages': [{'role': 'user', 'content': 5}]}", "content must be"},
        {"{'messages': [{'role': 'user', 'content': [{'type': 'text'}]}]}", "a part's text"},
        {"{'messages': [" HI "], 'tools': {}}", "tools must be"},
        {"{'messages': [" HI "], 'continue_final_message': true}", "continued"},
        {"{'messages': [" HI "], 'tool_choice': 'any'}", "tool_choice"},
        {"{'messages': [" HI "], 'reasoning_effort': 'vast'}", "reasoning_effort"},
        {"{'messages': [" HI "], 'response_format': {'type': 'json_schema'}}", "schema"},
    };
    for (size_t i = 0; i < WEIR_COUNT(cases); i++)
        assert_refused(&weir_chat_k3, "", cases[i][0], WEIR_E_ARGUMENT, cases[i][1]);
}

static void what_a_format_cannot_say_is_refused(void **state)
{
    (void)state;
    const char *image = "{'messages': [{'role': 'user', 'content': [{'type': 'image_url', "
                        "'image_url': {'url': 'photo.png'}}]}]}";
    assert_refused(&weir_chat_k3, "", image, WEIR_E_UNSUPPORTED, "data URL");
    assert_refused(&weir_chat_k2, "", image, WEIR_E_UNSUPPORTED, "images");
    assert_refused(&weir_chat_chatml, CHATML_TEMPLATE, ROUND_TRIP, WEIR_E_UNSUPPORTED, "tools");
    assert_refused(&weir_chat_chatml, "", "{'messages': [" HI "]}", WEIR_E_UNSUPPORTED, "--raw");
    assert_refused(&weir_chat_chatml, "<|im_start|>assistant<|im_sep|>", "{'messages': [" HI "]}",
                   WEIR_E_UNSUPPORTED, "--raw");
}

static weir_status measure_by_name(void *user, const char *url, size_t url_length,
                                   weir_image_size *size, weir_error *err)
{
    (void)err;
    assert_span((weir_span){url, url_length}, weir_span_of("photo"));
    *size = *(weir_image_size *)user;
    return WEIR_OK;
}

static void plain_messages_render_as_their_json_does(void **state)
{
    (void)state;
    static const char json[] =
        "{\"messages\": [{\"role\": \"user\", \"content\": [{\"type\": \"image_url\", "
        "\"image_url\": \"photo\"}, {\"type\": \"text\", \"text\": \"a\\u0000b\"}]}, {\"role\": "
        "\"assistant\", \"content\": \"c\", \"reasoning\": \"d\"}]}";
    weir_image_size image = {640, 480};
    struct {
        weir_message known;
        uint64_t from_a_later_version;
    } messages[] = {
        {.known = {.size = sizeof messages[0],
                   .role = "user",
                   .content = "a\0b",
                   .content_length = 3,
                   .n_images = 1,
                   .images = &image}},
        {.known =
             {.size = sizeof messages[0], .role = "assistant", .content = "c", .reasoning = "d"}},
    };
    weir_tokenizer t;
    load_toy(&t, &weir_chat_k3, "");
    for (uint32_t effort = WEIR_EFFORT_DEFAULT; effort <= WEIR_EFFORT_MAX; effort++) {
        const weir_chat_options options = {.size = sizeof options,
                                           .effort = effort,
                                           .measure_image = measure_by_name,
                                           .user = &image};
        weir_prompt *plain, *parsed;
        assert_int_equal(weir_prompt_from_messages(&t, &messages->known, 2, &options, &plain, NULL),
                         0);
        assert_int_equal(weir_prompt_from_json(&t, json, strlen(json), &options, &parsed, NULL), 0);
        size_t n_plain, n_parsed;
        const int32_t *got = weir_prompt_ids(plain, &n_plain),
                      *want = weir_prompt_ids(parsed, &n_parsed);
        assert_int_equal(n_plain, n_parsed);
        assert_memory_equal(got, want, n_plain * sizeof *got);
        weir_prompt_free(plain);
        weir_prompt_free(parsed);
    }
    weir_tokenizer_unload(&t);
}

/* The starts of 300x77 files: PNG, progressive JPEG, and lossy, lossless and extended WebP. */
static void image_sizes_come_from_headers(void **state)
{
    (void)state;
    static const char *const urls[] = {
        "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAASwAAABNCAAAAAA5",
        ("data:image/jpeg;base64,/9j/4AAQSkZJRgABAQAAAQABAAD/"
         "2wBDAAgGBgcGBQgHBwcJCQgKDBQNDAsLDBkSEw8UHRofHh0aHBwgJC4nICIsIxwcKDcpLDAxNDQ0Hyc5PTgyPC4zN"
         "DL/wgALCABNASwBAREA"),
        "data:image/webp;base64,UklGRmIAAABXRUJQVlA4IFYAAAAwCACdASosAU0A",
        "data:image/webp;base64,UklGRiAAAABXRUJQVlA4TBQAAAAvKwETAAcQEf0P",
        "data:image/webp;base64,UklGRowAAABXRUJQVlA4WAoAAAAQAAAAKwEATAAA",
    };
    for (size_t i = 0; i < WEIR_COUNT(urls); i++) {
        weir_image_size size;
        weir_span url = weir_span_of(urls[i]);
        assert_int_equal(weir_image_size_from_url(url, &size, NULL), WEIR_OK);
        do { /* cut short, it gives the same size or an error */
            if (!weir_image_size_from_url(url, &size, NULL))
                assert_true(size.width == 300 && size.height == 77);
        } while (url.length--);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kimi_k2_renders),
        cmocka_unit_test(kimi_k25_declares_tools_in_typescript),
        cmocka_unit_test(earlier_calls_are_written_as_the_model_would),
        cmocka_unit_test(typed_markers_stay_text),
        cmocka_unit_test(schemas_of_any_shape_are_declared),
        cmocka_unit_test(bad_requests_name_the_field),
        cmocka_unit_test(what_a_format_cannot_say_is_refused),
        cmocka_unit_test(plain_messages_render_as_their_json_does),
        cmocka_unit_test(image_sizes_come_from_headers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
