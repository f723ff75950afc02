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

static void print_ids(const int32_t *ids, size_t n_ids, bool json)
{
    if (json) fputs("{\"ids\": [", stdout);
    for (size_t i = 0; i < n_ids; i++) printf("%s%d", !i ? "" : json ? ", " : " ", ids[i]);
    puts(json ? "]}" : "");
}

static weir_status print_text_ids(const weir_tokenizer *tokenizer, const byte_buffer *text,
                                  bool json, weir_error *err)
{
    int32_t *ids;
    size_t n_ids;
    const weir_status status =
        weir_tokenize(tokenizer, text->data, text->length, &ids, &n_ids, err);
    if (status) return status;
    print_ids(ids, n_ids, json);
    weir_free(ids);
    return WEIR_OK;
}

static weir_status print_request_ids(const weir_tokenizer *tokenizer, const byte_buffer *request,
                                     bool json, weir_error *err)
{
    const date_text today = local_date();
    const weir_chat_options options = {.size = sizeof options, .date = today.text};
    weir_prompt *prompt;
    const weir_status status =
        weir_prompt_from_json(tokenizer, request->data, request->length, &options, &prompt, err);
    /* A bad request is bad input, not a wrong call of this program. */
    if (status) return status == WEIR_E_ARGUMENT ? WEIR_E_CORRUPT : status;
    size_t n_ids;
    const int32_t *ids = weir_prompt_ids(prompt, &n_ids);
    print_ids(ids, n_ids, json);
    weir_prompt_free(prompt);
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
    if (!status) status = weir_tokenizer_open(args_operand(args, 0), &tokenizer, err);
    if (!status)
        status = (args->request ? print_request_ids : print_text_ids)(tokenizer, &input, args->json,
                                                                      err);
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
    if (!status) status = weir_tokenizer_open(args_operand(args, 0), &tokenizer, err);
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
    .flags = {tokenize_flags, result_flags},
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
