#include "draft/repeats.h"

#include "base/numbers.h"

#define LEARNING_RATE 0.1F

weir_repeats weir_repeats_start(void)
{
    weir_repeats r = {0};
    for (int length = 0; length <= WEIR_MAX_MATCH; length++)
        r.continues[length] = (float)length / ((float)length + 5);
    return r;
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

static float *chance_after(weir_repeats *r, uint32_t n_right)
{
    return &r->continues[WEIR_MIN(r->match_length + n_right, WEIR_MAX_MATCH)];
}

void weir_repeats_draft(weir_repeats *r, const weir_draft_request *q)
{
    weir_draft *draft = &r->draft;
    size_t from = find_repeat(q->history, q->n_history, q->last, &r->match_length) + 1;
    draft->length = r->match_length ? WEIR_MAX_DRAFT : 0;
    for (uint32_t i = 0; i < draft->length; i++, from++) { /* a repeat may run into itself */
        draft->ids[i] = from < q->n_history    ? q->history[from]
                        : from == q->n_history ? q->last
                                               : draft->ids[from - q->n_history - 1];
        draft->confidences[i] = *chance_after(r, i);
    }
}

void weir_repeats_learn(weir_repeats *r, const int32_t *tokens, uint32_t n_tokens)
{
    for (uint32_t i = 0; i < WEIR_MIN(n_tokens, r->draft.length); i++) {
        const int right = tokens[i] == r->draft.ids[i];
        *chance_after(r, i) += LEARNING_RATE * ((float)right - *chance_after(r, i));
        if (!right) break;
    }
    r->draft.length = 0;
}
