#include "load.h"

#include <stdlib.h>

#include "common/folders.h"
#include "common/messages.h"
#include "common/system.h"
#include "gpu.h"
#include "progress.h"
#include "values.h"

const cli_flag model_flags[] = {
    {"--budget", "SIZE", parse_size, ARG(budget), "the process's peak memory, such as 8G"},
    {"--cache", "SIZE", parse_size, ARG(cache), "the expert cache alone"},
    {"--ctx", "N", parse_count, ARG(context_size), "most positions in the context"},
    {"--threads", "N", parse_count, ARG(threads), "threads (default: physical cores)"},
    {"--cpus", "LIST", parse_cpus, ARG(cpus), "CPUs to run on, such as 0-3,8"},
    {"--kernels", "NAME", parse_text, ARG(kernels), "such as scalar (default: the CPU's best)"},
    {"--gpu", "auto|off|NAME", parse_gpu, ARG(gpu), "a GPU, by part of its name (default off)"},
    {"--gpu-memory", "SIZE", parse_size, ARG(gpu_memory), "the most of its memory to use"},
    {"--mirror", "DIR", parse_paths, ARG(mirrors), "a copy on another drive; repeatable"},
    {"--active-experts", "N", parse_count, ARG(active_experts), "lossy: fewer experts a token"},
    {"--trunk", "4|8|exact", parse_trunk, ARG(trunk), "bits of an unconverted model's trunk (4)"},
    {"--kv-cache", "8|16|32", parse_kv_bits, ARG(kv_bits), "bits of the KV cache (default 8)"},
    {"--no-lookahead", NULL, parse_switch, ARG(no_lookahead), "read experts only when chosen"},
    {"--exact", NULL, parse_switch, ARG(exact), "float32 activations, to compare with a reference"},
    /* Accepted so that WASTE's command lines carry over. Checksums are always verified. */
    {"--verify", NULL, parse_ignored, 0, NULL},
    {"--learn", NULL, parse_ignored, 0, NULL},
    {0},
};

const cli_flag machine_flags[] = {
    {"--budget", "SIZE", parse_size, ARG(budget),
     "peak memory to convert and run with, such as 8G"},
    {"--threads", "N", parse_count, ARG(threads), "threads to run it with"},
    {0},
};

weir_options model_options(const cli_args *args)
{
    raise_file_limit();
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
        .gpu_driver = args->gpu.driver,
        .gpu = args->gpu.name,
        .gpu_bytes = args->gpu_memory,
        .log = notice_log,
        .mirrors = args->mirrors.items,
        .n_mirrors = args->mirrors.count,
        .active_experts = args->active_experts,
        .trunk = args->trunk,
        .kv_bits = args->kv_bits,
        .draft = args->draft,
        .no_speculation = args->no_speculation,
        .cluster = args->cluster,
    };
}

weir_options prompt_options(const cli_args *args, size_t n_positions)
{
    weir_options options = model_options(args);
    options.prompt_tokens = n_positions < UINT32_MAX ? (uint32_t)n_positions : UINT32_MAX;
    return options;
}

/* A small model leaves a large budget unused. */
bool plan_fits_memory(const cli_args *args, const weir_plan *plan)
{
    return plan->fits && (args->budget <= plan->usable_bytes ||
                          plan->resident_bytes + plan->cache_bytes <= plan->usable_bytes);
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

weir_status model_load_to_reply(const cli_args *args, size_t n_positions, loaded_model *loaded,
                                weir_error *err)
{
    weir_options options = prompt_options(args, n_positions);
    char *folder = args->no_learn ? NULL : usage_folder();
    options.usage_folder = folder;
    const weir_status status = model_load(args_operand(args, 0), options, args, loaded, err);
    free(folder);
    return status;
}

weir_status model_keep_prefixes(loaded_model *loaded, const cli_args *args, const char *folder,
                                weir_error *err)
{
    const weir_prefix_options options = {
        .size = sizeof options, .folder = folder, .folder_bytes = args->prefix_dir_size};
    return weir_prefixes_new(loaded->model, &options, &loaded->prefixes, err);
}

void model_unload(loaded_model *loaded)
{
    weir_prefixes_free(loaded->prefixes);
    weir_context_free(loaded->context);
    weir_model_close(loaded->model);
}

weir_status suggest_context(const loaded_model *loaded, const cli_args *args, weir_status status,
                            size_t n_positions, weir_error *err)
{
    if (status != WEIR_E_CONTEXT_FULL || n_positions > loaded->info.max_positions) return status;
    return fail(err, status, "%s (%s)", err->message,
                args->context_size ? "raise --ctx" : "--ctx N sets aside room for N positions");
}

weir_stats model_stats(const loaded_model *loaded, const weir_stats *since)
{
    weir_stats stats = {.size = sizeof stats};
    weir_model_stats(loaded->model, &stats);
    if (!since) return stats;
    stats.n_rows -= since->n_rows;
    stats.read_bytes -= since->read_bytes;
    stats.kv_bytes -= since->kv_bytes;
    stats.attention_multiply_adds -= since->attention_multiply_adds;
    stats.gpu_submissions -= since->gpu_submissions;
    stats.gpu_round_trips -= since->gpu_round_trips;
    stats.gpu_sent_bytes -= since->gpu_sent_bytes;
    stats.gpu_fetched_bytes -= since->gpu_fetched_bytes;
    stats.n_collectives -= since->n_collectives;
    stats.link_bytes -= since->link_bytes;
    stats.n_drafted -= since->n_drafted;
    stats.n_accepted -= since->n_accepted;
    stats.cache_hits -= since->cache_hits;
    stats.cache_misses -= since->cache_misses;
    return stats;
}

double hit_rate(const weir_stats *stats)
{
    const uint64_t asked = stats->cache_hits + stats->cache_misses;
    return asked ? (double)stats->cache_hits / (double)asked : 1;
}
