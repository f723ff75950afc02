#include "answer.h"

#include <float.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "common/output.h"
#include "common/read.h"
#include "common/terminal.h"
#include "progress.h"
#include "results.h"
#include "values.h"

/* In other programs -1 asks for the default: no cap, or a new seed. */
static bool takes_default(const char *text, void *field)
{
    *(optional_count *)field = (optional_count){0};
    return !strcmp(text, "-1");
}

static const char *parse_cap(const char *text, void *field)
{
    return takes_default(text, field) ? NULL : parse_optional_count(text, field);
}

static const char *parse_any_seed(const char *text, void *field)
{
    return takes_default(text, field) ? NULL : parse_seed(text, field);
}

const cli_flag generate_flags[] = {
    {"-n", "N", parse_cap, ARG(max_tokens), "most tokens to write (default: no cap)"},
    {"--temp", "F", parse_temperature, ARG(temperature), "temperature; 0 takes the likeliest"},
    {"--top-p", "F", parse_probability, ARG(top_p), "keep the likeliest tokens that add up to F"},
    {"--top-k", "N", parse_optional_count, ARG(top_k), "keep the N likeliest tokens; 0 keeps all"},
    {"--min-p", "F", parse_probability, ARG(min_p), "drop tokens below F times the likeliest"},
    {"--seed", "N", parse_any_seed, ARG(seed), "repeat a reply (default: a new seed each time)"},
    {"--stop", "STR", parse_stop, ARG(stops), "end the reply before STR; repeatable"},
    {"--system", "STR", parse_text, ARG(system), "the system prompt"},
    {"--think", "off|low|medium|high|max", parse_effort, ARG(effort),
     "effort, for models that think"},
    {"--think-budget", "N", parse_cap, ARG(think_budget), "end a thought after N tokens"},
    {"--prefix-dir", "DIR", parse_path, ARG(prefix_dir), "keep snapshots of prompts in DIR"},
    {"--prefix-dir-size", "SIZE", parse_size, ARG(prefix_dir_size), "the most to keep there (16G)"},
    {"--draft", "MODEL", parse_text, ARG(draft), "a smaller model that drafts tokens"},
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

weir_status constraint_from_file(const char *path, const weir_tokenizer *tokenizer,
                                 const weir_prompt *prompt, weir_constraint **constraint,
                                 weir_error *err)
{
    byte_buffer schema;
    weir_status status = read_short_text(path, &schema, err);
    if (status) {
        free(schema.data);
        return status;
    }
    weir_constraint_options options = {.size = sizeof options,
                                       .strict = 1,
                                       .schema = schema.length ? schema.data : "",
                                       .schema_length = schema.length};
    status = weir_constraint_new(tokenizer, prompt, &options, constraint, err);
    if (status) {
        const weir_error objection = *err;
        options.strict = 0;
        status = weir_constraint_new(tokenizer, prompt, &options, constraint, err);
        if (!status) /* the remedy after the semicolon is for strict callers */
            notice("%s: %.*s, so the reply may not meet it", input_name(path),
                   (int)strcspn(objection.message, ";"), objection.message);
    }
    free(schema.data);
    return status ? fail(err, status, "%s: %s", input_name(path), err->message) : WEIR_OK;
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

static void end_line(answer *a)
{
    if (!a->open_line) return;
    fputc('\n', a->open_line);
    flush_stdout();
    a->open_line = NULL;
}

static void print_event(answer *a, const weir_event *event)
{
    if (a->args->json) return;
    if (!a->tokenizer) {
        printf("%s%d", a->open_line ? " " : "", event->token->id);
        a->open_line = stdout;
        flush_stdout();
    }
    if (event->type != WEIR_EVENT_CONTENT && event->type != WEIR_EVENT_REASONING) return;
    FILE *stream = event->type == WEIR_EVENT_CONTENT ? stdout : stderr;
    const bool dim = a->is_for_people && stream == stderr && terminal_has_colour();
    if (stream != a->open_line) end_line(a);
    if (dim) fputs("\033[2m", stream);
    (a->is_for_people ? terminal_write_safely : terminal_write)(stream, event->text, event->length);
    if (dim) fputs("\033[0m", stream);
    flush_stdout();
    a->open_line = event->text[event->length - 1] == '\n' ? NULL : stream;
}

static weir_status print_events(answer *a, progress_bar *bar, weir_error *err)
{
    weir_status status;
    const weir_event *event;
    do {
        status = weir_conversation_next(a->conversation, &event, err);
        progress_end(bar);
        if (event) print_event(a, event);
    } while (event && !ferror(stdout));
    return status;
}

weir_status answer_run(answer *a, const weir_prompt *prompt, weir_error *err)
{
    const cli_args *args = a->args;
    const loaded_model *loaded = a->loaded;
    const weir_sampling sampling = choose_sampling(loaded->model, args, a->seed);
    const weir_conversation_options parts = {
        .size = sizeof parts, .prefixes = loaded->prefixes, .context = loaded->context};
    progress_bar bar;
    weir_turn_options turn = a->turn;
    turn.size = sizeof turn;
    turn.max_tokens = (uint32_t)args->max_tokens.value;
    turn.prompt_only = args->max_tokens.given && !turn.max_tokens;
    turn.sampling = &sampling;
    turn.stops = args->stops.items;
    turn.n_stops = args->stops.count;
    turn.has_think_budget = a->think_budget.given;
    turn.think_budget = (uint32_t)a->think_budget.value;
    turn.no_speculation = args->no_speculation;
    turn.progress = progress_start(&bar, "prompt", PROGRESS_TOKENS, args);
    weir_status status =
        weir_conversation_new(loaded->model, a->tokenizer, &parts, &a->conversation, err);
    if (status || (status = weir_conversation_start(a->conversation, prompt, &turn, err)))
        return status;
    a->result = weir_conversation_result(a->conversation);
    status = print_events(a, &bar, err);
    if (status == WEIR_E_CONTEXT_FULL && a->result->n_sampled) status = WEIR_OK; /* a finish */

    weir_error later;
    const bool failed = weir_conversation_stop(a->conversation, &later) ||
                        print_events(a, &bar, &later); /* what was held back */
    end_line(a);
    if (failed && !status) status = (*err = later).status;
    size_t n_positions = a->result->n_ids;
    for (size_t i = 0; i < turn.n_images; i++)
        n_positions += weir_image_positions(turn.images[i]) - 1;
    return suggest_context(loaded, args, status, n_positions, err);
}

void answer_print_json(const answer *a)
{
    const weir_turn_result *r = a->result;
    const weir_reply_result *reply = r->reply;
    const weir_stats stats = model_stats(a->loaded, NULL);
    results out = {.json = true};
    result_span(&out, "content", reply ? reply->content : "", reply ? reply->content_length : 0);
    result_span(&out, "reasoning", reply ? reply->reasoning : "",
                reply ? reply->reasoning_length : 0);
    result_text(&out, "finish_reason", NULL, r->finish == WEIR_FINISH_STOP ? "stop" : "length");
    results_begin_list(&out, "ids");
    for (size_t i = r->n_prompt_ids; i < r->n_ids; i++)
        printf("%s%d", i > r->n_prompt_ids ? ", " : "", r->ids[i]);
    results_end_list(&out);
    result_count(&out, "prompt_tokens", NULL, r->n_reused + r->n_prefilled);
    result_count(&out, "reused_tokens", NULL, r->n_reused);
    result_count(&out, "reply_tokens", NULL, r->n_sampled);
    result_real(&out, "prefill_seconds", NULL, r->prefill_seconds);
    result_real(&out, "decode_seconds", NULL, r->decode_seconds);
    result_bytes(&out, "read_bytes", NULL, stats.read_bytes);
    result_count(&out, "seed", NULL, a->seed);
    results_end(&out);
}

static void print_speed(const char *phase, size_t n_tokens, double seconds)
{
    fprintf(stderr, "%s %zu tokens, %.*f tok/s | ", phase, n_tokens,
            (double)n_tokens < 10 * seconds ? 2 : 1, n_tokens ? (double)n_tokens / seconds : 0);
}

weir_status answer_report(const answer *a, const weir_stats *before, const char *more,
                          weir_error *err)
{
    const loaded_model *loaded = a->loaded;
    const weir_turn_result *r = a->result;
    if (!a->args->quiet) {
        const weir_stats stats = model_stats(loaded, before);
        if (loaded->prefixes) fprintf(stderr, "reused %zu tokens | ", r->n_reused);
        print_speed("prefill", r->n_prefilled, r->prefill_seconds);
        print_speed("decode", r->n_decoded, r->decode_seconds);
        weir_plan plan = {.size = sizeof plan};
        weir_model_plan(loaded->model, &plan);
        if (plan.drafting_bytes)
            fprintf(stderr, "drafts %" PRIu64 "/%" PRIu64 " right | ", stats.n_accepted,
                    stats.n_drafted);
        fprintf(stderr, "read %s | ", format_size((double)stats.read_bytes).text);
        if (loaded->info.n_experts) fprintf(stderr, "hit rate %.1f%% | ", 100 * hit_rate(&stats));
        fprintf(stderr, "seed %" PRIu64 "%s\n", a->seed, more);
    }
    if (r->finish != WEIR_FINISH_CONTEXT_FULL) return WEIR_OK;
    const size_t length = weir_context_length(loaded->context);
    const char *remedy =
        a->args->context_size ? "raise --ctx" : "raise --budget, or set room aside with --ctx";
    return fail(err, WEIR_E_CONTEXT_FULL,
                "the reply is cut short: the context is full at %zu tokens; %s", length,
                length >= loaded->info.max_positions ? "that is the model's limit" : remedy);
}
