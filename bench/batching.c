/* Times replies made at the same time against one alone, with every expert cached.
 *   build/parts/batching MODEL */
#include <pthread.h>

#include "parts.h"

enum { N_CALLERS = 8, N_TOKENS = 24, N_PASSES = 3 };

typedef struct {
    weir_context *context;
    int32_t prompt;
    uint32_t n_tokens;
    uint64_t digest; /* of the reply */
} caller;

static int count_token(void *user, int32_t id)
{
    caller *c = user;
    c->n_tokens++;
    c->digest = c->digest * 1000003 + (uint32_t)id;
    return 0;
}

static void *reply(void *argument)
{
    caller *c = argument;
    const weir_sampling sampling = {
        .size = sizeof sampling, .temperature = 1, .seed = (uint64_t)c->prompt};
    const weir_generate_options options = {.size = sizeof options,
                                           .max_tokens = N_TOKENS,
                                           .sampling = &sampling,
                                           .on_token = count_token,
                                           .user = c};
    c->n_tokens = 0;
    c->digest = 0;
    weir_context_reset(c->context);
    MUST(weir_generate(c->context, &c->prompt, 1, &options, NULL, &err));
    return NULL;
}

static double tokens_a_second(caller *callers, int n)
{
    pthread_t threads[N_CALLERS];
    double n_tokens = 0;
    const double start = weir_seconds();
    for (int i = 0; i < n; i++)
        if (pthread_create(&threads[i], NULL, reply, &callers[i])) die("no thread");
    for (int i = 0; i < n; i++) {
        pthread_join(threads[i], NULL);
        n_tokens += callers[i].n_tokens;
    }
    return n_tokens / (weir_seconds() - start);
}

int main(int argc, char **argv)
{
    if (argc != 2) die("usage: batching MODEL");
    weir_model *model;
    MUST(weir_model_open(argv[1], NULL, &model, &err));
    caller callers[N_CALLERS];
    for (int i = 0; i < N_CALLERS; i++) {
        callers[i] = (caller){.prompt = 61 * (i + 1)};
        MUST(weir_context_new(model, &callers[i].context, &err));
    }
    tokens_a_second(callers, N_CALLERS); /* warms the cache */
    double one[N_PASSES], all[N_PASSES], ratio[N_PASSES];
    for (int pass = 0; pass < N_PASSES; pass++) {
        const uint64_t in_company = callers[pass].digest;
        one[pass] = tokens_a_second(&callers[pass], 1);
        if (callers[pass].digest != in_company) die("a reply differs from the same one alone");
        all[pass] = tokens_a_second(callers, N_CALLERS);
        ratio[pass] = all[pass] / one[pass];
    }
    printf("| One, tok/s | %d at once, tok/s | Ratio |\n| --- | --- | --- |\n|", N_CALLERS);
    print_spread(one, N_PASSES);
    print_spread(all, N_PASSES);
    print_spread(ratio, N_PASSES);
    printf("\n");
    for (int i = 0; i < N_CALLERS; i++) weir_context_free(callers[i].context);
    weir_model_close(model);
    return 0;
}
