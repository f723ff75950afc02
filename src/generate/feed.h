/* Cuts a prompt into steps. */
#ifndef WEIR_GENERATE_FEED_H
#define WEIR_GENERATE_FEED_H

#include "engine/step.h"

typedef struct weir_snapshotter weir_snapshotter;

/* weir_context_feed, but the caller finishes `snapshotter`, which starts zeroed, in any case.
 * `n_replied` is as in weir_rows_expand. */
weir_status weir_context_prefill(weir_context *context, const int32_t *ids, size_t n_ids,
                                 size_t n_replied, const weir_feed_options *options,
                                 weir_snapshotter *snapshotter, weir_error *err);

/* weir_feed, where `options` and its reuse have every field. */
weir_status weir_context_feed(weir_context *context, const int32_t *ids, size_t n_ids,
                              const weir_feed_options *options, weir_error *err);

enum { WEIR_MAX_ENTRIES = 64 };

/* weir_feed_batch, for at most WEIR_MAX_ENTRIES entries that have every field. */
weir_status weir_contexts_feed(const weir_batch_entry *entries, size_t n_entries,
                               weir_progress progress, weir_error *err);

#endif
