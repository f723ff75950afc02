/* Reads Gemma 4's replies, and turns each call:NAME{...} into JSON as it comes. Whatever the model
 * writes, a call that is closed has valid JSON: stray punctuation is skipped, a key without a value
 * gets null, and a bare word that is no JSON becomes a string. It may also write a call as
 * Python would: NAME(KEY=VALUE), with strings in either quotes. */
#include "chat/reader.h"
#include "chat/writer.h"

enum {
    GEMMA_TURN_END = WEIR_MARKER_END_OF_TURN,
    GEMMA_TURN_BEGIN,
    GEMMA_TEXT_BEGIN,
    GEMMA_CHANNEL_BEGIN,
    GEMMA_CHANNEL_END,
    GEMMA_THINK,
    GEMMA_TOOL_BEGIN,
    GEMMA_TOOL_END,
    GEMMA_CALL_BEGIN,
    GEMMA_CALL_END,
    GEMMA_RESULT_BEGIN,
    GEMMA_RESULT_END,
    GEMMA_QUOTE,
};

enum {
    IN_CONTENT = WEIR_START_CONTENT,
    IN_THINK = WEIR_START_REASONING,
    IN_ROLE, /* a turn's first line, which the model writes if the prompt closed its turn */
    AFTER_CALL,
    IN_NAME,
    /* Inside the arguments, `header_text` has the closing bracket of each open container, and
     * `held` the bare word so far. */
    AT_KEY,
    AT_VALUE,
    AT_COLON,
    AFTER_VALUE,
    IN_KEY_STRING, /* this and the next are between quote tokens */
    IN_STRING,
    IN_JSON_STRING, /* a bare word in ordinary quotes; `types` is the one that opened it */
    IN_JSON_ESCAPE,
};

static char innermost(const weir_reader *r)
{
    const weir_buffer *open = &r->state.header_text;
    return open->length ? open->data[open->length - 1] : '}';
}

/* Directly within a call's parentheses. */
static bool is_in_parentheses(const weir_reader *r)
{
    return r->state.has_parentheses && r->state.header_text.length == 1;
}

static bool is_at_item(const weir_reader *r)
{
    return r->state.place == (innermost(r) == '}' ? AT_KEY : AT_VALUE);
}

/* Before a key, or a value in a list. */
static void separate(weir_reader *r)
{
    if (!is_at_item(r)) return;
    if (r->state.has_arguments) weir_emit_syntax(r, ", ");
    r->state.has_arguments = true;
}

static void end_item(weir_reader *r)
{
    const bool key = r->state.place == AT_KEY || r->state.place == IN_KEY_STRING;
    if (key) weir_emit_syntax(r, ": ");
    r->state.place = key ? AT_COLON : AFTER_VALUE;
}

static void end_word(weir_reader *r)
{
    const weir_span word = weir_span_trim(weir_span_of_buffer(&r->state.held));
    if (word.length && r->state.place <= AT_VALUE) {
        const bool key = r->state.place == AT_KEY;
        const weir_span json = key ? word : weir_json_spelling(word);
        weir_json_document *valid = weir_reader_parse(r, json);
        separate(r);
        if (valid && (!key || weir_json_string(weir_json_root(valid))))
            weir_emit_arguments(r, json);
        else
            weir_emit_quoted_argument(r, word);
        weir_json_free(valid);
        end_item(r);
    }
    weir_buffer_truncate(&r->state.held, 0);
}

static void end_member(weir_reader *r)
{
    end_word(r);
    if (r->state.place == AT_COLON || (r->state.place == AT_VALUE && innermost(r) == '}'))
        weir_emit_syntax(r, "null");
    r->state.place = innermost(r) == '}' ? AT_KEY : AT_VALUE;
}

static void open_container(weir_reader *r, bool object)
{
    weir_emit_syntax(r, object ? "{" : "[");
    weir_buffer_append_text(&r->state.header_text, object ? "}" : "]");
    weir_buffer_truncate(&r->state.held, 0);
    r->state.place = object ? AT_KEY : AT_VALUE;
    r->state.has_arguments = false;
}

static void close_container(weir_reader *r)
{
    weir_buffer *open = &r->state.header_text;
    end_member(r);
    weir_emit_syntax(r, innermost(r) == '}' ? "}" : "]");
    if (open->length) weir_buffer_truncate(open, open->length - 1);
    r->state.place = open->length ? AFTER_VALUE : AFTER_CALL;
    r->state.has_arguments = true;
}

static void open_call(weir_reader *r, char bracket)
{
    weir_span name = weir_span_trim(weir_span_of_buffer(&r->state.held));
    weir_span_take(&name, "call:");
    r->state.place = AFTER_CALL;
    if (!name.length) return;
    weir_emit_call(r, name);
    r->state.has_parentheses = bracket == '(';
    open_container(r, true);
}

/* Holds the string as JSON. */
static void read_json_string(weir_reader *r, char c)
{
    weir_buffer *held = &r->state.held;
    const bool is_escaped = r->state.place == IN_JSON_ESCAPE;
    const bool ends = !is_escaped && c == (char)r->state.types;
    if (is_escaped && c == '\'' && held->length) weir_buffer_truncate(held, held->length - 1);
    if (ends || is_escaped || c == '\\')
        weir_buffer_append(held, ends ? "\"" : &c, 1);
    else
        weir_write_json_text(held, &c, 1);
    r->state.place = !is_escaped && c == '\\' ? IN_JSON_ESCAPE : IN_JSON_STRING;
    if (ends) r->state.place = r->state.word_place;
}

static void read_punctuation(weir_reader *r, char c)
{
    const int place = r->state.place;
    const bool starts = !r->state.held.length && place <= AT_VALUE;
    if (c == ',') {
        end_member(r);
    } else if (c == '}' || c == ']' || (c == ')' && is_in_parentheses(r))) {
        close_container(r);
    } else if ((c == ':' || (c == '=' && is_in_parentheses(r))) &&
               (place == AT_KEY || place == AT_COLON)) {
        end_word(r);
        if (r->state.place == AT_COLON) r->state.place = AT_VALUE;
    } else if ((c == '{' || c == '[') && starts && place == AT_VALUE) {
        separate(r);
        open_container(r, c == '{');
    } else if (starts && (c == '"' || c == '\'')) {
        weir_buffer_append_text(&r->state.held, "\"");
        r->state.word_place = place;
        r->state.types = (unsigned char)c;
        r->state.place = IN_JSON_STRING;
    } else if (place <= AT_VALUE && !(starts && ((unsigned char)c <= ' ' || c == '{'))) {
        weir_buffer_append(&r->state.held, &c, 1);
    }
}

static void read_call(weir_reader *r, weir_span text)
{
    for (size_t i = 0; i < text.length && r->state.place >= IN_NAME; i++) {
        if (r->state.place >= IN_JSON_STRING)
            read_json_string(r, text.text[i]);
        else if (r->state.place > IN_NAME)
            read_punctuation(r, text.text[i]);
        else if (text.text[i] == '{' || text.text[i] == '(')
            open_call(r, text.text[i]);
        else
            weir_buffer_append(&r->state.held, &text.text[i], 1);
    }
}

/* Skips the name of the channel. Until that is done, `header` counts its bytes from 1. */
static void read_channel_name(weir_reader *r, weir_span *text)
{
    static const char name[] = "thought\n";
    for (; r->state.header && text->length; *text = weir_span_skip(*text, 1)) {
        const size_t matched = (size_t)r->state.header - 1;
        if (*text->text != name[matched]) {
            r->state.header = 0;
            weir_emit_prose(r, (weir_span){name, matched});
            return;
        }
        r->state.header = name[matched + 1] ? r->state.header + 1 : 0;
    }
}

static void read_text(weir_reader *r, weir_span text)
{
    weir_span role;
    if (r->state.place == IN_ROLE && weir_span_cut(&text, "\n", &role))
        weir_reader_move(r, IN_CONTENT);
    read_channel_name(r, &text);
    if (r->state.place < IN_ROLE)
        weir_emit_prose(r, text);
    else if (r->state.place == IN_KEY_STRING || r->state.place == IN_STRING)
        weir_emit_escaped_arguments(r, text);
    else
        read_call(r, text);
}

static void read_quote(weir_reader *r)
{
    if (r->state.place >= IN_JSON_STRING) return;
    if (r->state.place >= IN_KEY_STRING) {
        weir_emit_syntax(r, "\"");
        end_item(r);
        return;
    }
    end_word(r);
    if (r->state.place == AFTER_VALUE) end_member(r);
    if (r->state.place == AT_COLON) r->state.place = AT_VALUE;
    separate(r);
    weir_emit_syntax(r, "\"");
    r->state.place = r->state.place == AT_KEY ? IN_KEY_STRING : IN_STRING;
}

/* A call that was cut short keeps its JSON unfinished, so that nobody takes it for whole. */
static void read_end(weir_reader *r, bool complete)
{
    if (!complete) return;
    if (r->state.place == IN_NAME) open_call(r, '{');
    if (r->state.place >= IN_JSON_STRING) r->state.place = r->state.word_place;
    if (r->state.place >= IN_KEY_STRING) read_quote(r);
    while (r->state.place >= AT_KEY) close_container(r);
}

static bool is_in_string(const weir_reader *r) { return r->state.place >= IN_KEY_STRING; }

static void move_to(weir_reader *r, int place)
{
    read_end(r, true);
    weir_buffer_truncate(&r->state.held, 0);
    weir_reader_move(r, place);
    r->state.header = place == IN_THINK;
}

static void read_marker(weir_reader *r, int marker)
{
    const int place = r->state.place;
    if (marker == GEMMA_QUOTE && place >= AT_KEY) read_quote(r);
    if (marker == GEMMA_CALL_BEGIN) move_to(r, IN_NAME);
    if (marker == GEMMA_TURN_BEGIN && place <= IN_ROLE) move_to(r, IN_ROLE);
    if (marker == GEMMA_CHANNEL_BEGIN && place <= IN_ROLE) move_to(r, IN_THINK);
    if ((marker == GEMMA_CHANNEL_END && place == IN_THINK) ||
        (marker == GEMMA_CALL_END && place >= AFTER_CALL))
        move_to(r, IN_CONTENT);
}

/* ---- Syntax: bare keys, and raw strings between two tokens ---- */

static bool write_key(weir_buffer *out, const char *text, size_t length)
{
    if (length && weir_has_none_of(text, length, " ,:=(){}[]\"'"))
        weir_buffer_append(out, text, length);
    else
        weir_json_quote(out, text, length);
    return true;
}

static bool write_name(weir_buffer *out, const char *text, size_t length)
{
    return weir_has_none_of(text, length, "(") && weir_write_bare_name(out, text, length);
}

static const weir_spelling value_spelling;

static const weir_containers containers = {
    .array = {"[", NULL, "," WEIR_BLANK, "]"},
    .object = {"{", NULL, "," WEIR_BLANK, "}"},
    .key = {.banned = WEIR_NOT_IN_NAMES},
    .write_key = write_key,
    .key_end = ':',
    .after_key = WEIR_BLANK,
    .inner = &value_spelling,
};

static const weir_spelling value_spelling = {
    .before = {[WEIR_VALUE_STRING] = "<|\"|>"},
    .after = {[WEIR_VALUE_STRING] = "<|\"|>"},
    .containers = &containers,
};

static const weir_containers python_arguments = {
    .object = {"(", NULL, "," WEIR_BLANK, ")"},
    .key = {.banned = WEIR_NOT_IN_NAMES},
    .write_key = write_key,
    .key_end = '=',
    .inner = &weir_spelling_json,
};

#define CALL .call_begin = "<|tool_call>call:", .write_name = write_name

static const weir_reply_syntax unforced[] = {
    {CALL, .arguments = &value_spelling, .unforced = &unforced[1]},
    {CALL, .arguments = &(const weir_spelling){.containers = &python_arguments},
     .unforced = &unforced[2]},
    {CALL, .arguments = &weir_spelling_json},
};

static const weir_reply_syntax syntax = {
    CALL,
    .thought_begin = "<|channel>",
    .thought_end = "<channel|>",
    .call_end = "<tool_call|>",
    .arguments = &value_spelling,
    .triggers = {"<|tool_call>"},
    .unforced = unforced,
    .structural_markers = 1U << GEMMA_QUOTE,
    .call_starts = {"call:" WEIR_TOOL_NAME},
};

static void end_thought(weir_writer *w) { weir_write_markup(w, "\n<channel|>"); }

const weir_chat_format weir_chat_gemma4 = {
    .name = "Gemma 4",
    .markers = {"<turn|>", "<|turn>", "<bos>", "<|channel>", "<channel|>", "<|think|>", "<|tool>",
                "<tool|>", "<|tool_call>", "<tool_call|>", "<|tool_response>", "<tool_response|>",
                "<|\"|>"},
    .n_required = GEMMA_CHANNEL_BEGIN,
    .call_marker = GEMMA_CALL_BEGIN,
    .thought_marker = GEMMA_CHANNEL_END,
    .stop_marker = GEMMA_RESULT_BEGIN,
    .start_marker = GEMMA_TEXT_BEGIN,
    .sample_call = "<|tool_call>call:Qz2{Qz3:<|\"|>Qz4<|\"|>}<tool_call|>",
    .signatures = {"<|turn>"},
    .traits = WEIR_CAN_CALL | WEIR_CAN_THINK,
    .stand_in = "{{ bos_token }}{{ '<|turn>system\n<|think|>\n<turn|>\n' if enable_thinking "
                "}}" WEIR_PLAIN_TURNS("<|turn>", "\n", "<turn|>\n"),
    .thought_opening = "<|channel>thought\n",
    .end_thought = end_thought,
    .syntax = &syntax,
    .read_text = read_text,
    .read_marker = read_marker,
    .read_end = read_end,
    .is_in_string = is_in_string,
};
