#include "client_tokens.h"

#include <string.h>

#include "common/decimal.h"
#include "common/messages.h"

enum { MAX_SPELLING = 1024 };

weir_status client_tokens_read(client_tokens *t, const char *name, const byte_buffer *file,
                               weir_error *err)
{
    const char *at = file->data ? file->data : "";
    uint64_t n = 0, id;
    do {
        char bytes[MAX_SPELLING];
        size_t n_bytes;
        const char *spelling = at;
        const size_t length = strcspn(at, " \n");
        at += length + (at[length] == ' ');
        if (length > sizeof bytes || !take_decimal(&at, UINT32_MAX, &id) || id != n++ ||
            weir_decode_base64(spelling, length, bytes, &n_bytes, NULL))
            return fail(err, WEIR_E_CORRUPT,
                        "%s: token %llu is not as in a .tiktoken file; give cl100k_base.tiktoken",
                        name, (unsigned long long)t->ends.length / sizeof(uint32_t));
        bytes_add(&t->bytes, bytes, n_bytes);
        bytes_add(&t->ends, &(uint32_t){(uint32_t)t->bytes.length}, sizeof(uint32_t));
        at += strspn(at, " \r\n");
    } while (*at);
    return t->bytes.failed || t->ends.failed ? fail_memory(err) : WEIR_OK;
}

void client_tokens_free(client_tokens *t)
{
    bytes_free(&t->bytes);
    bytes_free(&t->ends);
}

const char *client_token_bytes(const client_tokens *t, const json_t *id, size_t *length)
{
    const uint32_t *ends = (const void *)t->ends.data;
    const uint64_t n = (uint64_t)json_integer_value(id);
    if (!json_is_integer(id) || n >= t->ends.length / sizeof *ends) return NULL;
    const uint32_t start = n ? ends[n - 1] : 0;
    *length = ends[n] - start;
    return t->bytes.data + start;
}
