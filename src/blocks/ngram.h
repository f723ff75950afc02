/* N-gram embeddings: a block that hashes the last few tokens into rows of a table on disk, and adds
 * what it finds to each residual stream, under a gate that compares the two. */
#ifndef WEIR_BLOCKS_NGRAM_H
#define WEIR_BLOCKS_NGRAM_H

#include "blocks/blueprint.h"

enum { WEIR_MAX_NGRAM = 8, WEIR_MAX_HEAD_ROWS = 1 << 25 };

/* Each length from 2 on has `n_heads` heads. Each head takes one row from its own range of the
 * table, whose size is a prime. */
typedef struct {
    uint32_t length, n_heads; /* (length - 1) * n_heads is at most WEIR_MAX_TABLE_ROWS */
    uint32_t head_width;
    uint32_t least_rows; /* the primes start here. Adding a block moves it past those it took */
    int32_t padding;     /* the token that stands before a sequence's start */
} weir_ngram_config;

/* Qwen's. The hash's constants are tensors, the padding token hides those before it, and a
 * convolution over earlier positions adds a second term. */
typedef struct {
    uint32_t n_taps;
    uint32_t row_multiple, n_parts; /* of the table */
    bool has_scale;                 /* one number, for the whole table */
} weir_ple_config;

void weir_add_ple(weir_blueprint *bp, const char *scope, weir_ngram_config *config,
                  const weir_ple_config *ple);

/* DeepSeek's Engram. `factors` is [length]. Tokens are hashed as their classes, so set the
 * blueprint's `n_token_classes`. */
void weir_add_engram(weir_blueprint *bp, const char *scope, weir_ngram_config *config,
                     const uint64_t *factors);

#endif
