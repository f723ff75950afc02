/* Llama 3's plain turns. From 3.1 on there is always a system turn, which opens with two dates. */
#include <string.h>

#include "base/numbers.h"
#include "chat/writer.h"

enum { END = WEIR_MARKER_END_OF_TURN, TEXT_BEGIN, HEADER_BEGIN, HEADER_END };

static void begin_turn(weir_writer *w, weir_role role)
{
    weir_write_marker(w, HEADER_BEGIN);
    weir_write_text(w, weir_role_name(role));
    weir_write_marker(w, HEADER_END);
    weir_write_text(w, "\n\n");
}

static void write_trimmed_content(weir_writer *w, const weir_turn *turn)
{
    const size_t start = w->segment.length;
    weir_write_content(w, turn);
    const weir_span kept = weir_span_trim(weir_span_skip(weir_span_of_buffer(&w->segment), start));
    const size_t n_cut = kept.length ? (size_t)(kept.text - w->segment.data) - start : 0;
    if (w->has_mark) w->mark_offset = weir_saturating_sub(w->mark_offset, n_cut);
    if (kept.length) memmove(w->segment.data + start, kept.text, kept.length);
    weir_buffer_truncate(&w->segment, start + kept.length);
}

/* 3.1's template holds a fixed day, and 3.2's asks for today. */
static void write_dates(weir_writer *w, weir_span chat_template)
{
    weir_date date = {2024, 26, "July"};
    if (w->request->options.date || weir_span_contains(chat_template, "strftime_now"))
        date = weir_writer_date(w);
    weir_buffer_printf(&w->segment,
                       "Cutting Knowledge Date: December 2023\nToday Date: %02d %.3s %d\n\n",
                       date.day, date.month, date.year);
}

static void write_prompt(weir_writer *w)
{
    const weir_turn *turn = w->request->turns, *end = turn + w->request->n_turns;
    const weir_span chat_template = weir_span_of_buffer(&w->tokenizer->chat_template);
    weir_writer_refuse_tools(w);
    weir_write_marker(w, TEXT_BEGIN);
    if (weir_span_contains(chat_template, "Cutting Knowledge Date")) {
        begin_turn(w, WEIR_ROLE_SYSTEM);
        write_dates(w, chat_template);
        if (turn->role == WEIR_ROLE_SYSTEM) write_trimmed_content(w, turn++);
        weir_write_marker(w, END);
    }
    for (; turn < end; turn++) {
        begin_turn(w, turn->role);
        write_trimmed_content(w, turn);
        weir_write_marker(w, END);
    }
    begin_turn(w, WEIR_ROLE_ASSISTANT);
}

const weir_chat_format weir_chat_llama3 = {
    .name = "Llama 3",
    .markers = {"<|eot_id|>", "<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>"},
    .n_required = HEADER_END + 1,
    .signatures = {"<|start_header_id|>"},
    .write = write_prompt,
};
