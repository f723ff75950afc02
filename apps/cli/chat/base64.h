/* Base64 (RFC 4648), for the images in a session's file. */
#ifndef WEIR_CLI_CHAT_BASE64_H
#define WEIR_CLI_CHAT_BASE64_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A malloc'd string, or NULL. */
char *base64_encode(const uint8_t *bytes, size_t length);

/* `bytes` has room for as many as `text` has characters. False if that is not base64. */
bool base64_decode(const char *text, uint8_t *bytes, size_t *length);

#endif
