/* `weir convert` and `weir synth`. */
#include "convert.h"

#include "commands.h"
#include "common/messages.h"
#include "values.h"

const cli_flag convert_flags[] = {
    {"--experts", "2|3|4|exact|link", parse_experts, ARG(experts),
     "bits of routed experts (default 3); link leaves them in SRC"},
    {"--trunk", "4|8|exact", parse_trunk, ARG(trunk), "bits of the other weights (default 4)"},
    {"--jobs", "N", parse_count, ARG(jobs), "threads (default: physical cores)"},
    {0},
};

static const cli_flag synth_flags[] = {
    {"--seed", "N", parse_seed, ARG(seed), "chooses the weights (default 0)"},
    {"--alias", NULL, parse_switch, ARG(alias), "let layers share their bytes on disk"},
    {0},
};

/* Starts `bar`, and returns options that report to it. */
static weir_convert_options convert_begin(const cli_args *args, const char *label,
                                          progress_bar *bar)
{
    return (weir_convert_options){
        .size = sizeof(weir_convert_options),
        .n_jobs = args->jobs,
        .experts = args->experts,
        .trunk = args->trunk,
        .log = notice_log,
        .progress = progress_start(bar, label, PROGRESS_BYTES, args),
        .seed = args->seed.value,
        .alias = args->alias,
    };
}

weir_status convert_end(const cli_args *args, const char *out, progress_bar *bar,
                        weir_status status)
{
    progress_end(bar);
    if (status == WEIR_E_CANCELLED) notice("the same command will go on from here");
    if (!status && !args->quiet) notice("%s is ready", out);
    return status;
}

static weir_status convert(const cli_args *args, weir_error *err)
{
    const char *out = args_operand(args, 1);
    progress_bar bar;
    const weir_convert_options options = convert_begin(args, "converting", &bar);
    return convert_end(args, out, &bar, weir_convert(args_operand(args, 0), out, &options, err));
}

static weir_status synth(const cli_args *args, weir_error *err)
{
    const char *out = args_operand(args, 1);
    progress_bar bar;
    const weir_convert_options options = convert_begin(args, "writing", &bar);
    return convert_end(args, out, &bar, weir_synth(args_operand(args, 0), out, &options, err));
}

const cli_command convert_command = {
    .name = "convert",
    .operands = "SRC OUT",
    .min_operands = 2,
    .max_operands = 2,
    .model = MODEL_PUBLISHED,
    .summary = "Convert a published checkpoint's folder to a container",
    .example = "weir convert Kimi-Linear-48B-A3B-Instruct kimi-linear.weir --experts 4",
    .flags = {convert_flags},
    .run = convert,
};

const cli_command synth_command = {
    .name = "synth",
    .operands = "CONFIG OUT",
    .min_operands = 2,
    .max_operands = 2,
    .summary = "Write a container of random weights with the shapes of a config.json",
    .example = "weir synth config.json random.weir --seed 1",
    .flags = {synth_flags, convert_flags},
    .run = synth,
};
