/* A conversation to be rendered, whichever way the caller gave it. */
#ifndef WEIR_CHAT_REQUEST_H
#define WEIR_CHAT_REQUEST_H

#include "text/span.h"

enum { WEIR_MAX_CALLS = 4096 }; /* in one message */

typedef enum { WEIR_ROLE_SYSTEM, WEIR_ROLE_USER, WEIR_ROLE_ASSISTANT, WEIR_ROLE_TOOL } weir_role;

typedef struct {
    weir_span text; /* an image's URL */
    bool is_image;
    weir_image_size size; /* zero until measured */
} weir_part;

typedef struct {
    weir_span id, name;
    const weir_json *arguments; /* a string, an object or NULL */
} weir_call;

typedef struct {
    weir_role role;
    weir_span name, reasoning;
    const char *attachment_end; /* in the last part's text; NULL if nothing is attached */
    weir_span call_id, tool;    /* of a tool's result */
    const weir_json *tools;     /* that a system message adds; NULL if none */
    weir_part *parts;
    size_t n_parts;
    bool has_part_list; /* the content was given as one, and not as a string */
    weir_call *calls;
    size_t n_calls;
} weir_turn;

typedef enum { WEIR_TOOLS_AUTO, WEIR_TOOLS_NONE, WEIR_TOOLS_REQUIRED } weir_tool_choice;
typedef enum { WEIR_ANSWER_TEXT, WEIR_ANSWER_JSON, WEIR_ANSWER_SCHEMA } weir_answer_format;

typedef enum { WEIR_UNSET, WEIR_YES, WEIR_NO } weir_setting;

static inline bool weir_setting_or(weir_setting setting, bool otherwise)
{
    return setting == WEIR_UNSET ? otherwise : setting == WEIR_YES;
}

/* Zero-initialise it and set `options`. It borrows the text of plain messages. */
typedef struct {
    weir_chat_options options;
    weir_turn *turns;
    size_t n_turns;         /* at least 1 */
    const weir_json *tools; /* NULL if none */
    weir_tool_choice tool_choice;
    weir_answer_format answer_format;
    const weir_json *schema;
    bool asks_to_think;          /* at whatever effort */
    weir_setting keeps_thoughts; /* in the rounds before the latest question */
    bool continues;              /* the last turn is the start of the reply */
    weir_json_document *document;
} weir_request;

/* Reads a chat-completions body, whose own effort replaces that in `options`. */
weir_status weir_request_read_json(weir_request *request, weir_span json, weir_error *err);

/* Makes `n` empty turns. */
weir_status weir_request_reserve(weir_request *request, size_t n, weir_error *err);
weir_status weir_turn_from_message(weir_turn *turn, const weir_message *message, weir_error *err);
void weir_request_free(weir_request *request);

const char *weir_role_name(weir_role role);
weir_status weir_role_parse(weir_span name, weir_role *role, weir_error *err);

/* The index of the turn's first call with that id, or `n_calls`. */
size_t weir_turn_find_call(const weir_turn *turn, weir_span id);

/* Whether its content has nothing but blanks. */
bool weir_turn_is_blank(const weir_turn *turn);

/* This and the next change only content of one part, and keep the new part in `content`. */
weir_turn weir_turn_without_first_line_feeds(const weir_turn *turn, weir_part *content);

/* Some clients send a thought back as the start of the content, between <think> and </think>. This
 * gives the turn with that as its reasoning. */
weir_turn weir_turn_lift_thought(const weir_turn *turn, weir_part *content);

/* The index of the first assistant's turn after the user's last, or `n_turns`. */
size_t weir_request_first_answer(const weir_request *request);

/* An item of `tools` holds its function, or is one. */
const weir_json *weir_tool_function(const weir_json *tool);

#endif
