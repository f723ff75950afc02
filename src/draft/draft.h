/* A guess at the next tokens, and what a source of such guesses is asked. */
#ifndef WEIR_DRAFT_DRAFT_H
#define WEIR_DRAFT_DRAFT_H

#include "blocks/block.h"

enum { WEIR_MAX_DRAFT = WEIR_MAX_TRACED_ROWS - 1 };

typedef struct {
    uint32_t length;
    int32_t ids[WEIR_MAX_DRAFT];
    /* The source's own idea of the chance that each is right, if those before it are. */
    float confidences[WEIR_MAX_DRAFT];
} weir_draft;

typedef struct {
    const int32_t *history; /* what the host's context holds */
    size_t n_history;
    int32_t last; /* the token after those, which the draft is to follow */
    weir_progress progress;
    double reading_seconds; /* that may go into reading the history */
    /* Whether the draft so far is worth another token. It is not full. */
    bool (*wants_more)(void *user, const weir_draft *draft);
    /* Picks with the reply's own random number for the row at `position`, so that equal logits give
     * the host's token. NULL: take the likeliest. */
    int32_t (*sample)(void *user, const float *logits, size_t position);
    void *user;
} weir_draft_request;

#endif
