/* Calls whose arguments a model writes one by one, between tags and with nothing escaped. These
 * functions spell the JSON object. */
#ifndef WEIR_CHAT_FORMATS_ARGUMENTS_H
#define WEIR_CHAT_FORMATS_ARGUMENTS_H

#include "chat/parameter_types.h"
#include "chat/reader.h"

/* Ends the call before it, if that is still open. */
void weir_call_open(weir_reader *r, weir_span name);
/* A call that was cut short keeps its JSON unfinished, so that nobody takes it for whole. */
void weir_call_end(weir_reader *r, bool complete);

/* The types that the open call's tool allows a parameter. */
unsigned weir_call_types(const weir_reader *r, weir_span key);
/* A value that can only be a string streams. Any other is held, and is JSON if it parses as one of
 * the `types`; else it is a string too. */
void weir_argument_open(weir_reader *r, weir_span key, unsigned types);
void weir_argument_add(weir_reader *r, weir_span text);
void weir_argument_close(weir_reader *r);

#endif
