#include "doctor.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "common/interrupt.h"
#include "common/messages.h"
#include "common/module.h"
#include "common/resident.h"
#include "load.h"
#include "shapes.h"

enum { VOCAB_SIZE = 256, N_PROMPT = 68, N_POSITIONS = 72 };
#define MIB ((uint64_t)1 << 20)
#define CACHE_BYTES (48 * MIB)

/* How far logits may lie from the reference's, as a share of their size. The order of float sums
 * moves them by about 1e-6. With int8 activations that can also flip a rounding, which gives 1e-2.
 */
#define FLOAT_TOLERANCE 1e-4
#define INT8_TOLERANCE 0.1

#define JSON(...) #__VA_ARGS__

typedef struct {
    const char *name, *config;
} specimen;

/* clang-format off */
/* Between them, both kinds of KV cache and recurrent state. Every expert is active, so that no
 * rounding can change a route. */
static const specimen small_models[] = {
    {"k3", JSON({"model_type": "kimi_k3", "text_config": {"vocab_size": 256, "hidden_size": 256,
        "max_position_embeddings": 128, "num_hidden_layers": 2, "first_k_dense_replace": 1,
        "intermediate_size": 320, "attn_res_block_size": 2, "linear_attn_config": {
        "kda_layers": [1], "num_heads": 2, "head_dim": 64, "short_conv_kernel_size": 4},
        "num_attention_heads": 4, "mla_use_nope": true, "kv_lora_rank": 64, "qk_nope_head_dim": 32,
        "qk_rope_head_dim": 16, "v_head_dim": 32, "num_experts": 4, "num_experts_per_token": 4,
        "num_shared_experts": 1, "moe_intermediate_size": 96}})},
    {"granite", JSON({"model_type": "granitemoe", "vocab_size": 256, "hidden_size": 256,
        "max_position_embeddings": 128, "num_hidden_layers": 2, "num_attention_heads": 4,
        "num_key_value_heads": 2, "attention_multiplier": 0.125, "num_local_experts": 4,
        "num_experts_per_tok": 4, "intermediate_size": 96})},
};

/* About 145 MiB of experts, three times the cache that it gets. */
static const specimen large_model =
    {"large", JSON({"model_type": "granitemoe", "vocab_size": 256, "hidden_size": 1024,
        "max_position_embeddings": 128, "num_hidden_layers": 2, "num_attention_heads": 8,
        "num_key_value_heads": 2, "num_local_experts": 64, "num_experts_per_tok": 1,
        "intermediate_size": 1024})};
/* clang-format on */

/* One model, open, and what was seen of it. */
typedef struct {
    loaded_model loaded;
    weir_plan plan;
    float logits[N_POSITIONS][VOCAB_SIZE];
    uint64_t peak_bytes;
    atomic_bool has_notice;
    weir_error notice; /* the first */
} trial;

#define conclude(found, as, ...)                                                                   \
    ((found)->grade = (as), fail(&(found)->detail, WEIR_OK, __VA_ARGS__))

static void keep_notice(void *user, const char *text)
{
    trial *t = user;
    if (!atomic_exchange(&t->has_notice, true)) error_set(&t->notice, WEIR_OK, "%s", text);
}

static int watch(void *user, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    trial *t = user;
    const uint64_t bytes = resident_bytes();
    if (bytes > t->peak_bytes) t->peak_bytes = bytes;
    return interrupted();
}

static void keep_logits(void *user, size_t position, const float *logits)
{
    trial *t = user;
    memcpy(t->logits[position], logits, sizeof t->logits[position]);
}

static weir_status write_model(const specimen *model, const char *path, weir_error *err)
{
    if (folder_holds(path, "manifest.json")) return WEIR_OK;
    const weir_convert_options options = {.size = sizeof options, .n_jobs = 1};
    path_text config = {0};
    weir_status status = shape_write(model->config, &config, err);
    if (!status) status = weir_synth(path_in(config.text, "config.json").text, path, &options, err);
    remove_scratch_folder(&config);
    return status;
}

/* A prompt, `batch` tokens at a time, and then single tokens. Unload the model whatever the result.
 */
static weir_status run_trial(trial *t, const specimen *model, const char *scratch,
                             weir_options options, uint32_t batch, weir_error *err)
{
    *t = (trial){.plan = {.size = sizeof t->plan}};
    const path_text path = path_in(scratch, model->name);
    options.log = (weir_log){keep_notice, t};
    weir_status status = write_model(model, path.text, err);
    if (!status)
        status = model_load(path.text, options, &(cli_args){.quiet = true}, &t->loaded, err);
    if (status) return status;
    weir_model_plan(t->loaded.model, &t->plan);

    int32_t ids[N_POSITIONS];
    for (int32_t i = 0; i < N_POSITIONS; i++) ids[i] = i * 37 % VOCAB_SIZE;
    weir_feed_options feed = {.size = sizeof feed,
                              .batch = batch,
                              .on_logits = keep_logits,
                              .user = t,
                              .progress = {watch, t}};
    if ((status = weir_feed(t->loaded.context, ids, N_PROMPT, &feed, err))) return status;
    feed.batch = 1;
    return weir_feed(t->loaded.context, ids + N_PROMPT, N_POSITIONS - N_PROMPT, &feed, err);
}

static weir_status run_and_close(trial *t, const specimen *model, const char *scratch,
                                 weir_options options, uint32_t batch, weir_error *err)
{
    const weir_status status = run_trial(t, model, scratch, options, batch, err);
    if (!status && model_stats(&t->loaded, NULL).gpu_lost) *t->plan.gpu = '\0';
    model_unload(&t->loaded);
    return status;
}

/* Of the position that differs most; infinite if a logit is not finite. */
static double distance(const trial *got, const trial *want)
{
    double most = 0;
    for (size_t p = 0; p < N_POSITIONS; p++) {
        double error = 0, size = 0;
        for (size_t i = 0; i < VOCAB_SIZE; i++) {
            const double wanted = want->logits[p][i], off = got->logits[p][i] - wanted;
            error += off * off;
            size += wanted * wanted;
        }
        if (!isfinite(error / size)) return INFINITY;
        most = fmax(most, sqrt(error / size));
    }
    return most;
}

static weir_options cpu_options(const cli_args *args)
{
    return (weir_options){
        .size = sizeof(weir_options), .n_threads = args->threads, .kernels = args->kernels};
}

static weir_status judge_memory(trial *t, uint64_t budget, finding *found)
{
    if (t->peak_bytes > budget)
        return conclude(found, FINDING_FAILED, "the process took %s under a budget of %s",
                        format_size((double)t->peak_bytes).text, format_size((double)budget).text);
    const uint64_t asked = CACHE_BYTES / 2, before = resident_bytes();
    weir_reservation *reservation;
    const weir_status status =
        weir_reservation_new(t->loaded.model, asked, &reservation, &found->detail);
    if (status) return status;
    const uint64_t after = resident_bytes();
    weir_reservation_free(reservation);
    if (after + asked / 4 > before)
        return conclude(found, FINDING_FAILED,
                        "the cache shrank, but the system did not get the memory back");
    return conclude(found, FINDING_OK, "took %s under a budget of %s, and gave %s back when asked",
                    format_size((double)t->peak_bytes).text, format_size((double)budget).text,
                    format_size((double)(before - after)).text);
}

weir_status doctor_memory(const cli_args *args, const char *scratch, finding *found)
{
    if (!resident_bytes())
        return conclude(found, FINDING_SKIPPED, "the system does not tell what a process holds");
    const path_text path = path_in(scratch, large_model.name);
    weir_options options = {.size = sizeof options, .n_threads = args->threads};
    weir_plan plan = {.size = sizeof plan};
    weir_status status = write_model(&large_model, path.text, &found->detail);
    if (!status) status = weir_make_plan(path.text, &options, &plan, &found->detail);
    if (status) return status;
    options.budget_bytes = plan.resident_bytes + CACHE_BYTES;
    trial t;
    status = run_trial(&t, &large_model, scratch, options, 0, &found->detail);
    if (!status) status = judge_memory(&t, options.budget_bytes, found);
    model_unload(&t.loaded);
    return status;
}

/* The engine checks each record that it reads against its checksum. */
weir_status doctor_reads(const cli_args *args, const char *scratch, finding *found)
{
    const weir_options options = {
        .size = sizeof options, .n_threads = args->threads, .cache_bytes = CACHE_BYTES};
    weir_rates rates = {.size = sizeof rates};
    trial t;
    weir_status status = run_trial(&t, &large_model, scratch, options, 0, &found->detail);
    const uint64_t bytes = status ? 0 : model_stats(&t.loaded, NULL).read_bytes;
    if (!status) status = weir_model_measure(t.loaded.model, &rates, &found->detail);
    model_unload(&t.loaded);
    if (status) return status;
    if (t.has_notice) return conclude(found, FINDING_WARNING, "%s", t.notice.message);
    return conclude(found, FINDING_OK, "%s read intact; the drive gives %s/s, and RAM %s/s",
                    format_size((double)bytes).text, format_size(rates.disk_bytes).text,
                    format_size(rates.ram_bytes).text);
}

/* Leaves the last run of `tested` in `got`. It stops at one that does without the GPU it is given.
 */
static weir_status compare(const char *scratch, weir_options tested, trial *got, finding *found)
{
    weir_options scalar = {.size = sizeof scalar, .kernels = "scalar"};
    double most[2] = {0}; /* by `exact` */
    for (size_t i = 0; i < 2 * COUNT_OF(small_models); i++) {
        const specimen *model = &small_models[i / 2];
        tested.exact = scalar.exact = i % 2;
        trial want;
        weir_status status = run_and_close(got, model, scratch, tested, 0, &found->detail);
        if (status || (tested.gpu_driver && !*got->plan.gpu)) return status;
        if ((status = run_and_close(&want, model, scratch, scalar, 0, &found->detail)))
            return status;
        most[i % 2] = fmax(most[i % 2], distance(got, &want));
    }
    const bool agrees = most[0] <= INT8_TOLERANCE && most[1] <= FLOAT_TOLERANCE;
    return conclude(found, agrees ? FINDING_OK : FINDING_FAILED,
                    "%s %s the scalar kernels: logits differ by %.1e in float32, %.1e in int8",
                    tested.gpu_driver ? got->plan.gpu : got->plan.kernels,
                    agrees ? "agrees with" : "disagrees with", most[1], most[0]);
}

weir_status doctor_kernels(const cli_args *args, const char *scratch, finding *found)
{
    if (!strcmp(args->kernels ? args->kernels : weir_best_kernels(), "scalar"))
        return conclude(found, FINDING_WARNING, "only the scalar kernels run, which are slow");
    trial got;
    return compare(scratch, cpu_options(args), &got, found);
}

weir_status doctor_threads(const cli_args *args, const char *scratch, finding *found)
{
    weir_options alone = cpu_options(args);
    alone.n_threads = 1;
    trial got, want;
    for (const specimen *model = small_models; model < small_models + COUNT_OF(small_models);
         model++) {
        weir_status status =
            run_and_close(&got, model, scratch, cpu_options(args), 0, &found->detail);
        if (!status) status = run_and_close(&want, model, scratch, alone, 1, &found->detail);
        if (status) return status;
        if (distance(&got, &want) != 0)
            return conclude(found, FINDING_FAILED, "threads or batching changed the logits");
    }
    return conclude(found, FINDING_OK, "a batch on %u gives the bits of single tokens on 1",
                    got.plan.n_threads);
}

weir_status doctor_gpu(const cli_args *args, const char *scratch, finding *found)
{
    const char *name = args->gpu.name;
    if (name && !strcmp(name, "off")) return conclude(found, FINDING_SKIPPED, "--gpu is off");
    weir_options options = cpu_options(args);
    options.gpu = name && strcmp(name, "auto") ? name : NULL;
    if (load_gpu_module(&options.gpu_driver))
        return conclude(found, options.gpu ? FINDING_FAILED : FINDING_SKIPPED,
                        "Vulkan or weir's module for it is not installed");
    trial got;
    const weir_status status = compare(scratch, options, &got, found);
    if (status || *got.plan.gpu) return status;
    if (!got.has_notice) return conclude(found, FINDING_SKIPPED, "Vulkan lists no GPU");
    return conclude(found, options.gpu ? FINDING_FAILED : FINDING_WARNING, "%s",
                    got.notice.message);
}
