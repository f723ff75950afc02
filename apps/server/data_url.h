/* data: URLs (RFC 2397), the only way in which an image reaches the server. */
#ifndef WEIR_SERVER_DATA_URL_H
#define WEIR_SERVER_DATA_URL_H

#include "common/bytes.h"

/* Fills `out`, which is empty. Returns NULL, or what is wrong with the URL. */
const char *data_url_decode(const char *url, size_t length, byte_buffer *out);

#endif
