/* The commands that main.c chooses from. */
#ifndef WEIR_CLI_COMMANDS_H
#define WEIR_CLI_COMMANDS_H

#include "args.h"

extern const cli_command bench_command, chat_command, convert_command, detokenize_command,
    eval_command, info_command, list_command, rm_command, plan_command, pull_command, run_command,
    serve_command, synth_command, tokenize_command, verify_command, version_command;

#endif
