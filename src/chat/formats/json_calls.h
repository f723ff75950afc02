/* Calls that a model writes as JSON: {"name": ..., "arguments": {...}}, or a list of such. */
#ifndef WEIR_CHAT_FORMATS_JSON_CALLS_H
#define WEIR_CHAT_FORMATS_JSON_CALLS_H

#include "chat/reader.h"

#define JSON_NAME "{" WEIR_GAP "\"name\":" WEIR_BLANK "\""
#define JSON_ARGUMENTS(key) "\"," WEIR_GAP "\"" key "\":" WEIR_BLANK

/* Sends the calls that `text` holds; false if it is anything else. A call need not have arguments,
 * unless `needs_arguments`. They may also be named "parameters". */
bool weir_emit_json_calls(weir_reader *r, weir_span text, bool needs_arguments);

/* Empties `held`. What turns out to be no calls is content, unless it was cut short and may have
 * become some. */
void weir_emit_json_calls_or_content(weir_reader *r, weir_buffer *held, bool complete);

#endif
