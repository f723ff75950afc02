#include "load.h"

#include "messages.h"
#include "progress.h"
#include "values.h"

const cli_flag model_flags[] = {
    {"--budget", "SIZE", parse_size, ARG(budget), "the process's peak memory, such as 8G"},
    {"--cache", "SIZE", parse_size, ARG(cache), "the expert cache alone"},
    {"--ctx", "N", parse_count, ARG(context_size), "most positions in the context"},
    {"--threads", "N", parse_count, ARG(threads), "threads (default: physical cores)"},
    {"--cpus", "LIST", parse_cpus, ARG(cpus), "CPUs to run on, such as 0-3,8"},
    {"--kernels", "NAME", parse_text, ARG(kernels), "such as scalar (default: the CPU's best)"},
    {"--no-lookahead", NULL, parse_switch, ARG(no_lookahead), "read experts only when chosen"},
    {"--exact", NULL, parse_switch, ARG(exact), "float32 activations, to compare with a reference"},
    /* Accepted so that WASTE's command lines carry over. Checksums are always verified. */
    {"--verify", NULL, parse_ignored, 0, NULL},
    {"--learn", NULL, parse_ignored, 0, NULL},
    {0},
};

weir_options model_options(const cli_args *args)
{
    return (weir_options){
        .size = sizeof(weir_options),
        .n_threads = args->threads,
        .budget_bytes = args->budget,
        .cache_bytes = args->cache,
        .context_size = args->context_size,
        .exact = args->exact,
        .no_lookahead = args->no_lookahead,
        .n_cpus = args->cpus.count,
        .cpus = args->cpus.items,
        .kernels = args->kernels,
        .log = notice_log,
    };
}

weir_status model_load(const char *path, weir_options options, const cli_args *args,
                       loaded_model *loaded, weir_error *err)
{
    *loaded = (loaded_model){.info = {.size = sizeof loaded->info}};
    progress_bar bar;
    options.progress = progress_start(&bar, "loading", PROGRESS_BYTES, args);
    const weir_status status = weir_model_open(path, &options, &loaded->model, err);
    progress_end(&bar);
    if (status) return status;
    weir_model_info(loaded->model, &loaded->info);
    return weir_context_new(loaded->model, &loaded->context, err);
}

void model_unload(loaded_model *loaded)
{
    weir_context_free(loaded->context);
    weir_model_close(loaded->model);
}

weir_stats model_stats(const loaded_model *loaded, const weir_stats *since)
{
    weir_stats stats = {.size = sizeof stats};
    weir_model_stats(loaded->model, &stats);
    if (!since) return stats;
    stats.n_rows -= since->n_rows;
    stats.read_bytes -= since->read_bytes;
    stats.cache_hits -= since->cache_hits;
    stats.cache_misses -= since->cache_misses;
    return stats;
}

double hit_rate(const weir_stats *stats)
{
    const uint64_t asked = stats->cache_hits + stats->cache_misses;
    return asked ? (double)stats->cache_hits / (double)asked : 1;
}
