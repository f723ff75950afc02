/* `weir plan`. */
#include <stdlib.h>
#include <unistd.h>

#include "cluster.h"
#include "commands.h"
#include "common/folders.h"
#include "common/messages.h"
#include "download.h"
#include "gpu.h"
#include "load.h"
#include "plan_summary.h"
#include "resolve.h"
#include "results.h"
#include "shapes.h"
#include "values.h"

static const cli_flag plan_flags[] = {
    {"--prefill", "N", parse_optional_count, ARG(prefill), "predict a prompt of N tokens (512)"},
    {"--depth", "N", parse_optional_count, ARG(depth), "after N positions in the context (0)"},
    {"--experts", "2|3|4|exact", parse_experts, ARG(experts), "plan for a conversion to this"},
    {"--draft", "MODEL", parse_text, ARG(draft), "plan with this draft model"},
    {"--no-speculation", NULL, parse_switch, ARG(no_speculation), "plan without any draft head"},
    {"--yes", NULL, parse_ignored, 0, NULL},
    {"-y", NULL, parse_ignored, 0, NULL},
    {"--drive", "DIR", parse_text, ARG(drive), "where a config's model would be downloaded"},
    {"--no-forecast", NULL, parse_switch, ARG(no_forecast), "do not probe or predict the speed"},
    {0},
};

/* Where `pull` would write; empty if there is no such place. */
static path_text default_drive(void)
{
    char *folder = models_folder();
    const path_text drive = folder ? nearest_folder(folder) : (path_text){0};
    free(folder);
    return drive;
}

static weir_status predict(const cli_args *args, const char *path, const weir_options *options,
                           weir_forecast *forecast, weir_error *err)
{
    const path_text usual = default_drive();
    const char *drive = args->drive ? args->drive : access(usual.text, W_OK) ? NULL : usual.text;
    const weir_status status =
        weir_make_forecast(path, options, drive, (uint32_t)args->prefill.value, forecast, err);
    if (status || !args->drive || forecast->disk_bytes_per_second > 0) return status;
    return fail(err, WEIR_E_IO, "cannot time %s; name a folder that can be written to",
                args->drive);
}

static void show_forecast(results *out, const weir_forecast *forecast)
{
    result_real(out, "forecast_decode_tok_s", "Predicted decode, tok/s",
                forecast->decode_tokens_per_second);
    result_real(out, "forecast_prefill_tok_s", "Predicted prefill, tok/s",
                forecast->prefill_tokens_per_second);
    result_count(out, "forecast_prefill_tokens", "For a prompt of", forecast->prefill_tokens);
    result_count(out, "forecast_depth", forecast->depth ? "At a depth of" : NULL, forecast->depth);
    result_bytes(out, "forecast_disk_bytes_per_s", "Predicted from a drive's rate/s",
                 (uint64_t)forecast->disk_bytes_per_second);
}

/* UNKNOWN_SIZE if nothing would be written. */
static uint64_t room_on_disk(const cli_args *args, const weir_info *info)
{
    if (info->kind != WEIR_KIND_CONFIG && !args->experts) return UNKNOWN_SIZE;
    return free_bytes(args->drive ? args->drive : default_drive().text);
}

/* `fits` speaks of the budget alone, so that a plan can be made for another machine. */
static void show_machine(results *out, const plan_facts *facts)
{
    const weir_plan *plan = facts->plan;
    result_truth(out, "fits_memory", "Fits this machine's memory",
                 plan_fits_memory(facts->args, plan));
    if (facts->free_bytes == UNKNOWN_SIZE) return;
    result_bytes(out, "free_bytes", "Free disk here", facts->free_bytes);
    result_truth(out, "fits_disk", "Fits that disk", plan->disk_bytes <= facts->free_bytes);
}

/* A script's user sees only standard error. */
static void warn_of_misfit(const plan_facts *facts)
{
    const weir_plan *plan = facts->plan;
    if (!plan->fits)
        notice("this would not run: the budget is %s, and the least that runs is %s",
               format_size((double)plan->budget_bytes).text,
               format_size((double)plan->floor_bytes).text);
    else if (!plan_fits_memory(facts->args, plan))
        notice("warning: this machine can give %s, so a budget of %s would make it page",
               format_size((double)plan->usable_bytes).text,
               format_size((double)plan->budget_bytes).text);
    if (plan->disk_bytes > facts->free_bytes)
        notice("warning: the model takes %s, and the drive of %s has %s free",
               format_size((double)plan->disk_bytes).text,
               facts->args->drive ? facts->args->drive : default_drive().text,
               format_size((double)facts->free_bytes).text);
}

/* `name` has the formats to plan for where the flags name none. */
static weir_status show_plan(const cli_args *args, const char *path, const model_name *name,
                             weir_error *err)
{
    weir_options options = prompt_options(args, (size_t)args->depth.value + args->prefill.value);
    weir_cluster cluster;
    weir_status status = planned_cluster(args, &cluster, err);
    options.cluster = cluster.n_ranks ? &cluster : NULL;
    options.experts = args->experts ? args->experts : name->experts;
    if (!options.trunk) options.trunk = name->trunk;
    options.log = (weir_log){0}; /* whichever call comes last gives the notices */
    weir_plan plan = {.size = sizeof plan};
    weir_info info = {.size = sizeof info};
    if (!status) status = weir_make_plan(path, &options, &plan, err);
    if (!status) status = weir_describe(path, &info, err);
    if (status) return status;
    weir_forecast forecast = {.size = sizeof forecast, .depth = args->depth.value};
    bool predicts = plan.fits && !args->no_forecast;
    options.log = notice_log;
    if (!predicts && (status = weir_make_plan(path, &options, &plan, err))) return status;
    if (predicts && (status = predict(args, path, &options, &forecast, err))) {
        if (args->drive) return status;
        notice("there is no forecast: %s", err->message);
        predicts = false;
    }

    const plan_facts facts = {.args = args,
                              .path = path,
                              .options = &options,
                              .plan = &plan,
                              .info = &info,
                              .forecast = predicts ? &forecast : NULL,
                              .free_bytes = room_on_disk(args, &info)};
    if (!args->json) print_plan_summary(&facts);
    results out = {.json = args->json};
    result_bytes(&out, "disk_bytes", "Disk", plan.disk_bytes);
    result_bytes(&out, "floor_bytes", "Least memory that runs", plan.floor_bytes);
    result_bytes(&out, "resident_bytes", "Least with the trunk in RAM", plan.resident_bytes);
    result_count(&out, "context_size", "For a context of", plan.context_size);
    result_bytes(&out, "token_trunk_bytes", "Trunk used by a token", plan.token_trunk_bytes);
    result_bytes(&out, "token_expert_bytes", "Experts used by a token", plan.token_expert_bytes);
    result_bytes(&out, "usable_bytes", "Usable memory here", plan.usable_bytes);
    result_bytes(&out, "budget_bytes", "Budget", plan.budget_bytes);
    result_truth(&out, "fits", "Fits the budget", plan.fits);
    show_machine(&out, &facts);
    result_bytes(&out, "cache_bytes", "Expert cache", plan.cache_bytes);
    result_bytes(&out, "drafting_bytes", "Drafting models", plan.drafting_bytes);
    result_truth(&out, "has_draft_head", "Draft head in use", plan.has_draft_head);
    result_bytes(&out, "streamed_trunk_bytes", "Trunk left on disk", plan.streamed_trunk_bytes);
    result_count(&out, "max_batch", "Tokens in one step", plan.max_batch);
    result_count(&out, "threads", "Threads", plan.n_threads);
    result_text(&out, "kernels", "Kernels", plan.kernels);
    show_cluster_plan(&out, &plan);
    show_gpu_plan(&out, &plan);
    if (predicts) show_forecast(&out, &forecast);
    results_end(&out);
    if (predicts && forecast.disk_bytes_per_second == 0)
        notice("no drive was timed, so the forecast leaves out all reading; name one with --drive");
    if (args->json) warn_of_misfit(&facts);
    return WEIR_OK;
}

/* A model that is not downloaded is planned from its shape, or else from its config, which is all
 * that is fetched. */
static weir_status plan(const cli_args *args, weir_error *err)
{
    model_name name;
    char *path;
    weir_status status = model_locate(args_operand(args, 0), MODEL_LOCAL, &name, &path, err);
    if (!status && path) status = show_plan(args, path, &(model_name){0}, err);
    const bool is_remote = !status && !path;
    free(path);
    if (!is_remote) return status;
    if (tag_of(name.repo))
        return fail(err, WEIR_E_NOT_FOUND,
                    "%s is not downloaded; 'weir pull %s --dry-run' checks it and shows its size",
                    name.repo, name.repo);
    const char *shape = shape_named(args_operand(args, 0));
    if (!shape && !args->quiet) notice("%s is not downloaded; planning from its config", name.repo);
    path_text config = {0};
    status = shape ? shape_write(shape, &config, err) : hub_fetch_config(name.repo, &config, err);
    if (!status) status = show_plan(args, config.text, &name, err);
    if (status) error_rename(err, config.text, name.repo);
    remove_scratch_folder(&config);
    return status;
}

const cli_command plan_command = {
    .name = "plan",
    .operands = "MODEL|CONFIG",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Show what a model needs and what this machine would give it",
    .example = "weir plan config.json --budget 32G",
    .flags = {plan_flags, link_flags, slicing_flags, result_flags, model_flags},
    .run = plan,
};
