/* OpenAI's vocabulary. Its clients, LangChain among them, send it texts as ids of that, which mean
 * nothing to another model. */
#ifndef WEIR_SERVER_CLIENT_TOKENS_H
#define WEIR_SERVER_CLIENT_TOKENS_H

#include "json_bytes.h"

/* Zeroed, it has no tokens. */
typedef struct {
    byte_buffer bytes;
    byte_buffer ends; /* uint32_t: where each id's bytes end */
} client_tokens;

/* Parses a .tiktoken file, in which line N is base64, a space and N. Free it whatever the result.
 */
weir_status client_tokens_read(client_tokens *tokens, const char *name, const byte_buffer *file,
                               weir_error *err);
void client_tokens_free(client_tokens *tokens);

/* NULL if `id` is not one of them. */
const char *client_token_bytes(const client_tokens *tokens, const json_t *id, size_t *length);

#endif
