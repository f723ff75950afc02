/* A reply so far, as a list of items, and the bytes that its client has not yet been given. */
#ifndef WEIR_SERVER_TRANSCRIPT_H
#define WEIR_SERVER_TRANSCRIPT_H

#include "request.h"

typedef struct api_dialect api_dialect;

typedef enum { ITEM_THINKING, ITEM_TEXT, ITEM_CALL } item_kind;

typedef struct {
    item_kind kind;
    size_t index;      /* among the reply's items */
    size_t call_index; /* among its calls */
    byte_buffer text;  /* of a call: its arguments */
    byte_buffer name, call_id;
    json_t *logprobs; /* an array in the shape of chat completions, or NULL */
    bool is_closed;
    bool is_cut; /* by a limit or a fault */
} reply_item;

typedef enum { ENDED_TURN, ENDED_STOP, ENDED_CALLS, ENDED_LENGTH, ENDED_CONTEXT } reply_ending;

typedef struct {
    size_t n_prompt, n_cached; /* positions */
    size_t n_written, n_thought;
} token_counts;

typedef struct {
    const api_dialect *dialect;
    const api_request *request;
    const char *model;
    char id[25]; /* random; a dialect puts its prefix before it */
    json_int_t created;

    reply_item *items;
    size_t n_items, n_calls;
    token_counts counts;
    bool starts_thinking;
    reply_ending ending;
    const char *stop; /* the stop string that ended it; the weir_reply's */

    byte_buffer out;
    json_int_t n_events;
    size_t n_characters; /* of the tokens whose logprobs have been written */
} transcript;

void transcript_free(transcript *t);

/* Each of these adds to `out` what the client is owed. */
void transcript_begin(transcript *t);
/* `logprobs` is NULL, or a borrowed array for the tokens of a content event. */
void transcript_add(transcript *t, const weir_event *event, json_t *logprobs);
void transcript_progress(transcript *t, uint64_t done, uint64_t total);
void transcript_keep_alive(transcript *t);
/* `fault` is NULL if `ending` tells how it ended. */
void transcript_end(transcript *t, const api_fault *fault);

/* ---- For the dialects ---- */

/* The item that is being written, or NULL. */
reply_item *transcript_open_item(transcript *t);
/* Whether a reply's logprobs are held until its end. */
bool transcript_keeps_logprobs(const transcript *t);
/* These take over `data`. An event is named after its field `type`. */
void transcript_send_data(transcript *t, json_t *data);
void transcript_send_event(transcript *t, json_t *data);
/* Adds the fields of `more`, which it takes over, to `object`. NULL if either is. */
json_t *merged(json_t *object, json_t *more);
/* Adds `value`, which it takes over, to `array`. NULL if either is. */
json_t *appended(json_t *array, json_t *value);

#endif
