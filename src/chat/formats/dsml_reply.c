/* Reads DSML. `held` has a last "<" or "</", which the token would make a tag's start, and then the
 * tag up to its '>'. A tag that means nothing where it stands is text. */
#include "chat/formats/arguments.h"
#include "chat/formats/dsml.h"

#define TAG "｜DSML｜"

enum { MOST_TAG_BYTES = 4096 };

enum {
    IN_CONTENT = WEIR_START_CONTENT,
    IN_THINK = WEIR_START_REASONING,
    BETWEEN_CALLS,
    IN_CALL,
    IN_VALUE,
};

static void emit_text(weir_reader *r, weir_span text)
{
    if (r->state.place < BETWEEN_CALLS) weir_emit_prose(r, text);
    if (r->state.place == IN_VALUE) weir_argument_add(r, text);
}

static void release_held(weir_reader *r)
{
    emit_text(r, weir_span_of_buffer(&r->state.held));
    weir_buffer_truncate(&r->state.held, 0);
    r->state.header = false;
}

/* Empty if the tag has none. */
static weir_span attribute(weir_span tag, const char *lead)
{
    weir_span value;
    return weir_span_cut(&tag, lead, &value) && weir_span_cut(&tag, "\"", &value)
               ? value
               : weir_span_of(NULL);
}

static void leave_call(weir_reader *r, int place)
{
    weir_call_end(r, true);
    weir_reader_move(r, place);
}

static bool open_tag(weir_reader *r, weir_span word, weir_span tag)
{
    const weir_span name = attribute(tag, "name=\"");
    if (r->state.place == IN_VALUE) return false;
    if (weir_span_contains(word, "calls")) {
        leave_call(r, BETWEEN_CALLS);
    } else if (weir_span_is(word, "invoke") && name.length) {
        leave_call(r, IN_CALL);
        weir_call_open(r, name);
    } else if (weir_span_is(word, "parameter") && r->state.place == IN_CALL) {
        const bool is_string = weir_span_is(attribute(tag, " string=\""), "true");
        weir_argument_open(r, name, is_string ? WEIR_TYPE_STRING : WEIR_TYPE_ANY);
        r->state.place = IN_VALUE;
    } else {
        return false;
    }
    return true;
}

static bool close_tag(weir_reader *r, weir_span word)
{
    if (weir_span_is(word, "parameter") && r->state.place == IN_VALUE) {
        weir_argument_close(r);
        r->state.place = IN_CALL;
    } else if (weir_span_is(word, "invoke") && r->state.place >= IN_CALL) {
        leave_call(r, BETWEEN_CALLS);
    } else if (weir_span_contains(word, "calls") && r->state.place >= BETWEEN_CALLS) {
        leave_call(r, IN_CONTENT);
    } else {
        return false;
    }
    return true;
}

static void read_tag(weir_reader *r)
{
    weir_span tag = weir_span_of_buffer(&r->state.held), word;
    const bool closes = weir_span_take(&tag, "</");
    weir_span_cut(&tag, TAG, &word);
    tag = weir_span_trim((weir_span){tag.text, tag.length - 1});
    weir_span_cut(&tag, " ", &word);
    if (closes ? close_tag(r, word) : open_tag(r, word, tag))
        weir_buffer_truncate(&r->state.held, 0);
    release_held(r);
}

void weir_dsml_read_text(weir_reader *r, weir_span text)
{
    weir_buffer *held = &r->state.held;
    while (text.length && !held->failed) {
        const char c = *text.text;
        const bool goes_on =
            r->state.header
                ? c != '<' && c != '\n' && (held->length < MOST_TAG_BYTES || (c & 0xc0) == 0x80)
                : held->length == 1 && c == '/';
        if (!goes_on) release_held(r);
        size_t length = 1;
        if (goes_on || c == '<') {
            weir_buffer_append(held, &c, 1);
        } else {
            while (length < text.length && text.text[length] != '<') length++;
            emit_text(r, (weir_span){text.text, length});
        }
        if (goes_on && c == '>' && !held->failed) read_tag(r);
        text = weir_span_skip(text, length);
    }
}

/* As constraint/triggers.h has it: a backtick has just opened a quotation. */
static bool is_quoted(const weir_reader *r)
{
    const size_t n = r->content.length;
    return r->state.place == IN_CONTENT && !r->has_exact_calls && !r->state.at_edge &&
           !r->state.n_line_feeds && n && r->content.data[n - 1] == '`' &&
           (n == 1 || (unsigned char)r->content.data[n - 2] <= ' ');
}

void weir_dsml_read_marker(weir_reader *r, int marker)
{
    const int place = r->state.place;
    if (marker == DSML_TAG && r->state.held.length && !r->state.header && !is_quoted(r)) {
        weir_buffer_append_text(&r->state.held, TAG);
        r->state.header = true;
        return;
    }
    release_held(r);
    if (marker == DSML_THINK_BEGIN && place == IN_CONTENT)
        weir_reader_move(r, IN_THINK);
    else if (marker == DSML_THINK_END && place == IN_THINK)
        weir_reader_move(r, IN_CONTENT);
    else if (marker == DSML_TAG || place == IN_VALUE)
        emit_text(r, weir_span_of(r->format->markers[marker]));
}

void weir_dsml_read_end(weir_reader *r, bool complete)
{
    if (!r->state.header) release_held(r);
    weir_call_end(r, complete);
}

/* ---- Syntax ---- */

static bool write_attribute(weir_buffer *out, const char *text, size_t length)
{
    if (!weir_has_none_of(text, length, "\"<>") || length > MOST_TAG_BYTES / 2) return false;
    weir_buffer_append(out, text, length);
    return true;
}

#define JSON " string=\"false\">"
#define BREAK WEIR_OPTIONAL("\n")
#define CALL(space, end_gap)                                                                       \
    .call_begin = "<" TAG space "invoke name=\"", .name_end = "\">\n",                             \
    .call_end = BREAK "</" TAG space "invoke>" end_gap, .write_name = write_attribute

/* Defines a syntax, and the looser one that starts at the first tag. */
#define SYNTAX(name, space, calls)                                                                 \
    static const weir_spelling name##_value = {                                                    \
        .before = {JSON, JSON, JSON, JSON, " string=\"true\">", JSON, JSON},                       \
        .after = WEIR_EVERY_TYPE("</" TAG space "parameter>\n"),                                   \
        .containers = &weir_containers_json};                                                      \
    static const weir_containers name##_parameters = {                                             \
        .object = {.first_lead = "<" TAG space "parameter name=\"",                                \
                   .next_lead = "<" TAG space "parameter name=\""},                                \
        .key = {.banned = WEIR_NOT_IN_NAMES},                                                      \
        .write_key = write_attribute,                                                              \
        .key_end = '"',                                                                            \
        .inner = &name##_value};                                                                   \
    static const weir_spelling name##_arguments = {.containers = &name##_parameters};              \
    static const weir_reply_syntax name##_loose = {.calls_begin = "<" TAG calls ">" WEIR_GAP,      \
                                                   .calls_end = "</" TAG calls ">",                \
                                                   CALL(space, WEIR_GAP),                          \
                                                   .arguments = &name##_arguments};                \
    const weir_reply_syntax name = {.thought_begin = "<think>",                                    \
                                    .thought_end = "</think>",                                     \
                                    .calls_begin = "\n\n<" TAG calls ">\n",                        \
                                    .calls_end = "</" TAG calls ">",                               \
                                    CALL(space, "\n"),                                             \
                                    .arguments = &name##_arguments,                                \
                                    .triggers = {"<" TAG},                                         \
                                    .unforced = &name##_loose,                                     \
                                    .needs_marker = true,                                          \
                                    .call_starts = {"calls>", "tool_calls>", "function_calls>"}}

SYNTAX(weir_dsml_v32_syntax, "", "function_calls");
SYNTAX(weir_dsml_v4_syntax, "", "tool_calls");
SYNTAX(weir_dsml_v41_syntax, " ", " calls");
