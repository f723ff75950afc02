/* A conversation in a JSON file, which docs/chat.md describes. */
#ifndef WEIR_CLI_CHAT_SESSION_H
#define WEIR_CLI_CHAT_SESSION_H

#include "chat/conversation.h"

/* Fills a zeroed conversation, which the caller frees in any case. WEIR_E_NOT_FOUND if the file is
 * missing or empty. */
weir_status session_read(const char *path, conversation *talk, weir_error *err);

/* Replaces the file all at once. Only its user may read it. */
weir_status session_write(const char *path, const conversation *talk, weir_error *err);

#endif
