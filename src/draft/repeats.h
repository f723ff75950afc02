/* Drafts from repeats: where the text ends as it did before, what followed then may follow again.
 * It learns how often a repeat of each length continues, from every step and at no cost. */
#ifndef WEIR_DRAFT_REPEATS_H
#define WEIR_DRAFT_REPEATS_H

#include "draft/draft.h"

enum { WEIR_MAX_MATCH = 16 };

typedef struct {
    float continues[WEIR_MAX_MATCH + 1]; /* [length of a repeat] the chance of one more token */
    uint32_t match_length;               /* of the last repeat found */
    weir_draft draft;                    /* from that; its confidences are chances */
} weir_repeats;

weir_repeats weir_repeats_start(void);
void weir_repeats_draft(weir_repeats *repeats, const weir_draft_request *q);
/* Tells it the tokens that really came. */
void weir_repeats_learn(weir_repeats *repeats, const int32_t *tokens, uint32_t n_tokens);

#endif
