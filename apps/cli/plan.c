/* `weir plan`. */
#include "commands.h"
#include "load.h"
#include "messages.h"
#include "results.h"

static weir_status show_plan(const cli_args *args, weir_error *err)
{
    const weir_options options = model_options(args);
    weir_plan plan = {.size = sizeof plan};
    const weir_status status = weir_make_plan(args_operand(args, 0), &options, &plan, err);
    if (status) return status;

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
    results_end(&out);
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
    .flags = {result_flags, model_flags},
    .run = show_plan,
};
