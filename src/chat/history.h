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

#endif
