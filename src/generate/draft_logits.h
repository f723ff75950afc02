/* Shows what a draft head makes of a text, so that it can be compared with a reference. */
#ifndef WEIR_GENERATE_DRAFT_LOGITS_H
#define WEIR_GENERATE_DRAFT_LOGITS_H

#include "engine/context.h"

/* weir_context_feed, for options that have `on_draft_logits`. */
weir_status weir_feed_with_draft_logits(weir_context *context, const int32_t *ids, size_t n_ids,
                                        const weir_feed_options *options, weir_error *err);

#endif
