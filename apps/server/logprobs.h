/* Tokens and their probabilities, in the shape of OpenAI's chat completions. */
#ifndef WEIR_SERVER_LOGPROBS_H
#define WEIR_SERVER_LOGPROBS_H

#include "json_bytes.h"
#include "weir.h"

/* A new object, or NULL. */
json_t *logprobs_entry(const weir_tokenizer *tokenizer, const weir_logprob *sampled,
                       const weir_logprob *top, uint32_t n_top);

/* Whether the token is markup: one that its own spelling, typed as text, would not give. */
bool is_markup_token(const weir_tokenizer *tokenizer, int32_t id);

#endif
