/* Kimi K2.5 reads its tools as TypeScript types, which its publisher's tokenizer writes. */
#ifndef WEIR_CHAT_FORMATS_K2_TYPESCRIPT_H
#define WEIR_CHAT_FORMATS_K2_TYPESCRIPT_H

#include "chat/request.h"

/* False, appending nothing, if some schema has no such spelling. The publisher then uses JSON. */
bool weir_k2_write_typescript(weir_buffer *out, const weir_json *tools);

#endif
