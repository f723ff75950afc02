/* `weir tokenize` and `weir detokenize`. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"
#include "common/clock.h"
#include "common/messages.h"
#include "common/terminal.h"
#include "input.h"
#include "results.h"
#include "template.h"
#include "values.h"

static const cli_flag tokenize_flags[] = {
    {"--file", "F", parse_text, ARG(file), "read the input from F"},
    {"--request", NULL, parse_switch, ARG(request), "the input is a chat-completions body"},
    {0},
};

static const cli_flag detokenize_flags[] = {
    {"--file", "F", parse_text, ARG(file), "read the ids from F"},
    {0},
};

/* Sets `path` to the file to read, or to NULL if the operands are the input. */
static weir_status choose_input(const cli_args *args, const char **path, weir_error *err)
{
    const char *operand = input_operand(args);
    if (!operand && !args->file)
        return fail_usage(err, "give the input after the model, in --file, or in a pipe");
    if (operand && args->file)
        return fail_usage(err, "give the input after the model or in --file, not both");
    *path = !operand ? args->file : strcmp(operand, "-") ? NULL : operand;
    return WEIR_OK;
}

static weir_status print_ids(const cli_args *args, const weir_tokenizer *tokenizer,
                             const byte_buffer *input, weir_error *err)
{
    const date_text today = local_date();
    const weir_chat_options options = {.size = sizeof options, .date = today.text};
    weir_prompt *prompt = NULL;
    int32_t *text_ids = NULL;
    size_t n_ids = 0;
    const weir_status status =
        args->request
            ? weir_prompt_from_json(tokenizer, input->data, input->length, &options, &prompt, err)
            : weir_tokenize(tokenizer, input->data, input->length, &text_ids, &n_ids, err);
    /* A bad request is bad input, not a wrong call of this program. */
    if (status) return args->request && status == WEIR_E_ARGUMENT ? WEIR_E_CORRUPT : status;
    const int32_t *ids = args->request ? weir_prompt_ids(prompt, &n_ids) : text_ids;
    if (args->json) fputs("{\"ids\": [", stdout);
    for (size_t i = 0; i < n_ids; i++) printf("%s%d", !i ? "" : args->json ? ", " : " ", ids[i]);
    puts(args->json ? "]}" : "");
    weir_prompt_free(prompt);
    weir_free(text_ids);
    return WEIR_OK;
}

static weir_status tokenize(const cli_args *args, weir_error *err)
{
    const char *path, *operand = args_operand(args, 1);
    weir_status status = choose_input(args, &path, err);
    if (status) return status;
    byte_buffer input = {0};
    weir_tokenizer *tokenizer = NULL;
    if (!path)
        status = text_append(&input, operand, strlen(operand), err);
    else
        status = (args->request ? read_text : read_bytes)(path, &input, err);
    if (!status) status = tokenizer_open(args, &tokenizer, err);
    if (!status) status = print_ids(args, tokenizer, &input, err);
    weir_tokenizer_close(tokenizer);
    free(input.data);
    return status;
}

static weir_status gather_ids(const cli_args *args, id_list *ids, weir_error *err)
{
    const char *path, *operand;
    weir_status status = choose_input(args, &path, err);
    if (status) return status;
    if (path && args->operands.count <= 2) return read_ids(path, ids, err);
    for (uint32_t n = 1; !status && (operand = args_operand(args, n)); n++)
        status = parse_ids(operand, strlen(operand), "the command line", ids, err);
    return status;
}

static weir_status print_ids_text(const weir_tokenizer *tokenizer, const id_list *ids, bool json,
                                  weir_error *err)
{
    char *text;
    size_t length;
    const weir_status status =
        weir_detokenize(tokenizer, ids->items, ids->count, &text, &length, err);
    if (status) return status == WEIR_E_ARGUMENT ? WEIR_E_CORRUPT : status;
    if (json) {
        fputs("{\"text\": ", stdout);
        print_json_string(text, length);
        puts("}");
    } else {
        terminal_write(stdout, text, length);
        if (isatty(STDOUT_FILENO)) putchar('\n');
    }
    weir_free(text);
    return WEIR_OK;
}

static weir_status detokenize(const cli_args *args, weir_error *err)
{
    id_list ids = {0};
    weir_tokenizer *tokenizer = NULL;
    weir_status status = gather_ids(args, &ids, err);
    if (!status) status = tokenizer_open(args, &tokenizer, err);
    if (!status) status = print_ids_text(tokenizer, &ids, args->json, err);
    weir_tokenizer_close(tokenizer);
    free(ids.items);
    return status;
}

const cli_command tokenize_command = {
    .name = "tokenize",
    .operands = "MODEL [TEXT|-]",
    .min_operands = 1,
    .max_operands = 2,
    .model = MODEL_LOCAL,
    .summary = "Print the token ids of a text, or of a chat request",
    .example = "weir tokenize granite.weir \"Hello, world\" --json",
    .flags = {tokenize_flags, template_flags, result_flags},
    .run = tokenize,
};

const cli_command detokenize_command = {
    .name = "detokenize",
    .operands = "MODEL [ID...|-]",
    .min_operands = 1,
    .max_operands = UINT32_MAX,
    .model = MODEL_LOCAL,
    .summary = "Print the text of token ids",
    .example = "weir detokenize granite.weir 8279 30 5788",
    .flags = {detokenize_flags, result_flags},
    .run = detokenize,
};
