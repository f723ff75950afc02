/* JSON as clients really send it, within limits that are checked before it is parsed. */
#ifndef WEIR_SERVER_BODY_H
#define WEIR_SERVER_BODY_H

#include "fault.h"

enum { BODY_MAX_DEPTH = 128, BODY_MAX_VALUES = 1 << 20 };

/* Checks the limits, and mends in place what Jansson would refuse and other parsers take: a
 * byte-order mark, half of a surrogate pair, an integer beyond 64 bits. Returns a bound on the
 * memory that it takes to turn this text into a prompt. */
uint64_t body_survey(byte_buffer *text, api_fault *fault);

/* After body_survey, and with next to no memory: a new copy of a member of the outermost object, if
 * that is `true` or a string of at most 1 KiB. Otherwise NULL. */
json_t *body_glance(byte_buffer *text, const char *key);

/* A new JSON object, or NULL after a fault. */
json_t *body_parse(const byte_buffer *text, api_fault *fault);

/* The new object that a text spells, such as a call's arguments, or NULL. It is shallow enough to
 * come back inside a later body. */
json_t *body_of_text(const char *text, size_t length);

#endif
