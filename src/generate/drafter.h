/* Drafts the next tokens from repeats in the context, and decides how many are worth checking.
 *
 * Checking is not free: each extra row wants experts of its own. So the drafter learns, as a reply
 * goes on, how often a repeat of each length continues and what a row costs, and drafts only as far
 * as the expected tokens a second rise. It learns from plain steps too, at no cost. */
#ifndef WEIR_GENERATE_DRAFTER_H
#define WEIR_GENERATE_DRAFTER_H

#include <stddef.h>
#include <stdint.h>

enum { WEIR_MAX_MATCH = 16, WEIR_MAX_DRAFT = 16 };

typedef struct {
    float continues[WEIR_MAX_MATCH + 1]; /* [length of a repeat] the chance of one more token */
    float row_cost;                      /* of each drafted row, as a share of a plain step */
    double step_seconds;                 /* of a plain step; 0 until there has been one */
    /* The last repeat found, to be scored: */
    uint32_t match_length, n_expected;
    int32_t expected[WEIR_MAX_DRAFT];
} weir_drafter;

weir_drafter weir_drafter_start(void);

/* Writes up to `most` tokens likely to follow `history` and then `last`. Returns how many. */
uint32_t weir_drafter_draft(weir_drafter *drafter, const int32_t *history, size_t n_history,
                            int32_t last, int32_t *draft, uint32_t most);

/* Tells it the tokens that really came, from a step of `n_rows` that took `seconds`. */
void weir_drafter_learn(weir_drafter *drafter, const int32_t *tokens, uint32_t n_tokens,
                        uint32_t n_rows, double seconds);

#endif
