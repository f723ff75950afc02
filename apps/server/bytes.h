/* A growing run of bytes. Zero-initialise it. A failed allocation sticks, to be checked once. */
#ifndef WEIR_SERVER_BYTES_H
#define WEIR_SERVER_BYTES_H

#include <jansson.h>
#include <stdbool.h>

#define SERVER_PRINTF(index) __attribute__((format(printf, index, (index) + 1)))
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

typedef struct {
    char *data; /* NULL, or followed by a NUL */
    size_t length, capacity;
    bool failed;
} byte_run;

void bytes_add(byte_run *run, const void *data, size_t length);
void bytes_printf(byte_run *run, const char *format, ...) SERVER_PRINTF(2);
/* Takes over `value`. NULL counts as a failed allocation. */
void bytes_add_json(byte_run *run, json_t *value);
void bytes_free(byte_run *run);

/* A new JSON string, or NULL. */
json_t *bytes_string(const byte_run *run);
/* The same for a message or a name. If it is not UTF-8, all but ASCII becomes '?'. */
json_t *lenient_string(const char *text);

#endif
