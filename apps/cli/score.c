/* `weir eval --text`: perplexity, and the distance from a second model.
 *
 * The text is cut into independent windows, and every token but a window's first is scored. With a
 * second model both are open at once, and take turns on a few rows, so that memory does not grow
 * with the window. */
#include "commands.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/messages.h"
#include "input.h"
#include "load.h"
#include "progress.h"
#include "results.h"

#define DEFAULT_WINDOW 512
#define MAX_HELD_BYTES (UINT64_C(128) << 20)

typedef struct {
    const cli_args *args;
    id_list ids; /* weir_free'd */
    uint32_t window, vocab_size;
    loaded_model model, against;
    size_t turn_rows; /* fed to one model before the other takes its turn */
    float *held;      /* [turn_rows][vocab]: the logits of `against`; NULL without it */
    const int32_t *window_ids;
    progress_bar bar;
    weir_progress progress;

    uint64_t n_scored, n_agreed;
    double surprise, divergence; /* sums, in nats */
} scorer;

uint32_t likeliest_token(const float *logits, uint32_t vocab_size)
{
    uint32_t best = 0;
    for (uint32_t i = 1; i < vocab_size; i++)
        if (logits[i] > logits[best]) best = i;
    return best;
}

static double log_sum_exp(const float *logits, uint32_t vocab_size, uint32_t best)
{
    double sum = 0;
    for (uint32_t i = 0; i < vocab_size; i++) sum += exp((double)logits[i] - logits[best]);
    return logits[best] + log(sum);
}

static float *held_row(const scorer *s, size_t position)
{
    return s->held + position % s->turn_rows * s->vocab_size;
}

static void hold_row(void *user, size_t position, const float *logits)
{
    const scorer *s = user;
    memcpy(held_row(s, position), logits, s->vocab_size * sizeof *logits);
}

static void score_row(void *user, size_t position, const float *logits)
{
    scorer *s = user;
    const uint32_t best = likeliest_token(logits, s->vocab_size);
    const double total = log_sum_exp(logits, s->vocab_size, best);
    s->surprise += total - logits[s->window_ids[position + 1]];
    s->n_scored++;
    if (!s->held) return;

    const float *truth = held_row(s, position);
    const uint32_t true_best = likeliest_token(truth, s->vocab_size);
    const double true_total = log_sum_exp(truth, s->vocab_size, true_best);
    for (uint32_t i = 0; i < s->vocab_size; i++) {
        const double log_p = truth[i] - true_total;
        s->divergence += exp(log_p) * (log_p - (logits[i] - total));
    }
    s->n_agreed += best == true_best;
}

static weir_status take_turn(scorer *s, const loaded_model *loaded, const int32_t *ids, size_t n,
                             weir_error *err)
{
    const weir_feed_options options = {.size = sizeof options,
                                       .batch = s->args->batch,
                                       .on_logits = loaded == &s->model ? score_row : hold_row,
                                       .user = s,
                                       .progress = s->progress};
    const weir_status status = weir_feed(loaded->context, ids, n, &options, err);
    s->bar.base += n;
    return status;
}

static weir_status score_window(scorer *s, const int32_t *ids, size_t n_ids, weir_error *err)
{
    s->window_ids = ids;
    weir_context_reset(s->model.context);
    if (s->held) weir_context_reset(s->against.context);
    weir_status status = WEIR_OK;
    const size_t n_rows = n_ids - 1; /* nothing follows the last token */
    for (size_t row = 0; !status && row < n_rows; row += s->turn_rows) {
        const size_t n = n_rows - row < s->turn_rows ? n_rows - row : s->turn_rows;
        if (s->held) status = take_turn(s, &s->against, ids + row, n, err);
        if (!status) status = take_turn(s, &s->model, ids + row, n, err);
    }
    return status;
}

static weir_status score_windows(scorer *s, weir_error *err)
{
    const size_t count = s->ids.count, n_windows = (count + s->window - 1) / s->window;
    s->progress = progress_start(&s->bar, "scoring", PROGRESS_TOKENS, s->args);
    s->bar.whole = (count - n_windows) * (s->held ? 2 : 1);
    weir_status status = WEIR_OK;
    for (size_t start = 0; !status && start < count; start += s->window)
        status = score_window(s, s->ids.items + start,
                              count - start < s->window ? count - start : s->window, err);
    progress_end(&s->bar);
    return status;
}

static weir_status tokenize_with(const char *model, const byte_buffer *text, id_list *ids,
                                 weir_error *err)
{
    weir_tokenizer *tokenizer = NULL;
    weir_status status = weir_tokenizer_open(model, &tokenizer, err);
    if (!status)
        status = weir_tokenize(tokenizer, text->data, text->length, &ids->items, &ids->count, err);
    weir_tokenizer_close(tokenizer);
    return status;
}

/* Models can be compared only if an id means the same to both. */
static weir_status check_comparable(const scorer *s, const byte_buffer *text, weir_error *err)
{
    const char *against = s->args->against;
    weir_info info = {.size = sizeof info};
    weir_status status = weir_describe(against, &info, err);
    if (status) return status;
    id_list ids = {0};
    status = tokenize_with(against, text, &ids, err);
    const bool same_ids = status || (ids.count == s->ids.count &&
                                     !memcmp(ids.items, s->ids.items, ids.count * sizeof(int32_t)));
    weir_free(ids.items);
    if (status && status != WEIR_E_NOT_FOUND) return status;
    if (same_ids && info.vocab_size == s->vocab_size) return WEIR_OK;
    return fail(err, WEIR_E_UNSUPPORTED, "%s has another vocabulary, so it cannot be compared",
                against);
}

static weir_status prepare_ids(scorer *s, weir_error *err)
{
    const char *path = s->args->text;
    byte_buffer text;
    weir_status status = read_text(path, &text, err);
    if (!status) status = tokenize_with(args_operand(s->args, 0), &text, &s->ids, err);
    if (!status && s->ids.count < 2)
        status = fail(err, WEIR_E_CORRUPT, "%s is too short to score: it needs two tokens",
                      input_name(path));
    if (!status) status = check_ids(&s->ids, path, s->vocab_size, err);
    if (!status && s->args->against) status = check_comparable(s, &text, err);
    free(text.data);
    return status;
}

/* Each model gets its least, with its trunk in RAM if both fit; the rest is shared by size. */
static weir_status divide_budget(scorer *s, weir_options options[2], weir_error *err)
{
    const char *paths[2] = {args_operand(s->args, 0), s->args->against};
    weir_plan plans[2] = {{.size = sizeof(weir_plan)}, {.size = sizeof(weir_plan)}};
    for (int i = 0; i < 2; i++) {
        const weir_status status = weir_make_plan(paths[i], &options[i], &plans[i], err);
        if (status) return status;
    }
    const uint64_t budget = s->args->budget ? s->args->budget : plans[0].usable_bytes;
    const uint64_t row_bytes = s->vocab_size * sizeof(float);
    const uint64_t own_bytes = s->ids.count * sizeof(int32_t) + row_bytes;
    const uint64_t least = plans[0].floor_bytes + plans[1].floor_bytes + own_bytes;
    if (budget < least)
        return fail(err, WEIR_E_BUDGET, "the two models need a --budget of at least %s",
                    format_size((double)least).text);

    const uint64_t quarter = (budget - least) / 4;
    const uint64_t more_rows = (quarter < MAX_HELD_BYTES ? quarter : MAX_HELD_BYTES) / row_bytes;
    s->turn_rows = more_rows < s->window ? more_rows + 1 : s->window;
    const uint64_t left = budget - own_bytes - (s->turn_rows - 1) * row_bytes;
    const bool resident = left >= plans[0].resident_bytes + plans[1].resident_bytes;
    for (int i = 0; i < 2; i++)
        options[i].budget_bytes = resident ? plans[i].resident_bytes : plans[i].floor_bytes;
    const uint64_t spare = left - options[0].budget_bytes - options[1].budget_bytes;
    const double share =
        (double)plans[0].disk_bytes / (double)(plans[0].disk_bytes + plans[1].disk_bytes);
    options[0].budget_bytes += (uint64_t)((double)spare * share);
    options[1].budget_bytes = left - options[0].budget_bytes;
    return WEIR_OK;
}

static weir_status load_models(scorer *s, weir_error *err)
{
    const cli_args *args = s->args;
    weir_options options[2] = {model_options(args), model_options(args)};
    options[0].context_size = options[1].context_size = s->window;
    options[0].no_speculation = options[1].no_speculation = 1;
    options[1].active_experts = options[1].n_mirrors = 0; /* those are for the model under test */
    options[1].cluster = NULL;
    s->turn_rows = s->window;
    if (args->against) {
        weir_status status = divide_budget(s, options, err);
        if (!status) status = model_load(args->against, options[1], args, &s->against, err);
        if (status) return status;
        s->held = calloc(s->turn_rows, s->vocab_size * sizeof *s->held);
        if (!s->held) return fail_memory(err);
    }
    return model_load(args_operand(args, 0), options[0], args, &s->model, err);
}

static void print_scores(const scorer *s)
{
    const double n = (double)s->n_scored;
    results out = {.json = s->args->json};
    result_real(&out, "perplexity", "Perplexity", exp(s->surprise / n));
    if (s->held) {
        result_real(&out, "kl", "Mean KL divergence, nats", s->divergence / n);
        result_real(&out, "top1_agreement", "Top-1 agreement", (double)s->n_agreed / n);
    }
    result_count(&out, "scored_tokens", "Tokens scored", s->n_scored);
    result_count(&out, "window", "Window", s->window);
    results_end(&out);
}

weir_status score_text(const cli_args *args, weir_error *err)
{
    if (args->context_size == 1) return fail_usage(err, "scoring needs a --ctx of at least 2");
    weir_info info = {.size = sizeof info};
    weir_status status = weir_describe(args_operand(args, 0), &info, err);
    if (status) return status;
    scorer s = {.args = args, .window = args->context_size, .vocab_size = info.vocab_size};
    if (!s.window)
        s.window = info.max_positions > 1 && info.max_positions < DEFAULT_WINDOW
                       ? info.max_positions
                       : DEFAULT_WINDOW;
    status = prepare_ids(&s, err);
    if (!status) status = load_models(&s, err);
    if (!status) status = score_windows(&s, err);
    if (!status) print_scores(&s);
    model_unload(&s.model);
    model_unload(&s.against);
    free(s.held);
    weir_free(s.ids.items);
    return status;
}
