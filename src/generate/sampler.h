/* Picks tokens from logits. The same seed and logits give the same tokens on every CPU. */
#ifndef WEIR_GENERATE_SAMPLER_H
#define WEIR_GENERATE_SAMPLER_H

#include "base/status.h"

typedef struct weir_sampler weir_sampler;

size_t weir_sampler_bytes(const weir_sampling *settings, uint32_t vocab_size);

/* These two refuse settings that are out of range, by name. */
weir_status weir_sampler_check(const weir_sampling *settings, uint32_t vocab_size, weir_error *err);
weir_status weir_sampler_new(const weir_sampling *settings, uint32_t vocab_size,
                             weir_sampler **sampler, weir_error *err);
void weir_sampler_free(weir_sampler *sampler);

/* Its random number depends on the seed and `position` alone, and not on earlier calls. It
 * allocates nothing. */
int32_t weir_sampler_pick(weir_sampler *sampler, const float *logits, uint64_t position);

#endif
