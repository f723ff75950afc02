/* The one request that every dialect is translated to, and the means of reading their fields.
 * A reader records the first fault and goes on harmlessly, so its caller checks once. */
#ifndef WEIR_SERVER_REQUEST_H
#define WEIR_SERVER_REQUEST_H

#include "fault.h"

typedef struct {
    bool given;
    double value;
} api_number;

typedef struct {
    json_t *body; /* as the client sent it */
    api_fault fault;

    /* The prompt is one of these two. */
    json_t *chat;           /* a body for weir_prompt_from_json */
    json_t *raw;            /* a string or an array of ids; borrowed from `body`, or later null */
    json_t *tools;          /* by the names that the model sees: the client's own declarations */
    byte_buffer raw_schema; /* what the reply to `raw` must fit; a chat has its own */
    bool is_raw_schema_strict;
    bool is_history; /* of the message being read, and afterwards of the last; see history.h */
    size_t n_notes;
    size_t n_files, n_file_bytes; /* read so far, and their text; see request_files.h */

    bool streams;
    bool streams_usage;  /* in a chunk of its own */
    bool seals_thinking; /* reasoning items carry an opaque copy, for clients that keep only that */
    json_t *stops;       /* an array of strings */
    json_t *logit_bias;  /* borrowed from `body`; its values are checked, its keys not yet */
    api_number max_tokens, think_budget;
    api_number temperature, top_p, top_k, min_p;
    api_number presence_penalty, frequency_penalty, repetition_penalty;
    bool has_seed;
    uint64_t seed;
    bool has_logprobs;
    uint32_t n_top_logprobs;
} api_request;

void request_free(api_request *r);

/* ---- Looking ---- */

/* NULL if `object` is none, or the field is absent or null. */
json_t *field_of(const json_t *object, const char *key);
bool is_text(const json_t *value, const char *text);
bool has_type(const json_t *object, const char *type);
/* For a message: never NULL. */
const char *type_of(const json_t *object);

/* ---- Reading. A field of the wrong type is a fault, and reads as absent. ---- */

json_t *read_field(api_request *r, const json_t *object, const char *key, json_type type);
/* Absence is a fault too. */
json_t *need_field(api_request *r, const json_t *object, const char *key, json_type type);
bool read_flag(api_request *r, const json_t *object, const char *key);
/* A fault if the field is there and not false or empty. `why` follows "KEY is not supported: ". */
void refuse_field(api_request *r, const char *key, const char *why);

/* What the dialects spell alike: streaming, sampling, penalties, the seed and the stop strings. */
void read_settings(api_request *r, const char *max_tokens_key, const char *stops_key);
void read_top_logprobs(api_request *r, const char *key);
/* Sets the chat's reasoning_effort, unless `effort` is NULL. */
void read_effort(api_request *r, json_t *effort);

/* ---- Building the chat. These take over `value`; NULL counts as a failed allocation. ---- */

/* They return it, borrowed, or NULL. */
json_t *chat_set(api_request *r, json_t *object, const char *key, json_t *value);
json_t *chat_add(api_request *r, json_t *array, json_t *value);

/* Makes a chat without messages. */
void chat_begin(api_request *r);
/* Adds a message whose content is an empty array of parts. */
json_t *chat_add_message(api_request *r, const char *role);
/* The latest message, if it has this role. */
json_t *chat_last_message(const api_request *r, const char *role);
/* The same, or else a new one. */
json_t *chat_open_message(api_request *r, const char *role);
/* The rest borrow their arguments. With `is_paragraph`, a blank line follows any earlier text. */
void chat_add_text(api_request *r, json_t *message, json_t *text, bool is_paragraph);
void chat_add_image(api_request *r, json_t *message, json_t *url);
void chat_add_reasoning(api_request *r, json_t *message, const char *text, size_t length);
/* `id`, `name` and `arguments` may be NULL, or of any type. */
void chat_add_call(api_request *r, json_t *message, json_t *id, json_t *name, json_t *arguments);
/* Adds a message for a tool's result, and returns it. The same goes for `id` and `name`. */
json_t *chat_add_result(api_request *r, json_t *id, json_t *name);
/* The model reads the declaration of a deferred tool here. */
void chat_add_reference(api_request *r, json_t *message, json_t *name);
/* `declaration` is the client's; `description` and `schema` may be NULL. A deferred tool stays out
 * of the prompt's start, so that loading it later loses nothing that is cached. */
void chat_add_tool(api_request *r, json_t *declaration, json_t *name, json_t *description,
                   json_t *schema, bool is_deferred);
void chat_choose_tool(api_request *r, json_t *name);
/* Joins what was gathered in pieces. `hosted` is the type of a tool that was left out, or NULL. */
void chat_end(api_request *r, const char *hosted);

#endif
