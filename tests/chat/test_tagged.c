/* The replies of DeepSeek's DSML, GLM and gpt-oss. */
#include "chat/calls.h"
#include "support/shared.h"

#define FORCED REQUEST("'enable_thinking': false, 'tool_choice': 'required',")
#define AS_JSON REQUEST("'response_format': {'type': 'json_object'},")

typedef struct {
    const char *request, *shown, *want;
} reply_case;

/* Without `want` the reply has a ^, and is only constrained; without a request it is only read. */
static void assert_cases(toy_name name, const reply_case *cases, size_t n)
{
    for (const reply_case *c = cases; c < cases + n; c++) {
        if (c->request) assert_constrained(name, c->request, c->shown);
        if (c->want) assert_reply(name, c->request ? c->request : DIRECT, c->shown, c->want);
    }
}

static void dsml_calls_are_read_and_held(void **state)
{
    (void)state;
#define OPEN(text) "<«｜DSML｜»" text ">"
#define CLOSE(text) "</«｜DSML｜»" text ">"
#define INVOKE OPEN("tool_calls") "\n" OPEN("invoke name=\"f\"") "\n"
#define PARAMETER(key, string) OPEN("parameter name=\"" key "\" string=\"" string "\"")
#define STRING(text) PARAMETER("s", "true") text CLOSE("parameter") "\n"
#define INVOKED CLOSE("invoke") "\n" CLOSE("tool_calls")
    static const reply_case cases[] = {
        {THINKING,
         "t<«</think>»1 < 2 </\n\n" INVOKE STRING("12") PARAMETER("n", "false") "12" CLOSE(
             "parameter") "\n" CLOSE("invoke") "\n" OPEN("invoke name=\"f\"") "\n\n" INVOKED,
         "tool_calls|t<|1 < 2 </|f|{'s': '12', 'n': 12}|f|{}"},
        {FORCED, "\n\n" INVOKE STRING("\n\"<") INVOKED, "tool_calls|||f|{'s': '\\n\\'<'}"},
        {DIRECT, INVOKE STRING("</parameter>«</think>»" OPEN("invoke name=\"f\"")) INVOKED,
         "tool_calls|||f|{'s': '</parameter></think><｜DSML｜invoke name=\\'f\\'>'}"},
        {DIRECT, OPEN("invoke name=\"f\"") "\n" CLOSE("invoke"), "tool_calls|||f|{}"},
        {DIRECT, "Write `" OPEN("tool_calls") "`.", "stop||Write `<｜DSML｜tool_calls>`."},
        {THINKING, "No " OPEN("tool_calls") ".«</think>»c", "stop|No <｜DSML｜tool_calls>.|c"},
        {THINKING, "t\n\n" INVOKE STRING("x") INVOKED, "tool_calls|t||f|{'s': 'x'}"},
        {DIRECT, OPEN("tool_calls") "\n<«｜DSML｜»invoke name=\"^g", NULL},
        {DIRECT, INVOKE "<«｜DSML｜»parameter name=\"n\" string=\"^true", NULL},
        {NULL, INVOKE PARAMETER("s", "true") "x" INVOKED, "tool_calls|||f|{'s': 'x'}"},
        {NULL, INVOKE PARAMETER("n", "false") "many", "tool_calls|||f|{'n': 'many'}"},
        {NULL, INVOKE PARAMETER("s", "true") "x</«｜DSML｜»par", "length|||f|{'s': 'x"},
    };
    assert_cases(V4, cases, WEIR_COUNT(cases));
    assert_cases(V41,
                 &(reply_case){FORCED,
                               "\n\n" OPEN(" calls") "\n" OPEN(" invoke name=\"f\"") "\n" CLOSE(
                                   " invoke") "\n" CLOSE(" calls"),
                               "tool_calls|||f|{}"},
                 1);
}

static void glm_calls_are_read_and_held(void **state)
{
    (void)state;
#define KEY(key) "«<arg_key>»" key "«</arg_key>»«<arg_value>»"
#define PAIR(key, text) KEY(key) text "«</arg_value>»"
#define GLM_CALL(pairs) "«<tool_call>»f" pairs "«</tool_call>»"
    static const reply_case cases[] = {
        {DIRECT, "«<think>»t«</think>»c" GLM_CALL(PAIR("s", "12") PAIR("n", "12")) GLM_CALL(""),
         "tool_calls|t|c|f|{'s': '12', 'n': 12}|f|{}"},
        {FORCED, GLM_CALL(PAIR("o", "null") PAIR("s", " \"a\"\n")) GLM_CALL(PAIR("o", "\"null\"")),
         "tool_calls|||f|{'o': null, 's': ' \\'a\\'\\n'}|f|{'o': 'null'}"},
        {DIRECT, GLM_CALL(PAIR("s", "a «</tool_call>»«<arg_key>»")),
         "tool_calls|||f|{'s': 'a </tool_call><arg_key>'}"},
        {DIRECT, GLM_CALL("\n«<arg_key>»n«</arg_key>»\n«<arg_value>»1«</arg_value>»\n"),
         "tool_calls|||f|{'n': 1}"},
        {DIRECT, "«<think>»No «<tool_call>» here.«</think>»f", "stop|No <tool_call> here.|f"},
        {DIRECT, "«<think>»t" GLM_CALL(PAIR("n", "1")), "tool_calls|t||f|{'n': 1}"},
        {DIRECT, "«<tool_call>»^g", NULL},
        {DIRECT, "«<tool_call>»f«<arg_key>»^«</arg_key>»", NULL},
        {DIRECT, "«<tool_call>»f" KEY("n") "^many", NULL},
        {FORCED, "«<tool_call>»f«<arg_key>»n^</arg_key>", NULL},
        {NULL, "«<tool_call>»f" KEY("s") "x«</tool_call>»«<|observation|>»y",
         "tool_calls|||f|{'s': 'x'}"},
        {NULL, "«<tool_call>»No tool fits.", "stop||No tool fits."},
        {NULL, "«<tool_call>»f" KEY("n") "1", "length|||f|{'n': 1"},
    };
    assert_cases(GLM, cases, WEIR_COUNT(cases));
    const char *open = "{'messages': [{'role': 'user'}], 'enable_thinking': false, 'tools': "
                       "[{'name': 'f', 'parameters': {'additionalProperties': true}}]}";
    assert_constrained(GLM, open, GLM_CALL(PAIR("k", "1") PAIR("kk", "a")));
    assert_constrained(GLM, open, "«<tool_call>»f" PAIR("k", "1") "«<arg_key>»k^«</arg_key>»");
}

static void harmony_messages_are_read_and_held(void **state)
{
    (void)state;
#define NEXT "«<|end|>»«<|start|>»assistant"
#define ANALYSIS(text) "«<|channel|>»analysis«<|message|>»" text NEXT
#define FINAL "«<|channel|>»final«<|message|>»"
#define TO "«<|channel|>»commentary to="
#define CALL_OF_F TO "functions.f «<|constrain|>»json«<|message|>»"
    static const reply_case cases[] = {
        {THINKING, ANALYSIS("t to=x") FINAL " to c\n", "stop|t to=x| to c\n"},
        {THINKING, ANALYSIS("t") CALL_OF_F "{\"n\": 1}", "tool_calls|t||f|{'n': 1}"},
        {THINKING, "«<|channel|>»commentary«<|message|>»Wait." NEXT CALL_OF_F "{}",
         "tool_calls||Wait.|f|{}"},
        {THINKING, " to=functions.f«<|channel|>»commentary json«<|message|>»{}",
         "tool_calls|||f|{}"},
        {THINKING, ANALYSIS("t") " to=functions.f«<|channel|>»commentary«<|message|>»{}",
         "tool_calls|t||f|{}"},
        {THINKING, "«<|channel|>»analysis to=functions.f«<|constrain|>»json«<|message|>»{}",
         "tool_calls|||f|{}"},
        {THINKING, ANALYSIS("a") ANALYSIS("b") FINAL "c", "stop|a\n\nb|c"},
        {THINKING, "A model may skip the header.", "stop||A model may skip the header."},
        {FORCED, CALL_OF_F "{}", "tool_calls|||f|{}"},
        {AS_JSON, ANALYSIS("t") FINAL "{}", "stop|t|{}"},
        {AS_JSON, "^{}", NULL},
        {AS_JSON, FINAL "^No", NULL},
        {THINKING, ANALYSIS("t") TO "^browser", NULL},
        {THINKING, TO "functions.^g", NULL},
        {THINKING, CALL_OF_F "{\"n\": ^\"1\"}", NULL},
        {THINKING, CALL_OF_F "{}^«<|end|>»", NULL},
        {NULL, CALL_OF_F "{}«<|call|>»x", "tool_calls|||f|{}"},
        {NULL, CALL_OF_F "{\"s\": \"x", "length|||f|{'s': 'x"},
        {NULL, "«<|channel|>»fin", "length||"},
    };
    assert_cases(HARMONY, cases, WEIR_COUNT(cases));
}

static void check_prompt(const weir_tokenizer *t, const weir_json *c, const char *line)
{
    const weir_json *request = weir_json_get(c, "request");
    weir_prompt *prompt;
    weir_error err;
    if (weir_prompt_from_json(t, line + request->source_offset, request->source_length, NULL,
                              &prompt, &err))
        fail_msg("%s: %.100s", err.message, line);
    const weir_span text = weir_span_of_json(weir_json_get(c, "text"));
    int32_t *want;
    size_t n_wanted;
    weir_buffer got = {0}, wanted = {0};
    assert_int_equal(weir_tokenize_special(t, text.text, text.length, &want, &n_wanted, NULL), 0);
    show_ids(t, (const void *)prompt->ids.data, prompt->ids.length / sizeof *want, &got);
    show_ids(t, want, n_wanted, &wanted);
    assert_string_equal(got.data, wanted.data);
    weir_free(want);
    weir_buffer_free(&got);
    weir_buffer_free(&wanted);
    weir_prompt_free(prompt);
}

static void deepseeks_prompts_are_those_of_its_encoders(void **state)
{
    (void)state;
    static const char *const files[] = {"published/deepseek-v3.2/chat-cases.jsonl",
                                        "published/deepseek-v4-flash/chat-cases.jsonl",
                                        "published/deepseek-v4.1-flash/chat-cases.jsonl"};
    for (size_t i = 0; i < WEIR_COUNT(files); i++) {
        weir_tokenizer t;
        shared_path(files[i]); /* may skip the test */
        load_named_toy(&t, (toy_name)(V32 + i));
        assert_true(for_each_case(&t, files[i], check_prompt) > 0);
        weir_tokenizer_unload(&t);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dsml_calls_are_read_and_held),
        cmocka_unit_test(harmony_messages_are_read_and_held),
        cmocka_unit_test(deepseeks_prompts_are_those_of_its_encoders),
        cmocka_unit_test(glm_calls_are_read_and_held),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
