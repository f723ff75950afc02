/* `weir batch`: its flags, its files, and loading the model. It needs apps/server. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "answer.h"
#include "commands.h"
#include "common/awake.h"
#include "common/clock.h"
#include "common/files.h"
#include "common/folders.h"
#include "common/interrupt.h"
#include "common/read.h"
#include "progress.h"
#include "results.h"
#include "template.h"
#include "values.h"

enum { MOST_PARALLEL = 256, DOCUMENT_REPLY_TOKENS = 4096 };

static const cli_flag batch_flags[] = {
    {"--prompt", "STR", parse_text, ARG(prompt), "ask this of each document in the folder IN"},
    {"--json-schema", "FILE", parse_path, ARG(json_schema), "with answers that fit the schema"},
    {"--system", "STR", parse_text, ARG(system), "a system prompt, before --prompt"},
    {"--parallel", "N", parse_count, ARG(serve.parallel), "most items at once (256, or what fits)"},
    {"-n", "N", parse_optional_count, ARG(max_tokens), "most tokens of a reply (documents: 4096)"},
    {"--temp", "F", parse_temperature, ARG(temperature), "temperature (documents: 0)"},
    {"--seed", "N", parse_seed, ARG(seed), "for requests that name none"},
    {"--think", "off|low|medium|high|max", parse_effort, ARG(effort),
     "effort, if a request names none"},
    {"--image-positions", "N", parse_count, ARG(image_positions), "shrink images to N positions"},
    {"--json", NULL, parse_switch, ARG(json), "print the run's figures as JSON"},
    {"--allow-sleep", NULL, parse_switch, ARG(allow_sleep), "let the machine sleep meanwhile"},
    {"--no-learn", NULL, parse_switch, ARG(no_learn), "keep no counts of the experts used"},
    {0},
};

#ifdef WEIR_HAVE_SERVER

#include "batch/csv.h"
#include "batch/runner.h"

typedef struct {
    cli_args args;
    const char *csv_path; /* NULL unless OUT is a table */
    path_text answers_path;
    item_list list;
    answer_file answers;

    batch_outcome outcome;
    double seconds; /* after loading */
} batch;

/* ---- The files ---- */

/* n_predict is the cap that counts in every dialect, unless a request has its own. */
static weir_status choose_defaults(batch *b, weir_error *err)
{
    const cli_args *args = &b->args;
    const json_int_t cap =
        args->max_tokens.given ? (json_int_t)args->max_tokens.value : DOCUMENT_REPLY_TOKENS;
    b->list.defaults = json_pack(
        "{s:o*, s:o*, s:o*}", "n_predict",
        args->prompt || args->max_tokens.given ? json_integer(cap) : NULL, "temperature",
        args->prompt || args->temperature.given ? json_real(args->temperature.value) : NULL, "seed",
        args->seed.given ? json_integer((json_int_t)args->seed.value) : NULL);
    return b->list.defaults ? WEIR_OK : fail_memory(err);
}

static weir_status list_items(batch *b, weir_error *err)
{
    const cli_args *args = &b->args;
    const char *in = args_operand(args, 1);
    const char *const own_files[] = {args_operand(args, 2), b->answers_path.text, args->json_schema,
                                     NULL};
    if (args->prompt) return documents_list(&b->list, args, in, own_files, err);
    byte_buffer text;
    weir_status status = read_bytes(in, &text, err);
    if (!status) status = requests_parse(&b->list, &text, input_name(in), err);
    bytes_free(&text);
    return status;
}

/* Documents need a chat format, and a bad schema should show before the model is loaded. */
static weir_status check_question(const cli_args *args, weir_error *err)
{
    weir_tokenizer *tokenizer = NULL;
    weir_status status = tokenizer_open(args, &tokenizer, err);
    const weir_message message = {.size = sizeof message, .role = "user"};
    weir_prompt *prompt = NULL;
    weir_constraint *constraint = NULL;
    if (!status) status = weir_prompt_from_messages(tokenizer, &message, 1, NULL, &prompt, err);
    if (!status && args->json_schema)
        status = constraint_from_file(args->json_schema, tokenizer, prompt, &constraint, err);
    weir_constraint_free(constraint);
    weir_prompt_free(prompt);
    weir_tokenizer_close(tokenizer);
    return status;
}

static bool has_content(const char *path)
{
    const uint64_t bytes = size_on_disk(path);
    return bytes && bytes != UNKNOWN_SIZE;
}

static weir_status open_files(batch *b, weir_error *err)
{
    const char *out = args_operand(&b->args, 2), *dot = strrchr(out, '.');
    b->csv_path = dot && !strcasecmp(dot, ".csv") ? out : NULL;
    b->answers_path = path_with(out, b->csv_path ? ".jsonl" : "");
    if (b->csv_path && has_content(out) && !has_content(b->answers_path.text))
        return fail(err, WEIR_E_UNSUPPORTED,
                    "%s exists, but no answers are in %s, from which a batch resumes; remove it, "
                    "or name a new file",
                    out, b->answers_path.text);
    weir_status status = choose_defaults(b, err);
    if (!status) status = list_items(b, err);
    if (!status && b->args.prompt) status = check_question(&b->args, err);
    return status ? status : answers_open(&b->answers, b->answers_path.text, &b->list, err);
}

/* ---- Running ---- */

/* The items stay in memory, beside the model. The plan has slack for a small list. */
static void make_room_for_items(batch *b)
{
    const uint64_t bytes = b->list.text.length + (uint64_t)b->list.count * 512;
    if (bytes > 1 << 20 && b->args.budget > bytes) b->args.budget -= bytes;
}

static weir_status run_on(batch *b, const server_model *setup, uint32_t n_parallel, weir_error *err)
{
    const cli_args *args = &b->args;
    const server_options options = {.n_parallel = n_parallel,
                                    .image_positions = args->image_positions,
                                    .effort = args->effort,
                                    .no_speculation = true,
                                    .log = notice_log,
                                    .is_quiet = true};
    offline *asker;
    progress_bar bar;
    weir_status status = offline_open(
        &options, setup, progress_start(&bar, "loading", PROGRESS_BYTES, args), &asker, err);
    progress_end(&bar);
    const double start = seconds_now();
    if (!status)
        status = batch_run(args, asker, n_parallel, &b->answers, b->csv_path, &b->outcome, err);
    b->seconds = seconds_now() - start;
    offline_close(asker);
    return status;
}

static weir_status load_and_run(batch *b, size_t n_pending, weir_error *err)
{
    const cli_args *args = &b->args;
    const uint32_t most = args->serve.parallel ? args->serve.parallel : MOST_PARALLEL;
    const sleep_inhibitor awake = args->allow_sleep ? (sleep_inhibitor){0} : awake_begin();
    make_room_for_items(b);
    interrupt_catch_termination();
    char *usage = args->no_learn ? NULL : usage_folder();
    byte_buffer template = {0};
    weir_status status = template_read(args, &template, err);
    server_model setup = {.id = args->model_name,
                          .path = args_operand(args, 0),
                          .options = model_options(args),
                          .tokenizer = {.size = sizeof setup.tokenizer,
                                        .chat_template_length = (uint32_t) template.length,
                                        .chat_template = template.data},
                          .prefixes.size = sizeof setup.prefixes};
    setup.options.usage_folder = usage;
    if (!status) status = run_on(b, &setup, n_pending < most ? (uint32_t)n_pending : most, err);
    bytes_free(&template);
    free(usage);
    awake_end(awake);
    return status;
}

static void report(const batch *b, size_t n_earlier)
{
    const batch_outcome *o = &b->outcome;
    const offline_tally *t = &o->tally;
    if (b->args.json) {
        results out = {.json = true};
        result_count(&out, "items", NULL, b->list.count);
        result_count(&out, "resumed", NULL, n_earlier);
        result_count(&out, "answered", NULL, o->n_answered);
        result_count(&out, "failed", NULL, o->n_failed);
        result_count(&out, "most_at_once", NULL, t->most_running);
        result_count(&out, "prompt_tokens", NULL, t->prompt_tokens);
        result_count(&out, "reused_tokens", NULL, t->reused_tokens);
        result_count(&out, "reply_tokens", NULL, t->reply_tokens);
        result_bytes(&out, "read_bytes", NULL, t->stats.read_bytes);
        result_real(&out, "seconds", NULL, b->seconds);
        results_end(&out);
    }
    if (!b->args.quiet && t->stats.n_rows)
        notice("computed %" PRIu64 " tokens in %s, %.1f tok/s | reused %" PRIu64
               " | %u items at once | read %s",
               t->stats.n_rows, format_duration(b->seconds).text,
               (double)t->stats.n_rows / b->seconds, t->reused_tokens, t->most_running,
               format_size((double)t->stats.read_bytes).text);
    const size_t n_answered = n_earlier + o->n_answered;
    if (!b->args.quiet || n_answered < b->list.count)
        notice("%zu of %zu items are answered in %s%s", n_answered, b->list.count,
               args_operand(&b->args, 2),
               n_answered + o->n_failed < b->list.count ? "; the same command goes on"
               : o->n_failed
                   ? "; the others have errors there, and the same command tries them again"
                   : "");
}

static weir_status run_items(batch *b, weir_error *err)
{
    size_t n_pending = 0;
    for (size_t i = 0; i < b->list.count; i++) n_pending += is_pending(&b->answers, i);
    const size_t n_earlier = b->list.count - n_pending;
    if (n_earlier && n_pending && !b->args.quiet)
        notice("resuming: %zu of %zu items have answers", n_earlier, b->list.count);
    weir_status status = n_pending ? load_and_run(b, n_pending, err) : WEIR_OK;
    weir_error later;
    const bool has_lines = b->answers.length;
    if (b->csv_path && has_lines && csv_save(&b->answers, b->csv_path, &later) && !status)
        status = (*err = later).status;
    if (!status) status = answers_tidy(&b->answers, err);
    if (!status || status == WEIR_E_CANCELLED) report(b, n_earlier);
    if (!status && b->outcome.n_broken)
        return fail(err, WEIR_E_IO, "%zu items failed through no fault of their own",
                    b->outcome.n_broken);
    if (!status && !n_earlier && !b->outcome.n_answered)
        return fail(err, WEIR_E_CORRUPT, "every item failed");
    return status;
}

static weir_status run_batch(const cli_args *args, weir_error *err)
{
    if (args->serve.parallel > MOST_PARALLEL)
        return fail_usage(err, "--parallel is at most %d", MOST_PARALLEL);
    if (!args->prompt && (is_folder(args_operand(args, 1)) || args->json_schema || args->system))
        return fail_usage(err, "a folder, --json-schema and --system need --prompt, which says "
                               "what to ask of each document");
    if (!strcmp(args_operand(args, 2), "-"))
        return fail_usage(err, "OUT must be a file, from which the batch can resume");
    json_object_seed(0); /* before there are threads */
    batch b = {.args = *args};
    b.args.no_speculation = true; /* a full step has no spare arithmetic for drafts */
    weir_status status = open_files(&b, err);
    if (!status) status = run_items(&b, err);
    answers_close(&b.answers);
    items_free(&b.list);
    interrupt_pass_on();
    return status;
}

#else

static weir_status run_batch(const cli_args *args, weir_error *err)
{
    (void)args;
    return fail(err, WEIR_E_UNSUPPORTED,
                "this weir was built without its server, whose requests a batch shares; run 'make "
                "features', and then 'make'");
}

#endif

const cli_command batch_command = {
    .name = "batch",
    .operands = "MODEL IN OUT",
    .min_operands = 3,
    .max_operands = 3,
    .model = MODEL_FETCHED,
    .summary = "Answer a file of requests, or a question about each document in a folder",
    .example = "weir batch granite.weir invoices rows.csv --prompt \"Give the total.\"",
    .flags = {batch_flags, template_flags, model_flags},
    .run = run_batch,
};
