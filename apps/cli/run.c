/* `weir run`: one prompt in, one streamed reply out. */
#include <stdlib.h>
#include <string.h>

#include "answer.h"
#include "commands.h"
#include "common/clock.h"
#include "common/interrupt.h"
#include "common/messages.h"
#include "document.h"
#include "input.h"
#include "pictures.h"
#include "piped.h"
#include "template.h"
#include "values.h"

static const cli_flag run_flags[] = {
    {"--file", "F", parse_paths, ARG(files), "a text, PDF, DOCX or folder to read; repeatable"},
    {"--raw", NULL, parse_switch, ARG(raw), "continue the text, without the chat format"},
    {"--ids", "FILE", parse_text, ARG(ids), "continue token ids, and print ids"},
    {"--json-schema", "FILE", parse_path, ARG(json_schema), "answer in JSON that fits the schema"},
    {"--json", NULL, parse_switch, ARG(json), "print the reply and its figures as JSON"},
    {0},
};

/* A script takes status 0 to mean that the output fits its schema. */
static weir_status check_whole(const answer *a, weir_error *err)
{
    const char *stop = a->result->reply->stop;
    if (a->result->finish == WEIR_FINISH_STOP && !stop) return WEIR_OK;
    return fail(err, WEIR_E_LIMIT, "the JSON is cut short by %s",
                stop ? "a stop string; leave out --stop" : "the limit of -n; raise it");
}

/* Frees the pictures. `prompt` is NULL if the answer has ids. */
static weir_status load_and_reply(answer *a, weir_prompt *prompt, picture_list *pictures,
                                  weir_error *err)
{
    const cli_args *args = a->args;
    loaded_model loaded;
    size_t n_ids = a->turn.n_ids;
    if (prompt) weir_prompt_ids(prompt, &n_ids);
    weir_status status = model_load_to_reply(
        args, n_ids + pictures_guess_positions(pictures, args->image_positions), &loaded, err);
    if (!status && args->prefix_dir) {
        interrupt_catch_termination();
        status = model_keep_prefixes(&loaded, args, args->prefix_dir, err);
        if (!status && prompt)
            status = weir_prompt_keep_date(prompt, a->tokenizer, loaded.prefixes, err);
    }
    if (!status) status = pictures_attach(pictures, &loaded, args->image_positions, err);
    if (!status) {
        a->loaded = &loaded;
        a->seed = choose_seed(args);
        a->turn.images = pictures_images(pictures);
        a->turn.n_images = pictures->count;
        status = answer_run(a, prompt, err);
        if (!status && args->json) answer_print_json(a);
        if (!status || status == WEIR_E_CANCELLED) {
            const weir_status full = answer_report(a, NULL, "", err);
            if (full) status = full;
        }
        if (!status && args->json_schema && a->result->n_sampled) status = check_whole(a, err);
        weir_conversation_close(a->conversation);
        a->loaded = NULL;
    }
    pictures_free(pictures);
    model_unload(&loaded);
    interrupt_pass_on();
    return status;
}

static weir_status continue_ids(const cli_args *args, picture_list *pictures, weir_error *err)
{
    id_list ids = {0};
    weir_info info = {.size = sizeof info};
    weir_status status = read_ids(args->ids, &ids, err);
    if (!status) status = weir_describe(args_operand(args, 0), &info, err);
    if (!status) status = check_ids(&ids, args->ids, info.vocab_size, err);
    answer a = {.args = args, .turn = {.ids = ids.items, .n_ids = ids.count}};
    if (!status) status = load_and_reply(&a, NULL, pictures, err);
    free(ids.items);
    return status;
}

static weir_status append_text(const cli_args *args, byte_buffer *prompt, const char *text,
                               size_t length, weir_error *err)
{
    return (args->raw ? text_append : append_paragraph)(prompt, text, length, err);
}

static weir_status append_file(const cli_args *args, byte_buffer *prompt, const char *path,
                               bool is_named, weir_error *err)
{
    byte_buffer text;
    weir_status status = read_document(path, is_named, &text, err);
    if (!args->raw) trim_newlines(&text);
    if (!status && text.length) status = append_text(args, prompt, text.data, text.length, err);
    free(text.data);
    return status;
}

/* Sets how much of the text is documents. A pipe is one of them, unless it is the prompt. */
static weir_status gather_text(const cli_args *args, byte_buffer *text, size_t *attached_length,
                               piped_input *piped, weir_error *err)
{
    const char *operand = input_operand(args);
    const bool is_named = args->files.count > 1 && !args->raw;
    weir_status status = WEIR_OK;
    for (uint32_t i = 0; !status && i < args->files.count; i++)
        status = append_file(args, text, args->files.items[i], is_named, err);
    if (!status && (args_operand(args, 1) || args->files.count)) *piped = piped_await(args);
    if (*piped == PIPED_TEXT && operand) status = append_file(args, text, "-", false, err);
    if (*piped == PIPED_TEXT && !operand) operand = "-";
    *attached_length = text->length;
    if (!status && operand)
        status = strcmp(operand, "-") ? append_text(args, text, operand, strlen(operand), err)
                                      : append_file(args, text, operand, false, err);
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
    answer a = {.args = args, .think_budget = args->think_budget};
    weir_message question = {.size = sizeof question,
                             .n_images = pictures->count,
                             .role = "user",
                             .images = pictures->sizes};
    piped_input piped = PIPED_NOTHING;
    weir_status status = gather_text(args, &text, &question.attached_length, &piped, err);
    question.content = text.data;
    question.content_length = text.length;
    if (!status) status = tokenizer_open(args, &tokenizer, err);
    if (!status) status = make_prompt(args, tokenizer, &question, &prompt, err);
    free(text.data);
    /* Bad stop strings and schemas show before the model is loaded. */
    const weir_reply_options stops = {
        .size = sizeof stops, .n_stops = args->stops.count, .stops = args->stops.items};
    weir_reply *trial = NULL;
    if (!status) status = weir_reply_new(tokenizer, prompt, &stops, &trial, err);
    weir_reply_free(trial);
    if (!status && args->json_schema)
        status =
            constraint_from_file(args->json_schema, tokenizer, prompt, &a.turn.constraint, err);
    a.tokenizer = tokenizer;
    if (!status) status = load_and_reply(&a, prompt, pictures, err);
    if (!status) status = piped_check_late(piped, err);
    weir_constraint_free(a.turn.constraint);
    weir_prompt_free(prompt);
    weir_tokenizer_close(tokenizer);
    return status;
}

static bool wants_chat(const cli_args *args)
{
    const bool has_prompt =
        input_operand(args) || args->files.count || args->images.count || args->ids;
    return !has_prompt && !args->raw && !args->json && !args->json_schema;
}

static weir_status run(const cli_args *args, weir_error *err)
{
    if (wants_chat(args)) return chat_command.run(args, err);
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
    .summary = "Answer a prompt; without one, on a terminal, start a chat",
    .example = "weir run granite.weir --file report.txt \"Summarise this in three lines.\"",
    .flags = {run_flags, template_flags, image_flags, generate_flags, model_flags},
    .run = run,
};
