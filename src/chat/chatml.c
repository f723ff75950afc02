/* ChatML's plain turns, as SmolLM2 and Qwen use them. */
#include "chat/reader.h"
#include "chat/writer.h"

enum { END = WEIR_MARKER_END_OF_TURN, START, THINK_BEGIN, THINK_END };

static void begin_turn(weir_writer *w, weir_role role)
{
    weir_write_marker(w, START);
    weir_buffer_printf(&w->segment, "%s\n", weir_role_name(role));
}

static void end_turn(weir_writer *w)
{
    weir_write_marker(w, END);
    weir_write_text(w, "\n");
}

/* A template writes its line break as itself or as an escape. */
static weir_span default_system_prompt(weir_span chat_template)
{
    const weir_span text =
        weir_template_literal(chat_template, "<|im_start|>system\n", "<|im_end|>");
    if (text.length) return text;
    return weir_template_literal(chat_template, "<|im_start|>system\\n", "<|im_end|>");
}

static void write_prompt(weir_writer *w)
{
    const weir_request *request = w->request;
    const weir_span system =
        default_system_prompt(weir_span_of_buffer(&w->tokenizer->chat_template));
    weir_writer_refuse_tools(w);
    if (system.length && request->turns[0].role != WEIR_ROLE_SYSTEM) {
        begin_turn(w, WEIR_ROLE_SYSTEM);
        weir_write(w, system);
        end_turn(w);
    }
    for (size_t i = 0; i < request->n_turns; i++) {
        begin_turn(w, request->turns[i].role);
        weir_write_content(w, &request->turns[i]);
        end_turn(w);
    }
    begin_turn(w, WEIR_ROLE_ASSISTANT);
}

static void read_text(weir_reader *r, weir_span text)
{
    if (r->state.place == WEIR_START_REASONING)
        weir_emit_reasoning(r, text);
    else
        weir_emit_content(r, text);
}

static void read_marker(weir_reader *r, int marker)
{
    if (marker == THINK_BEGIN) r->state.place = WEIR_START_REASONING;
    if (marker == THINK_END) r->state.place = WEIR_START_CONTENT;
}

static void end_thought(weir_writer *w)
{
    if (w->tokenizer->marker_ids[THINK_END] == WEIR_NO_TOKEN) return;
    weir_write_marker(w, THINK_END);
    weir_write_text(w, "\n\n");
}

const weir_chat_format weir_chat_chatml = {
    .name = "ChatML",
    .markers = {"<|im_end|>", "<|im_start|>", "<think>", "</think>"},
    .n_required = THINK_BEGIN,
    .signatures = {"<|im_start|>assistant\n", "<|im_start|>assistant\\n"},
    .write = write_prompt,
    .end_thought = end_thought,
    .read_text = read_text,
    .read_marker = read_marker,
};
