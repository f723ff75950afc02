/* Byte-pair merging: from single bytes or characters, keep joining the neighbours whose merge ranks
 * first, the leftmost on a tie. */
#ifndef WEIR_TEXT_BPE_H
#define WEIR_TEXT_BPE_H

#include "text/vocab.h"

typedef struct weir_merge weir_merge;

typedef struct {
    const weir_vocab *vocab;
    int32_t byte_ids[256]; /* a byte without a token is dropped, as its publisher's code does */
    bool whole_pieces;     /* a piece that is a token needs no merging */
    /* By hash of the pair. NULL: any two tokens merge into their concatenation, ranked by its id,
     * and every byte must have a token. */
    weir_merge *merges;
    size_t n_slots;
    /* As SentencePiece: merging starts from characters, and from the bytes of those that have no
     * token. Its pieces are whole texts, so they are cut wherever no merge joins the two bytes. */
    bool by_character;
    uint8_t joints[256][256 / 8];
} weir_bpe;

/* `vocab` is indexed, and outlives `bpe`. */
void weir_bpe_init(weir_bpe *bpe, const weir_vocab *vocab, bool whole_pieces);
void weir_bpe_free(weir_bpe *bpe);

/* Makes room for a list of merges; only those then apply. */
weir_status weir_bpe_reserve(weir_bpe *bpe, size_t n_merges, weir_error *err);
void weir_bpe_add_merge(weir_bpe *bpe, int32_t left, int32_t right, int32_t merged, uint32_t rank);

/* Appends a piece's int32_t ids in O(n log n) time. `scratch` is reused from call to call. A lack
 * of memory shows in `ids`. */
void weir_bpe_encode(const weir_bpe *bpe, weir_span piece, weir_buffer *scratch, weir_buffer *ids);

#endif
