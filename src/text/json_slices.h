/* Reads the long lists of a JSON text a slice at a time. Parsed whole, a vocabulary and its merges
 * would take four times the memory of their file. Finding a list checks nothing: parsing does. */
#ifndef WEIR_TEXT_JSON_SLICES_H
#define WEIR_TEXT_JSON_SLICES_H

#include "text/span.h"

/* What stands between the brackets, if the text is an array or an object; else empty. */
weir_span weir_json_inside(weir_span text);

/* The same for a member's value, among the members of an object. */
weir_span weir_json_inside_member(weir_span members, const char *key);

/* No fewer than there are. */
size_t weir_json_count_items(weir_span items);

typedef weir_status (*weir_slice_reader)(void *user, const weir_json *slice);

/* Hands `read` arrays or objects, as `type` says, that together hold the items. */
weir_status weir_json_read_slices(weir_span items, weir_json_type type, weir_slice_reader read,
                                  void *user, weir_error *err);

#endif
