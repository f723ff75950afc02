/* Chat templates that the user gives. */
#ifndef WEIR_CLI_TEMPLATE_H
#define WEIR_CLI_TEMPLATE_H

#include "args.h"
#include "common/bytes.h"

/* Taken wherever a prompt is written. */
extern const cli_flag template_flags[];

/* The tokenizer of the command's model, with any --chat-template. */
weir_status tokenizer_open(const cli_args *args, weir_tokenizer **tokenizer, weir_error *err);
/* Only reads that flag's file, if there is one. Free the text whatever the status. */
weir_status template_read(const cli_args *args, byte_buffer *text, weir_error *err);

#endif
