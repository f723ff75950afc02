/* A client resends its history with every request and cannot take any of it back, so refusing a
 * piece of it would end the session for good. What cannot be read there becomes a note, which tells
 * the model why. A user's new question is refused instead, since its sender can mend it. */
#ifndef WEIR_SERVER_HISTORY_H
#define WEIR_SERVER_HISTORY_H

#include "request.h"

/* Sets `is_history`, before the client's message or item of this index is read. */
void history_enter(api_request *r, const json_t *turns, size_t index);

/* In history, clears a fault of the client's and gives a new string to stand for what caused it.
 * Otherwise it gives NULL. */
json_t *history_take_note(api_request *r, bool is_history);
/* The same for the message being read, to which it adds the note. */
void history_excuse(api_request *r, json_t *message);

/* Adds a part of a type that the dialect does not know: its text if it has one, or else a note. */
void history_add_other(api_request *r, json_t *message, json_t *part);
/* Adds content that is no array: a string as it is, and any other value as JSON. */
void history_add_value(api_request *r, json_t *message, json_t *value, bool is_paragraph);
/* The chat's name for a message's role. In history an unknown one counts as the user's. */
const char *history_role(api_request *r, const json_t *message);

#endif
