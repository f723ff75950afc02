/* `weir eval --text`: perplexity, and the distance from a second model. */
#ifndef WEIR_CLI_SCORE_H
#define WEIR_CLI_SCORE_H

#include "args.h"

weir_status score_text(const cli_args *args, weir_error *err);

/* The first index of the largest logit. */
uint32_t likeliest_token(const float *logits, uint32_t vocab_size);

#endif
