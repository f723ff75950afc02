/* `weir pull`: its flags, and where its result goes. hub/ does the work. */
#include <stdlib.h>
#include <string.h>

#include "cluster.h"
#include "commands.h"
#include "common/messages.h"
#include "common/terminal.h"
#include "convert.h"
#include "download.h"
#include "hub/downloads.h"
#include "load.h"
#include "resolve.h"
#include "results.h"
#include "values.h"

static const cli_flag pull_flags[] = {
    {"--revision", "R", parse_text, ARG(revision), "a branch, tag or commit (default main)"},
    {"--dry-run", NULL, parse_switch, ARG(dry_run), "check it, show what it would take, and stop"},
    {"--no-forecast", NULL, parse_switch, ARG(no_forecast), "--dry-run: predict no speeds"},
    {"--raw", NULL, parse_switch, ARG(raw), "keep the published files instead of converting"},
    {"--no-smoke", NULL, parse_switch, ARG(no_smoke), "do not end with a known-answer prompt"},
    {"--allow-sleep", NULL, parse_switch, ARG(allow_sleep), "do not keep the machine awake"},
    {"--yes", NULL, parse_ignored, 0, NULL},
    {"-y", NULL, parse_ignored, 0, NULL},
    {0},
};

static weir_status check_call(const cli_args *args, model_name *name, weir_error *err)
{
    const char *repo = args_operand(args, 0), *out = args_operand(args, 1);
    if (!model_name_parse(repo, name))
        return fail_usage(err, "'%s' is neither a short name nor an id such as OWNER/NAME", repo);
    if (out && !*out) return fail_usage(err, "OUT is empty");
    if (args->revision && !*args->revision) return fail_usage(err, "--revision is empty");
    if ((args->raw || tag_of(name->repo)) && (args->experts || args->trunk || args->calibration))
        return fail_usage(err, "%s, so it takes no --experts, --trunk or --calibration",
                          args->raw ? "--raw converts nothing" : "a GGUF model runs as it is");
    if ((args->raw || tag_of(name->repo)) && args->share.n_ranks)
        return fail_usage(
            err,
            "--share needs a checkpoint to convert, so it goes with neither --raw nor a GGUF tag");
    if (args->experts == WEIR_PRECISION_LINK)
        return fail_usage(err, "--experts link needs the published files on disk: pull them with "
                               "--raw, then run 'weir convert SRC OUT --experts link'");
    return WEIR_OK;
}

static void print_result(const pull_result *result, const char *folder, bool json)
{
    if (!json) {
        terminal_write(stdout, folder, strlen(folder));
        putchar('\n');
        return;
    }
    results out = {.json = true};
    result_text(&out, "revision", NULL, result->commit);
    result_text(&out, "path", NULL, folder);
    result_text(&out, "smoke", NULL, result->smoke);
    results_end(&out);
}

static void mention_cached_copy(const cli_args *args, const model_name *name)
{
    char *path = NULL;
    weir_error ignored;
    if (!args->quiet && !model_locate_cached(name, &path, &ignored) && path)
        notice("%s is already in Hugging Face's cache; 'weir run' and 'weir convert' find it there "
               "by that name, with no download",
               args_operand(args, 0));
    free(path);
}

/* The flag is also for running the model, which may need less than a plain conversion does. */
static uint64_t conversion_budget(const cli_args *args, weir_calibration calibration)
{
    const uint64_t enough_if_plain = (uint64_t)2 << 30;
    if (!args->budget || calibration == WEIR_CALIBRATION_OFF) return 0;
    return calibration || args->budget > enough_if_plain ? args->budget : enough_if_plain;
}

static weir_status pull(const cli_args *args, weir_error *err)
{
    pull_options options = {
        .folder = args_operand(args, 1),
        .revision = args->revision,
        .experts = args->experts,
        .trunk = args->trunk,
        .n_jobs = args->jobs,
        .calibration = {.share_rank = args->share.rank, .n_shares = args->share.n_ranks},
        .raw = args->raw,
        .quiet = args->quiet,
        .dry_run = args->dry_run};
    pull_result result;
    char *place = NULL;
    byte_buffer text = {0};
    weir_status status = check_call(args, &options.name, err);
    if (!status) status = read_calibration(args, &options.calibration, &text, err);
    options.calibration.budget_bytes = conversion_budget(args, options.calibration.calibration);
    if (!status) mention_cached_copy(args, &options.name);
    if (!status && !options.folder) {
        status = download_path(options.name.repo, args->raw, &place, err);
        options.folder = place;
    }
    if (!status)
        status = args->dry_run ? hub_preview(args, &options, err)
                               : hub_pull(args, &options, &result, err);
    if (!status && !args->dry_run) print_result(&result, options.folder, args->json);
    free(text.data);
    free(place);
    const char *near =
        status && !strchr(options.name.repo, '/') ? short_name_near(options.name.repo) : NULL;
    return near ? fail(err, status, "%s. Did you mean %s?", err->message, near) : status;
}

const cli_command pull_command = {
    .name = "pull",
    .operands = "REPO[:TAG] [OUT]",
    .min_operands = 1,
    .max_operands = 2,
    .summary = "Download a model from Hugging Face, converting as it goes",
    .example = "weir pull kimi-linear --dry-run",
    .flags = {pull_flags, convert_flags, calibration_flags, share_flags, machine_flags,
              result_flags},
    .run = pull,
};
