/* Reads GLM's replies, in which every tag is a token and a string is bare:
 *
 *   <tool_call>NAME<arg_key>KEY</arg_key><arg_value>VALUE</arg_value> ... </tool_call>
 *
 * No marker closes a turn: the model opens the user's, or that of the results. */
#include <string.h>

#include "chat/formats/arguments.h"

enum {
    USER = WEIR_MARKER_END_OF_TURN,
    ASSISTANT,
    OBSERVATION,
    THINK_BEGIN,
    THINK_END,
    CALL_BEGIN,
    CALL_END,
    KEY_BEGIN,
    KEY_END,
    VALUE_BEGIN,
    VALUE_END,
};

enum {
    IN_CONTENT = WEIR_START_CONTENT,
    IN_THINK = WEIR_START_REASONING,
    IN_NAME, /* `held` has it. This place and those below are inside a call */
    IN_CALL,
    IN_KEY, /* `held` has it */
    AFTER_KEY,
    IN_VALUE,
};

static void read_text(weir_reader *r, weir_span text)
{
    const int place = r->state.place;
    if (place < IN_NAME) weir_emit_prose(r, text);
    if (place == IN_NAME || place == IN_KEY)
        weir_buffer_append(&r->state.held, text.text, text.length);
    if (place == IN_VALUE) weir_argument_add(r, text);
}

/* What can be no name is content. */
static void end_name(weir_reader *r)
{
    const weir_span held = weir_span_of_buffer(&r->state.held);
    const weir_span name = weir_span_trim((weir_span){held.text, strcspn(held.text, "<")});
    if (r->state.place != IN_NAME) return;
    r->state.place =
        name.length && weir_has_none_of(name.text, name.length, " {") ? IN_CALL : IN_CONTENT;
    if (r->state.place == IN_CALL)
        weir_call_open(r, name);
    else if (name.length)
        weir_emit_content(r, held);
}

static void read_end(weir_reader *r, bool complete)
{
    if (complete) end_name(r);
    weir_call_end(r, complete);
}

static void read_marker_of_call(weir_reader *r, int marker)
{
    const int place = r->state.place;
    const weir_span key = weir_span_of_buffer(&r->state.held);
    if (marker == KEY_END && place == IN_KEY) {
        r->state.place = AFTER_KEY;
    } else if (marker == VALUE_BEGIN && (place == IN_KEY || place == AFTER_KEY)) {
        weir_argument_open(r, key, weir_call_types(r, key));
        r->state.place = IN_VALUE;
    } else if (marker == KEY_BEGIN || (marker == VALUE_END && place == IN_VALUE)) {
        weir_argument_close(r);
        weir_buffer_truncate(&r->state.held, 0);
        r->state.place = marker == KEY_BEGIN ? IN_KEY : IN_CALL;
    }
}

static void read_marker(weir_reader *r, int marker)
{
    if (marker == KEY_BEGIN) end_name(r);
    const int place = r->state.place;
    if (marker == CALL_BEGIN || (marker == CALL_END && place >= IN_NAME)) {
        read_end(r, true);
        weir_buffer_truncate(&r->state.held, 0);
        weir_reader_move(r, marker == CALL_BEGIN ? IN_NAME : IN_CONTENT);
    } else if (place >= IN_CALL) {
        read_marker_of_call(r, marker);
    } else if (marker == THINK_BEGIN && place == IN_CONTENT) {
        weir_reader_move(r, IN_THINK);
    } else if (marker == THINK_END && place == IN_THINK) {
        weir_reader_move(r, IN_CONTENT);
    }
}

static bool is_in_string(const weir_reader *r) { return r->state.place == IN_VALUE; }

static void end_thought(weir_writer *w) { weir_write_markup(w, "</think>"); }

/* ---- Syntax ---- */

static bool write_key(weir_buffer *out, const char *text, size_t length)
{
    weir_buffer_append(out, text, length);
    return true;
}

static const weir_spelling quoted_value = {
    .before = {[WEIR_VALUE_STRING] = "\""},
    .after = {[WEIR_VALUE_STRING] = "\"</arg_value>"},
    .string = {.banned = WEIR_NOT_IN_JSON, .escapes = WEIR_ESCAPES_JSON},
    .write_string = weir_write_json_text,
};

static const weir_spelling value = {
    .after = WEIR_EVERY_TYPE("</arg_value>"),
    .quoted = &quoted_value,
    .containers = &weir_containers_json,
};

#define PAIRS(gap)                                                                                 \
    .object = {.first_lead = gap "<arg_key>", .next_lead = gap "<arg_key>"},                       \
    .key = {.banned = WEIR_NOT_IN_NAMES}, .write_key = write_key,                                  \
    .after_key = "</arg_key>" gap "<arg_value>", .inner = &value

static const weir_containers pairs = {PAIRS("")};
/* Models before GLM-4.7 put a line feed between the tags. */
static const weir_containers loose_pairs = {PAIRS(WEIR_OPTIONAL("\n"))};

static const weir_reply_syntax loose_call = {
    .call_begin = "<tool_call>",
    .closer = "</tool_call>",
    .write_name = weir_write_bare_name,
    .arguments = &(const weir_spelling){.containers = &loose_pairs},
};

static const weir_reply_syntax syntax = {
    .thought_begin = "<think>",
    .thought_end = "</think>",
    .call_begin = "<tool_call>",
    .call_end = "</tool_call>",
    .write_name = weir_write_bare_name,
    .arguments = &(const weir_spelling){.containers = &pairs},
    .triggers = {"<tool_call>"},
    .unforced = &loose_call,
    .structural_markers = 1U << VALUE_END,
    .call_starts = {WEIR_TOOL_NAME},
    .needs_marker = true,
};

const weir_chat_format weir_chat_glm = {
    .name = "GLM",
    .markers = {"<|user|>", "<|assistant|>", "<|observation|>", "<think>", "</think>",
                "<tool_call>", "</tool_call>", "<arg_key>", "</arg_key>", "<arg_value>",
                "</arg_value>"},
    .n_required = THINK_BEGIN,
    .call_marker = VALUE_END,
    .thought_marker = THINK_END,
    .stop_marker = OBSERVATION,
    .sample_call = "<tool_call>Qz2<arg_key>Qz3</arg_key><arg_value>Qz4</arg_value></tool_call>",
    .signatures = {"<arg_key>"},
    .traits = WEIR_CAN_CALL | WEIR_CAN_THINK,
    .has_untyped_arguments = true,
    .stand_in = WEIR_PLAIN_TURNS("<|", "|>", "") "<think>",
    .thought_opening = "<think>",
    .end_thought = end_thought,
    .syntax = &syntax,
    .read_text = read_text,
    .read_marker = read_marker,
    .read_end = read_end,
    .is_in_string = is_in_string,
};
