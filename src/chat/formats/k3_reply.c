/* Reads Kimi K3's replies. Unknown tags, closing tags that match nothing and text between elements
 * are ignored; an element left open ends with its parent or at the next of its kind.
 * Within a thought or a string, markers that make no known tag are text. */
#include "chat/formats/k3.h"

#include "base/numbers.h"
#include "chat/formats/arguments.h"

enum {
    IN_RESPONSE = WEIR_START_CONTENT,
    IN_THINK = WEIR_START_REASONING,
    BETWEEN,
    IN_CALL,   /* this place and those below are inside a call */
    IN_STRING, /* an argument that streams */
    IN_VALUE,  /* an argument that is held until it can be checked */
    IN_RAW,    /* the whole arguments, as text */
    AFTER_RAW,
};

static void emit_text(weir_reader *r, weir_span text)
{
    switch (r->state.place) {
    case IN_RESPONSE: weir_emit_content(r, text); break;
    case IN_THINK: weir_emit_reasoning(r, text); break;
    case IN_STRING:
    case IN_VALUE: weir_argument_add(r, text); break;
    case IN_RAW: weir_emit_arguments(r, text); break;
    default: break;
    }
}

static bool is_in_free_text(const weir_reader *r)
{
    return r->state.place == IN_THINK || r->state.place == IN_STRING;
}

/* Whether the header has, or unless it `is_whole` may come to have, a tag that counts here. */
static bool has_known_tag(const weir_reader *r, bool is_whole)
{
    static const char *const tags[] = {"argument", "call", "tools", "message", "think", "response"};
    const size_t n_tags = r->state.place == IN_STRING ? 4 : WEIR_COUNT(tags);
    weir_span header = weir_span_of_buffer(&r->state.header_text), tag;
    is_whole |= weir_span_cut(&header, " ", &tag);
    for (size_t i = 0; i < n_tags; i++)
        if (is_whole ? weir_span_is(tag, tags[i]) : weir_span_starts(tag, tags[i])) return true;
    return false;
}

static void spell_header(weir_reader *r)
{
    if (!r->state.header || !is_in_free_text(r)) return;
    emit_text(r, weir_span_of(r->format->markers[r->state.header]));
    emit_text(r, weir_span_of_buffer(&r->state.header_text));
    r->state.header = 0;
}

void weir_k3_read_text(weir_reader *r, weir_span text)
{
    if (!r->state.header) {
        emit_text(r, text);
        return;
    }
    weir_buffer_append(&r->state.header_text, text.text, text.length);
    if (is_in_free_text(r) && !has_known_tag(r, false)) spell_header(r);
}

/* The value, still escaped, among pairs written as ` key="value"`; empty if there is none. */
static weir_span attribute(weir_span pairs, const char *wanted)
{
    weir_span key, value;
    while (weir_span_cut(&pairs, "=\"", &key) && weir_span_cut(&pairs, "\"", &value))
        if (weir_span_is(weir_span_trim(key), wanted)) return value;
    return weir_span_of(NULL);
}

/* The result lasts until `held` is next used. */
static weir_span unescape(weir_reader *r, weir_span value)
{
    weir_buffer *out = &r->state.held;
    weir_buffer_truncate(out, 0);
    for (weir_span plain; value.length;) {
        const bool escape = weir_span_cut(&value, "&", &plain);
        weir_buffer_append(out, plain.text, plain.length);
        if (!escape) break;
        const bool quote = weir_span_take(&value, "quot;");
        if (!quote) weir_span_take(&value, "amp;");
        weir_buffer_append_text(out, quote ? "\"" : "&");
    }
    return weir_span_of_buffer(out);
}

static void close_argument(weir_reader *r)
{
    weir_argument_close(r);
    if (r->state.place == IN_STRING || r->state.place == IN_VALUE) r->state.place = IN_CALL;
}

/* Leaves whatever element is open for `place`. Raw arguments need no closing. */
static void move_to(weir_reader *r, int place)
{
    weir_call_end(r, r->state.place < IN_RAW);
    r->state.place = place;
}

static void open_call(weir_reader *r, weir_span pairs)
{
    move_to(r, BETWEEN);
    const weir_span name = unescape(r, attribute(pairs, "tool"));
    if (!name.length) return;
    weir_call_open(r, name);
    r->state.place = IN_CALL;
}

static void open_argument(weir_reader *r, weir_span pairs)
{
    close_argument(r);
    if (r->state.place != IN_CALL) return;
    const bool string = weir_span_is(attribute(pairs, "type"), "string");
    weir_argument_open(r, unescape(r, attribute(pairs, "key")),
                       string ? WEIR_TYPE_STRING : WEIR_TYPE_ANY);
    r->state.place = string ? IN_STRING : IN_VALUE;
}

static void open_element(weir_reader *r, weir_span tag, weir_span pairs)
{
    if (weir_span_is(tag, "think")) move_to(r, IN_THINK);
    if (weir_span_is(tag, "response")) move_to(r, IN_RESPONSE);
    if (weir_span_is(tag, "tools")) move_to(r, BETWEEN);
    if (weir_span_is(tag, "call")) open_call(r, pairs);
    if (weir_span_is(tag, "argument")) open_argument(r, pairs);
    if (weir_span_is(tag, "json") && r->state.place == IN_CALL && !r->state.call.has_arguments)
        r->state.place = IN_RAW;
}

static void close_element(weir_reader *r, weir_span tag)
{
    const int place = r->state.place;
    if (weir_span_is(tag, "argument")) close_argument(r);
    if (weir_span_is(tag, "json") && place == IN_RAW) r->state.place = AFTER_RAW;
    if (weir_span_is(tag, "message") || (weir_span_is(tag, "think") && place == IN_THINK) ||
        (weir_span_is(tag, "response") && place == IN_RESPONSE) ||
        ((weir_span_is(tag, "call") || weir_span_is(tag, "tools")) && place >= IN_CALL))
        move_to(r, BETWEEN);
}

void weir_k3_read_marker(weir_reader *r, int marker)
{
    if (marker != K3_SEPARATOR || !has_known_tag(r, true)) spell_header(r);
    if (marker == K3_OPEN || marker == K3_CLOSE) {
        r->state.header = marker;
        weir_buffer_truncate(&r->state.header_text, 0);
    }
    if (!r->state.header && is_in_free_text(r))
        emit_text(r, weir_span_of(r->format->markers[marker]));
    if (marker != K3_SEPARATOR || !r->state.header) return;
    weir_span pairs = weir_span_trim(weir_span_of_buffer(&r->state.header_text)), tag;
    weir_span_cut(&pairs, " ", &tag);
    if (r->state.header == K3_OPEN)
        open_element(r, tag, pairs);
    else
        close_element(r, tag);
    r->state.header = 0;
}

void weir_k3_read_end(weir_reader *r, bool complete)
{
    weir_call_end(r, complete && r->state.place < IN_RAW);
}

/* ---- Syntax ---- */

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
    .after = WEIR_EVERY_TYPE(CLOSE("argument")),
    .containers = &weir_containers_json,
};

static const weir_containers k3_call = {
    .object = {.first_lead = "<|open|>argument key=\"", .next_lead = "<|open|>argument key=\""},
    .key = {.banned = WEIR_NOT_IN_NAMES},
    .write_key = write_attribute,
    .key_end = '"',
    .inner = &k3_argument,
};

static const weir_spelling k3_arguments = {.containers = &k3_call};

const weir_reply_syntax weir_k3_syntax = {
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
    .triggers = {OPEN("tools"), "<|open|>call "},
    .structural_markers = ~0U,
};
