/* A conversation to be rendered, whichever way the caller gave it. */
#ifndef WEIR_CHAT_REQUEST_H
#define WEIR_CHAT_REQUEST_H

#include "text/span.h"

typedef enum { WEIR_ROLE_SYSTEM, WEIR_ROLE_USER, WEIR_ROLE_ASSISTANT, WEIR_ROLE_TOOL } weir_role;

typedef struct {
    weir_span text; /* an image's URL; a reference's tool */
    bool is_image, is_reference;
    bool is_markup;       /* a format's own text, which may spell control tokens */
    weir_image_size size; /* zero until measured */
} weir_part;

typedef struct {
    weir_span id, name;
    const weir_json *arguments; /* may be NULL; a string or an object once mended */
} weir_call;

typedef struct {
    weir_role role;
    weir_span name, reasoning;
    const char *attachment_end; /* in the last part's text; NULL if nothing is attached */
    weir_span call_id, tool;    /* of a tool's result */
    const weir_json *tools;     /* that a system message adds; NULL if none */
    weir_json loaded;           /* an array of the deferred tools that it is first to refer to */
    size_t call;                /* a result's, in the latest assistant's turn; SIZE_MAX if none */
    bool is_new;                /* not history yet: its sender can still correct it */
    weir_part *parts;
    size_t n_parts;
    size_t n_spare_parts;
    bool is_withheld;   /* from a template that refuses it */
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

/* Zero-initialise it, set `options`, and do not move it. It borrows the text of plain messages. */
typedef struct {
    weir_chat_options options;
    weir_quota quota;   /* for all that reading and writing it hold */
    uint64_t n_bytes;   /* as it was given */
    weir_buffer blocks; /* void *: the memory that it owns */
    weir_turn *turns;
    size_t n_turns;                  /* at least 1 */
    const weir_json *tools;          /* NULL if none; once mended, those to declare at the start */
    weir_json first_tools, callable; /* arrays; the first is the start of the second */
    weir_tool_choice tool_choice;
    weir_span chosen_tool; /* empty unless it names one */
    weir_answer_format answer_format;
    const weir_json *schema;
    bool asks_to_think;                     /* at whatever effort */
    weir_setting keeps_thoughts;            /* in the rounds before the latest question */
    bool continues;                         /* the last turn is the start of the reply */
    const weir_json *variables, *documents; /* for a template; may be NULL */
    weir_span typescript;                   /* the tools, for Kimi K2.5's */
    weir_json_document *document;
    weir_buffer parsed; /* weir_json_document *: others that it owns */
} weir_request;

/* Sets the quota, before anything is read. */
void weir_request_limit(weir_request *request, uint64_t n_bytes);
/* The most text that its prompt may have. */
uint64_t weir_request_most_text(const weir_request *request);
/* What to report for a lack of memory, which may be a lack of quota. */
weir_status weir_request_fail_memory(const weir_request *request, weir_error *err);

/* These two give memory that lasts as long as the request, or NULL. The first zeroes it; the second
 * takes it from a buffer. */
void *weir_request_allocate(weir_request *request, size_t n, size_t item_bytes);
char *weir_request_keep(weir_request *request, weir_buffer *buffer);
/* The same for text. False if memory has run out. */
bool weir_request_keep_text(weir_request *request, weir_buffer *buffer, weir_span *text);

/* Any other value becomes a string that spells it. NULL if memory runs out. */
const weir_json *weir_request_as_string(weir_request *request, const weir_json *value);
/* `*value` is NULL if the text is not JSON. False if memory runs out, as in the three below. */
bool weir_request_parse(weir_request *request, weir_span text, const weir_json **value);

/* These add to a turn's content, which then is no list. `markup` may be NULL. */
bool weir_turn_add(weir_request *request, weir_turn *turn, weir_part part);
bool weir_turn_add_markup(weir_request *request, weir_turn *turn, const char *markup);
bool weir_turn_add_buffer(weir_request *request, weir_turn *turn, weir_buffer *text);

/* Reads a chat-completions body, whose own effort replaces that in `options`. */
weir_status weir_request_read_json(weir_request *request, weir_span json, weir_error *err);

/* Makes `n` empty turns. */
weir_status weir_request_reserve(weir_request *request, size_t n, weir_error *err);
weir_status weir_turn_from_message(weir_request *request, weir_turn *turn,
                                   const weir_message *message, weir_error *err);
void weir_request_free(weir_request *request);

const char *weir_role_name(weir_role role);
weir_status weir_role_parse(weir_span name, weir_role *role, weir_error *err);

/* Whether its content has nothing but blanks. */
bool weir_turn_is_blank(const weir_turn *turn);

/* For formats that declare tools once and cannot forbid their use: those to declare, or NULL. */
static inline const weir_json *weir_request_usable_tools(const weir_request *request)
{
    return request->tool_choice == WEIR_TOOLS_NONE ? NULL : request->tools;
}

/* An item of `tools` holds its function, or is one. */
const weir_json *weir_tool_function(const weir_json *tool);
weir_span weir_tool_name(const weir_json *tool);

/* What stands in a prompt for content that cannot. */
#define WEIR_NOTE_UNREADABLE "[Content that this model cannot read was left out.]"
#define WEIR_NOTE_IMAGE "[An image, which this model cannot see.]"
#define WEIR_UNKNOWN_TOOL "unknown"

#endif
