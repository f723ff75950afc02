/* A tokenizer's tokens: their bytes by id, and their ids by bytes. Zero-initialise it, define the
 * tokens in any order, then index it. */
#ifndef WEIR_TEXT_VOCAB_H
#define WEIR_TEXT_VOCAB_H

#include "text/span.h"

enum { WEIR_VOCAB_MAX_TOKENS = 1 << 22, WEIR_VOCAB_MAX_TOKEN_BYTES = 0xffff, WEIR_NO_TOKEN = -1 };

typedef enum {
    WEIR_TOKEN_UNUSED,
    WEIR_TOKEN_ORDINARY, /* merging can make it */
    WEIR_TOKEN_ADDED,    /* merging cannot make it, but it shows in a reply */
    WEIR_TOKEN_MARKUP,   /* shows in a reply, but ordinary text never yields it: <tool_call> */
    WEIR_TOKEN_CONTROL,  /* only a chat format writes it, and it never shows in a reply */
} weir_token_kind;

typedef struct {
    weir_buffer bytes;
    weir_buffer entries; /* by id */
    uint32_t n_tokens;   /* one more than the highest id */
    uint32_t slot_mask;
    int32_t *slots; /* ids, by hash with linear probing */
} weir_vocab;

/* Replaces any earlier token with that id. After indexing, new bytes are not found by look-ups. */
weir_status weir_vocab_define(weir_vocab *vocab, uint64_t id, weir_span bytes, weir_token_kind kind,
                              weir_error *err);
weir_status weir_vocab_index(weir_vocab *vocab, weir_error *err);
/* Makes an added token markup, and leaves any other id alone. */
void weir_vocab_reserve(weir_vocab *vocab, int32_t id);
void weir_vocab_free(weir_vocab *vocab);

/* An id out of range is unused and has no bytes. */
weir_token_kind weir_vocab_kind(const weir_vocab *vocab, int32_t id);
weir_span weir_vocab_bytes(const weir_vocab *vocab, int32_t id);

/* The sides on which a control token's spelling takes white space with it, as Phi-3's do. */
enum { WEIR_STRIPS_LEFT = 1, WEIR_STRIPS_RIGHT = 2 };
unsigned weir_vocab_strips(const weir_vocab *vocab, int32_t id);
void weir_vocab_set_strips(weir_vocab *vocab, uint64_t id, unsigned sides);

/* The ordinary token with these bytes, or WEIR_NO_TOKEN. */
int32_t weir_vocab_find(const weir_vocab *vocab, weir_span bytes);
/* The same among all the others. */
int32_t weir_vocab_find_marker(const weir_vocab *vocab, weir_span name);

#endif
