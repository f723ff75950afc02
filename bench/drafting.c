/* Times a greedy reply from a simulated drive: plain, with repeats alone, and with each draft
 * model. Each has a newly opened model, so it pays for all that the gate has to learn. They mostly
 * wait, each for a drive of its own, so they run at once. The time runs from the first token to the
 * last. Usage: drafting MODEL code|story [DRAFT...] */
#include <math.h>

#include "draft/drafters.h"
#include "drives.h"

#define RATE 400e6 /* bytes a second */

enum { MAX_TOKENS = 160, CACHE_BYTES = 48 << 20, MAX_REPLIES = 8 };

static const char code[] =
    "Write a Python class Stack with push, pop, peek, is_empty and size methods, "
    "and then a function that checks balanced brackets. Reply with code only.",
                  story[] = "Write a long story about a lighthouse keeper who finds a map.";

typedef struct {
    drives drives;
    weir_model *model;
    const weir_prompt *prompt;
    bool is_plain;
    pthread_t thread;
    int32_t ids[MAX_TOKENS];
    size_t n_ids;
    double first, last; /* when those tokens came */
} timed_reply;

static int note_token(void *user, int32_t id)
{
    timed_reply *reply = user;
    reply->last = weir_seconds();
    if (!reply->n_ids) reply->first = reply->last;
    reply->ids[reply->n_ids++] = id;
    return 0;
}

static void open_model(timed_reply *reply, const char *path, const char *draft)
{
    drives_init(&reply->drives, INFINITY, INFINITY);
    MUST(weir_model_load(&reply->drives.io, path,
                         &(weir_options){.cache_bytes = CACHE_BYTES, .draft = draft}, &reply->model,
                         &err));
    MUST(weir_drafters_open(reply->model, &err));
    reply->drives.rates[0] = RATE;
}

static void *answer(void *user)
{
    timed_reply *reply = user;
    weir_context *context;
    MUST(weir_context_new(reply->model, &context, &err));
    size_t n_ids;
    const int32_t *ids = weir_prompt_ids(reply->prompt, &n_ids);
    const weir_generate_options options = {.size = sizeof options,
                                           .max_tokens = MAX_TOKENS,
                                           .sampling =
                                               &(weir_sampling){.size = sizeof(weir_sampling)},
                                           .on_token = note_token,
                                           .user = reply,
                                           .no_speculation = reply->is_plain};
    MUST(weir_generate(context, ids, n_ids, &options, NULL, &err));
    weir_context_free(context);
    return NULL;
}

static void print_row(const char *name, const timed_reply *reply, const timed_reply *plain)
{
    if (reply->n_ids != plain->n_ids || memcmp(reply->ids, plain->ids, sizeof plain->ids) != 0)
        die("the replies differ");
    const weir_stats stats = weir_model_counters(reply->model);
    printf("| %s | %.3f | %llu of %llu |\n", name,
           (plain->last - plain->first) / (reply->last - reply->first),
           (unsigned long long)stats.n_accepted, (unsigned long long)stats.n_drafted);
}

int main(int argc, char **argv)
{
    if (argc < 3 || argc > MAX_REPLIES + 1) die("usage: drafting MODEL code|story [DRAFT...]");
    const weir_message message = {.size = sizeof message,
                                  .role = "user",
                                  .content = strcmp(argv[2], "code") == 0 ? code : story};
    weir_tokenizer *tokenizer;
    weir_prompt *prompt;
    MUST(weir_tokenizer_open(argv[1], &tokenizer, &err));
    MUST(weir_prompt_from_messages(tokenizer, &message, 1, NULL, &prompt, &err));
    timed_reply replies[MAX_REPLIES];
    const int n = argc - 1;
    for (int i = 0; i < n; i++) {
        replies[i] = (timed_reply){.prompt = prompt, .is_plain = !i};
        open_model(&replies[i], argv[1], i > 1 ? argv[i + 1] : NULL);
    }
    for (int i = 0; i < n; i++)
        if (pthread_create(&replies[i].thread, NULL, answer, &replies[i])) die("no thread");
    for (int i = 0; i < n; i++) pthread_join(replies[i].thread, NULL);

    printf("Plain: %zu tokens in %.1f s\n\n", replies->n_ids, replies->last - replies->first);
    puts("| Drafts from | Speed, times plain | Right, of those checked |\n| --- | --- | --- |");
    for (int i = 1; i < n; i++)
        print_row(i > 1 ? argv[i + 1] : "Repeats alone", &replies[i], replies);
    for (int i = 0; i < n; i++) weir_model_close(replies[i].model);
    weir_prompt_free(prompt);
    weir_tokenizer_close(tokenizer);
    return 0;
}
