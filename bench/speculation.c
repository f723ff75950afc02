/* Times greedy replies with and without speculation, in turns, and checks that they are the same.
 * Usage: speculation MODEL */
#include "parts.h"

enum { N_PASSES = 11, MAX_TOKENS = 200 };

static const struct {
    const char *name, *prompt;
} tasks[] = {
    {"Copy and edit",
     "Rename the variable `total` to `amount` in this code. Reply with the whole code and nothing "
     "else.\n\n"
     "```python\ndef invoice(orders, tax_rate, discounts):\n    \"\"\"Return the lines of an "
     "invoice and what is due.\"\"\"\n"
     "    lines = []\n    total = 0.0\n    for order in orders:\n        price = order.unit_price "
     "* order.quantity\n"
     "        if order.code in discounts:\n            price -= price * discounts[order.code]\n"
     "        if order.quantity <= 0:\n            raise ValueError(f\"bad quantity in "
     "{order.code}\")\n"
     "        lines.append((order.code, order.description, round(price, 2)))\n        total += "
     "price\n"
     "    lines.append((\"TAX\", \"Sales tax\", round(total * tax_rate, 2)))\n"
     "    return lines, round(total * (1 + tax_rate), 2)\n```"},
    {"Explain", "Explain in detail why the sky is blue and sunsets are red."},
    {"Story", "Write a long story about a lighthouse keeper who finds a map."},
};

typedef struct {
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

static timed_reply answer(weir_context *context, const weir_prompt *prompt, int plain)
{
    timed_reply reply = {0};
    size_t n_ids;
    const int32_t *ids = weir_prompt_ids(prompt, &n_ids);
    const weir_generate_options options = {.size = sizeof options,
                                           .max_tokens = MAX_TOKENS,
                                           .sampling =
                                               &(weir_sampling){.size = sizeof(weir_sampling)},
                                           .on_token = note_token,
                                           .user = &reply,
                                           .no_speculation = (uint32_t)plain};
    weir_context_reset(context);
    MUST(weir_generate(context, ids, n_ids, &options, NULL, &err));
    return reply;
}

static uint64_t count_rows(weir_model *model)
{
    weir_stats stats = {.size = sizeof stats};
    weir_model_stats(model, &stats);
    return stats.n_rows;
}

int main(int argc, char **argv)
{
    if (argc != 2) die("usage: speculation MODEL");
    weir_tokenizer *tokenizer;
    weir_model *model;
    weir_context *context;
    MUST(weir_tokenizer_open(argv[1], &tokenizer, &err));
    MUST(weir_model_open(argv[1], NULL, &model, &err));
    MUST(weir_context_new(model, &context, &err));
    puts("| Task | Plain, tok/s | With speculation, times that | Drafted rows that were wrong |\n| "
         "--- | --- | --- | --- |");
    for (size_t t = 0; t < WEIR_COUNT(tasks); t++) {
        const weir_message message = {
            .size = sizeof message, .role = "user", .content = tasks[t].prompt};
        weir_prompt *prompt;
        MUST(weir_prompt_from_messages(tokenizer, &message, 1, NULL, &prompt, &err));
        answer(context, prompt, 1); /* fills the cache */
        double rates[N_PASSES], gains[N_PASSES];
        const uint64_t rows_before = count_rows(model);
        uint64_t plain_rows = 0;
        for (int pass = 0; pass < N_PASSES; pass++) {
            timed_reply replies[2];
            for (int turn = pass; turn < pass + 2; turn++)
                replies[turn % 2] = answer(context, prompt, turn % 2);
            if (memcmp(replies[0].ids, replies[1].ids, sizeof replies[0].ids) != 0)
                die("the replies differ");
            plain_rows += weir_context_length(context);
            rates[pass] = (double)(replies[1].n_ids - 1) / (replies[1].last - replies[1].first);
            gains[pass] =
                (replies[1].last - replies[1].first) / (replies[0].last - replies[0].first);
        }
        printf("| %s |", tasks[t].name);
        print_spread(rates, N_PASSES);
        print_spread(gains, N_PASSES);
        printf(" %.1f a reply |\n",
               (double)(count_rows(model) - rows_before - 2 * plain_rows) / N_PASSES);
        weir_prompt_free(prompt);
    }
    weir_context_free(context);
    weir_model_close(model);
    weir_tokenizer_close(tokenizer);
    return 0;
}
