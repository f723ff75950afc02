/* Chat templates that the user gives. */
#ifndef WEIR_CLI_TEMPLATE_H
#define WEIR_CLI_TEMPLATE_H

#include "args.h"

/* Taken wherever a prompt is written. */
extern const cli_flag template_flags[];

/* The tokenizer of the command's model, with any --chat-template. */
weir_status tokenizer_open(const cli_args *args, weir_tokenizer **tokenizer, weir_error *err);

#endif
