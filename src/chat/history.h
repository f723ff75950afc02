/* Makes of a request's history what its format can write, so that no writer refuses any of it and
 * none moves any of it. A turn is mended from itself and those before it alone: a prompt then stays
 * the start of the next. */
#ifndef WEIR_CHAT_HISTORY_H
#define WEIR_CHAT_HISTORY_H

#include "chat/request.h"
#include "chat/tokenizer.h"

/* The tokenizer has a format. Afterwards no part is a reference, and the request's lists of tools
 * and each result's `call` are set. */
weir_status weir_history_mend(weir_request *request, const weir_tokenizer *tokenizer,
                              weir_error *err);

/* Steps of that, for mended turns. False if memory runs out. */
bool weir_order_results(weir_request *request);
/* Makes plain text of a turn's calls, or of a result, for a model that has no tools. */
bool weir_turn_retell(weir_request *request, weir_turn *turn);
void weir_turn_append_content(const weir_turn *turn, weir_buffer *text);

#endif
