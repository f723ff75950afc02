/* --chat-template, and `weir render`. */
#include "template.h"

#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "common/clock.h"
#include "common/messages.h"
#include "common/read.h"
#include "common/terminal.h"
#include "values.h"

const cli_flag template_flags[] = {
    {"--chat-template", "FILE", parse_text, ARG(chat_template),
     "a Jinja file to replace the model's template"},
    {0},
};

weir_status template_read(const cli_args *args, byte_buffer *text, weir_error *err)
{
    if (!args->chat_template) return WEIR_OK;
    const weir_status status = read_short_text(args->chat_template, text, err);
    if (status || text->length) return status;
    return fail(err, WEIR_E_CORRUPT, "%s is empty", input_name(args->chat_template));
}

weir_status tokenizer_open(const cli_args *args, weir_tokenizer **tokenizer, weir_error *err)
{
    byte_buffer text = {0};
    weir_status status = template_read(args, &text, err);
    const weir_tokenizer_options options = {sizeof options, (uint32_t)text.length, text.data};
    if (!status) status = weir_tokenizer_open_with(args_operand(args, 0), &options, tokenizer, err);
    free(text.data);
    return status;
}

static weir_status render(const cli_args *args, weir_error *err)
{
    const char *source_path = args_operand(args, 0), *variables_path = args_operand(args, 1);
    if (!strcmp(source_path, "-") && !strcmp(variables_path, "-"))
        return fail_usage(err, "only one of the two can come from standard input");
    const date_text today = local_date();
    const weir_chat_options options = {.size = sizeof options, .date = today.text};
    byte_buffer source = {0}, variables = {0};
    char *text = NULL;
    size_t length = 0;
    weir_status status = read_short_text(source_path, &source, err);
    if (!status) status = read_text(variables_path, &variables, err);
    if (!status)
        status = weir_render_template(source.data, source.length, variables.data, variables.length,
                                      &options, &text, &length, err);
    if (!status) terminal_write(stdout, text, length);
    weir_free(text);
    free(source.data);
    free(variables.data);
    return status;
}

const cli_command render_command = {
    .name = "render",
    .operands = "TEMPLATE VARIABLES",
    .min_operands = 2,
    .max_operands = 2,
    .summary = "Print what a Jinja chat template makes of a JSON object of variables",
    .example = "weir render chat_template.jinja variables.json",
    .run = render,
};
