/* `weir verify`. */
#include <stdio.h>

#include "commands.h"
#include "messages.h"
#include "progress.h"

static weir_status verify(const cli_args *args, weir_error *err)
{
    progress_bar bar;
    const weir_verify_options options = {
        .size = sizeof options,
        .log = notice_log,
        .progress = progress_start(&bar, "verifying", PROGRESS_BYTES, args)};
    const weir_status status = weir_verify(args_operand(args, 0), &options, err);
    progress_end(&bar);
    if (!status) puts("Every file is intact.");
    return status;
}

const cli_command verify_command = {
    .name = "verify",
    .operands = "MODEL",
    .min_operands = 1,
    .max_operands = 1,
    .model = MODEL_LOCAL,
    .summary = "Read a whole container and name each damaged file",
    .example = "weir verify granite.weir",
    .run = verify,
};
