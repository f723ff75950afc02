#include "plan_summary.h"

#include <math.h>
#include <string.h>

#include "common/messages.h"
#include "common/terminal.h"
#include "load.h"
#include "shapes.h"

enum { ANSWER_TOKENS = 500, N_ALTERNATIVES = 3 };

#define SIZE(bytes) format_size((double)(bytes)).text

typedef struct {
    char text[48];
} time_text;

static time_text in_words(double seconds)
{
    time_text words = {"a second or less"};
    if (seconds >= 90 * 60)
        snprintf(words.text, sizeof words.text, "about %.1f hours", seconds / 3600);
    else if (seconds >= 90)
        snprintf(words.text, sizeof words.text, "about %.0f minutes", seconds / 60);
    else if (seconds >= 1.5)
        snprintf(words.text, sizeof words.text, "about %.0f seconds", seconds);
    return words;
}

static void tell_of_disk(const plan_facts *f)
{
    const char *name = args_operand(f->args, 0);
    const uint64_t bytes = f->plan->disk_bytes;
    terminal_write_safely(stdout, name, strlen(name));
    if (f->plan->n_ranks) printf(", as share %u/%u,", f->plan->rank, f->plan->n_ranks);
    if (f->free_bytes == UNKNOWN_SIZE)
        printf(" takes %s of disk.\n", SIZE(bytes));
    else
        printf(" %s this disk: it takes %s, and %s is free.%s\n",
               bytes <= f->free_bytes ? "fits" : "does not fit", SIZE(bytes), SIZE(f->free_bytes),
               bytes <= f->free_bytes ? "" : " --drive names another.");
}

static void tell_of_memory(const plan_facts *f)
{
    const weir_plan *plan = f->plan;
    const char *giver = f->args->budget ? "the budget is" : "this machine can give";
    if (!plan->fits)
        printf("It does not fit in memory: it needs at least %s, and %s %s.\n",
               SIZE(plan->floor_bytes), giver, SIZE(plan->budget_bytes));
    else if (plan->streamed_trunk_bytes)
        printf("It runs in this memory, but slowly: %s %s, and it needs %s to run well.\n", giver,
               SIZE(plan->budget_bytes), SIZE(plan->resident_bytes));
    else
        printf("It fits in memory: it needs %s to run well, and %s %s.\n",
               SIZE(plan->resident_bytes), giver, SIZE(plan->budget_bytes));
    if (plan->fits && !plan_fits_memory(f->args, plan))
        printf("This machine can give only %s, so here that budget would make it page, which is "
               "many times slower.\n",
               SIZE(plan->usable_bytes));
}

/* The forecast is for a running model. Before that, the trunk is loaded and the cache is empty. */
static void tell_of_speed(const plan_facts *f)
{
    const weir_plan *plan = f->plan;
    const weir_forecast *forecast = f->forecast;
    const double n_tokens = forecast->prefill_tokens, rate = forecast->disk_bytes_per_second,
                 trunk =
                     fmax((double)plan->token_trunk_bytes - (double)plan->streamed_trunk_bytes, 0),
                 experts =
                     fmin((double)plan->cache_bytes, n_tokens * (double)plan->token_expert_bytes),
                 prompt = n_tokens / forecast->prefill_tokens_per_second;
    printf("Loading it and a first prompt of %u tokens should take %s, and a %d-token answer %s.\n",
           forecast->prefill_tokens,
           in_words(rate > 0 ? trunk / rate + fmax(prompt, experts / rate) : prompt).text,
           ANSWER_TOKENS, in_words(ANSWER_TOKENS / forecast->decode_tokens_per_second).text);
}

static bool fits_well(const plan_facts *f, const weir_plan *plan)
{
    return plan->fits && !plan->streamed_trunk_bytes && plan->disk_bytes <= f->free_bytes;
}

static void tell_of_fewer_bits(const plan_facts *f)
{
    weir_options options = *f->options;
    options.log = (weir_log){0};
    weir_plan plan = {.size = sizeof plan};
    for (options.experts = WEIR_PRECISION_4; options.experts >= WEIR_PRECISION_2;
         options.experts--) {
        if (weir_make_plan(f->path, &options, &plan, NULL) || plan.disk_bytes > f->free_bytes)
            continue;
        printf("With --experts %u it would fit, in %s, but give %sworse answers.\n",
               options.experts, SIZE(plan.disk_bytes),
               options.experts == WEIR_PRECISION_2 ? "much " : "");
        return;
    }
}

static void tell_of_other_models(const plan_facts *f)
{
    const weir_options options = {.size = sizeof options,
                                  .budget_bytes = f->args->budget,
                                  .n_threads = f->args->threads,
                                  .context_size = f->args->context_size};
    struct {
        const char *name;
        uint64_t bytes;
    } largest[N_ALTERNATIVES + 1] = {0};
    for (const short_name *each = short_names; each->name; each++) {
        weir_plan plan;
        weir_error ignored;
        if (shape_plan(each, options, &plan, &ignored) || !fits_well(f, &plan)) continue;
        size_t at = N_ALTERNATIVES;
        for (; at && largest[at - 1].bytes < plan.disk_bytes; at--) largest[at] = largest[at - 1];
        largest[at].name = each->name;
        largest[at].bytes = plan.disk_bytes;
    }
    printf(largest->name ? "The largest that would run well instead:"
                         : "No model with a short name would run well here either");
    for (size_t i = 0; i < N_ALTERNATIVES && largest[i].name; i++)
        printf("%s %s (%s)", i ? "," : "", largest[i].name, SIZE(largest[i].bytes));
    puts(".");
}

void print_plan_summary(const plan_facts *f)
{
    tell_of_disk(f);
    if (f->plan->disk_bytes > f->free_bytes) tell_of_fewer_bits(f);
    tell_of_memory(f);
    if (f->forecast) tell_of_speed(f);
    if (!fits_well(f, f->plan)) tell_of_other_models(f);
    putchar('\n');
}
