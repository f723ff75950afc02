#include "generate.h"

#include <float.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "clock.h"
#include "messages.h"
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
    {"--no-speculation", NULL, parse_switch, ARG(no_speculation), "write one token at a time"},
    {"--no-learn", NULL, parse_switch, ARG(no_learn), "keep no counts of the experts used"},
    {0},
};

/* Short enough to type back; it needs to differ between runs, not to be secret. */
static uint64_t draw_seed(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    const uint64_t mixed = (uint64_t)now.tv_sec << 30 ^ (uint64_t)now.tv_nsec ^ (uint64_t)getpid();
    return mixed * UINT64_C(0x9e3779b97f4a7c15) >> 32;
}

static weir_sampling choose_sampling(const weir_model *model, const cli_args *args)
{
    weir_sampling sampling = {.size = sizeof sampling};
    weir_model_sampling(model, &sampling);
    if (args->temperature.given) sampling.temperature = args->temperature.value;
    if (args->top_k.given) sampling.top_k = (uint32_t)args->top_k.value;
    /* To the library 0 means "all"; to a user, as few as possible. */
    if (args->top_p.given) sampling.top_p = args->top_p.value > 0 ? args->top_p.value : FLT_MIN;
    if (args->min_p.given) sampling.min_p = args->min_p.value;
    sampling.seed = args->seed.given ? args->seed.value : draw_seed();
    return sampling;
}

static int take_token(void *user, int32_t id)
{
    generation *job = user;
    if (!job->prefilled) {
        job->prefilled = seconds_now();
        progress_end(&job->bar);
    }
    return job->on_token(job->user, id) || ferror(stdout);
}

weir_status generate(const loaded_model *loaded, const cli_args *args, generation *job,
                     weir_error *err)
{
    const weir_sampling sampling = choose_sampling(loaded->model, args);
    const weir_generate_options options = {
        .size = sizeof options,
        .max_tokens = (uint32_t)args->max_tokens.value,
        .sampling = &sampling,
        .stop_ids = job->stop_ids,
        .n_stop_ids = job->n_stop_ids,
        .on_token = take_token,
        .user = job,
        .progress = progress_start(&job->bar, "prompt", PROGRESS_TOKENS, args),
        .no_speculation = args->no_speculation,
    };
    const weir_feed_options feed = {.size = sizeof feed, .progress = options.progress};
    job->seed = sampling.seed;
    job->finish = WEIR_FINISH_LENGTH;
    job->started = seconds_now();
    const weir_status status =
        args->max_tokens.given && !args->max_tokens.value
            ? weir_feed(loaded->context, job->prompt, job->n_prompt, &feed, err)
            : weir_generate(loaded->context, job->prompt, job->n_prompt, &options, &job->finish,
                            err);
    job->ended = seconds_now();
    progress_end(&job->bar);

    if (!job->prefilled) job->prefilled = job->ended;
    const size_t length = weir_context_length(loaded->context);
    job->n_prefilled = length < job->n_prompt ? length : job->n_prompt;
    job->n_decoded = length - job->n_prefilled;
    return status;
}

static void print_speed(const char *phase, size_t n_tokens, double seconds)
{
    fprintf(stderr, "%s %zu tokens, %.*f tok/s | ", phase, n_tokens,
            (double)n_tokens < 10 * seconds ? 2 : 1, n_tokens ? (double)n_tokens / seconds : 0);
}

weir_status generation_report(const loaded_model *loaded, const cli_args *args,
                              const generation *job, weir_error *err)
{
    if (!args->quiet) {
        const weir_stats stats = model_stats(loaded, NULL);
        print_speed("prefill", job->n_prefilled, job->prefilled - job->started);
        print_speed("decode", job->n_decoded, job->ended - job->prefilled);
        fprintf(stderr, "read %s | ", format_size((double)stats.read_bytes).text);
        if (loaded->info.n_experts) fprintf(stderr, "hit rate %.1f%% | ", 100 * hit_rate(&stats));
        fprintf(stderr, "seed %" PRIu64 "\n", job->seed);
    }
    if (job->finish != WEIR_FINISH_CONTEXT_FULL) return WEIR_OK;
    const size_t length = weir_context_length(loaded->context);
    return fail(err, WEIR_E_CONTEXT_FULL,
                "the reply is cut short: the context is full at %zu tokens; %s", length,
                length >= loaded->info.max_positions ? "that is the model's limit"
                : args->context_size                 ? "raise --ctx"
                                                     : "raise --budget");
}
