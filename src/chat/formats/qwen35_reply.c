/* Reads Qwen3.5's replies. Only the ends of a call are tokens; between them the model writes
 *
 *   <function=NAME>\n<parameter=KEY>\nVALUE\n</parameter>\n ... </function>\n
 *
 * as text, with nothing escaped. So a closing tag ends a value only if what follows it fits too. */
#include <string.h>

#include "chat/formats/arguments.h"
#include "chat/formats/chatml.h"

enum {
    IN_CONTENT = WEIR_START_CONTENT,
    IN_THINK = WEIR_START_REASONING,
    BEFORE_FUNCTION, /* `header_text` has all of the call so far */
    IN_JSON,         /* a call as Qwen3 writes it */
    IN_FUNCTION,
    IN_VALUE,
};

/* Between and of the tags that end a value. Bounds keep the text that is held back, and read again,
 * short. */
enum { MOST_BLANKS = 32, MOST_STRAY_TAGS = 4, MOST_TAG_BYTES = 100 };

/* ---- Where a value ends ---- */

typedef enum { DIFFERS, MAY_MATCH, MATCHES } match;

static match take_tag(weir_span *text, const char *tag)
{
    if (weir_span_take(text, tag)) return MATCHES;
    return weir_span_starts(*text, tag) ? MAY_MATCH : DIFFERS;
}

static void skip_blanks(weir_span *text)
{
    for (int n = 0;
         n < MOST_BLANKS && text->length && *text->text && strchr(" \t\r\n", *text->text); n++)
        *text = weir_span_skip(*text, 1);
}

/* Such as </invoke>, or a call's own tags as text. */
static match take_stray_tag(weir_span *text)
{
    const match opening = take_tag(text, "<tool_call>");
    if (opening != DIFFERS) return opening;
    weir_span rest = *text;
    if (weir_span_take(&rest, "</parameter>") || !weir_span_take(&rest, "</")) return DIFFERS;
    size_t n = 0;
    while (n < rest.length && n < MOST_TAG_BYTES && !weir_class_of((uint8_t)rest.text[n])) n++;
    if (n == rest.length) return MAY_MATCH;
    if (rest.text[n] == '>') *text = weir_span_skip(rest, n + 1);
    return rest.text[n] == '>' ? MATCHES : DIFFERS;
}

/* Whether the text starts with a value's end, and with the next parameter or function after it. At
 * the end of a call, MAY_MATCH with closing tags is an end too. `*n_tags` counts those two. */
static match match_value_end(weir_span text, int *n_tags)
{
    weir_span_take(&text, "\n");
    const match parameter = take_tag(&text, "</parameter>");
    *n_tags = parameter == MATCHES;
    if (parameter == MAY_MATCH) return MAY_MATCH;
    if (parameter == MATCHES) {
        skip_blanks(&text);
        const match next = take_tag(&text, "<parameter=");
        if (next != DIFFERS) return next;
    }
    const match function = take_tag(&text, "</function>");
    if (function == MAY_MATCH || (function == DIFFERS && parameter == DIFFERS)) return function;
    *n_tags += function == MATCHES;
    for (int n = 0; n <= MOST_STRAY_TAGS; n++) {
        skip_blanks(&text);
        const match next = take_tag(&text, "<function=");
        if (next != DIFFERS) return next == MATCHES && *n_tags < 2 ? DIFFERS : next;
        const match stray = take_stray_tag(&text);
        if (stray != MATCHES) return stray;
    }
    return DIFFERS;
}

/* A closing tag in the middle of a line, and alone, is more likely the value's own. */
bool weir_qwen35_is_in_string(const weir_reader *r)
{
    if (r->state.place < IN_VALUE) return weir_json_is_in_string(r);
    const weir_span held = weir_span_of_buffer(&r->state.held);
    int n_tags;
    match_value_end(held, &n_tags);
    return n_tags < (*held.text == '\n' || r->state.is_empty ? 1 : 2);
}

/* ---- Values ---- */

static void add_to_value(weir_reader *r, weir_span text)
{
    r->state.is_empty &= !text.length;
    weir_argument_add(r, text);
}

static void close_value(weir_reader *r)
{
    weir_argument_close(r);
    r->state.place = IN_FUNCTION;
}

/* Takes what is certainly part of the value. False if more text is needed to go on. */
static bool read_value(weir_reader *r, weir_span *text)
{
    if (r->state.at_edge && text->length) {
        weir_span_take(text, "\n");
        r->state.at_edge = false;
    }
    size_t at = 0;
    match end = DIFFERS;
    for (int n_tags; at < text->length; at++)
        if ((end = match_value_end(weir_span_skip(*text, at), &n_tags)) != DIFFERS) break;
    add_to_value(r, (weir_span){text->text, at});
    *text = weir_span_skip(*text, at);
    if (end == MATCHES) close_value(r);
    return end == MATCHES;
}

/* ---- Tags ---- */

static void open_function(weir_reader *r, weir_span name)
{
    weir_call_open(r, name);
    r->state.place = IN_FUNCTION;
}

static void open_value(weir_reader *r, weir_span key)
{
    weir_argument_open(r, key, weir_call_types(r, key));
    r->state.place = IN_VALUE;
    r->state.at_edge = r->state.is_empty = true;
}

/* Takes the text up to the next '>'. False if there is none yet. */
static bool read_tag(weir_reader *r, weir_span *text)
{
    weir_span rest = *text, tag, skipped;
    if (!weir_span_cut(&rest, ">", &tag)) return false;
    *text = rest;
    weir_span name = tag, key = tag;
    if (weir_span_cut(&name, "<function=", &skipped) && weir_span_trim(name).length)
        open_function(r, weir_span_trim(name));
    else if (r->state.place == IN_FUNCTION && weir_span_cut(&key, "<parameter=", &skipped))
        open_value(r, key);
    return true;
}

void weir_qwen35_read_text(weir_reader *r, weir_span text)
{
    weir_buffer *held = &r->state.held;
    if (r->state.place < BEFORE_FUNCTION) {
        weir_emit_prose(r, text);
        return;
    }
    for (; r->state.place == BEFORE_FUNCTION && text.length; text = weir_span_skip(text, 1)) {
        if (*text.text == '{' || *text.text == '[') {
            weir_buffer_truncate(held, 0);
            weir_buffer_append(held, r->state.header_text.data, r->state.header_text.length);
            r->state.place = IN_JSON;
            break;
        }
        weir_buffer_append(&r->state.header_text, text.text, 1);
        weir_buffer_append(held, text.text, 1);
        weir_span tag = weir_span_of_buffer(held);
        if (*text.text == '>' && read_tag(r, &tag)) weir_buffer_truncate(held, 0);
    }
    if (r->state.place == IN_JSON) weir_json_calls_read(r, text, false);
    if (r->state.place <= IN_JSON) return;
    weir_buffer_append(held, text.text, text.length);
    if (r->state.place < IN_VALUE && !memchr(text.text, '>', text.length)) return;
    weir_span rest = weir_span_of_buffer(held);
    while (r->state.place == IN_VALUE ? read_value(r, &rest) : read_tag(r, &rest)) continue;
    weir_span_keep(held, rest);
}

void weir_qwen35_read_end(weir_reader *r, bool complete)
{
    weir_buffer *all = &r->state.header_text;
    const weir_span held = weir_span_of_buffer(&r->state.held);
    if (r->state.place == IN_JSON) weir_json_calls_end(r, complete, false);
    if (r->state.place == BEFORE_FUNCTION && complete && !weir_span_contains(held, "<function") &&
        weir_span_trim(weir_span_of_buffer(all)).length)
        weir_emit_content(r, weir_span_of_buffer(all));
    if (r->state.place == IN_VALUE) {
        int n_tags;
        match_value_end(held, &n_tags);
        const bool is_closed = n_tags;
        if (complete && !is_closed && !weir_span_is(held, "\n")) add_to_value(r, held);
        if (complete || is_closed) close_value(r);
    }
    weir_call_end(r, complete);
    weir_buffer_truncate(&r->state.held, 0);
    weir_buffer_truncate(all, 0);
}

void weir_qwen35_read_marker(weir_reader *r, int marker)
{
    const int place = r->state.place;
    if (marker == CHATML_CALL_BEGIN || (marker == CHATML_CALL_END && place >= BEFORE_FUNCTION)) {
        weir_qwen35_read_end(r, true);
        weir_reader_move(r, marker == CHATML_CALL_BEGIN ? BEFORE_FUNCTION : IN_CONTENT);
    } else if (place < BEFORE_FUNCTION) {
        weir_chatml_read_marker(r, marker);
    } else if (place == IN_VALUE && marker != CHATML_START) { /* a file may mention <think> */
        weir_qwen35_read_text(r, weir_span_of(r->format->markers[marker]));
    }
}

/* ---- Syntax: nothing is escaped, so no value may hold a closing tag ---- */

#define QWEN_TAGS .closing_tags = {"</parameter>", "</function>"}

static bool write_qwen_key(weir_buffer *out, const char *text, size_t length)
{
    if (!weir_has_none_of(text, length, "<>")) return false;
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
    .key = {.banned = WEIR_NOT_IN_JSON | WEIR_CLASS_ANGLE, .escapes = WEIR_ESCAPES_SHORT},
    .write_key = write_tagless_json,
    .inner = &tagless_json,
};

static const weir_spelling tagless_json = {
    .before = {[WEIR_VALUE_STRING] = "\""},
    .after = {[WEIR_VALUE_STRING] = "\""},
    .string = {.banned = WEIR_NOT_IN_JSON, .escapes = WEIR_ESCAPES_JSON, QWEN_TAGS},
    .write_string = write_tagless_json,
    .containers = &tagless_containers,
};

static const weir_spelling qwen_quoted_parameter = {
    .before = {[WEIR_VALUE_STRING] = "\""},
    .after = {[WEIR_VALUE_STRING] = "\"\n</parameter>\n"},
    .string = {.banned = WEIR_NOT_IN_JSON, .escapes = WEIR_ESCAPES_JSON, QWEN_TAGS},
    .write_string = write_tagless_json,
};

static const weir_spelling qwen_parameter = {
    .after = WEIR_EVERY_TYPE("\n</parameter>\n"),
    .string = {QWEN_TAGS},
    .quoted = &qwen_quoted_parameter,
    .containers = &tagless_containers,
};

static const weir_containers qwen_function = {
    .object = {.first_lead = "<parameter=", .next_lead = "<parameter="},
    .key = {.banned = WEIR_NOT_IN_NAMES},
    .write_key = write_qwen_key,
    .key_end = '>',
    .after_key = "\n",
    .inner = &qwen_parameter,
};

static const weir_spelling qwen_parameters = {.containers = &qwen_function};

/* Left to itself, the model may drop line feeds or the last </parameter>, and a string may mention
 * a closing tag within a line. */
#define BREAK WEIR_OPTIONAL("\n")

static const weir_spelling loose_quoted_parameter = {
    .before = {[WEIR_VALUE_STRING] = "\""},
    .after = {[WEIR_VALUE_STRING] = "\""},
    .string = {.banned = WEIR_NOT_IN_JSON, .escapes = WEIR_ESCAPES_JSON, QWEN_TAGS},
    .write_string = write_tagless_json,
};

static const weir_spelling loose_parameter = {
    .string = {.closing_tags = {"</parameter>\n", "</function>\n"}},
    .quoted = &loose_quoted_parameter,
    .containers = &tagless_containers,
};

static const weir_containers loose_function = {
    .object = {.first_lead = "<parameter=",
               .next_lead = BREAK "</parameter>" WEIR_GAP "<parameter=",
               .close = BREAK WEIR_OPTIONAL("</parameter>" WEIR_GAP) "</function>"},
    .key = {.banned = WEIR_NOT_IN_NAMES},
    .write_key = write_qwen_key,
    .key_end = '>',
    .after_key = BREAK,
    .inner = &loose_parameter,
};

static const weir_reply_syntax loose_call = {
    .call_begin = "<tool_call>" WEIR_GAP "<function=",
    .name_end = ">" WEIR_GAP,
    .closer = "</tool_call>",
    .write_name = weir_write_bare_name,
    .arguments = &(const weir_spelling){.containers = &loose_function},
    .unforced = &weir_qwen_json_call,
};

const weir_reply_syntax weir_qwen35_syntax = {
    CHATML_THOUGHT,
    .between_calls = "\n",
    .call_begin = "<tool_call>\n<function=",
    .name_end = ">\n",
    .call_end = "</function>\n</tool_call>",
    .write_name = weir_write_bare_name,
    .arguments = &qwen_parameters,
    .unforced = &loose_call,
    QWEN_CALLS("<function=" WEIR_TOOL_NAME),
};
