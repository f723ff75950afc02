#include "chat/formats/call_sections.h"

#include <string.h>

enum {
    IN_CONTENT = WEIR_START_CONTENT,
    IN_THINK = WEIR_START_REASONING,
    BETWEEN_CALLS,
    IN_HEADING, /* this place and those below are inside a call */
    IN_NAME_LINE,
    IN_FENCE, /* this and those below, after its name was sent */
    IN_FENCED_ARGUMENTS,
    IN_ARGUMENTS,
};

static void open_call(weir_reader *r, weir_span name, int place)
{
    if (name.length) weir_emit_call(r, name);
    weir_buffer_truncate(&r->state.held, 0);
    r->state.place = name.length ? place : BETWEEN_CALLS;
    r->state.has_arguments = false;
}

/* Streams arguments without what pads them, which is held until more follows. */
static void read_arguments(weir_reader *r, weir_span text)
{
    const char *padding = r->state.place == IN_FENCED_ARGUMENTS ? " \t\r\n`" : " \t\r\n";
    size_t end = text.length;
    while (end && text.text[end - 1] && strchr(padding, text.text[end - 1])) end--;
    if (end) {
        weir_buffer_append(&r->state.held, text.text, end);
        const weir_span json = weir_span_of_buffer(&r->state.held);
        weir_emit_arguments(
            r, r->state.has_arguments ? json : weir_span_skip(json, strspn(json.text, " \t\r\n")));
        weir_buffer_truncate(&r->state.held, 0);
        r->state.has_arguments = true;
    }
    weir_buffer_append(&r->state.held, text.text + end, text.length - end);
}

void weir_sections_read_text(weir_reader *r, weir_span text)
{
    weir_buffer *held = &r->state.held;
    if (r->state.place < BETWEEN_CALLS) weir_emit_prose(r, text);
    if (r->state.place == IN_HEADING) weir_buffer_append(held, text.text, text.length);
    if (r->state.place == IN_NAME_LINE) {
        weir_span line;
        const bool ended = weir_span_cut(&text, "\n", &line);
        weir_buffer_append(held, line.text, line.length);
        if (ended) open_call(r, weir_span_trim(weir_span_of_buffer(held)), IN_FENCE);
    }
    if (r->state.place == IN_FENCE) {
        const char *start = memchr(text.text, '{', text.length);
        if (!start) return;
        text = weir_span_skip(text, (size_t)(start - text.text));
        r->state.place = IN_FENCED_ARGUMENTS;
    }
    if (r->state.place >= IN_FENCED_ARGUMENTS) read_arguments(r, text);
}

void weir_sections_read_end(weir_reader *r, bool complete)
{
    if (!complete) return;
    if (r->state.place == IN_NAME_LINE) weir_sections_read_text(r, weir_span_of("\n"));
    if (r->state.place >= IN_FENCE && !r->state.has_arguments) weir_emit_syntax(r, "{}");
}

static void move_to(weir_reader *r, int place)
{
    weir_sections_read_end(r, true);
    weir_buffer_truncate(&r->state.held, 0);
    weir_reader_move(r, place);
}

void weir_sections_read_marker(weir_reader *r, int marker, weir_span (*name_in)(weir_span heading))
{
    const int place = r->state.place;
    if (marker == SECTION_BEGIN || (marker == SECTION_CALL_END && place >= IN_HEADING))
        move_to(r, BETWEEN_CALLS);
    if (marker == SECTION_END || (marker == SECTION_THINK_END && place == IN_THINK))
        move_to(r, IN_CONTENT);
    if (marker == SECTION_CALL_BEGIN) move_to(r, IN_HEADING);
    if (marker == SECTION_THINK_BEGIN && place == IN_CONTENT) move_to(r, IN_THINK);
    if (marker != SECTION_SEPARATOR || place != IN_HEADING) return;
    if (name_in)
        open_call(r, name_in(weir_span_trim(weir_span_of_buffer(&r->state.held))), IN_ARGUMENTS);
    else
        move_to(r, IN_NAME_LINE);
}
