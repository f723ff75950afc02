/* `weir convert` and `weir synth`. */
#include "convert.h"

#include <stdlib.h>
#include <string.h>

#include "cluster.h"
#include "commands.h"
#include "common/files.h"
#include "common/messages.h"
#include "common/read.h"
#include "values.h"

const cli_flag convert_flags[] = {
    {"--experts", "2|3|4|exact|link", parse_experts, ARG(experts),
     "bits of routed experts (default 3); link leaves them in SRC"},
    {"--trunk", "4|8|exact", parse_trunk, ARG(trunk), "bits of the other weights (default 4)"},
    {"--jobs", "N", parse_count, ARG(jobs), "threads (default: physical cores)"},
    {0},
};

const cli_flag calibration_flags[] = {
    {"--calibration", "auto|off|FILE", parse_path, ARG(calibration),
     "the text to tune the rounding on (default auto: weir's own)"},
    {0},
};

static const cli_flag budget_flags[] = {
    {"--budget", "SIZE", parse_size, ARG(budget), "the conversion's peak memory (default 8G)"},
    {0},
};

static const cli_flag synth_flags[] = {
    {"--seed", "N", parse_seed, ARG(seed), "chooses the weights (default 0)"},
    {"--alias", NULL, parse_switch, ARG(alias), "let layers share their bytes on disk"},
    {0},
};

weir_status read_calibration(const cli_args *args, weir_convert_options *options, byte_buffer *text,
                             weir_error *err)
{
    const char *path = args->calibration;
    *text = (byte_buffer){0};
    if (!path) return WEIR_OK;
    if (!strcmp(path, "auto") || !strcmp(path, "off")) {
        options->calibration = *path == 'a' ? WEIR_CALIBRATION_AUTO : WEIR_CALIBRATION_OFF;
        return WEIR_OK;
    }
    const weir_status status = read_text(path, text, err);
    if (status)
        return fail(err, status, "--calibration takes auto, off or a text file: %s", err->message);
    options->calibration = WEIR_CALIBRATION_TEXT;
    options->calibration_text = text->length ? text->data : "";
    options->calibration_length = text->length < UINT32_MAX ? (uint32_t)text->length : UINT32_MAX;
    /* A container may be shared, so it names no folder. */
    options->calibration_name = path_name(input_name(path));
    return WEIR_OK;
}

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
        .budget_bytes = args->budget,
        .share_rank = args->share.rank,
        .n_shares = args->share.n_ranks,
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
    weir_convert_options options = convert_begin(args, "converting", &bar);
    byte_buffer text;
    weir_status status = read_calibration(args, &options, &text, err);
    if (!status) status = weir_convert(args_operand(args, 0), out, &options, err);
    free(text.data);
    return convert_end(args, out, &bar, status);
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
    .flags = {convert_flags, calibration_flags, share_flags, budget_flags},
    .run = convert,
};

const cli_command synth_command = {
    .name = "synth",
    .operands = "CONFIG OUT",
    .min_operands = 2,
    .max_operands = 2,
    .summary = "Write a container of random weights with the shapes of a config.json",
    .example = "weir synth config.json random.weir --seed 1",
    .flags = {synth_flags, convert_flags, share_flags},
    .run = synth,
};
