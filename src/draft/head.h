/* Drafts with a model's own multi-token-prediction head.
 *
 * The head's row for position t takes the host's state at t and the token at t + 1, and guesses the
 * token after that. States come from a tap on the host's steps and wait until the next token is
 * known. A draft goes on from the head's own states, and those rows are dropped again.
 *
 * Snapshots hold nothing of the head. It has rows only for positions that were computed while it
 * was listening, and takes what follows a gap as if there were none: that can only cost drafts. */
#ifndef WEIR_DRAFT_HEAD_H
#define WEIR_DRAFT_HEAD_H

#include "draft/draft.h"
#include "draft/follower.h"

typedef struct {
    weir_follower follower;
    size_t offset;   /* the host's position less the head's */
    bool is_aligned; /* its rows are known to be of the text that the tap shows */
    /* The positions after its rows: */
    uint32_t n_pending;
    int32_t ids[WEIR_PENDING_STATES + 1];
    float *states;      /* [WEIR_PENDING_STATES], and then two of its own */
    weir_status status; /* of a step that the tap started */
    weir_error error;
    /* If set, receives the logits of every row, for positions from `first_shown` on. */
    void (*on_logits)(void *user, size_t position, const float *logits);
    void *user;
    size_t first_shown;
} weir_draft_head;

/* Close it in any case. */
weir_status weir_draft_head_init(weir_draft_head *head, weir_model *guest, weir_error *err);
void weir_draft_head_close(weir_draft_head *head);

/* For the context that it is to draft for from now on. */
weir_tap weir_draft_head_listen(weir_draft_head *head);

/* The draft is empty if the head has not seen the history's last position. */
weir_status weir_draft_head_draft(weir_draft_head *head, const weir_draft_request *q,
                                  weir_draft *draft, weir_error *err);

#endif
