/* The `weir` command. */
#include "commands.h"
#include "dispatch.h"
#include "documents/parser.h"

static const cli_command *const commands[] = {
    &pull_command,       &list_command,
    &rm_command,         &convert_command,
    &synth_command,      &plan_command,
    &run_command,        &chat_command,
    &batch_command,      &serve_command,
    &embed_command,      &eval_command,
    &bench_command,      &tokenize_command,
    &detokenize_command, &extract_command,
    &render_command,     &info_command,
    &verify_command,     &doctor_command,
    &version_command,    NULL,
};

int main(int argc, char **argv)
{
    parser_enter(argc, argv);
    const cli_program program = {
        "weir", "runs mixture-of-experts models that are larger than memory.", commands, NULL};
    return cli_main(&program, argc, argv);
}
