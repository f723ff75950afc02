/* Text to token ids: find added words, normalise, split, then merge each piece. */
#ifndef WEIR_TEXT_ENCODING_H
#define WEIR_TEXT_ENCODING_H

#include "text/bpe.h"
#include "text/split.h"

enum { WEIR_MAX_SPLITTERS = 8 };

/* How SentencePiece writes a space: U+2581. */
#define WEIR_SPACE_MARK "\xe2\x96\x81"

/* An added token that is found in text. */
typedef struct {
    uint32_t offset, length; /* in `spellings` */
    int32_t id;
} weir_word;

/* Zero-initialise it, and do not move it once loaded. */
typedef struct {
    weir_vocab vocab;
    weir_bpe bpe;
    weir_splitter splitters[WEIR_MAX_SPLITTERS]; /* each cuts the pieces of the one before */
    uint32_t n_splitters;
    bool nfc;
    /* The file takes a space and its mark for the same. Here both are spaces, in tokens too. */
    bool marks_spaces;
    /* weir_word, in the order of their bytes: those sought before normalising, and after. */
    weir_buffer raw_words, normal_words, spellings;
    int32_t start_id; /* what the tokenizer itself puts before a text, or WEIR_NO_TOKEN */
} weir_encoding;

/* The loaders leave a failed encoding for the caller to free. Errors do not name the file. */

/* Kimi's: a rank file, and the added_tokens_decoder of its tokenizer_config.json or NULL. */
weir_status weir_encoding_load_ranks(weir_encoding *encoding, weir_span ranks,
                                     const weir_json *control_tokens, weir_error *err);
/* BPE from a tokenizer.json, byte-level or with byte fallback. */
weir_status weir_encoding_load_json(weir_encoding *encoding, weir_span file, weir_error *err);
void weir_encoding_free(weir_encoding *encoding);

/* Appends text with each WEIR_SPACE_MARK as a space. */
void weir_unmark_spaces(weir_span text, weir_buffer *out);

/* Appends the int32_t ids of ordinary text. Scratch memory comes from the quota of `ids`. */
weir_status weir_encode(const weir_encoding *encoding, weir_span text, weir_buffer *ids,
                        weir_error *err);

#endif
