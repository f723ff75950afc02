#include "generate.h"

#include <float.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/messages.h"
#include "values.h"

const cli_flag generate_flags[] = {
    {"-n", "N", parse_optional_count, ARG(max_tokens), "most tokens to write (default: no cap)"},
    {"--temp", "F", parse_temperature, ARG(temperature), "temperature; 0 takes the likeliest"},
    {"--top-p", "F", parse_probability, ARG(top_p), "keep the likeliest tokens that add up to F"},
    {"--top-k", "N", parse_optional_count, ARG(top_k), "keep the N likeliest tokens; 0 keeps all"},
    {"--min-p", "F", parse_probability, ARG(min_p), "drop tokens below F times the likeliest"},
    {"--seed", "N", parse_seed, ARG(seed), "repeat a reply (default: a new seed each time)"},
    {"--stop", "STR", parse_stop, ARG(stops), "end the reply before STR; repeatable"},
    {"--system", "STR", parse_text, ARG(system), "the system prompt"},
    {"--think", "off|low|high|max", parse_effort, ARG(effort), "effort, for models that think"},
    {"--think-budget", "N", parse_optional_count, ARG(think_budget),
     "end a thought after N tokens"},
    {"--prefix-dir", "DIR", parse_path, ARG(prefix_dir), "keep snapshots of prompts in DIR"},
    {"--prefix-dir-size", "SIZE", parse_size, ARG(prefix_dir_size), "the most to keep there (16G)"},
    {"--no-speculation", NULL, parse_switch, ARG(no_speculation), "write one token at a time"},
    {"--no-learn", NULL, parse_switch, ARG(no_learn), "keep no counts of the experts used"},
    {0},
};

/* Short enough to type back; it needs to differ between runs, not to be secret. */
uint64_t choose_seed(const cli_args *args)
{
    if (args->seed.given) return args->seed.value;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    const uint64_t mixed = (uint64_t)now.tv_sec << 30 ^ (uint64_t)now.tv_nsec ^ (uint64_t)getpid();
    return mixed * UINT64_C(0x9e3779b97f4a7c15) >> 32;
}

static weir_sampling choose_sampling(const weir_model *model, const cli_args *args, uint64_t seed)
{
    weir_sampling sampling = {.size = sizeof sampling};
    weir_model_sampling(model, &sampling);
    if (args->temperature.given) sampling.temperature = args->temperature.value;
    if (args->top_k.given) sampling.top_k = (uint32_t)args->top_k.value;
    /* To the library 0 means "all"; to a user, as few as possible. */
    if (args->top_p.given) sampling.top_p = args->top_p.value > 0 ? args->top_p.value : FLT_MIN;
    if (args->min_p.given) sampling.min_p = args->min_p.value;
    sampling.seed = seed;
    return sampling;
}

static int take_token(void *user, int32_t id)
{
    generation *job = user;
    weir_error unwanted;
    if (!job->first_token_time) {
        job->first_token_time = seconds_now();
        progress_end(&job->bar);
    }
    job->n_written++;
    job->is_out_of_memory = ids_append(&job->ids, &id, 1, &unwanted);
    return job->is_out_of_memory || job->on_token(job->user, id) || ferror(stdout);
}

/* How many more positions than ids the prompt has. */
static size_t image_surplus(const generation *job)
{
    size_t n = 0;
    for (size_t i = 0; i < job->n_images; i++) n += weir_image_positions(job->images[i]) - 1;
    return n;
}

/* Feeds `prompt`, which the reply cannot move, and samples unless -n leaves no tokens. */
static weir_status call_model(const loaded_model *loaded, const cli_args *args, generation *job,
                              const id_list *prompt, weir_reuse *reuse, weir_error *err)
{
    const weir_sampling sampling = choose_sampling(loaded->model, args, job->seed);
    const bool is_whole = prompt->count == job->ids.count;
    const weir_generate_options options = {
        .size = sizeof options,
        .max_tokens =
            args->max_tokens.given ? (uint32_t)(args->max_tokens.value - job->n_written) : 0,
        .sampling = &sampling,
        .stop_ids = job->stop_ids,
        .n_stop_ids = job->n_stop_ids,
        .on_token = take_token,
        .user = job,
        .progress = progress_start(&job->bar, "prompt", PROGRESS_TOKENS, args),
        .no_speculation = args->no_speculation,
        .images = is_whole ? job->images : NULL,
        .n_images = is_whole ? job->n_images : 0,
        .reuse = reuse,
        .constraint = job->constraint,
    };
    const weir_feed_options feed = {.size = sizeof feed,
                                    .progress = options.progress,
                                    .images = options.images,
                                    .n_images = options.n_images,
                                    .reuse = reuse};
    job->finish = WEIR_FINISH_LENGTH;
    if (args->max_tokens.given && !options.max_tokens)
        return weir_feed(loaded->context, prompt->items, prompt->count, &feed, err);
    return weir_generate(loaded->context, prompt->items, prompt->count, &options, &job->finish,
                         err);
}

weir_status generate(const loaded_model *loaded, const cli_args *args, generation *job,
                     weir_error *err)
{
    weir_reuse reuse = {.size = sizeof reuse,
                        .n_marks = (uint32_t)job->n_marks,
                        .prefixes = loaded->prefixes,
                        .marks = job->marks};
    /* Without a cache, the context holds what an earlier call has fed. */
    const size_t n_held = loaded->prefixes ? 0 : weir_context_length(loaded->context),
                 n_fed = n_held ? n_held - image_surplus(job) : 0,
                 n_positions = job->ids.count + image_surplus(job);
    const bool is_first = !job->n_written;
    id_list prompt = {0};
    weir_status status = ids_append(&prompt, job->ids.items + n_fed, job->ids.count - n_fed, err);
    const double started = seconds_now();
    job->first_token_time = 0;
    if (!status)
        status = call_model(loaded, args, job, &prompt, reuse.prefixes ? &reuse : NULL, err);
    const double ended = seconds_now(),
                 prefilled = job->first_token_time ? job->first_token_time : ended;
    progress_end(&job->bar);
    free(prompt.items);
    if (status && status != WEIR_E_CANCELLED)
        return suggest_context(loaded, args, status, n_positions, err);

    const size_t length = weir_context_length(loaded->context),
                 prompt_end = length < n_positions ? length : n_positions;
    if (is_first) job->n_reused = reuse.n_reused;
    job->n_prefilled += prompt_end - n_held - reuse.n_reused;
    job->n_decoded += length - prompt_end;
    job->prefill_seconds += prefilled - started;
    job->decode_seconds += ended - prefilled;
    return job->is_out_of_memory ? fail_memory(err) : status;
}

static void print_speed(const char *phase, size_t n_tokens, double seconds)
{
    fprintf(stderr, "%s %zu tokens, %.*f tok/s | ", phase, n_tokens,
            (double)n_tokens < 10 * seconds ? 2 : 1, n_tokens ? (double)n_tokens / seconds : 0);
}

weir_status generation_report(const loaded_model *loaded, const cli_args *args,
                              const generation *job, const weir_stats *before, const char *more,
                              weir_error *err)
{
    if (!args->quiet) {
        const weir_stats stats = model_stats(loaded, before);
        if (loaded->prefixes) fprintf(stderr, "reused %zu tokens | ", job->n_reused);
        print_speed("prefill", job->n_prefilled, job->prefill_seconds);
        print_speed("decode", job->n_decoded, job->decode_seconds);
        fprintf(stderr, "read %s | ", format_size((double)stats.read_bytes).text);
        if (loaded->info.n_experts) fprintf(stderr, "hit rate %.1f%% | ", 100 * hit_rate(&stats));
        fprintf(stderr, "seed %" PRIu64 "%s\n", job->seed, more);
    }
    if (job->finish != WEIR_FINISH_CONTEXT_FULL) return WEIR_OK;
    const size_t length = weir_context_length(loaded->context);
    return fail(err, WEIR_E_CONTEXT_FULL,
                "the reply is cut short: the context is full at %zu tokens; %s", length,
                length >= loaded->info.max_positions ? "that is the model's limit"
                : args->context_size                 ? "raise --ctx"
                                     : "raise --budget, or set room aside with --ctx");
}
