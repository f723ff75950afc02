/* `weir run`: one prompt in, one streamed reply out. */
#include <stdlib.h>
#include <string.h>

#include "clock.h"
#include "commands.h"
#include "generate.h"
#include "input.h"
#include "messages.h"
#include "terminal.h"
#include "values.h"

static const cli_flag run_flags[] = {
    {"--file", "F", parse_text, ARG(file), "put F's text before the prompt"},
    {"--raw", NULL, parse_switch, ARG(raw), "continue the text, without the chat format"},
    {"--ids", "FILE", parse_text, ARG(ids), "continue token ids, and print ids"},
    {"--image", "F", parse_image, 0, NULL},
    {0},
};

typedef struct {
    weir_reply *reply;
    FILE *open_line; /* the stream whose last line has not ended, or NULL */
    weir_status status;
    weir_error error;
} reply_printer;

static void end_line(reply_printer *printer)
{
    if (!printer->open_line) return;
    fputc('\n', printer->open_line);
    fflush(printer->open_line);
    printer->open_line = NULL;
}

static void print_piece(reply_printer *printer, FILE *stream, const char *text, size_t length)
{
    if (!length) return;
    if (stream != printer->open_line) end_line(printer);
    terminal_write(stream, text, length);
    fflush(stream);
    printer->open_line = text[length - 1] == '\n' ? NULL : stream;
}

static void print_event(void *user, const weir_event *event)
{
    if (event->type == WEIR_EVENT_CONTENT) print_piece(user, stdout, event->text, event->length);
    if (event->type == WEIR_EVENT_REASONING) print_piece(user, stderr, event->text, event->length);
}

static int print_token_text(void *user, int32_t id)
{
    reply_printer *printer = user;
    printer->status = weir_reply_push(printer->reply, id, &printer->error);
    return printer->status || weir_reply_ended(printer->reply);
}

static int print_token_id(void *user, int32_t id)
{
    reply_printer *printer = user;
    char text[16];
    const int length = snprintf(text, sizeof text, "%s%d", printer->open_line ? " " : "", id);
    print_piece(printer, stdout, text, (size_t)length);
    return 0;
}

/* Sends the text that was held back, and returns the first failure, `status` included. */
static weir_status finish_reply(reply_printer *printer, weir_finish finish, weir_status status,
                                weir_error *err)
{
    if (printer->reply && !printer->status)
        printer->status = weir_reply_finish(printer->reply, finish, NULL, &printer->error);
    end_line(printer);
    if (status || !printer->status) return status;
    *err = printer->error;
    return printer->status;
}

static weir_status answer(const cli_args *args, generation *job, reply_printer *printer,
                          weir_error *err)
{
    loaded_model loaded;
    weir_status status = model_load_to_reply(args, &loaded, err);
    if (!status) {
        job->user = printer;
        status = generate(&loaded, args, job, err);
        status = finish_reply(printer, job->finish, status, err);
        if (!status)
            status = generation_report(&loaded, args, job, err);
        else if (status == WEIR_E_CANCELLED)
            generation_report(&loaded, args, job, err);
    }
    model_unload(&loaded);
    return status;
}

static weir_status continue_ids(const cli_args *args, weir_error *err)
{
    if (args_operand(args, 1) || args->file || args->system || args->stops.count)
        return fail_usage(err, "--ids goes with no prompt, --file, --system or --stop");
    id_list ids;
    weir_info info = {.size = sizeof info};
    weir_status status = read_ids(args->ids, &ids, err);
    if (!status) status = weir_describe(args_operand(args, 0), &info, err);
    if (!status) status = check_ids(&ids, args->ids, info.vocab_size, err);
    generation job = {.prompt = ids.items, .n_prompt = ids.count, .on_token = print_token_id};
    reply_printer printer = {0};
    if (!status) status = answer(args, &job, &printer, err);
    free(ids.items);
    return status;
}

/* In a chat, the newline that ends a file is not part of the question. */
static weir_status append_file(const char *path, bool raw, owned_text *prompt, weir_error *err)
{
    owned_text text;
    weir_status status = read_text(path, &text, err);
    while (!status && !raw && text.length && text.data[text.length - 1] == '\n') text.length--;
    if (!status) status = text_append(prompt, text.data, text.length, err);
    free(text.data);
    return status;
}

static weir_status gather_text(const cli_args *args, owned_text *text, weir_error *err)
{
    const char *operand = input_operand(args);
    weir_status status = args->file ? append_file(args->file, args->raw, text, err) : WEIR_OK;
    if (!status && operand && text->length && !args->raw)
        status = text_append(text, "\n\n", 2, err);
    if (!status && operand)
        status = strcmp(operand, "-") ? text_append(text, operand, strlen(operand), err)
                                      : append_file(operand, args->raw, text, err);
    if (!status && !text->length)
        return fail_usage(err, "the prompt is empty; give it after the model, in --file, or in a "
                               "pipe");
    return status;
}

static weir_status make_prompt(const cli_args *args, const weir_tokenizer *tokenizer,
                               const owned_text *text, weir_prompt **prompt, weir_error *err)
{
    if (args->raw) return weir_prompt_from_text(tokenizer, text->data, text->length, prompt, err);
    const uint32_t size = sizeof(weir_message);
    const weir_message messages[] = {
        {.size = size, .role = "system", .content = args->system},
        {.size = size, .role = "user", .content = text->data, .content_length = text->length},
    };
    const date_text today = local_date();
    const weir_chat_options options = {
        .size = sizeof options, .effort = args->effort, .date = today.text};
    const size_t first = args->system ? 0 : 1;
    const weir_status status =
        weir_prompt_from_messages(tokenizer, messages + first, 2 - first, &options, prompt, err);
    if (status != WEIR_E_UNSUPPORTED) return status;
    return fail(err, status, "%s; --raw continues the text without a chat format", err->message);
}

static weir_status answer_prompt(const cli_args *args, const weir_tokenizer *tokenizer,
                                 const weir_prompt *prompt, weir_error *err)
{
    reply_printer printer = {0};
    const weir_reply_options options = {.size = sizeof options,
                                        .n_stops = args->stops.count,
                                        .stops = args->stops.items,
                                        .on_event = print_event,
                                        .user = &printer};
    generation job = {.on_token = print_token_text};
    job.prompt = weir_prompt_ids(prompt, &job.n_prompt);
    job.stop_ids = weir_tokenizer_stop_ids(tokenizer, &job.n_stop_ids);
    weir_status status = weir_reply_new(tokenizer, prompt, &options, &printer.reply, err);
    if (!status) status = answer(args, &job, &printer, err);
    weir_reply_free(printer.reply);
    return status;
}

static weir_status run(const cli_args *args, weir_error *err)
{
    if (args->ids) return continue_ids(args, err);
    if (args->raw && args->system) return fail_usage(err, "--raw has no place for --system");
    owned_text text = {0};
    weir_tokenizer *tokenizer = NULL;
    weir_prompt *prompt = NULL;
    weir_status status = gather_text(args, &text, err);
    if (!status) status = weir_tokenizer_open(args_operand(args, 0), &tokenizer, err);
    if (!status) status = make_prompt(args, tokenizer, &text, &prompt, err);
    free(text.data);
    if (!status) status = answer_prompt(args, tokenizer, prompt, err);
    weir_prompt_free(prompt);
    weir_tokenizer_close(tokenizer);
    return status;
}

const cli_command run_command = {
    .name = "run",
    .operands = "MODEL [PROMPT|-]",
    .min_operands = 1,
    .max_operands = 2,
    .summary = "Answer a prompt",
    .example = "weir run granite.weir --file report.txt \"Summarise this in three lines.\"",
    .flags = {run_flags, generate_flags, model_flags},
    .run = run,
};
