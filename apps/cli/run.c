/* `weir run`: one prompt in, one streamed reply out. */
#include <stdlib.h>
#include <string.h>

#include "answer.h"
#include "commands.h"
#include "common/clock.h"
#include "common/messages.h"
#include "document.h"
#include "json_schema.h"
#include "pictures.h"
#include "values.h"

static const cli_flag run_flags[] = {
    {"--file", "F", parse_paths, ARG(files), "put F's text before the prompt; repeatable"},
    {"--raw", NULL, parse_switch, ARG(raw), "continue the text, without the chat format"},
    {"--ids", "FILE", parse_text, ARG(ids), "continue token ids, and print ids"},
    {"--json-schema", "FILE", parse_path, ARG(json_schema), "answer in JSON that fits the schema"},
    {0},
};

static int print_token_id(void *user, int32_t id)
{
    const generation *job = user;
    printf("%s%d", job->n_written > 1 ? " " : "", id);
    fflush(stdout);
    return 0;
}

/* Runs `job`: as that of `text`, or printing ids if that is NULL. Frees the pictures. */
static weir_status load_and_reply(const cli_args *args, picture_list *pictures, generation *job,
                                  answer *text, weir_error *err)
{
    loaded_model loaded;
    const size_t n_positions =
        job->ids.count + pictures_guess_positions(pictures, args->image_positions);
    weir_status status = model_load_to_reply(args, n_positions, &loaded, err);
    if (!status && args->prefix_dir)
        status = model_keep_prefixes(&loaded, args, args->prefix_dir, err);
    if (!status) status = pictures_attach(pictures, &loaded, args->image_positions, err);
    if (!status) {
        job->images = pictures_images(pictures);
        job->n_images = pictures->count;
        status = text ? answer_run(text, &loaded, args, err) : generate(&loaded, args, job, err);
        if (!text && job->n_written) putchar('\n');
        fflush(stdout);
        if (!status)
            status = generation_report(&loaded, args, job, NULL, "", err);
        else if (status == WEIR_E_CANCELLED)
            generation_report(&loaded, args, job, NULL, "", err);
    }
    pictures_free(pictures);
    model_unload(&loaded);
    return status;
}

static weir_status continue_ids(const cli_args *args, picture_list *pictures, weir_error *err)
{
    generation job = {.on_token = print_token_id, .user = &job, .seed = choose_seed(args)};
    weir_info info = {.size = sizeof info};
    weir_status status = read_ids(args->ids, &job.ids, err);
    if (!status) status = weir_describe(args_operand(args, 0), &info, err);
    if (!status) status = check_ids(&job.ids, args->ids, info.vocab_size, err);
    if (!status) status = load_and_reply(args, pictures, &job, NULL, err);
    free(job.ids.items);
    return status;
}

static weir_status append_text(const cli_args *args, byte_buffer *prompt, const char *text,
                               size_t length, weir_error *err)
{
    return (args->raw ? text_append : append_paragraph)(prompt, text, length, err);
}

static weir_status append_file(const cli_args *args, byte_buffer *prompt, const char *path,
                               weir_error *err)
{
    byte_buffer text;
    weir_status status = read_document(path, &text, err);
    if (!args->raw) trim_newlines(&text);
    if (!status) status = append_text(args, prompt, text.data, text.length, err);
    free(text.data);
    return status;
}

/* Sets how much of the text comes from --file. */
static weir_status gather_text(const cli_args *args, byte_buffer *text, size_t *attached_length,
                               weir_error *err)
{
    const char *operand = input_operand(args);
    weir_status status = WEIR_OK;
    for (uint32_t i = 0; !status && i < args->files.count; i++)
        status = append_file(args, text, args->files.items[i], err);
    *attached_length = text->length;
    if (!status && operand)
        status = strcmp(operand, "-") ? append_text(args, text, operand, strlen(operand), err)
                                      : append_file(args, text, operand, err);
    if (!status && !text->length && !args->images.count)
        return fail_usage(err, "the prompt is empty; give it after the model, in --file, or in a "
                               "pipe");
    return status;
}

static weir_status make_prompt(const cli_args *args, const weir_tokenizer *tokenizer,
                               const weir_message *question, weir_prompt **prompt, weir_error *err)
{
    if (args->raw)
        return weir_prompt_from_text(tokenizer, question->content, question->content_length, prompt,
                                     err);
    const weir_message messages[] = {
        {.size = sizeof *question, .role = "system", .content = args->system}, *question};
    const date_text today = local_date();
    const weir_chat_options options = {
        .size = sizeof options, .effort = args->effort, .date = today.text};
    const size_t first = args->system ? 0 : 1;
    return weir_prompt_from_messages(tokenizer, messages + first, 2 - first, &options, prompt, err);
}

static weir_status answer_text(const cli_args *args, picture_list *pictures, weir_error *err)
{
    byte_buffer text = {0};
    weir_tokenizer *tokenizer = NULL;
    weir_prompt *prompt = NULL;
    answer a = {.think_budget = args->think_budget};
    weir_message question = {.size = sizeof question,
                             .n_images = pictures->count,
                             .role = "user",
                             .images = pictures->sizes};
    weir_status status = gather_text(args, &text, &question.attached_length, err);
    question.content = text.data;
    question.content_length = text.length;
    if (!status) status = weir_tokenizer_open(args_operand(args, 0), &tokenizer, err);
    if (!status) status = make_prompt(args, tokenizer, &question, &prompt, err);
    free(text.data);
    if (!status) status = answer_start(&a, args, tokenizer, prompt, err);
    if (!status && args->json_schema)
        status = constraint_from_file(args->json_schema, tokenizer, prompt, &a.job.constraint, err);
    if (!status) status = load_and_reply(args, pictures, &a.job, &a, err);
    answer_free(&a);
    weir_prompt_free(prompt);
    weir_tokenizer_close(tokenizer);
    return status;
}

static weir_status run(const cli_args *args, weir_error *err)
{
    if (args->ids &&
        (args_operand(args, 1) || args->files.count || args->system || args->stops.count))
        return fail_usage(err, "--ids goes with no prompt, --file, --system or --stop");
    if (args->ids && args->json_schema)
        return fail_usage(err, "--json-schema needs text, not --ids");
    if (args->raw && !args->ids && (args->system || args->images.count))
        return fail_usage(err, "--raw has no place for --system or --image");
    picture_list pictures = {0};
    weir_status status = pictures_open_all(&pictures, &args->images, err);
    if (!status) status = (args->ids ? continue_ids : answer_text)(args, &pictures, err);
    pictures_free(&pictures);
    return status;
}

const cli_command run_command = {
    .name = "run",
    .operands = "MODEL [PROMPT|-]",
    .min_operands = 1,
    .max_operands = 2,
    .model = MODEL_FETCHED,
    .summary = "Answer a prompt",
    .example = "weir run granite.weir --file report.txt \"Summarise this in three lines.\"",
    .flags = {run_flags, image_flags, generate_flags, model_flags},
    .run = run,
};
