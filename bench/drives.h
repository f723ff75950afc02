/* Simulated drives: a model's real files behind an I/O seam that serves each drive's reads in turn,
 * at a set rate well under the real drive's. A path that starts with MIRROR is on the second. */
#ifndef WEIR_BENCH_DRIVES_H
#define WEIR_BENCH_DRIVES_H

#include <pthread.h>
#include <time.h>

#include "parts.h"

#define MIRROR "simulated-mirror:"

enum { ON_MIRROR = 1 << 20 /* added to a mirror's file handles */ };

typedef struct {
    weir_io io;
    pthread_mutex_t lock;
    double rates[2], free_at[2];
} drives;

static inline int open_file(const weir_io *io, const char *path, weir_open_mode mode, int *file)
{
    const bool mirrored = strncmp(path, MIRROR, strlen(MIRROR)) == 0;
    const int code = weir_io_system.open(io, path + (mirrored ? strlen(MIRROR) : 0), mode, file);
    if (!code && mirrored) *file += ON_MIRROR;
    return code;
}

static inline void close_file(const weir_io *io, int file)
{
    weir_io_system.close(io, file % ON_MIRROR);
}

static inline int size_file(const weir_io *io, int file, uint64_t *bytes)
{
    return weir_io_system.size(io, file % ON_MIRROR, bytes);
}

static inline int read_file(const weir_io *io, int file, uint64_t offset, void *into, size_t bytes,
                            size_t *moved)
{
    drives *d = (drives *)io;
    const int drive = file / ON_MIRROR;
    const double now = weir_seconds();
    pthread_mutex_lock(&d->lock);
    const double end = d->free_at[drive] =
        WEIR_MAX(d->free_at[drive], now) + (double)bytes / d->rates[drive];
    pthread_mutex_unlock(&d->lock);
    const int code = weir_io_system.read(io, file % ON_MIRROR, offset, into, bytes, moved);
    const long nanoseconds = (long)((end - weir_seconds()) * 1e9);
    if (nanoseconds > 0)
        nanosleep(&(struct timespec){nanoseconds / 1000000000, nanoseconds % 1000000000}, NULL);
    return code;
}

/* Rates are bytes a second. */
static inline void drives_init(drives *d, double first_rate, double second_rate)
{
    *d = (drives){weir_io_system, PTHREAD_MUTEX_INITIALIZER, {first_rate, second_rate}, {0}};
    d->io.open = open_file;
    d->io.close = close_file;
    d->io.size = size_file;
    d->io.read = read_file;
}

#endif
