/* Times decoding from simulated drives: the model's real files behind an I/O seam that serves each
 * drive's reads in turn, at a set rate well under the real drive's. Usage: mirrors MODEL */
#include <time.h>

#include "generate/feed.h"
#include "parts.h"

#define MIRROR "simulated-mirror:"
#define FULL_RATE 400e6 /* bytes a second */

enum { N_PASSES = 3, N_TOKENS = 12, ON_MIRROR = 1 << 20 /* added to a mirror's file handles */ };

typedef struct {
    weir_io io;
    pthread_mutex_t lock;
    double rates[2], free_at[2];
} drives;

static int open_file(const weir_io *io, const char *path, weir_open_mode mode, int *file)
{
    const bool mirrored = strncmp(path, MIRROR, strlen(MIRROR)) == 0;
    const int code = weir_io_system.open(io, path + (mirrored ? strlen(MIRROR) : 0), mode, file);
    if (!code && mirrored) *file += ON_MIRROR;
    return code;
}

static void close_file(const weir_io *io, int file) { weir_io_system.close(io, file % ON_MIRROR); }

static int size_file(const weir_io *io, int file, uint64_t *bytes)
{
    return weir_io_system.size(io, file % ON_MIRROR, bytes);
}

static int read_file(const weir_io *io, int file, uint64_t offset, void *into, size_t bytes,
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

/* Seconds to decode, with a mirror of this share of the full rate, or none for 0. */
static double decode(const char *path, double mirror_share)
{
    drives d = {
        weir_io_system, PTHREAD_MUTEX_INITIALIZER, {FULL_RATE, FULL_RATE * mirror_share}, {0}};
    d.io.open = open_file;
    d.io.close = close_file;
    d.io.size = size_file;
    d.io.read = read_file;
    char folder[4096];
    snprintf(folder, sizeof folder, MIRROR "%s", path);
    const weir_options options = {.cache_bytes = 128 * WEIR_MIB,
                                  .mirrors = &(const char *){folder},
                                  .n_mirrors = mirror_share > 0};
    weir_model *model;
    weir_context *context;
    MUST(weir_model_load(&d.io, path, &options, &model, &err));
    MUST(weir_context_new(model, &context, &err));
    const double start = weir_seconds();
    for (int32_t id = 0; id < N_TOKENS; id++) MUST(weir_feed(context, &id, 1, NULL, &err));
    const double seconds = weir_seconds() - start;
    weir_context_free(context);
    weir_model_close(model);
    return seconds;
}

int main(int argc, char **argv)
{
    static const double shares[] = {1, 0.5, 0.2, 0.1, 0.02};
    if (argc != 2) die("usage: mirrors MODEL");
    double gains[WEIR_COUNT(shares)][N_PASSES];
    for (int pass = 0; pass < N_PASSES; pass++) {
        const double alone = decode(argv[1], 0);
        for (size_t s = 0; s < WEIR_COUNT(shares); s++)
            gains[s][pass] = alone / decode(argv[1], shares[s]);
    }
    puts("| Second drive's rate | Decode, times one drive's |\n| --- | --- |");
    for (size_t s = 0; s < WEIR_COUNT(shares); s++) {
        printf("| %.0f%% |", 100 * shares[s]);
        print_spread(gains[s], N_PASSES);
        puts("");
    }
    return 0;
}
