/* Writes Kimi K3's prompts. Its publisher encodes every tag, attribute piece and content part on
 * its own, and joining any two could change the ids. */
#include "chat/formats/k3.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "chat/image_size.h"

/* ---- Elements ---- */

static void segment(weir_writer *w, weir_span text)
{
    weir_write(w, text);
    weir_write_break(w);
}

/* Attributes may follow, and then the separator. */
static void begin_header(weir_writer *w, int marker, const char *tag)
{
    weir_write_marker(w, marker);
    segment(w, weir_span_of(tag));
}

static void attribute(weir_writer *w, const char *key, weir_span value)
{
    weir_write_text(w, " ");
    segment(w, weir_span_of(key));
    segment(w, weir_span_of("=\""));
    for (size_t i = 0; i < value.length && !w->status; i++) {
        const char *c = &value.text[i];
        if (*c == '&' || *c == '"')
            weir_write_text(w, *c == '&' ? "&amp;" : "&quot;");
        else
            weir_write(w, (weir_span){c, 1});
    }
    weir_write_break(w);
    segment(w, weir_span_of("\""));
}

static void end_header(weir_writer *w) { weir_write_marker(w, K3_SEPARATOR); }

static void open_element(weir_writer *w, const char *tag)
{
    begin_header(w, K3_OPEN, tag);
    end_header(w);
}

static void close_element(weir_writer *w, const char *tag)
{
    begin_header(w, K3_CLOSE, tag);
    end_header(w);
}

/* Ends the header of a call or of its result. */
static void end_tool_header(weir_writer *w, weir_span name, size_t number)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%zu", number);
    attribute(w, "tool", name);
    attribute(w, "index", weir_span_of(digits));
    end_header(w);
}

static void begin_message(weir_writer *w, weir_role role)
{
    begin_header(w, K3_OPEN, "message");
    attribute(w, "role", weir_span_of(weir_role_name(role)));
}

static void end_message(weir_writer *w)
{
    close_element(w, "message");
    weir_write_marker(w, K3_END_OF_MESSAGE);
}

/* ---- Notes, whose words are the publisher's ---- */

static void write_note(weir_writer *w, const char *type, const char *text, const weir_json *json)
{
    begin_message(w, WEIR_ROLE_SYSTEM);
    attribute(w, "type", weir_span_of(type));
    end_header(w);
    weir_write_text(w, text);
    if (json) {
        weir_write_text(w, "\n```json\n");
        weir_write_json(w, json, WEIR_STYLE_CANONICAL);
        weir_write_text(w, "\n```");
    }
    end_message(w);
}

static void write_effort_note(weir_writer *w, uint32_t effort)
{
    char text[320];
    if (effort == WEIR_EFFORT_MEDIUM && strcmp(w->tokenizer->model_type, "kimi_k31") != 0)
        effort = WEIR_EFFORT_HIGH;
    snprintf(text, sizeof text,
             "`thinking_effort` guides on how much to think in your thinking channel (not "
             "including the response channel), supported values include `low`, `medium`, `high`, "
             "and `max`.\nNow the system is invoked with `thinking_effort=%s`.",
             effort == WEIR_EFFORT_LOW      ? "low"
             : effort == WEIR_EFFORT_MEDIUM ? "medium"
             : effort == WEIR_EFFORT_HIGH   ? "high"
                                            : "max");
    write_note(w, "thinking-effort", text, NULL);
}

static void write_closing_notes(weir_writer *w, const weir_request *request)
{
#define INVOKED(setting) "The system is invoked with `" setting "`.\n"
#define ONLY_JSON                                                                                  \
    "Your response must be raw JSON data without markdown code blocks (```json) or any "           \
    "additional formatting."
    static const char *const choices[] = {
        [WEIR_TOOLS_NONE] =
            (INVOKED("tool_choice=none") "You MUST NOT call any tools in the next message."),
        [WEIR_TOOLS_REQUIRED] =
            (INVOKED("tool_choice=required") "You MUST call tools in the next message."),
    };
    static const char *const formats[] = {
        [WEIR_ANSWER_JSON] = (INVOKED("response_format=json_object") ONLY_JSON),
        [WEIR_ANSWER_SCHEMA] = (INVOKED("response_format=json_schema") ONLY_JSON
                                "\nThe JSON data must match the following schema:"),
    };
    const char *choice = choices[request->tool_choice], *format = formats[request->answer_format];
    if (choice || format) weir_write_mark(w); /* the next prompt will not have them here */
    if (choice) write_note(w, "tool-choice", choice, NULL);
    if (format) write_note(w, "response-format", format, request->schema);
}

/* ---- Content ---- */

static void write_image(weir_writer *w, const weir_part *image, bool is_new)
{
    const weir_chat_options *options = &w->request->options;
    const weir_span url = image->text;
    weir_image_size size = image->size;
    weir_error cause = {0};
    weir_status st = WEIR_OK;
    if (!w->status && !size.width)
        st = options->measure_image
                 ? options->measure_image(options->user, url.text, url.length, &size, &cause)
                 : weir_image_size_from_url(url, &size, &cause);
    const bool is_bad_image = st == WEIR_E_ARGUMENT || st == WEIR_E_UNSUPPORTED ||
                              st == WEIR_E_CORRUPT || st == WEIR_E_LIMIT;
    if (is_bad_image && !is_new) {
        weir_write_text(w, WEIR_NOTE_IMAGE);
        return;
    }
    if (st) w->status = st;
    if (st && w->err) *w->err = cause;
    weir_write_marker(w, K3_MEDIA_BEGIN);
    weir_buffer_printf(&w->segment, "image %ux%u", size.width, size.height);
    weir_write_marker(w, K3_MEDIA_CONTENT);
    weir_write_marker(w, K3_MEDIA_PAD);
    weir_write_marker(w, K3_MEDIA_END);
}

static void write_content(weir_writer *w, const weir_turn *turn)
{
    weir_write_content_start(w, turn);
    for (size_t i = 0; i < turn->n_parts; i++) {
        if (turn->parts[i].is_image)
            write_image(w, &turn->parts[i], turn->is_new);
        else
            weir_write_part(w, turn, i);
        weir_write_break(w);
    }
}

/* ---- Calls ---- */

/* A value is copied from the text that it was parsed from, if there is one: a reply sent
 * back then renders as the model wrote it. */
static void write_argument(weir_writer *w, const weir_json *value)
{
    static const char *const types[] = {
        [WEIR_JSON_NULL] = "null",     [WEIR_JSON_FALSE] = "boolean", [WEIR_JSON_TRUE] = "boolean",
        [WEIR_JSON_NUMBER] = "number", [WEIR_JSON_STRING] = "string", [WEIR_JSON_ARRAY] = "array",
        [WEIR_JSON_OBJECT] = "object",
    };
    begin_header(w, K3_OPEN, "argument");
    attribute(w, "key", weir_span_of_key(value));
    attribute(w, "type", weir_span_of(types[value->type]));
    end_header(w);
    if (value->type == WEIR_JSON_STRING)
        weir_write(w, weir_span_of_json(value));
    else if (w->parsed)
        weir_write(w, (weir_span){w->parsed + value->source_offset, value->source_length});
    else
        weir_write_json(w, value, WEIR_STYLE_SPACED);
    close_element(w, "argument");
}

static void write_members(weir_writer *w, const weir_json *object)
{
    size_t n;
    weir_member *members = weir_json_members(object, false, &n);
    w->segment.failed |= !members;
    for (size_t i = 0; members && i < n; i++) write_argument(w, members[i].value);
    free(members);
}

static void write_arguments_text(weir_writer *w, weir_span text)
{
    if (weir_write_parsed(w, text, write_members)) return;
    begin_header(w, K3_OPEN, "json");
    attribute(w, "type", weir_span_of("object"));
    end_header(w);
    weir_write(w, text);
    close_element(w, "json");
}

static void write_calls(weir_writer *w, const weir_turn *turn)
{
    open_element(w, "tools");
    for (size_t i = 0; i < turn->n_calls; i++) {
        const weir_call *call = &turn->calls[i];
        const weir_span text = weir_span_of_json(call->arguments);
        begin_header(w, K3_OPEN, "call");
        end_tool_header(w, call->name, i + 1);
        if (weir_json_is(call->arguments, WEIR_JSON_OBJECT))
            write_members(w, call->arguments);
        else if (weir_span_trim(text).length)
            write_arguments_text(w, text);
        close_element(w, "call");
    }
    close_element(w, "tools");
}

/* ---- Results ---- */

/* The latest assistant message, and how many results have followed it. */
typedef struct {
    const weir_turn *caller;
    size_t n_results;
} round_of_calls;

typedef struct {
    const weir_turn *turn;
    size_t call;
} result;

static int by_call(const void *left, const void *right)
{
    const result *a = left, *b = right;
    if (a->call != b->call) return a->call < b->call ? -1 : 1;
    return (a->turn > b->turn) - (a->turn < b->turn);
}

static weir_span unmatched_tool_name(const weir_turn *turn, const round_of_calls *round)
{
    if (turn->tool.length) return turn->tool;
    if (turn->name.length) return turn->name;
    if (round->n_results < round->caller->n_calls)
        return round->caller->calls[round->n_results].name;
    return weir_span_of(WEIR_UNKNOWN_TOOL);
}

/* Consecutive results go in the order of their calls, if each names one. */
static void write_results(weir_writer *w, const weir_turn *turns, size_t n, round_of_calls *round)
{
    result *results = calloc(n, sizeof *results);
    w->segment.failed |= !results;
    if (!results) return;
    bool matched = true;
    for (size_t i = 0; i < n; i++) {
        results[i] = (result){&turns[i], turns[i].call};
        matched &= results[i].call < round->caller->n_calls;
    }
    if (matched) qsort(results, n, sizeof *results, by_call);
    for (size_t i = 0; i < n; i++) {
        const weir_span name = matched ? round->caller->calls[results[i].call].name
                                       : unmatched_tool_name(results[i].turn, round);
        begin_message(w, WEIR_ROLE_TOOL);
        end_tool_header(w, name, ++round->n_results);
        write_content(w, results[i].turn);
        end_message(w);
    }
    free(results);
}

/* ---- Messages ---- */

static void write_answer(weir_writer *w, const weir_turn *turn, bool thinking)
{
    if (thinking) {
        open_element(w, "think");
        if (weir_span_trim(turn->reasoning).length) weir_write(w, turn->reasoning);
        close_element(w, "think");
    }
    open_element(w, "response");
    write_content(w, turn);
    close_element(w, "response");
    if (turn->n_calls) write_calls(w, turn);
}

static void write_new_tools(weir_writer *w, const weir_json *tools)
{
    write_note(w, "tool-declare",
               "## New Tools Available\nThe system dynamically extends the toolset via "
               "lazy-loading.\nYou have access to all existing and extended tools.\nHere are "
               "the specs for the extended tools.\n",
               tools);
}

static void write_turn(weir_writer *w, const weir_turn *turn, bool thinking)
{
    if (turn->tools) {
        write_new_tools(w, turn->tools);
        return;
    }
    begin_message(w, turn->role);
    if (turn->name.length) attribute(w, "name", turn->name);
    end_header(w);
    if (turn->role == WEIR_ROLE_ASSISTANT)
        write_answer(w, turn, thinking);
    else
        write_content(w, turn);
    end_message(w);
}

static void write_turns(weir_writer *w, const weir_turn *turns, size_t n, bool thinking)
{
    static const weir_turn no_caller;
    round_of_calls round = {.caller = &no_caller};
    for (size_t i = 0; i < n;) {
        size_t n_results = 0;
        while (i + n_results < n && turns[i + n_results].role == WEIR_ROLE_TOOL) n_results++;
        if (turns[i].role == WEIR_ROLE_ASSISTANT) round = (round_of_calls){.caller = &turns[i]};
        if (n_results)
            write_results(w, &turns[i], n_results, &round);
        else
            write_turn(w, &turns[i], thinking);
        for (const size_t end = i + (n_results ? n_results : 1); i < end; i++)
            if (turns[i].loaded.length) write_new_tools(w, &turns[i].loaded);
    }
}

static void write_prompt(weir_writer *w)
{
    const weir_request *request = w->request;
    const bool thinking = request->options.effort != WEIR_EFFORT_OFF;
    if (request->tools)
        write_note(w, "tool-declare",
                   "# Tools\nHere are the available tools, described in JSONSchema.\n",
                   request->tools);
    if (thinking) write_effort_note(w, request->options.effort);
    write_turns(w, request->turns, request->n_turns, thinking);
    write_closing_notes(w, request);
    begin_message(w, WEIR_ROLE_ASSISTANT);
    end_header(w);
    open_element(w, thinking ? "think" : "response");
    w->prompt->start = thinking ? WEIR_START_REASONING : WEIR_START_CONTENT;
}

static void end_thought(weir_writer *w)
{
    close_element(w, "think");
    open_element(w, "response");
}

const weir_chat_format weir_chat_k3 = {
    .name = "Kimi K3",
    .markers = {"<|end_of_msg|>", "<|open|>", "<|close|>", "<|sep|>", "<|media_begin|>",
                "<|media_content|>", "<|media_pad|>", "<|media_end|>"},
    .n_required = K3_MEDIA_BEGIN,
    .image_marker = K3_MEDIA_PAD,
    .traits = WEIR_CAN_CALL | WEIR_CAN_SEE | WEIR_CAN_THINK,
    .declares_tools_later = true,
    .write = write_prompt,
    .end_thought = end_thought,
    .syntax = &weir_k3_syntax,
    .read_text = weir_k3_read_text,
    .read_marker = weir_k3_read_marker,
    .read_end = weir_k3_read_end,
};
