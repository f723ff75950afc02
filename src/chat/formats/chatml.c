/* ChatML's plain turns, as SmolLM2 uses them, and replies with calls as Qwen2.5 and 3 write them.
 */
#include "chat/formats/chatml.h"

/* ---- Prompts ---- */

void weir_chatml_begin_turn(weir_writer *w, weir_role role)
{
    weir_write_marker(w, CHATML_START);
    weir_buffer_printf(&w->segment, "%s\n", weir_role_name(role));
}

void weir_chatml_end_turn(weir_writer *w)
{
    weir_write_marker(w, CHATML_END);
    weir_write_text(w, "\n");
}

/* A template writes its line break as itself or as an escape. */
weir_span weir_chatml_default_system_prompt(const weir_tokenizer *tokenizer)
{
    const weir_span chat_template = weir_span_of_buffer(&tokenizer->chat_template);
    const weir_span text =
        weir_template_literal(chat_template, "<|im_start|>system\n", "<|im_end|>");
    if (text.length) return text;
    return weir_template_literal(chat_template, "<|im_start|>system\\n", "<|im_end|>");
}

static void write_prompt(weir_writer *w)
{
    const weir_request *request = w->request;
    const weir_span system = weir_chatml_default_system_prompt(w->tokenizer);
    if (system.length && request->turns[0].role != WEIR_ROLE_SYSTEM) {
        weir_chatml_begin_turn(w, WEIR_ROLE_SYSTEM);
        weir_write(w, system);
        weir_chatml_end_turn(w);
    }
    for (size_t i = 0; i < request->n_turns; i++) {
        weir_chatml_begin_turn(w, request->turns[i].role);
        weir_write_content(w, &request->turns[i]);
        weir_chatml_end_turn(w);
    }
    weir_chatml_begin_turn(w, WEIR_ROLE_ASSISTANT);
}

static void end_thought(weir_writer *w) { weir_write_markup(w, "</think>\n\n"); }

/* ---- Replies ---- */

enum { IN_CONTENT = WEIR_START_CONTENT, IN_THINK = WEIR_START_REASONING, IN_CALL };

void weir_chatml_read_text(weir_reader *r, weir_span text)
{
    if (r->state.place == IN_CALL)
        weir_json_calls_read(r, text, false);
    else
        weir_emit_prose(r, text);
}

void weir_chatml_read_end(weir_reader *r, bool complete)
{
    if (r->state.place == IN_CALL) weir_json_calls_end(r, complete, false);
}

void weir_chatml_read_marker(weir_reader *r, int marker)
{
    const int place = r->state.place;
    if (marker == CHATML_CALL_BEGIN || (marker == CHATML_CALL_END && place == IN_CALL)) {
        weir_chatml_read_end(r, true);
        weir_reader_move(r, marker == CHATML_CALL_BEGIN ? IN_CALL : IN_CONTENT);
    } else if (place == IN_CALL) {
        weir_chatml_read_text(r, weir_span_of(r->format->markers[marker]));
    } else if (marker == CHATML_THINK_BEGIN && place == IN_CONTENT) {
        weir_reader_move(r, IN_THINK);
    } else if (marker == CHATML_THINK_END && place == IN_THINK) {
        weir_reader_move(r, IN_CONTENT);
    }
}

const weir_reply_syntax weir_qwen_json_call = {
    .call_begin = "<tool_call>" WEIR_GAP JSON_NAME,
    .name_end = JSON_ARGUMENTS("arguments"),
    .call_end = WEIR_GAP "}",
    .closer = "</tool_call>",
    .write_name = weir_write_json_text,
    .arguments = &weir_spelling_json,
};

const weir_chat_format weir_chat_chatml = {
    .name = "ChatML",
    .markers = {CHATML_MARKERS},
    .n_required = CHATML_THINK_BEGIN,
    .thought_marker = CHATML_THINK_END,
    .signatures = {"<|im_start|>assistant\n", "<|im_start|>assistant\\n"},
    .traits = WEIR_CAN_THINK,
    .write = write_prompt,
    .end_thought = end_thought,
    .syntax = &(const weir_reply_syntax){CHATML_THOUGHT},
    .read_text = weir_chatml_read_text,
    .read_marker = weir_chatml_read_marker,
};
