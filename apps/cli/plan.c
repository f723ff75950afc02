/* `weir plan`. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"
#include "folders.h"
#include "load.h"
#include "messages.h"
#include "results.h"
#include "values.h"

static const cli_flag plan_flags[] = {
    {"--prefill", "N", parse_optional_count, ARG(prefill), "predict a prompt of N tokens (512)"},
    {"--drive", "DIR", parse_text, ARG(drive), "where a config's model would be downloaded"},
    {"--no-forecast", NULL, parse_switch, ARG(no_forecast), "do not probe or predict the speed"},
    {0},
};

/* The nearest folder that exists on the way to where `pull` would write. */
static char *default_drive(void)
{
    char *folder = models_folder();
    for (char *slash; folder && access(folder, F_OK) && (slash = strrchr(folder, '/'));) *slash = 0;
    if (folder && !access(folder, W_OK)) return folder;
    free(folder);
    return NULL;
}

static weir_status predict(const cli_args *args, const weir_options *options,
                           weir_forecast *forecast, weir_error *err)
{
    char *drive = args->drive ? NULL : default_drive();
    const weir_status status =
        weir_make_forecast(args_operand(args, 0), options, args->drive ? args->drive : drive,
                           (uint32_t)args->prefill.value, forecast, err);
    free(drive);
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
    result_bytes(out, "forecast_disk_bytes_per_s", "Predicted from a drive's rate/s",
                 (uint64_t)forecast->disk_bytes_per_second);
}

static weir_status show_plan(const cli_args *args, weir_error *err)
{
    weir_options options = prompt_options(args, args->prefill.value);
    options.log = (weir_log){0}; /* whichever call comes last gives the notices */
    weir_plan plan = {.size = sizeof plan};
    weir_status status = weir_make_plan(args_operand(args, 0), &options, &plan, err);
    if (status) return status;
    weir_forecast forecast = {.size = sizeof forecast};
    bool predicts = plan.fits && !args->no_forecast;
    options.log = notice_log;
    if (!predicts && (status = weir_make_plan(args_operand(args, 0), &options, &plan, err)))
        return status;
    if (predicts && (status = predict(args, &options, &forecast, err))) {
        if (args->drive) return status;
        notice("there is no forecast: %s", err->message);
        predicts = false;
    }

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
    result_bytes(&out, "cache_bytes", "Expert cache", plan.cache_bytes);
    result_bytes(&out, "streamed_trunk_bytes", "Trunk left on disk", plan.streamed_trunk_bytes);
    result_count(&out, "max_batch", "Tokens in one step", plan.max_batch);
    result_count(&out, "threads", "Threads", plan.n_threads);
    result_text(&out, "kernels", "Kernels", plan.kernels);
    if (predicts) show_forecast(&out, &forecast);
    results_end(&out);
    if (predicts && forecast.disk_bytes_per_second == 0)
        notice("no drive was timed, so the forecast leaves out all reading; name one with --drive");
    if (!plan.fits)
        notice("this would not run: the budget is %s, and the least that runs is %s",
               format_size((double)plan.budget_bytes).text,
               format_size((double)plan.floor_bytes).text);
    return WEIR_OK;
}

const cli_command plan_command = {
    .name = "plan",
    .operands = "MODEL|CONFIG",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Show what a model needs and what this machine would give it",
    .example = "weir plan config.json --budget 32G",
    .flags = {plan_flags, result_flags, model_flags},
    .run = show_plan,
};
