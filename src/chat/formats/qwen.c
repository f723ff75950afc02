/* Qwen's formats. Qwen2.5 and 3 write calls as JSON, and Qwen3.5 and later as elements. */
#include "chat/formats/chatml.h"
#include "chat/writer.h"

static void end_thought(weir_writer *w) { weir_write_markup(w, "\n</think>\n\n"); }

#define NO_THOUGHT "{% if enable_thinking is false %}<think>\n\n</think>\n\n"

const weir_chat_format weir_chat_qwen35 = {
    .name = "Qwen3.5",
    .markers = {QWEN_MARKERS},
    .n_required = CHATML_THINK_BEGIN,
    .call_marker = CHATML_CALL_END,
    .thought_marker = CHATML_THINK_END,
    .sample_call = "<tool_call><function=Qz2><parameter=Qz3>Qz4</parameter></function></tool_call>",
    .signatures = {"<function="},
    .traits = WEIR_CAN_CALL,
    .has_untyped_arguments = true,
    .stand_in = CHATML_TURNS "{% if '<think>' in weir_hint %}" NO_THOUGHT
                             "{% else %}<think>\n{% endif %}{% endif %}",
    .thought_opening = "<think>\n",
    .end_thought = end_thought,
    .syntax = &weir_qwen35_syntax,
    .read_text = weir_qwen35_read_text,
    .read_marker = weir_qwen35_read_marker,
    .read_end = weir_qwen35_read_end,
    .is_in_string = weir_qwen35_is_in_string,
};

static const weir_reply_syntax qwen3_syntax = {
    CHATML_THOUGHT,
    .between_calls = "\n",
    .call_begin = "<tool_call>\n{\"name\": \"",
    .name_end = "\", \"arguments\": ",
    .call_end = "}\n</tool_call>",
    .write_name = weir_write_json_text,
    .arguments = &weir_spelling_json,
    .unforced = &weir_qwen_json_call,
    QWEN_CALLS(JSON_CALL_START),
};

const weir_chat_format weir_chat_qwen3 = {
    .name = "Qwen3",
    .markers = {QWEN_MARKERS},
    .n_required = CHATML_THINK_BEGIN,
    .call_marker = CHATML_CALL_END,
    .thought_marker = CHATML_THINK_END,
    .sample_call = "<tool_call>{\"name\":\"Qz2\",\"arguments\":{\"Qz3\":\"Qz4\"}}</tool_call>",
    .signatures = {"You may call one or more functions to assist with the user query",
                   "<tool_call>\n{\"name\""},
    .traits = WEIR_CAN_CALL,
    .stand_in = CHATML_TURNS "{% if '</think>' in weir_hint %}" NO_THOUGHT "{% endif %}{% endif %}",
    .calls = &(const weir_call_spelling){.before_name = "<tool_call>\n{\"name\": ",
                                         .before_arguments = ", \"arguments\": ",
                                         .after_arguments = "}\n</tool_call>",
                                         .between = "\n"},
    .thought_opening = "<think>\n",
    .end_thought = end_thought,
    .syntax = &qwen3_syntax,
    .read_text = weir_chatml_read_text,
    .read_marker = weir_chatml_read_marker,
    .read_end = weir_chatml_read_end,
    .is_in_string = weir_json_is_in_string,
};
