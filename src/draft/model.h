/* Drafts with a smaller model. It reads as much of the text's end as there is time for.
 *
 * If its ids are the host's, it continues them. Otherwise it continues their text, and the draft is
 * what the host's tokenizer makes of that. */
#ifndef WEIR_DRAFT_MODEL_H
#define WEIR_DRAFT_MODEL_H

#include "chat/tokenizer.h"
#include "draft/draft.h"
#include "draft/follower.h"

typedef struct {
    weir_follower follower;
    uint32_t host_vocab_size;
    bool translates;
    weir_tokenizer own, host;  /* loaded only if it does */
    size_t origin;             /* the host's position at which its text starts */
    weir_buffer seen;          /* int32_t: the host's ids from there, at the last draft */
    weir_buffer ids;           /* int32_t: its own for those, and then its draft */
    weir_buffer text, spelled; /* scratch */
    double row_seconds;        /* to read one position; 0 until it has read many */
    double reading_seconds;    /* of the last draft's time */
} weir_draft_model;

/* Close it in any case, and do not move it. */
weir_status weir_draft_model_init(weir_draft_model *model, weir_model *guest,
                                  const weir_model *host, weir_error *err);
void weir_draft_model_close(weir_draft_model *model);

weir_status weir_draft_model_draft(weir_draft_model *model, const weir_draft_request *q,
                                   weir_draft *draft, weir_error *err);

#endif
