#include "chat/syntax.h"

#include "base/numbers.h"

enum {
    NOT_IN_JSON = WEIR_CLASS_CONTROL | WEIR_CLASS_QUOTE,
    NOT_IN_NAMES = NOT_IN_JSON | WEIR_CLASS_ANGLE | WEIR_CLASS_SPACE | WEIR_CLASS_SIGN,
};

#define EVERY_TYPE(pattern)                                                                        \
    {                                                                                              \
        pattern, pattern, pattern, pattern, pattern, pattern, pattern                              \
    }
#define JSON_NAME "{" WEIR_GAP "\"name\":" WEIR_BLANK "\""
#define JSON_ARGUMENTS(key) "\"," WEIR_GAP "\"" key "\":" WEIR_BLANK

static bool has_none_of(const char *text, size_t length, const char *signs)
{
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)text[i] < ' ' || strchr(signs, text[i])) return false;
    return true;
}

static bool write_bare_name(weir_buffer *out, const char *text, size_t length)
{
    if (!has_none_of(text, length, " <>{")) return false;
    weir_buffer_append(out, text, length);
    return true;
}

/* ---- Kimi K3 ---- */

#define OPEN(tag) "<|open|>" tag "<|sep|>"
#define CLOSE(tag) "<|close|>" tag "<|sep|>"
#define TYPED(type) " type=\"" type "\"<|sep|>"

static bool write_attribute(weir_buffer *out, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (text[i] == '&' || text[i] == '"')
            weir_buffer_append_text(out, text[i] == '&' ? "&amp;" : "&quot;");
        else
            weir_buffer_append(out, &text[i], 1);
    return true;
}

static const weir_spelling k3_argument = {
    .before = {TYPED("null"), TYPED("boolean"), TYPED("number"), TYPED("number"), TYPED("string"),
               TYPED("array"), TYPED("object")},
    .after = EVERY_TYPE(CLOSE("argument")),
    .containers = &weir_containers_json,
};

static const weir_containers k3_call = {
    .object = {.first_lead = "<|open|>argument key=\"", .next_lead = "<|open|>argument key=\""},
    .key = {.banned = NOT_IN_NAMES},
    .write_key = write_attribute,
    .key_end = '"',
    .inner = &k3_argument,
};

static const weir_spelling k3_arguments = {.containers = &k3_call};

static const weir_reply_syntax k3 = {
    .thought_end = CLOSE("think") OPEN("response"),
    .answer_end = CLOSE("response"),
    .turn_end = CLOSE("message"),
    .calls_begin = OPEN("tools"),
    .calls_end = CLOSE("tools"),
    .call_begin = "<|open|>call tool=\"",
    .name_end = "\" index=\"" WEIR_NUMBER "\"<|sep|>",
    .call_end = CLOSE("call"),
    .write_name = write_attribute,
    .arguments = &k3_arguments,
};

/* ---- Qwen3.5: nothing is escaped, so no value may hold a closing tag ---- */

#define QWEN_TAGS .closing_tags = {"</parameter>", "</function>"}

static bool write_qwen_key(weir_buffer *out, const char *text, size_t length)
{
    if (!has_none_of(text, length, "<>")) return false;
    weir_buffer_append(out, text, length);
    return true;
}

static bool write_tagless_json(weir_buffer *out, const char *text, size_t length)
{
    weir_span rest = {text, length}, plain;
    while (weir_span_cut(&rest, "</", &plain)) {
        weir_write_json_text(out, plain.text, plain.length);
        weir_buffer_append_text(out, "<\\/");
    }
    return weir_write_json_text(out, plain.text, plain.length);
}

static const weir_spelling tagless_json;

static const weir_containers tagless_containers = {
    WEIR_JSON_BRACKETS,
    .key = {.banned = NOT_IN_JSON | WEIR_CLASS_ANGLE, .escapes = WEIR_ESCAPES_SHORT},
    .write_key = write_tagless_json,
    .inner = &tagless_json,
};

static const weir_spelling tagless_json = {
    .before = {[WEIR_VALUE_STRING] = "\""},
    .after = {[WEIR_VALUE_STRING] = "\""},
    .string = {.banned = NOT_IN_JSON, .escapes = WEIR_ESCAPES_JSON, QWEN_TAGS},
    .write_string = write_tagless_json,
    .containers = &tagless_containers,
};

static const weir_spelling qwen_quoted_parameter = {
    .before = {[WEIR_VALUE_STRING] = "\""},
    .after = {[WEIR_VALUE_STRING] = "\"\n</parameter>\n"},
    .string = {.banned = NOT_IN_JSON, .escapes = WEIR_ESCAPES_JSON, QWEN_TAGS},
    .write_string = write_tagless_json,
};

static const weir_spelling qwen_parameter = {
    .after = EVERY_TYPE("\n</parameter>\n"),
    .string = {QWEN_TAGS},
    .quoted = &qwen_quoted_parameter,
    .containers = &tagless_containers,
};

static const weir_containers qwen_function = {
    .object = {.first_lead = "<parameter=", .next_lead = "<parameter="},
    .key = {.banned = NOT_IN_NAMES},
    .write_key = write_qwen_key,
    .key_end = '>',
    .after_key = "\n",
    .inner = &qwen_parameter,
};

static const weir_spelling qwen_parameters = {.containers = &qwen_function};

#define CHATML_THOUGHT .thought_begin = "<think>", .thought_end = "</think>\n\n"

static const weir_reply_syntax qwen35 = {
    CHATML_THOUGHT,
    .between_calls = "\n",
    .call_begin = "<tool_call>\n<function=",
    .name_end = ">\n",
    .call_end = "</function>\n</tool_call>",
    .write_name = write_bare_name,
    .arguments = &qwen_parameters,
};

/* ---- Gemma 4: bare keys, and raw strings between two tokens ---- */

static bool write_gemma_key(weir_buffer *out, const char *text, size_t length)
{
    if (length && has_none_of(text, length, " ,:{}[]\""))
        weir_buffer_append(out, text, length);
    else
        weir_json_quote(out, text, length);
    return true;
}

static const weir_spelling gemma_value;

static const weir_containers gemma_containers = {
    .array = {"[", NULL, ",", "]"},
    .object = {"{", NULL, ",", "}"},
    .key = {.banned = NOT_IN_NAMES},
    .write_key = write_gemma_key,
    .key_end = ':',
    .inner = &gemma_value,
};

static const weir_spelling gemma_value = {
    .before = {[WEIR_VALUE_STRING] = "<|\"|>"},
    .after = {[WEIR_VALUE_STRING] = "<|\"|>"},
    .containers = &gemma_containers,
};

static const weir_reply_syntax gemma4 = {
    .thought_begin = "<|channel>",
    .thought_end = "<channel|>",
    .call_begin = "<|tool_call>call:",
    .call_end = "<tool_call|>",
    .write_name = write_bare_name,
    .arguments = &gemma_value,
};

/* ---- Formats whose arguments are JSON ---- */

static const weir_reply_syntax k2 = {
    .thought_begin = "<think>",
    .thought_end = "</think>",
    .calls_begin = "<|tool_calls_section_begin|>",
    .calls_end = "<|tool_calls_section_end|>",
    .call_begin = "<|tool_call_begin|>functions.",
    .name_end = ":" WEIR_NUMBER "<|tool_call_argument_begin|>",
    .call_end = "<|tool_call_end|>",
    .write_name = write_bare_name,
    .arguments = &weir_spelling_json,
    .numbers_through_history = true,
};

static const weir_reply_syntax granite = {
    .calls_begin = "<|tool_call|>[" WEIR_GAP,
    .spelled_marker = "<tool_call>",
    .after_spelled_marker = WEIR_GAP "[" WEIR_GAP,
    .between_calls = "," WEIR_GAP,
    .calls_end = WEIR_GAP "]",
    .call_begin = JSON_NAME,
    .name_end = JSON_ARGUMENTS("arguments"),
    .call_end = WEIR_GAP "}",
    .write_name = weir_write_json_text,
    .arguments = &weir_spelling_json,
};

static const weir_reply_syntax hermes = {
    CHATML_THOUGHT,
    .between_calls = "\n",
    .call_begin = "<tool_call>\n{\"name\": \"",
    .name_end = "\", \"arguments\": ",
    .call_end = "}\n</tool_call>",
    .write_name = weir_write_json_text,
    .arguments = &weir_spelling_json,
};

static const weir_reply_syntax chatml = {CHATML_THOUGHT};

#define DEEPSEEK                                                                                   \
    .thought_begin = "<think>", .thought_end = "</think>",                                         \
    .calls_begin = "<｜tool▁calls▁begin｜>", .calls_end = "<｜tool▁calls▁end｜>",                  \
    .write_name = write_bare_name, .arguments = &weir_spelling_json

static const weir_reply_syntax deepseek_v3 = {
    DEEPSEEK,
    .between_calls = "\n",
    .call_begin = "<｜tool▁call▁begin｜>function<｜tool▁sep｜>",
    .name_end = "\n```json\n",
    .call_end = "\n```<｜tool▁call▁end｜>",
};

static const weir_reply_syntax deepseek_v31 = {
    DEEPSEEK,
    .call_begin = "<｜tool▁call▁begin｜>",
    .name_end = "<｜tool▁sep｜>",
    .call_end = "<｜tool▁call▁end｜>",
};

static const weir_reply_syntax llama3 = {
    .call_begin = JSON_NAME,
    .name_end = JSON_ARGUMENTS("parameters"),
    .call_end = WEIR_GAP "}",
    .write_name = weir_write_json_text,
    .arguments = &weir_spelling_json,
    .call_is_whole_reply = true,
};

const weir_reply_syntax *weir_reply_syntax_of(const weir_chat_format *format)
{
    static const weir_reply_syntax raw;
    static const struct {
        const weir_chat_format *format;
        const weir_reply_syntax *syntax;
    } all[] = {
        {&weir_chat_k3, &k3},
        {&weir_chat_k2, &k2},
        {&weir_chat_granite, &granite},
        {&weir_chat_qwen35, &qwen35},
        {&weir_chat_qwen3, &hermes},
        {&weir_chat_chatml, &chatml},
        {&weir_chat_gemma4, &gemma4},
        {&weir_chat_deepseek_v3, &deepseek_v3},
        {&weir_chat_deepseek_v31, &deepseek_v31},
        {&weir_chat_llama3, &llama3},
    };
    _Static_assert(WEIR_COUNT(all) == WEIR_N_CHAT_FORMATS, "each chat format needs a syntax");
    for (size_t i = 0; i < WEIR_COUNT(all); i++)
        if (all[i].format == format) return all[i].syntax;
    return &raw;
}
