/* Text to token ids: find added words, normalise, split, then merge each piece. */
#ifndef WEIR_TEXT_ENCODING_H
#define WEIR_TEXT_ENCODING_H

#include "text/bpe.h"
#include "text/split.h"
#include "text/words.h"

enum { WEIR_MAX_SPLITTERS = 8, WEIR_MAX_CONTROL_BYTES = 255 }; /* a longer one is never found */

/* How SentencePiece writes a space: U+2581. */
#define WEIR_SPACE_MARK "\xe2\x96\x81"

/* Where a text stands among those of a prompt. It decides whether a space is put before it. */
typedef enum {
    WEIR_TEXT_CONTINUED = 0, /* it goes on from other text, and so never gets one */
    WEIR_TEXT_FIRST = 1,
    WEIR_TEXT_AFTER_MARKER = 2,
} weir_text_place;

/* Zero-initialise it, and do not move it once loaded. */
typedef struct {
    weir_vocab vocab;
    weir_bpe bpe;
    weir_splitter splitters[WEIR_MAX_SPLITTERS]; /* each cuts the pieces of the one before */
    uint32_t n_splitters;
    bool nfc, replaces_spaces,
        prepends_mark; /* the normaliser's steps; the last needs the second */
    /* The file takes a space and its mark for the same. Here both are spaces, in tokens too. */
    bool marks_spaces;
    unsigned metaspace_places; /* at these, a text that starts with no space gets one */
    bool strips_space;         /* decoding takes a space off the start */
    /* weir_word, in the order of their bytes: those sought before normalising, and after. */
    weir_buffer raw_words, normal_words, spellings;
    int32_t start_id; /* what the tokenizer itself puts before a text, or WEIR_NO_TOKEN */
    int32_t end_id;   /* the same after a whole text, as embedding models expect it */
    /* Which look-ups of a control token are worth making. */
    bool starts_control[256], is_control_length[WEIR_MAX_CONTROL_BYTES + 1];
} weir_encoding;

/* The loaders leave a failed encoding for the caller to free. Errors do not name the file. */

/* Kimi's: a rank file, and the added_tokens_decoder of its tokenizer_config.json or NULL. */
weir_status weir_encoding_load_ranks(weir_encoding *encoding, weir_span ranks,
                                     const weir_json *control_tokens, weir_error *err);
/* BPE from a tokenizer.json, byte-level or with byte fallback. */
weir_status weir_encoding_load_json(weir_encoding *encoding, weir_span file, weir_error *err);
void weir_encoding_free(weir_encoding *encoding);

/* Call once, when every tag that is structure has been reserved: text then stops yielding those. */
weir_status weir_encoding_settle_words(weir_encoding *encoding, weir_error *err);

/* Call after reserving tags, before weir_control_at or weir_encode_special. */
void weir_encoding_list_controls(weir_encoding *encoding);
/* The longest control token or markup that starts the text, or WEIR_NO_TOKEN. */
int32_t weir_control_at(const weir_encoding *encoding, weir_span text);

/* The text after the normaliser: itself, or the contents of `out`, which shows any failure. */
weir_span weir_normalize(const weir_encoding *encoding, weir_span text, weir_text_place place,
                         weir_buffer *out);

/* Appends the bytes of a byte-level token as tokenizer.json spells it; false if it is no such. */
bool weir_unspell_bytes(weir_span spelling, weir_buffer *bytes);

/* Appends text with each WEIR_SPACE_MARK as a space. */
void weir_unmark_spaces(weir_span text, weir_buffer *out);

/* Appends the int32_t ids of ordinary text. Scratch memory comes from the quota of `ids`. */
weir_status weir_encode_at(const weir_encoding *encoding, weir_span text, weir_text_place place,
                           weir_buffer *ids, weir_error *err);

/* The same for a whole text. */
static inline weir_status weir_encode(const weir_encoding *encoding, weir_span text,
                                      weir_buffer *ids, weir_error *err)
{
    return weir_encode_at(encoding, text, WEIR_TEXT_FIRST, ids, err);
}

/* The same, but a control token's spelling stands for it. Where several start at one place, the
 * longest wins. */
weir_status weir_encode_special(const weir_encoding *encoding, weir_span text, weir_buffer *ids,
                                weir_error *err);

#endif
