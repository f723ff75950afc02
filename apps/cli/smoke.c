#include "smoke.h"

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
#define POSITIONS 512
#define MODEST_BUDGET ((uint64_t)3 << 29)

typedef struct {
    weir_reply *reply;
    char text[2048];
    size_t length;
} listener;

static void take_event(void *user, const weir_event *event)
{
    listener *heard = user;
    for (size_t i = 0; i < event->length && heard->length + 1 < sizeof heard->text; i++)
        heard->text[heard->length++] =
            (char)((unsigned char)event->text[i] < ' ' ? ' ' : event->text[i]);
}

static int take_token(void *user, int32_t id)
{
    listener *heard = user;
    return weir_reply_push(heard->reply, id, NULL) || weir_reply_ended(heard->reply) ||
           strstr(heard->text, ANSWER);
}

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

static weir_status hear_reply(const cli_args *args, const loaded_model *loaded,
                              const weir_tokenizer *tokenizer, const weir_prompt *prompt,
                              listener *heard, weir_error *err)
{
    const weir_reply_options events = {
        .size = sizeof events, .on_event = take_event, .user = heard};
    weir_status status = weir_reply_new(tokenizer, prompt, &events, &heard->reply, err);
    if (status) return status;
    progress_bar bar;
    const weir_sampling greedy = {.size = sizeof greedy};
    weir_generate_options options = {.size = sizeof options,
                                     .max_tokens = MAX_TOKENS,
                                     .sampling = &greedy,
                                     .on_token = take_token,
                                     .user = heard,
                                     .progress =
                                         progress_start(&bar, "asking", PROGRESS_TOKENS, args)};
    options.stop_ids = weir_tokenizer_stop_ids(tokenizer, &options.n_stop_ids);
    size_t n_ids;
    const int32_t *ids = weir_prompt_ids(prompt, &n_ids);
    weir_finish finish;
    status = weir_generate(loaded->context, ids, n_ids, &options, &finish, err);
    progress_end(&bar);
    weir_reply_free(heard->reply);
    return status;
}

static weir_status ask(const cli_args *args, const loaded_model *loaded,
                       const weir_tokenizer *tokenizer, weir_error *err)
{
    weir_prompt *prompt = NULL;
    const char *asked;
    listener heard = {0};
    weir_status status = make_prompt(tokenizer, &prompt, &asked, err);
    if (!status) status = hear_reply(args, loaded, tokenizer, prompt, &heard, err);
    weir_prompt_free(prompt);
    if (status) return status;
    if (!strstr(heard.text, ANSWER))
        return fail(err, WEIR_E_CORRUPT,
                    "to \"%s\" the model does not answer " ANSWER " but \"%.160s\". Random weights "
                    "do that; with trained ones, keep the files and report it, since a mended "
                    "config, tokenizer or weir needs no new download",
                    asked, heard.text);
    if (!args->quiet) notice("to \"%s\" the model answers \"%s\"", asked, heard.text);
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
    options.cache_bytes = 1;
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
