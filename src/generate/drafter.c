#include "generate/drafter.h"

#include "base/numbers.h"

#define LEARNING_RATE 0.1F
#define LEAST_GAIN 1.2F /* a draft must promise this much, since the estimates are rough */

weir_drafter weir_drafter_start(void)
{
    weir_drafter d = {.row_cost = 0.4F};
    for (int length = 0; length <= WEIR_MAX_MATCH; length++)
        d.continues[length] = (float)length / ((float)length + 5);
    return d;
}

/* The longest run that ends both the text and some earlier place; the latest of equals. Returns
 * where that place ends. */
static size_t find_repeat(const int32_t *history, size_t n_history, int32_t last, uint32_t *longest)
{
    size_t best = 0;
    *longest = 0;
    for (size_t end = n_history; end-- > 0 && *longest < WEIR_MAX_MATCH;) {
        if (history[end] != last) continue;
        uint32_t length = 1;
        while (length < WEIR_MAX_MATCH && length <= end &&
               history[end - length] == history[n_history - length])
            length++;
        if (length > *longest) {
            *longest = length;
            best = end;
        }
    }
    return best;
}

static float *chance_after(weir_drafter *d, uint32_t n_right)
{
    return &d->continues[WEIR_MIN(d->match_length + n_right, WEIR_MAX_MATCH)];
}

uint32_t weir_drafter_draft(weir_drafter *d, const int32_t *history, size_t n_history, int32_t last,
                            int32_t *draft, uint32_t most)
{
    const size_t end = find_repeat(history, n_history, last, &d->match_length);
    d->n_expected = d->match_length ? WEIR_MAX_DRAFT : 0;
    for (size_t i = 0, from = end + 1; i < d->n_expected;
         i++, from++) /* a repeat may run into itself */
        d->expected[i] = from < n_history    ? history[from]
                         : from == n_history ? last
                                             : d->expected[from - n_history - 1];

    uint32_t n_best = 0;
    float chance = 1, n_tokens = 1, best_gain = LEAST_GAIN;
    for (uint32_t n = 1; d->step_seconds > 0 && n <= WEIR_MIN(most, d->n_expected); n++) {
        chance *= *chance_after(d, n - 1);
        n_tokens += chance;
        const float gain = n_tokens / (1 + d->row_cost * (float)n);
        if (gain > best_gain) {
            best_gain = gain;
            n_best = n;
        }
    }
    memcpy(draft, d->expected, n_best * sizeof *draft);
    return n_best;
}

void weir_drafter_learn(weir_drafter *d, const int32_t *tokens, uint32_t n_tokens, uint32_t n_rows,
                        double seconds)
{
    for (uint32_t i = 0; i < WEIR_MIN(n_tokens, d->n_expected); i++) {
        const int right = tokens[i] == d->expected[i];
        *chance_after(d, i) += LEARNING_RATE * ((float)right - *chance_after(d, i));
        if (!right) break;
    }
    d->n_expected = 0;
    if (n_rows == 1) {
        d->step_seconds += (d->step_seconds > 0 ? 0.25 : 1) * (seconds - d->step_seconds);
        return;
    }
    const float cost = (float)(seconds / d->step_seconds - 1) / (float)(n_rows - 1);
    d->row_cost += 0.25F * (WEIR_MIN(WEIR_MAX(cost, 0.02F), 1) - d->row_cost);
}
