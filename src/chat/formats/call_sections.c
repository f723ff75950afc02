#include "chat/formats/call_sections.h"

enum {
    IN_CONTENT = WEIR_START_CONTENT,
    IN_THINK = WEIR_START_REASONING,
    BETWEEN_CALLS,
    IN_HEADING, /* this place and those below are inside a call */
    IN_NAME_LINE,
    IN_FENCE, /* this and those below, after its name was sent */
    BEFORE_ARGUMENTS,
    IN_JSON,
    AFTER_JSON,
    IN_OTHER_TEXT, /* arguments that are no object, which are passed on as they are */
};

static void open_call(weir_reader *r, weir_span name, int place)
{
    if (name.length) weir_emit_call(r, name);
    weir_buffer_truncate(&r->state.held, 0);
    r->state.place = name.length ? place : BETWEEN_CALLS;
}

static void emit_json(weir_reader *r)
{
    weir_emit_arguments(r, weir_span_of_buffer(&r->state.json.text));
    weir_buffer_truncate(&r->state.json.text, 0);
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
    while (text.length && (r->state.place == IN_FENCE || r->state.place == BEFORE_ARGUMENTS)) {
        const char c = *text.text;
        if (c == '{')
            r->state.place = IN_JSON;
        else if (c == '`')
            r->state.place = IN_FENCE;
        else if (r->state.place == BEFORE_ARGUMENTS && (unsigned char)c > ' ')
            r->state.place = IN_OTHER_TEXT;
        else
            text = weir_span_skip(text, 1);
        if (c == '`') text = weir_span_skip(text, 1);
    }
    if (r->state.place == IN_OTHER_TEXT) weir_emit_arguments(r, text);
    if (r->state.place != IN_JSON) return;
    if (weir_json_take(r, &text)) r->state.place = AFTER_JSON;
    emit_json(r);
}

/* The model left out the separator, and the heading has the arguments too. */
static void split_heading(weir_reader *r, weir_name_finder *name_in)
{
    weir_buffer all = r->state.held;
    r->state.held = (weir_buffer){0};
    r->failed |= all.failed;
    weir_span rest = weir_span_of_buffer(&all), heading;
    if (weir_span_cut(&rest, "{", &heading)) {
        open_call(r, name_in(weir_span_trim(heading)), BEFORE_ARGUMENTS);
        weir_sections_read_text(r, (weir_span){rest.text - 1, rest.length + 1});
    }
    weir_buffer_free(&all);
}

void weir_sections_read_end(weir_reader *r, bool complete, weir_name_finder *name_in)
{
    if (!complete) return;
    if (r->state.place == IN_HEADING && name_in) split_heading(r, name_in);
    if (r->state.place == IN_NAME_LINE) weir_sections_read_text(r, weir_span_of("\n"));
    if (r->state.place == IN_FENCE || r->state.place == BEFORE_ARGUMENTS) weir_emit_syntax(r, "{}");
    weir_json_close(r);
    emit_json(r);
}

void weir_sections_read_marker(weir_reader *r, int marker, weir_name_finder *name_in)
{
    const int place = r->state.place;
    int next = -1;
    if (marker == SECTION_BEGIN || (marker == SECTION_CALL_END && place >= IN_HEADING))
        next = BETWEEN_CALLS;
    if (marker == SECTION_END || (marker == SECTION_THINK_END && place == IN_THINK))
        next = IN_CONTENT;
    if (marker == SECTION_CALL_BEGIN) next = IN_HEADING;
    if (marker == SECTION_THINK_BEGIN && place == IN_CONTENT) next = IN_THINK;
    if (marker == SECTION_SEPARATOR && place == IN_HEADING && name_in)
        open_call(r, name_in(weir_span_trim(weir_span_of_buffer(&r->state.held))),
                  BEFORE_ARGUMENTS);
    if (marker == SECTION_SEPARATOR && place == IN_HEADING && !name_in) next = IN_NAME_LINE;
    if (next < 0) return;
    weir_sections_read_end(r, true, name_in);
    weir_buffer_truncate(&r->state.held, 0);
    weir_reader_move(r, next);
}
