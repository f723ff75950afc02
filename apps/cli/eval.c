/* `weir eval`: its flags, and the feeding of token ids. score.c scores text. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "common/messages.h"
#include "common/output.h"
#include "input.h"
#include "load.h"
#include "pictures.h"
#include "progress.h"
#include "results.h"
#include "values.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "logits are written as they lie");

static const cli_flag eval_flags[] = {
    {"--ids", "FILE", parse_text, ARG(ids), "feed these token ids; print the likeliest next one"},
    {"--logits", "OUT", parse_text, ARG(logits), "write float32 [positions][vocab] instead"},
    {"--draft-logits", "OUT", parse_text, ARG(draft_logits), "write the draft head's, likewise"},
    {"--routes", "OUT", parse_text, ARG(routes), "write the chosen experts as JSON lines"},
    {"--chosen", "OUT", parse_text, ARG(chosen), "write what sparse attention reads, likewise"},
    {"--batch", "N", parse_count, ARG(batch), "tokens in one step (default: as many as fit)"},
    {"--text", "FILE", parse_text, ARG(text), "score this text, in windows of --ctx (512) tokens"},
    {"--against", "MODEL", parse_text, ARG(against), "compare with MODEL on that text"},
    {0},
};

typedef struct {
    output logits, draft_logits, routes, chosen; /* each one's file may be NULL */
    uint32_t vocab_size;
    weir_progress progress;
} eval_outputs;

static void write_logits(void *user, size_t position, const float *logits)
{
    (void)position;
    eval_outputs *outputs = user;
    fwrite(logits, sizeof *logits, outputs->vocab_size, outputs->logits.file);
    output_check(&outputs->logits);
}

static void write_draft_logits(void *user, size_t position, const float *logits)
{
    (void)position;
    eval_outputs *outputs = user;
    fwrite(logits, sizeof *logits, outputs->vocab_size, outputs->draft_logits.file);
    output_check(&outputs->draft_logits);
}

static void write_route(void *user, uint32_t layer, size_t position, const uint32_t *experts,
                        const float *weights, uint32_t n)
{
    output *out = user;
    FILE *file = out->file;
    fprintf(file, "{\"layer\": %u, \"position\": %zu, \"experts\": [", layer, position);
    for (uint32_t i = 0; i < n; i++) fprintf(file, "%s%u", i ? ", " : "", experts[i]);
    fputs("], \"weights\": [", file);
    for (uint32_t i = 0; i < n; i++) fprintf(file, "%s%.9g", i ? ", " : "", weights[i]);
    fputs("]}\n", file);
    output_check(out);
}

static void write_choice(void *user, uint32_t layer, size_t position, const uint32_t *entries,
                         uint32_t n)
{
    output *out = &((eval_outputs *)user)->chosen;
    fprintf(out->file, "{\"layer\": %u, \"position\": %zu, \"chosen\": [", layer, position);
    for (uint32_t i = 0; i < n; i++) fprintf(out->file, "%s%u", i ? ", " : "", entries[i]);
    fputs("]}\n", out->file);
    output_check(out);
}

/* A full disk stops the work at once. */
static int report_unless_failed(void *user, uint64_t done, uint64_t total)
{
    const eval_outputs *outputs = user;
    return outputs->logits.cause || outputs->draft_logits.cause || outputs->routes.cause ||
           outputs->chosen.cause || outputs->progress.report(outputs->progress.user, done, total);
}

static weir_status open_output(const char *path, output *out, weir_error *err)
{
    out->name = path;
    return !path || (out->file = fopen(path, "wb")) ? WEIR_OK : fail_errno(err, "create", path);
}

/* A failed write explains a cancelled feed, so it takes the place of `status`. */
static weir_status close_output(output *out, weir_status status, weir_error *err)
{
    if (!out->file) return status;
    const weir_status written = output_finish(out, err);
    if (fclose(out->file) && !written) return fail_errno(err, "write to", out->name);
    return written ? written : status;
}

static weir_status feed(const cli_args *args, const loaded_model *loaded, const id_list *ids,
                        const picture_list *pictures, float *last_logits, weir_error *err)
{
    progress_bar bar;
    eval_outputs outputs = {.vocab_size = loaded->info.vocab_size,
                            .progress = progress_start(&bar, "feeding", PROGRESS_TOKENS, args)};
    weir_status status = open_output(args->logits, &outputs.logits, err);
    if (!status) status = open_output(args->draft_logits, &outputs.draft_logits, err);
    if (!status) status = open_output(args->routes, &outputs.routes, err);
    if (!status) status = open_output(args->chosen, &outputs.chosen, err);
    const weir_feed_options options = {
        .size = sizeof options,
        .batch = args->batch,
        .last_logits = last_logits,
        .on_logits = args->logits ? write_logits : NULL,
        .user = &outputs,
        .progress = {.report = report_unless_failed, .user = &outputs},
        .observer = {.routed = args->routes ? write_route : NULL, .user = &outputs.routes},
        .images = pictures_images(pictures),
        .n_images = pictures->count,
        .on_chosen = args->chosen ? write_choice : NULL,
        .on_draft_logits = args->draft_logits ? write_draft_logits : NULL,
    };
    if (!status) status = weir_feed(loaded->context, ids->items, ids->count, &options, err);
    progress_end(&bar);
    status = close_output(&outputs.logits, status, err);
    status = close_output(&outputs.draft_logits, status, err);
    status = close_output(&outputs.chosen, status, err);
    return close_output(&outputs.routes, status, err);
}

static void print_next_id(const cli_args *args, size_t n_positions, uint32_t next_id)
{
    results out = {.json = true};
    if (args->json) {
        result_count(&out, "positions", NULL, n_positions);
        result_count(&out, "next_id", NULL, next_id);
        results_end(&out);
    } else if (!args->logits && !args->draft_logits) {
        printf("%u\n", next_id);
    }
}

static weir_status eval_ids(const cli_args *args, weir_error *err)
{
    id_list ids;
    loaded_model loaded = {0};
    picture_list pictures = {0};
    float *logits = NULL;
    weir_status status = read_ids(args->ids, &ids, err);
    if (!status) status = pictures_open_all(&pictures, &args->images, err);
    const size_t n_positions =
        ids.count + pictures_guess_positions(&pictures, args->image_positions);
    weir_options options = prompt_options(args, n_positions);
    options.no_speculation = !args->draft_logits;
    if (!status) status = model_load(args_operand(args, 0), options, args, &loaded, err);
    const uint32_t vocab_size = loaded.info.vocab_size;
    if (!status) status = check_ids(&ids, args->ids, vocab_size, err);
    if (!status && !(logits = calloc(vocab_size, sizeof *logits))) status = fail_memory(err);
    if (!status) status = pictures_attach(&pictures, &loaded, args->image_positions, err);
    if (!status) status = feed(args, &loaded, &ids, &pictures, logits, err);
    status = suggest_context(&loaded, args, status, n_positions, err);
    if (!status)
        print_next_id(args, weir_context_length(loaded.context),
                      likeliest_token(logits, vocab_size));
    free(logits);
    pictures_free(&pictures);
    model_unload(&loaded);
    free(ids.items);
    return status;
}

static weir_status eval(const cli_args *args, weir_error *err)
{
    if (!args->ids == !args->text) return fail_usage(err, "eval needs one of --ids and --text");
    if (args->ids && args->against) return fail_usage(err, "--against goes with --text");
    if (args->text && (args->logits || args->routes || args->images.count))
        return fail_usage(err, "--logits, --routes and --image go with --ids");
    if (args->text && args->chosen) return fail_usage(err, "--chosen goes with --ids");
    if (args->text && args->draft_logits) return fail_usage(err, "--draft-logits goes with --ids");
    return args->ids ? eval_ids(args, err) : score_text(args, err);
}

const cli_command eval_command = {
    .name = "eval",
    .operands = "MODEL",
    .min_operands = 1,
    .max_operands = 1,
    .model = MODEL_LOCAL,
    .summary = "Compute the logits of token ids, or the perplexity of a text",
    .example = "weir eval granite.weir --text book.txt --against granite-exact.weir --json",
    .flags = {eval_flags, image_flags, result_flags, model_flags},
    .run = eval,
};
