/* The commands that a program chooses from, and the parts that they share. */
#ifndef WEIR_CLI_COMMANDS_H
#define WEIR_CLI_COMMANDS_H

#include "args.h"

extern const cli_command batch_command, bench_command, chat_command, convert_command,
    detokenize_command, doctor_command, embed_command, eval_command, extract_command, info_command,
    list_command, rm_command, plan_command, pull_command, render_command, run_command,
    serve_command, synth_command, tokenize_command, verify_command, version_command;

/* `weir eval --text` */
weir_status score_text(const cli_args *args, weir_error *err);

/* The first index of the largest logit. */
uint32_t likeliest_token(const float *logits, uint32_t vocab_size);

/* Asks a question whose answer is known. A wrong answer is WEIR_E_CORRUPT. A model without a
 * tokenizer cannot be asked: it only has to give finite logits, and `*was_asked` is false. */
weir_status smoke_test(const cli_args *args, const char *path, bool *was_asked, weir_error *err);

#endif
