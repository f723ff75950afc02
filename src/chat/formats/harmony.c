/* Reads gpt-oss's replies, in OpenAI's harmony format. A reply is several messages:
 *
 *   [<|start|>assistant] HEADER <|message|> BODY <|end|>
 *
 * The prompt has the first one's start. A header names a channel, and for a call also a recipient,
 * before or after that. The last message ends in <|return|> or <|call|>. */
#include "chat/formats/json_calls.h"

enum { RETURN = WEIR_MARKER_END_OF_TURN, CALL, START, END, CHANNEL, MESSAGE, CONSTRAIN };

enum {
    IN_CONTENT = WEIR_START_CONTENT,
    IN_THINK = WEIR_START_REASONING,
    IN_ROLE, /* `header_text` has what may yet turn out to be content */
    IN_HEADER,
    BEFORE_ARGUMENTS,
    IN_JSON,
    AFTER_JSON,
    IN_OTHER_TEXT, /* arguments that are no object, which are passed on as they are */
};

/* The reply starts in a header, unless the prompt goes on with an answer. */
static void begin(weir_reader *r)
{
    if (!r->state.header && r->state.place == IN_CONTENT && !r->continues) r->state.place = IN_ROLE;
    r->state.header = true;
}

static weir_span after_role(const weir_reader *r)
{
    weir_span text = weir_span_of_buffer(&r->state.header_text);
    weir_span_take(&text, "assistant");
    return text;
}

static void read_role(weir_reader *r)
{
    weir_span rest = after_role(r);
    if (weir_span_take(&rest, " to="))
        r->state.place = IN_HEADER;
    else if (!weir_span_starts(rest, " to=") &&
             !weir_span_starts(weir_span_of_buffer(&r->state.header_text), "assistant"))
        r->state.place = IN_CONTENT;
    if (r->state.place == IN_CONTENT) weir_emit_content(r, rest);
}

static void emit_json(weir_reader *r)
{
    weir_emit_arguments(r, weir_span_of_buffer(&r->state.json.text));
    weir_buffer_truncate(&r->state.json.text, 0);
}

static void read_text(weir_reader *r, weir_span text)
{
    begin(r);
    while (r->state.place == BEFORE_ARGUMENTS && text.length) {
        if ((unsigned char)*text.text <= ' ')
            text = weir_span_skip(text, 1);
        else
            r->state.place = *text.text == '{' ? IN_JSON : IN_OTHER_TEXT;
    }
    switch (r->state.place) {
    case IN_CONTENT: weir_emit_content(r, text); break;
    case IN_THINK: weir_emit_reasoning(r, text); break;
    case IN_OTHER_TEXT: weir_emit_arguments(r, text); break;
    case IN_JSON:
        if (weir_json_take(r, &text)) r->state.place = AFTER_JSON;
        emit_json(r);
        break;
    case IN_ROLE:
    case IN_HEADER:
        weir_buffer_append(&r->state.header_text, text.text, text.length);
        if (r->state.place == IN_ROLE) read_role(r);
        break;
    default: break;
    }
}

static void open_body(weir_reader *r)
{
    weir_span rest = after_role(r), word, name = weir_span_of(NULL);
    bool is_thought = false;
    while (rest.length) {
        weir_span_cut(&rest, " ", &word);
        is_thought |= weir_span_is(word, "analysis");
        if (weir_span_take(&word, "to=") && !name.length) name = weir_span_trim(word);
    }
    weir_span_take(&name, "functions.");
    r->state.place = name.length ? BEFORE_ARGUMENTS : is_thought ? IN_THINK : IN_CONTENT;
    if (name.length)
        weir_emit_call(r, name);
    else if ((is_thought ? &r->reasoning : &r->content)->length)
        read_text(r, weir_span_of("\n\n"));
}

static void read_end(weir_reader *r, bool complete)
{
    if (!complete) return;
    if (r->state.place == IN_ROLE) weir_emit_content(r, after_role(r));
    if (r->state.place == BEFORE_ARGUMENTS) weir_emit_syntax(r, "{}");
    weir_json_close(r);
    emit_json(r);
}

static void read_marker(weir_reader *r, int marker)
{
    begin(r);
    const bool is_in_header = r->state.place == IN_ROLE || r->state.place == IN_HEADER;
    if (marker == MESSAGE) {
        if (is_in_header) open_body(r);
    } else if (is_in_header && (marker == CHANNEL || marker == CONSTRAIN)) {
        weir_buffer_append_text(&r->state.header_text, " ");
        r->state.place = IN_HEADER;
    } else if (marker != CONSTRAIN) {
        if (!is_in_header) read_end(r, true);
        weir_buffer_truncate(&r->state.header_text, 0);
        r->state.place = marker == CHANNEL ? IN_HEADER : IN_ROLE;
    }
}

#define NEXT_MESSAGE "<|end|><|start|>assistant"

static void end_thought(weir_writer *w) { weir_write_markup(w, NEXT_MESSAGE); }

/* ---- Syntax ---- */

/* The model puts the recipient after the channel; its template puts it before. */
static const weir_reply_syntax loose_call = {
    .call_begin = WEIR_OPTIONAL("<|start|>assistant") WEIR_OPTIONAL("<|channel|>commentary")
        WEIR_OPTIONAL("<|channel|>analysis") " to=functions.",
    .name_end = WEIR_OPTIONAL("<|channel|>commentary") WEIR_OPTIONAL(" json")
        WEIR_BLANK WEIR_OPTIONAL("<|constrain|>json") "<|message|>",
    .write_name = weir_write_bare_name,
    .arguments = &weir_spelling_json,
    .calls_end_turn = true,
};

static const weir_reply_syntax syntax = {
    .thought_begin = "<|channel|>analysis<|message|>",
    .thought_end = NEXT_MESSAGE,
    .answer_begin = "<|channel|>final" WEIR_OPTIONAL(" <|constrain|>json") "<|message|>",
    .call_begin = "<|channel|>commentary to=functions.",
    .name_end = " <|constrain|>json<|message|>",
    .write_name = weir_write_bare_name,
    .arguments = &weir_spelling_json,
    .call_is_whole_reply = true,
    .triggers = {"<|channel|>commentary to", "<|channel|>analysis to", "<|start|>assistant to",
                 WEIR_END " to"},
    .unforced = &loose_call,
    .structural_markers = ~0U,
};

const weir_chat_format weir_chat_harmony = {
    .name = "Harmony",
    .markers = {"<|return|>", "<|call|>", "<|start|>", "<|end|>", "<|channel|>", "<|message|>",
                "<|constrain|>"},
    .n_required = CONSTRAIN + 1,
    .stop_marker = CALL,
    .thought_marker = END,
    .sample_call = "to=functions.Qz2",
    .signatures = {"<|channel|>"},
    .traits = WEIR_CAN_CALL | WEIR_CAN_THINK | WEIR_ALWAYS_THINKS,
    .stand_in =
        "{% for m in ([{'role': 'developer', 'content': tools | tojson}] if tools else []) + "
        "messages %}"
        "<|start|>{{ m.role }}<|message|>{{ m.content }}<|end|>{% endfor %}<|start|>assistant",
    .thought_opening = "<|channel|>analysis<|message|>",
    .answer_opening = "<|channel|>final<|message|>",
    .end_thought = end_thought,
    .syntax = &syntax,
    .read_text = read_text,
    .read_marker = read_marker,
    .read_end = read_end,
};
