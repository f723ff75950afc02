/* Calls that a model writes as JSON: {"name": ..., "arguments": {...}}, or a list of such. */
#ifndef WEIR_CHAT_FORMATS_JSON_CALLS_H
#define WEIR_CHAT_FORMATS_JSON_CALLS_H

#include "chat/reader.h"

#define JSON_NAME "{" WEIR_GAP "\"name\":" WEIR_BLANK "\""
#define JSON_ARGUMENTS(key) "\"," WEIR_GAP "\"" key "\":" WEIR_BLANK

#define JSON_CALL_START "{\"name\":\"" WEIR_TOOL_NAME

/* Takes the text of an array or object, from its bracket on and up to its end, and appends it to
 * the state's `json.text`. It escapes control characters in strings, and closes an inner container
 * that the model left open. True once the value has ended. */
bool weir_json_take(weir_reader *r, weir_span *text);
/* Closes all that is open. */
void weir_json_close(weir_reader *r);
bool weir_json_is_in_string(const weir_reader *r);

/* Sends each call, or list of calls, as soon as it is whole; `held` keeps any other text. A call
 * need not have arguments, unless `needs_arguments`. They may also be named "parameters". */
void weir_json_calls_read(weir_reader *r, weir_span text, bool needs_arguments);
/* What turns out to be no calls is content, unless it was cut short and may have become some. */
void weir_json_calls_end(weir_reader *r, bool complete, bool needs_arguments);

#endif
