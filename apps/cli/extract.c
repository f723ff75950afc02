/* `weir extract`: the text that a model is shown of documents. */
#include <stdio.h>

#include "commands.h"
#include "common/terminal.h"
#include "document.h"

static weir_status extract(const cli_args *args, weir_error *err)
{
    weir_status status = WEIR_OK;
    for (uint32_t i = 0; !status && i < args->operands.count; i++) {
        byte_buffer text;
        status = read_document(args_operand(args, i), args->operands.count > 1, &text, err);
        trim_newlines(&text);
        if (!status && text.length) {
            if (i) putchar('\n');
            terminal_write(stdout, text.data, text.length);
            putchar('\n');
        }
        bytes_free(&text);
    }
    return status;
}

const cli_command extract_command = {
    .name = "extract",
    .operands = "FILE...",
    .min_operands = 1,
    .max_operands = UINT32_MAX,
    .summary = "Print the text that a model is shown of documents",
    .example = "weir extract contract.pdf",
    .run = extract,
};
