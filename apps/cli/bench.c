/* `weir bench`: times random ids, and states the limits that this machine sets. */
#include <math.h>
#include <stdlib.h>

#include "cluster.h"
#include "commands.h"
#include "common/clock.h"
#include "common/messages.h"
#include "gpu.h"
#include "load.h"
#include "progress.h"
#include "results.h"
#include "values.h"

#define DEFAULT_PREFILL 128
#define DEFAULT_DECODE 32

static const cli_flag bench_flags[] = {
    {"--prefill", "N", parse_optional_count, ARG(prefill), "tokens fed together (default 128)"},
    {"--decode", "N", parse_optional_count, ARG(decode), "tokens fed one by one (default 32)"},
    {"--depth", "N", parse_optional_count, ARG(depth), "positions already in the context (0)"},
    {"--warm", NULL, parse_switch, ARG(warm), "time a second pass over the same ids"},
    {"--seed", "N", parse_seed, ARG(seed), "chooses the ids (default 0)"},
    {0},
};

typedef struct {
    size_t n_tokens;
    double seconds;
    weir_stats stats; /* of this phase alone */
} phase;

typedef struct {
    loaded_model loaded;
    int32_t *ids;  /* the prefill's, then the decode's */
    float *logits; /* [vocab] */
    size_t depth;
    phase prefill, decode;
    weir_rates rates;
    progress_bar bar;
    weir_progress progress;
} benchmark;

static weir_status draw_ids(benchmark *b, uint64_t state, weir_error *err)
{
    const uint32_t vocab_size = b->loaded.info.vocab_size;
    const size_t n_ids = b->prefill.n_tokens + b->decode.n_tokens;
    if (b->loaded.info.max_positions && b->depth + n_ids > b->loaded.info.max_positions)
        return fail_usage(
            err, "--depth, --prefill and --decode add up to more than the model's %u positions",
            b->loaded.info.max_positions);
    b->ids = calloc(n_ids, sizeof *b->ids);
    b->logits = calloc(vocab_size, sizeof *b->logits);
    if (!b->ids || !b->logits) return fail_memory(err);
    for (size_t i = 0; i < n_ids;
         i++) { /* Knuth's MMIX generator; its high bits are the good ones */
        state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
        b->ids[i] = (int32_t)((state >> 32) * vocab_size >> 32);
    }
    return WEIR_OK;
}

/* Feeds the phase's tokens, `step` to a call. Each call computes its last logits, as a reply's do.
 */
static weir_status time_phase(benchmark *b, phase *p, size_t step, weir_error *err)
{
    const weir_feed_options options = {
        .size = sizeof options, .last_logits = b->logits, .progress = b->progress};
    const int32_t *ids = b->ids + (weir_context_length(b->loaded.context) - b->depth);
    const weir_stats before = model_stats(&b->loaded, NULL);
    const double started = seconds_now();
    for (size_t at = 0; at < p->n_tokens; at += step) {
        const weir_status status = weir_feed(b->loaded.context, ids + at, step, &options, err);
        if (status) return status;
        b->bar.base += step;
    }
    p->seconds = seconds_now() - started;
    p->stats = model_stats(&b->loaded, &before);
    return WEIR_OK;
}

static weir_status time_passes(benchmark *b, const cli_args *args, weir_error *err)
{
    const size_t n_passes = args->warm ? 2 : 1;
    b->progress = progress_start(&b->bar, "timing", PROGRESS_TOKENS, args);
    b->bar.whole = n_passes * (b->prefill.n_tokens + b->decode.n_tokens);
    weir_status status = WEIR_OK;
    for (size_t pass = 0; !status && pass < n_passes; pass++) {
        status = weir_context_fill(b->loaded.context, b->depth, err);
        if (!status) status = time_phase(b, &b->prefill, b->prefill.n_tokens, err);
        if (!status) status = time_phase(b, &b->decode, 1, err);
    }
    progress_end(&b->bar);
    return status;
}

static double tokens_per_second(const phase *p, double seconds)
{
    return p->n_tokens ? (double)p->n_tokens / seconds : 0;
}

static double disk_seconds(const benchmark *b, const phase *p)
{
    return p->stats.read_bytes ? (double)p->stats.read_bytes / b->rates.disk_bytes : 0;
}

/* What crossed the bus, for each of `n` tokens or prompts. */
static void print_traffic(results *out, const char *const keys[4], const weir_stats *stats,
                          double n)
{
    result_real(out, keys[0], "  submissions to the GPU", (double)stats->gpu_submissions / n);
    result_real(out, keys[1], "  round trips", (double)stats->gpu_round_trips / n);
    result_bytes(out, keys[2], "  sent to it", (uint64_t)((double)stats->gpu_sent_bytes / n));
    result_bytes(out, keys[3], "  fetched from it",
                 (uint64_t)((double)stats->gpu_fetched_bytes / n));
}

/* To read a token's weights and cache once, from the memory that each lies in. */
static double memory_seconds(const benchmark *b, const weir_plan *plan, uint64_t kv_bytes)
{
    const uint64_t all = plan->token_trunk_bytes + plan->token_expert_bytes + kv_bytes;
    const double experts = fmin(1, (double)b->decode.stats.gpu_expert_bytes /
                                       fmax(1, (double)b->loaded.info.expert_bytes));
    const double there = fmin((double)plan->gpu_trunk_bytes, (double)plan->token_trunk_bytes) +
                         experts * (double)plan->token_expert_bytes +
                         (plan->gpu_state_bytes ? (double)kv_bytes : 0);
    if (!b->rates.gpu_memory_bytes) return (double)all / b->rates.ram_bytes;
    return there / b->rates.gpu_memory_bytes + ((double)all - there) / b->rates.ram_bytes;
}

static void print_prefill(const benchmark *b, const weir_plan *plan, results *out)
{
    const phase *p = &b->prefill;
    const weir_info *info = &b->loaded.info;
    /* Only the last position goes through the head. */
    const uint64_t head = (uint64_t)info->vocab_size * info->width;
    const uint64_t each_token = info->n_active_weights - head;
    const double multiply_adds = (double)each_token * (double)p->n_tokens + (double)head +
                                 (double)p->stats.attention_multiply_adds;
    const double compute = multiply_adds / b->rates.int8_multiply_adds / fmax(1, plan->n_ranks),
                 disk = disk_seconds(b, p);
    result_count(out, "prefill_tokens", "Prefill, tokens", p->n_tokens);
    result_real(out, "prefill_tok_s", "  tok/s", tokens_per_second(p, p->seconds));
    result_real(out, "prefill_limit_tok_s",
                *plan->gpu ? "  limit of the CPU, tok/s" : "  limit, tok/s",
                tokens_per_second(p, fmax(compute, disk)));
    result_text(out, "prefill_limit", "  nearest limit", disk > compute ? "disk" : "compute");
    result_bytes(out, "prefill_read_bytes", "  read", p->stats.read_bytes);
    result_count(out, "multiply_adds_per_token", NULL, each_token);
    result_count(out, "attention_multiply_adds", NULL, p->stats.attention_multiply_adds);
    static const char *const keys[] = {"prefill_gpu_submissions", "prefill_gpu_round_trips",
                                       "prefill_gpu_sent_bytes", "prefill_gpu_fetched_bytes"};
    if (*plan->gpu) print_traffic(out, keys, &p->stats, 1);
    if (!plan->n_ranks) return;
    result_count(out, "prefill_collectives", "  collectives", p->stats.n_collectives);
    result_bytes(out, "prefill_link_bytes", "  over the link", p->stats.link_bytes);
}

static void print_decode(const benchmark *b, const weir_plan *plan, results *out)
{
    const phase *p = &b->decode;
    const double n = fmax(1, (double)p->n_tokens), disk = disk_seconds(b, p) / n;
    const uint64_t token_bytes = plan->token_trunk_bytes + plan->token_expert_bytes;
    const uint64_t kv_bytes = (uint64_t)((double)p->stats.kv_bytes / n);
    const double memory = memory_seconds(b, plan, kv_bytes);
    result_count(out, "decode_tokens", "Decode, tokens", p->n_tokens);
    result_real(out, "decode_tok_s", "  tok/s", tokens_per_second(p, p->seconds));
    result_real(out, "limit_tok_s", "  limit, tok/s", 1 / fmax(disk, memory));
    result_text(out, "limit", "  nearest limit", disk > memory ? "disk" : "memory");
    result_bytes(out, "bytes_per_token", "  weights of each token", token_bytes);
    result_bytes(out, "kv_bytes_per_token", "  KV cache of each token", kv_bytes);
    result_bytes(out, "read_bytes_per_token", "  read for each token",
                 (uint64_t)((double)p->stats.read_bytes / n));
    result_real(out, "cache_hit_rate", "  cache hit rate", hit_rate(&p->stats));
    static const char *const keys[] = {"gpu_submissions_per_token", "gpu_round_trips_per_token",
                                       "gpu_sent_bytes_per_token", "gpu_fetched_bytes_per_token"};
    if (*plan->gpu) print_traffic(out, keys, &p->stats, n);
    if (!plan->n_ranks) return;
    result_real(out, "collectives_per_token", "  collectives for each token",
                (double)p->stats.n_collectives / n);
    result_bytes(out, "link_bytes_per_token", "  over the link for each token",
                 (uint64_t)((double)p->stats.link_bytes / n));
}

static void print_results(const benchmark *b, bool json)
{
    weir_plan plan = {.size = sizeof plan};
    weir_model_plan(b->loaded.model, &plan);
    results out = {.json = json};
    result_count(&out, "depth", b->depth ? "Depth, positions" : NULL, b->depth);
    print_prefill(b, &plan, &out);
    print_decode(b, &plan, &out);
    result_bytes(&out, "disk_bytes_per_s", "Disk, per second", (uint64_t)b->rates.disk_bytes);
    result_bytes(&out, "ram_bytes_per_s", "RAM, per second", (uint64_t)b->rates.ram_bytes);
    result_real(&out, "int8_multiply_adds_per_s", "Int8 multiply-adds, per second",
                b->rates.int8_multiply_adds);
    result_bytes(&out, "cache_bytes", "Expert cache", plan.cache_bytes);
    result_count(&out, "threads", "Threads", plan.n_threads);
    result_text(&out, "kernels", "Kernels", plan.kernels);
    show_cluster_plan(&out, &plan);
    show_gpu_plan(&out, &plan);
    if (*plan.gpu) {
        result_bytes(&out, "gpu_memory_bytes_per_s", "  its memory, per second",
                     (uint64_t)b->rates.gpu_memory_bytes);
        result_truth(&out, "gpu_lost", "  failed while it was timed", b->decode.stats.gpu_lost);
    }
    results_end(&out);
}

static weir_status bench(const cli_args *args, weir_error *err)
{
    benchmark b = {
        .depth = args->depth.value,
        .prefill = {.n_tokens = args->prefill.given ? args->prefill.value : DEFAULT_PREFILL},
        .decode = {.n_tokens = args->decode.given ? args->decode.value : DEFAULT_DECODE},
        .rates = {.size = sizeof b.rates},
    };
    if (!b.prefill.n_tokens && !b.decode.n_tokens)
        return fail_usage(err, "--prefill and --decode are both 0, which leaves nothing to time");
    weir_options options = prompt_options(args, b.depth + b.prefill.n_tokens + b.decode.n_tokens);
    options.no_speculation = 1;
    weir_status status = model_load(args_operand(args, 0), options, args, &b.loaded, err);
    if (!status) status = draw_ids(&b, args->seed.value, err);
    if (!status) status = time_passes(&b, args, err);
    weir_context_free(b.loaded.context); /* the probe needs its room */
    b.loaded.context = NULL;
    if (!status) status = weir_model_measure(b.loaded.model, &b.rates, err);
    if (!status) print_results(&b, args->json);
    free(b.ids);
    free(b.logits);
    model_unload(&b.loaded);
    return status;
}

const cli_command bench_command = {
    .name = "bench",
    .operands = "MODEL",
    .min_operands = 1,
    .max_operands = 1,
    .model = MODEL_LOCAL,
    .summary = "Time prefill and decode, beside this machine's limits",
    .example = "weir bench granite.weir --cache 200M --decode 64",
    .flags = {bench_flags, result_flags, model_flags},
    .run = bench,
};
