/* A question that every trained model can answer. Checksums show that the bytes are the ones that
 * were written; this shows that weights, config, tokenizer and engine also fit together. */
#include "commands.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/messages.h"
#include "load.h"
#include "progress.h"

#define QUESTION "What is the capital of France?"
#define SENTENCE "The capital of Italy is Rome. The capital of France is"
#define ANSWER "Paris"
#define MAX_TOKENS 64 /* room for a model that thinks first whatever it is told */
#define TEXT_BYTES 2048
#define POSITIONS 512
#define MODEST_BUDGET ((uint64_t)3 << 29)

/* A base model has no chat format, and gets a sentence to finish. */
static weir_status make_prompt(const weir_tokenizer *tokenizer, weir_prompt **prompt,
                               const char **asked, weir_error *err)
{
    const weir_message message = {.size = sizeof message, .role = "user", .content = QUESTION};
    const weir_chat_options options = {
        .size = sizeof options, .effort = WEIR_EFFORT_OFF, .date = "2025-01-01"};
    const weir_status status =
        weir_prompt_from_messages(tokenizer, &message, 1, &options, prompt, err);
    *asked = status ? SENTENCE : QUESTION;
    if (status != WEIR_E_UNSUPPORTED) return status;
    return weir_prompt_from_text(tokenizer, SENTENCE, strlen(SENTENCE), prompt, err);
}

/* Fills `text`, which is zeroed, with the reply on one line, as far as the known answer. */
static weir_status read_reply(const cli_args *args, weir_conversation *conversation,
                              const weir_prompt *prompt, char text[TEXT_BYTES], weir_error *err)
{
    progress_bar bar;
    const weir_sampling greedy = {.size = sizeof greedy};
    const weir_turn_options turn = {.size = sizeof turn,
                                    .max_tokens = MAX_TOKENS,
                                    .sampling = &greedy,
                                    .progress =
                                        progress_start(&bar, "asking", PROGRESS_TOKENS, args)};
    const weir_event *event;
    size_t length = 0;
    weir_status status = weir_conversation_start(conversation, prompt, &turn, err);
    while (!status && !strstr(text, ANSWER) &&
           !(status = weir_conversation_next(conversation, &event, err)) && event)
        for (size_t i = 0; i < event->length && length + 1 < TEXT_BYTES; i++)
            text[length++] = (char)((unsigned char)event->text[i] < ' ' ? ' ' : event->text[i]);
    progress_end(&bar);
    const bool is_cut =
        status == WEIR_E_CONTEXT_FULL && weir_conversation_result(conversation)->n_sampled;
    return is_cut ? WEIR_OK : status;
}

static weir_status ask(const cli_args *args, const loaded_model *loaded,
                       const weir_tokenizer *tokenizer, weir_error *err)
{
    weir_prompt *prompt = NULL;
    const char *asked;
    char text[TEXT_BYTES] = "";
    const weir_conversation_options options = {.size = sizeof options, .context = loaded->context};
    weir_conversation *conversation = NULL;
    weir_status status = make_prompt(tokenizer, &prompt, &asked, err);
    if (!status)
        status = weir_conversation_new(loaded->model, tokenizer, &options, &conversation, err);
    if (!status) status = read_reply(args, conversation, prompt, text, err);
    weir_conversation_close(conversation);
    weir_prompt_free(prompt);
    if (status) return status;
    if (!strstr(text, ANSWER))
        return fail(err, WEIR_E_CORRUPT,
                    "to \"%s\" the model does not answer " ANSWER " but \"%.160s\". Random weights "
                    "do that; with trained ones, keep the files and report it, since a mended "
                    "config, tokenizer or weir needs no new download",
                    asked, text);
    if (!args->quiet) notice("to \"%s\" the model answers \"%s\"", asked, text);
    return WEIR_OK;
}

static weir_status check_logits(const loaded_model *loaded, weir_error *err)
{
    const uint32_t n = loaded->info.vocab_size;
    const int32_t ids[] = {0, (int32_t)(n / 2), (int32_t)(n - 1)};
    const weir_feed_options options = {.size = sizeof options,
                                       .last_logits = malloc(n * sizeof(float))};
    weir_status status = options.last_logits ? weir_feed(loaded->context, ids,
                                                         sizeof ids / sizeof *ids, &options, err)
                                             : fail_memory(err);
    for (uint32_t i = 0; !status && i < n; i++)
        if (!isfinite(options.last_logits[i]))
            status = fail(err, WEIR_E_CORRUPT, "the model's logits are not finite");
    free(options.last_logits);
    return status;
}

/* One short reply gains nothing from a cache, and little from a resident trunk, so by default it
 * leaves the machine's memory alone. */
static weir_options modest_options(const cli_args *args, const char *path)
{
    weir_options options = model_options(args);
    weir_info info = {.size = sizeof info};
    weir_plan plan = {.size = sizeof plan};
    options.log = (weir_log){0}; /* its advice would be about speed */
    options.cache_bytes = options.no_speculation = 1;
    if (!weir_describe(path, &info, NULL) && info.max_positions > POSITIONS)
        options.context_size = POSITIONS;
    if (!args->budget && !weir_make_plan(path, &options, &plan, NULL)) {
        const uint64_t least = plan.floor_bytes + plan.floor_bytes / 16,
                       wanted = least > MODEST_BUDGET ? least : MODEST_BUDGET;
        if (wanted < plan.budget_bytes) options.budget_bytes = wanted;
    }
    return options;
}

weir_status smoke_test(const cli_args *args, const char *path, bool *was_asked, weir_error *err)
{
    weir_tokenizer *tokenizer = NULL;
    weir_status status = weir_tokenizer_open(path, &tokenizer, err);
    *was_asked = !status;
    if (status && status != WEIR_E_NOT_FOUND) return status;
    loaded_model loaded;
    status = model_load(path, modest_options(args, path), args, &loaded, err);
    if (!status)
        status = *was_asked ? ask(args, &loaded, tokenizer, err) : check_logits(&loaded, err);
    if (!status && !*was_asked)
        notice("%s has no tokenizer, so it was asked nothing; its logits are finite", path);
    model_unload(&loaded);
    weir_tokenizer_close(tokenizer);
    return status;
}
