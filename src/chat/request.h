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
    weir_call *calls;
    size_t n_calls;
} weir_turn;

typedef enum { WEIR_TOOLS_AUTO, WEIR_TOOLS_NONE, WEIR_TOOLS_REQUIRED } weir_tool_choice;
typedef enum { WEIR_ANSWER_TEXT, WEIR_ANSWER_JSON, WEIR_ANSWER_SCHEMA } weir_answer_format;

/* Zero-initialise it and set `options`. It borrows the text of plain messages. */
typedef struct {
    weir_chat_options options;
    weir_turn *turns;
    size_t n_turns;         /* at least 1 */
    const weir_json *tools; /* NULL if none */
    weir_tool_choice tool_choice;
    weir_answer_format answer_format;
    const weir_json *schema;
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

#endif
