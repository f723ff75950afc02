#include "jinja/machine.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/numbers.h"

/* The address sanitizer sees only what has a chunk of its own. */
#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define CHUNK_BYTES 0
#endif
#endif
#ifndef CHUNK_BYTES
#define CHUNK_BYTES 8192
#endif

struct jinja_chunk {
    jinja_chunk *older;
    uint64_t start, capacity; /* its first position on the heap, and its bytes */
    char bytes[];
};

weir_status weir_jinja_try(jinja *j, void (*body)(jinja *j, void *user), void *user)
{
    j->text.quota = j->origins.quota = j->scratch.quota = j->quota;
    if (!setjmp(j->escape)) body(j, user);
    weir_buffer_free(&j->scratch);
    return j->status;
}

void weir_jinja_stop(jinja *j, weir_status status, const char *format, ...)
{
    char message[sizeof j->err->message];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    j->status = weir_fail(j->err, status, "%s", message);
    if (j->line && status != WEIR_E_MEMORY) weir_error_prefix(j->err, "line %u", j->line);
    longjmp(j->escape, 1);
}

void weir_jinja_check(jinja *j, const weir_buffer *buffer)
{
    if (buffer->failed) weir_jinja_stop(j, WEIR_E_MEMORY, "out of memory");
}

weir_buffer *weir_jinja_scratch(jinja *j)
{
    weir_buffer_truncate(&j->scratch, 0);
    return &j->scratch;
}

static void add_chunk(jinja *j, uint64_t capacity)
{
    const uint64_t bytes = sizeof(jinja_chunk) + capacity;
    const bool fits = weir_quota_take(j->quota, bytes);
    jinja_chunk *chunk = fits ? malloc(bytes) : NULL;
    if (fits && !chunk) j->quota->held -= bytes;
    if (!chunk) weir_jinja_stop(j, WEIR_E_MEMORY, "out of memory");
    *chunk = (jinja_chunk){j->chunks, j->top, capacity};
    j->chunks = chunk;
}

void *weir_jinja_allocate(jinja *j, uint64_t count, size_t item_bytes)
{
    const uint64_t asked = WEIR_MIN(weir_saturating_mul(count, item_bytes), UINT64_MAX / 4);
    const uint64_t bytes = weir_round_up(WEIR_MAX(asked, 1), sizeof(uint64_t));
    if (!j->chunks || j->top + bytes > j->chunks->start + j->chunks->capacity)
        add_chunk(j, bytes > CHUNK_BYTES ? bytes : CHUNK_BYTES);
    jinja_spend_bytes(j, bytes);
    char *room = j->chunks->bytes + (j->top - j->chunks->start);
    j->top += bytes;
    return memset(room, 0, bytes);
}

void weir_jinja_release(jinja *j, uint64_t position)
{
    while (j->chunks && j->chunks->start >= position) {
        jinja_chunk *chunk = j->chunks;
        j->chunks = chunk->older;
        j->quota->held -= sizeof *chunk + chunk->capacity;
        free(chunk);
    }
    j->top = position;
}

void weir_jinja_free_chunks(jinja_chunk *chunks)
{
    for (jinja_chunk *older; chunks; chunks = older) {
        older = chunks->older;
        free(chunks);
    }
}
