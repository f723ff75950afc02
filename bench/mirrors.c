/* Times decoding from simulated drives. Usage: mirrors MODEL */
#include "drives.h"
#include "generate/feed.h"

#define FULL_RATE 400e6 /* bytes a second */

enum { N_PASSES = 3, N_TOKENS = 12 };

/* Seconds to decode, with a mirror of this share of the full rate, or none for 0. */
static double decode(const char *path, double mirror_share)
{
    drives d;
    drives_init(&d, FULL_RATE, FULL_RATE * mirror_share);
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
