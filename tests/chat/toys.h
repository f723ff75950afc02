/* A toy model of each chat format, and requests written with ' for ". */
#ifndef WEIR_TESTS_TOYS_H
#define WEIR_TESTS_TOYS_H

#include "base/numbers.h"
#include "support/replies.h"

/* A template here holds only the words by which a format and its traits are known. */
typedef struct {
    const weir_chat_format *format;
    const char *chat_template;
} toy;

typedef enum {
    K3,
    K2,
    K2_THINKING,
    GRANITE,
    QWEN35,
    QWEN3,
    GEMMA,
    R1,
    DEEPSEEK,
    LLAMA,
    V32,
    V4,
    V41,
    N_TOYS_WITH_TOOLS,
    CHATML = N_TOYS_WITH_TOOLS,
    N_TOYS,
    GLM = N_TOYS, /* these write no prompt */
    HARMONY,
} toy_name;

static inline void write_no_prompt(weir_writer *w) { (void)w; }

static inline void load_named_toy(weir_tokenizer *t, toy_name name)
{
    static const toy toys[] = {
        [K3] = {&weir_chat_k3, ""},
        [K2] = {&weir_chat_k2, ""},
        [K2_THINKING] = {&weir_chat_k2, "<think></think>"},
        [GRANITE] = {&weir_chat_granite, "<|start_of_role|>tools<|end_of_role|>"},
        [QWEN35] = {&weir_chat_qwen35, "<function= <think>"},
        [QWEN3] = {&weir_chat_qwen3,
                   "You may call one or more functions to assist with the user query </think>"},
        [GEMMA] = {&weir_chat_gemma4, "<|turn> <|channel>thought\n<channel|> "
                                      "== 'tool_response' and enable_thinking"},
        [R1] = {&weir_chat_deepseek_v3, "```json <｜Assistant｜><think>"},
        [DEEPSEEK] = {&weir_chat_deepseek_v31, "<｜tool▁sep｜>"},
        [LLAMA] = {&weir_chat_llama3, "<|start_header_id|> Cutting Knowledge Date "
                                      "Environment: ipython"},
        [V32] = {&weir_chat_deepseek_v32, ""},
        [V4] = {&weir_chat_deepseek_v4, ""},
        [V41] = {&weir_chat_deepseek_v41, ""},
        [GLM] = {&weir_chat_glm, "<arg_key>"},
        [HARMONY] = {&weir_chat_harmony, "<|channel|>"},
        [CHATML] = {&weir_chat_chatml, "<|im_start|>assistant\n"},
    };
    load_toy(t, toys[name].format, toys[name].chat_template);
    assert_ptr_equal(t->format, toys[name].format);
    if (t->format->write) return;
    static weir_chat_format copy;
    copy = *t->format;
    copy.write = write_no_prompt;
    t->format = &copy;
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
