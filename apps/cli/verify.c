/* `weir verify`. */
#include <stdio.h>
#include <string.h>

#include "commands.h"
#include "common/messages.h"
#include "common/output.h"
#include "common/terminal.h"
#include "load.h"
#include "progress.h"
#include "values.h"

static const cli_flag verify_flags[] = {
    {"--list", NULL, parse_switch, ARG(list), "print only the files to fetch again, one a line"},
    {"--smoke", NULL, parse_switch, ARG(smoke), "then ask a question whose answer is known"},
    {0},
};

static void print_name(void *user, const char *file)
{
    (void)user;
    terminal_clear_status();
    terminal_write(stdout, file, strlen(file));
    putchar('\n');
    flush_stdout();
}

static weir_status verify(const cli_args *args, weir_error *err)
{
    const char *path = args_operand(args, 0);
    progress_bar bar;
    const weir_verify_options options = {
        .size = sizeof options,
        .log = notice_log,
        .progress = progress_start(&bar, "verifying", PROGRESS_BYTES, args),
        .on_damage = args->list ? print_name : NULL};
    weir_status status = weir_verify(path, &options, err);
    progress_end(&bar);
    if (status) return status;
    weir_info info = {.size = sizeof info};
    const bool is_checked = weir_describe(path, &info, NULL) || info.kind == WEIR_KIND_CONTAINER;
    if (!args->list) puts(is_checked ? "Every file is intact." : "No damage was found.");
    flush_stdout();

    bool was_asked = false;
    if (args->smoke) status = smoke_test(args, path, &was_asked, err);
    if (!status && was_asked && !args->list) puts("The model gives the known answer.");
    return status;
}

const cli_command verify_command = {
    .name = "verify",
    .operands = "MODEL",
    .min_operands = 1,
    .max_operands = 1,
    .model = MODEL_LOCAL,
    .summary = "Read a whole model and name each damaged file",
    .example = "weir verify granite --smoke",
    .flags = {verify_flags, machine_flags},
    .run = verify,
};
