/* Linked around the program's calls, to give `weir doctor` the faults that $FAULTS lists. */
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "weir.h"

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names */
#define WRAPPED(name) __typeof__(name) __real_##name, __wrap_##name
WRAPPED(open);
WRAPPED(pread);
WRAPPED(madvise);
WRAPPED(weir_model_open);
WRAPPED(weir_feed);

enum { VOCAB_SIZE = 256 };

static bool has(const char *fault)
{
    const char *chosen = getenv("FAULTS");
    return chosen && strstr(chosen, fault);
}

int __wrap_open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    const int mode = flags & O_CREAT ? va_arg(rest, int) : 0;
    va_end(rest);
    errno = flags & O_DIRECT && has("buffered") ? EINVAL
            : flags & O_CREAT && has("full")    ? ENOSPC
                                                : 0;
    return errno ? -1 : __real_open(path, flags, mode);
}

ssize_t __wrap_pread(int file, void *into, size_t bytes, off_t offset)
{
    const ssize_t n = __real_pread(file, into, bytes, offset);
    if (n > 1 << 20 && has("rot")) ((char *)into)[n / 2] ^= 1;
    return n;
}

int __wrap_madvise(void *start, size_t bytes, int advice)
{
    return advice == MADV_DONTNEED && has("hoard") ? 0 : __real_madvise(start, bytes, advice);
}

/* Of the model that was opened last. */
static weir_options opened;

weir_status __wrap_weir_model_open(const char *path, const weir_options *options,
                                   weir_model **model, weir_error *err)
{
    static char ballast[64 << 20];
    for (size_t i = 0; has("leak") && i < sizeof ballast; i += 4096)
        ((volatile char *)ballast)[i] = 1;
    opened = *options;
    return __real_weir_model_open(path, options, model, err);
}

static void spoil_logits(void *user, size_t position, const float *logits)
{
    const weir_feed_options *asked = user;
    const bool is_simd = !opened.kernels && !opened.gpu_driver;
    float spoilt[VOCAB_SIZE];
    memcpy(spoilt, logits, sizeof spoilt);
    for (size_t i = 0; position == 70 && i < VOCAB_SIZE; i++) {
        if (has("float") && is_simd && opened.exact) spoilt[i] *= 1.001f;
        if (has("int8") && is_simd && !opened.exact && i % 8 == 0) spoilt[i] = 0;
        if (has("nan") && is_simd && !i) spoilt[i] = NAN;
        if (has("race") && opened.n_threads > 1 && !i) spoilt[i] = nextafterf(spoilt[i], INFINITY);
        if (has("gpu") && opened.gpu_driver) spoilt[i] *= 1.001f;
    }
    asked->on_logits(asked->user, position, spoilt);
}

weir_status __wrap_weir_feed(weir_context *context, const int32_t *ids, size_t n_ids,
                             const weir_feed_options *options, weir_error *err)
{
    weir_feed_options asked = *options, spoiling = *options;
    spoiling.on_logits = spoil_logits;
    spoiling.user = &asked;
    return __real_weir_feed(context, ids, n_ids, &spoiling, err);
}
/* NOLINTEND(bugprone-reserved-identifier) */
