/* Times a greedy reply from a simulated drive: plain, with repeats alone, and with each draft
 * model. Each starts from a newly opened model, so it pays for all that the gate has to learn. The
 * time runs from the first token to the last. Usage: drafting MODEL code|story [DRAFT...] */
#include <math.h>

#include "draft/drafters.h"
#include "drives.h"

#define RATE 400e6 /* bytes a second */

enum { MAX_TOKENS = 160, CACHE_BYTES = 48 << 20 };

static const char code[] =
    "Write a Python class Stack with push, pop, peek, is_empty and size methods, "
    "and then a function that checks balanced brackets. Reply with code only.",
                  story[] = "Write a long story about a lighthouse keeper who finds a map.";

typedef struct {
    int32_t ids[MAX_TOKENS];
    size_t n_ids;
    double first, last; /* when those tokens came */
    weir_stats stats;
} timed_reply;

static int note_token(void *user, int32_t id)
{
    timed_reply *reply = user;
    reply->last = weir_seconds();
    if (!reply->n_ids) reply->first = reply->last;
    reply->ids[reply->n_ids++] = id;
    return 0;
}

static timed_reply answer(const char *path, const weir_prompt *prompt, const char *draft,
                          bool plain)
{
    drives d;
    drives_init(&d, INFINITY, INFINITY);
    weir_model *model;
    weir_context *context;
    MUST(weir_model_load(&d.io, path, &(weir_options){.cache_bytes = CACHE_BYTES, .draft = draft},
                         &model, &err));
    MUST(weir_drafters_open(model, &err));
    MUST(weir_context_new(model, &context, &err));
    d.rates[0] = RATE;
    timed_reply reply = {0};
    size_t n_ids;
    const int32_t *ids = weir_prompt_ids(prompt, &n_ids);
    const weir_generate_options options = {.size = sizeof options,
                                           .max_tokens = MAX_TOKENS,
                                           .sampling =
                                               &(weir_sampling){.size = sizeof(weir_sampling)},
                                           .on_token = note_token,
                                           .user = &reply,
                                           .no_speculation = plain};
    MUST(weir_generate(context, ids, n_ids, &options, NULL, &err));
    reply.stats = weir_model_counters(model);
    weir_context_free(context);
    weir_model_close(model);
    return reply;
}

int main(int argc, char **argv)
{
    if (argc < 3) die("usage: drafting MODEL code|story [DRAFT...]");
    const weir_message message = {.size = sizeof message,
                                  .role = "user",
                                  .content = strcmp(argv[2], "code") == 0 ? code : story};
    weir_tokenizer *tokenizer;
    weir_prompt *prompt;
    MUST(weir_tokenizer_open(argv[1], &tokenizer, &err));
    MUST(weir_prompt_from_messages(tokenizer, &message, 1, NULL, &prompt, &err));
    const timed_reply plain = answer(argv[1], prompt, NULL, true);
    printf("Plain: %zu tokens in %.1f s\n\n", plain.n_ids, plain.last - plain.first);
    puts("| Drafts from | Speed, times plain | Right, of those checked |\n| --- | --- | --- |");
    for (int i = 2; i < argc; i++) {
        const timed_reply reply = answer(argv[1], prompt, i > 2 ? argv[i] : NULL, false);
        if (reply.n_ids != plain.n_ids || memcmp(reply.ids, plain.ids, sizeof plain.ids) != 0)
            die("the replies differ");
        printf("| %s | %.3f | %llu of %llu |\n", i > 2 ? argv[i] : "Repeats alone",
               (plain.last - plain.first) / (reply.last - reply.first),
               (unsigned long long)reply.stats.n_accepted,
               (unsigned long long)reply.stats.n_drafted);
    }
    weir_prompt_free(prompt);
    weir_tokenizer_close(tokenizer);
    return 0;
}
