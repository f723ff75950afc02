/* A toy model of each chat format, and requests written with ' for ". */
#ifndef WEIR_TESTS_TOYS_H
#define WEIR_TESTS_TOYS_H

#include "base/numbers.h"
#include "support/replies.h"

typedef struct {
    const weir_chat_format *format;
    const char *hint;      /* a small template, or words that call for the format's stand-in */
    const char *published; /* a real template in ../shared, or NULL */
} toy;

typedef enum {
    K3,
    K2,
    K2_THINKING,
    GRANITE,
    QWEN35,
    QWEN38,
    QWEN3,
    GEMMA,
    R1,
    DEEPSEEK,
    LLAMA,
    V32,
    V4,
    V41,
    V41_TEMPLATE,
    GLM,
    HARMONY,
    N_TOYS_WITH_TOOLS,
    CHATML = N_TOYS_WITH_TOOLS,
    N_TOYS,
} toy_name;

#define TEMPLATE(name) "conformance/templates/" name ".jinja"
#define LIKE_R1                                                                                          \
    "{{ bos_token }}{% for m in messages %}{% if m.role == 'tool' %}"                                    \
    "<｜tool▁output▁begin｜>{{ m.content }}<｜tool▁output▁end｜>{% else %}"                  \
    "{{ '<｜User｜>' if m.role == 'user' }}{{ m.content }}{% for c in m.tool_calls %}"                 \
    "{{ '<｜tool▁calls▁begin｜>' if loop.first else '\\n' }}<｜tool▁call▁begin｜>function"   \
    "<｜tool▁sep｜>{{ c.function.name }}\n```json\n{{ c.function.arguments + '\\n' }}```"            \
    "<｜tool▁call▁end｜>{{ '<｜tool▁calls▁end｜>' if loop.last }}{% endfor %}"               \
    "{{ {'user': '<｜Assistant｜>', 'assistant': '<｜end▁of▁sentence｜>'}[m.role] }}{% endif %}" \
    "{% endfor %}{{ '<think>\\n' if messages[-1].role != 'tool' }}"
static const toy toys[] = {
    [K3] = {&weir_chat_k3, "", NULL},
    [K2] = {&weir_chat_k2, "", NULL},
    [K2_THINKING] = {&weir_chat_k2, "<think>", "published/kimi-k2.5/chat_template.jinja"},
    [GRANITE] = {&weir_chat_granite, "<|start_of_role|>tools<|end_of_role|>",
                 "published/granite-3.0/chat_template.jinja"},
    [QWEN35] = {&weir_chat_qwen35, "<function= <think>", TEMPLATE("qwen3.6")},
    [QWEN38] = {&weir_chat_qwen35, "<function= <think>", TEMPLATE("qwen3.8")},
    [QWEN3] = {&weir_chat_qwen3, "<tool_call>\n{\"name\" </think>", TEMPLATE("qwen3")},
    [GEMMA] = {&weir_chat_gemma4, "<|turn>", TEMPLATE("gemma-4")},
    [R1] = {&weir_chat_deepseek_v3, LIKE_R1, NULL},
    [DEEPSEEK] = {&weir_chat_deepseek_v31, "<｜tool▁sep｜>", TEMPLATE("deepseek-v3.1")},
    [LLAMA] = {&weir_chat_llama3, "<|start_header_id|>", TEMPLATE("llama-3.2")},
    [V32] = {&weir_chat_deepseek_v32, "", NULL},
    [V4] = {&weir_chat_deepseek_v4, "", NULL},
    [V41] = {&weir_chat_deepseek_v41, "", NULL},
    [V41_TEMPLATE] = {&weir_chat_deepseek_v41, "", TEMPLATE("deepseek-v4.1-flash")},
    [GLM] = {&weir_chat_glm, "<arg_key>", TEMPLATE("glm-5.3-flash")},
    [HARMONY] = {&weir_chat_harmony, "<|channel|>", TEMPLATE("gpt-oss")},
    [CHATML] = {&weir_chat_chatml, "<|im_start|>assistant\n", NULL},
};

/* For tests of replies. */
static inline void load_named_toy(weir_tokenizer *t, toy_name name)
{
    load_toy(t, toys[name].format, toys[name].hint);
    assert_ptr_equal(t->format, toys[name].format);
}

/* For tests of prompts: with the publisher's template, if there is one. It may skip the test. */
static inline void load_published_toy(weir_tokenizer *t, toy_name name)
{
    weir_buffer source = {0};
    if (toys[name].published) read_shared_file(toys[name].published, &source);
    load_toy(t, toys[name].format, source.data ? source.data : toys[name].hint);
    weir_buffer_free(&source);
    assert_ptr_equal(t->format, toys[name].format);
}

/* Each @ becomes `text` as a JSON string. */
static inline void append_json(weir_buffer *json, const char *pattern, weir_span text)
{
    for (const char *c = pattern; *c; c++) {
        if (*c == '@')
            weir_json_quote(json, text.text, text.length);
        else
            weir_buffer_append(json, *c == '\'' ? "\"" : c, 1);
    }
}

static inline weir_prompt *prompt_with(const weir_tokenizer *t, const char *request, weir_span text)
{
    weir_buffer json = {0};
    weir_prompt *prompt;
    weir_error err;
    append_json(&json, request, text);
    if (weir_prompt_from_json(t, json.data, json.length, NULL, &prompt, &err))
        fail_msg("%s: %s", t->format->name, err.message);
    weir_buffer_free(&json);
    return prompt;
}

static inline weir_prompt *prompt_of(const weir_tokenizer *t, const char *request)
{
    return prompt_with(t, request, weir_span_of(NULL));
}

#endif
