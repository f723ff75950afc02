/* The tokenizers of encoders, from a tokenizer.json: BERT's WordPiece, and the Unigram model of
 * SentencePiece that XLM-RoBERTa uses. They only encode. Text never yields a control token. */
#ifndef WEIR_TEXT_SUBWORDS_H
#define WEIR_TEXT_SUBWORDS_H

#include "text/vocab.h"

/* Zero-initialise it. */
typedef struct {
    weir_vocab vocab;
    int32_t start_id, end_id; /* each may be WEIR_NO_TOKEN */
    int32_t unknown_id;
    size_t longest; /* bytes of a token */
    bool is_unigram;

    /* WordPiece */
    bool cleans, isolates_han, strips_accents, lowers;
    uint64_t most_characters; /* a longer word is unknown */

    /* Unigram */
    weir_buffer scores; /* double, by id: the logarithm of a probability */
    double unknown_score;
    weir_buffer charsmap; /* SentencePiece's compiled normaliser; may be empty */
} weir_subwords;

/* Leaves a failed one for the caller to free. Errors do not name the file. */
weir_status weir_subwords_load(weir_subwords *subwords, weir_span file, weir_error *err);
void weir_subwords_free(weir_subwords *subwords);

/* Appends the int32_t ids of a text, without those around it. It may stop once `ids` holds more
 * than `enough`. A lack of memory shows in `ids`. */
void weir_wordpiece_encode(const weir_subwords *subwords, weir_span text, size_t enough,
                           weir_buffer *ids);
void weir_unigram_encode(const weir_subwords *subwords, weir_span text, size_t enough,
                         weir_buffer *ids);

#endif
