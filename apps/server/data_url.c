#include "data_url.h"

#include <string.h>
#include <strings.h>

const char *data_url_decode(const char *url, size_t length, byte_buffer *out)
{
    static const char scheme[] = "data:", encoding[] = ";base64";
    if (length < strlen(scheme) || strncasecmp(url, scheme, strlen(scheme)))
        return "is not a data: URL; the server fetches no URLs and reads no files";
    const char *comma = memchr(url, ',', length);
    if (!comma || (size_t)(comma - url) < strlen(encoding) ||
        strncasecmp(comma - strlen(encoding), encoding, strlen(encoding)))
        return "must have the form data:image/png;base64,...";

    const size_t n_digits = length - (size_t)(comma + 1 - url);
    if ((out->failed = !bytes_reserve(out, n_digits))) return NULL;
    const bool is_valid = !weir_decode_base64(comma + 1, n_digits, out->data, &out->length, NULL);
    out->data[out->length] = '\0';
    return is_valid ? NULL : "is not valid base64";
}
