/* Finds the states that a prompt can start from: a context's own, and a prefix cache's. Recurrent
 * state serves only a prompt that starts with all its positions; pages alone serve as far as the
 * two agree. Guarded by the model's lock. */
#ifndef WEIR_PREFIX_SEARCH_H
#define WEIR_PREFIX_SEARCH_H

#include "prefix/cache.h"

/* Makes `state` the deepest start that there is, which may be empty. If `logits` is not NULL, the
 * whole prompt is restored only together with them. The start may come with a suspended step of up
 * to `most_rows`, whose finished work counts as depth; the cache then no longer has that in memory.
 */
weir_status weir_prefixes_resume(weir_prefixes *prefixes, weir_state *state, weir_history prompt,
                                 float *logits, uint32_t most_rows, weir_suspension *suspension,
                                 weir_error *err);

/* In these two, `state` may be NULL. With `trusts_lists`, the folders are not listed again, so
 * files that are newer than the last search go unseen. */
weir_status weir_prefixes_depth(weir_prefixes *prefixes, const weir_state *state,
                                weir_history prompt, bool trusts_lists, size_t *depth,
                                weir_error *err);
weir_status weir_prefixes_export(weir_prefixes *prefixes, const weir_state *state,
                                 weir_history prompt, const char *path, weir_error *err);

#endif
