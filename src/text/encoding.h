/* Text to token ids: find added words, normalise, split, then merge each piece. */
#ifndef WEIR_TEXT_ENCODING_H
#define WEIR_TEXT_ENCODING_H

#include "text/bpe.h"
#include "text/split.h"

enum { WEIR_MAX_SPLITTERS = 8 };

/* Zero-initialise it, and do not move it once loaded. */
typedef struct {
    weir_vocab vocab;
    weir_bpe bpe;
    weir_splitter splitters[WEIR_MAX_SPLITTERS]; /* each cuts the pieces of the one before */
    uint32_t n_splitters;
    bool nfc;
    /* int32_t ids of the added tokens that are found in text, in the order of their bytes: those
     * sought before normalising, and after. */
    weir_buffer raw_words, normal_words;
    int32_t start_id; /* what the tokenizer itself puts before a text, or WEIR_NO_TOKEN */
} weir_encoding;

/* The loaders leave a failed encoding for the caller to free. Errors do not name the file. */

/* Kimi's: a rank file, and the added_tokens_decoder of its tokenizer_config.json or NULL. */
weir_status weir_encoding_load_ranks(weir_encoding *encoding, weir_span ranks,
                                     const weir_json *control_tokens, weir_error *err);
/* Byte-level BPE from a tokenizer.json. */
weir_status weir_encoding_load_json(weir_encoding *encoding, const weir_json *root,
                                    weir_error *err);
void weir_encoding_free(weir_encoding *encoding);

/* Appends the int32_t ids of ordinary text. */
weir_status weir_encode(const weir_encoding *encoding, weir_span text, weir_buffer *ids,
                        weir_error *err);

#endif
