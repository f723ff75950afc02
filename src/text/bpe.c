#include "text/bpe.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "base/utf8.h"

struct weir_merge {
    int32_t left; /* WEIR_NO_TOKEN: an empty slot */
    int32_t right;
    int32_t merged;
    uint32_t rank;
};

#define NO_MERGE UINT32_MAX

/* A token of the piece, stored at the index of its first symbol. */
typedef struct {
    int32_t id;
    uint32_t previous, next;
    uint32_t rank;  /* of merging with the next, or NO_MERGE */
    int32_t merged; /* what that would make */
} symbol;

typedef struct {
    const weir_bpe *bpe;
    const char *text;
    symbol *symbols;
    uint32_t n_symbols;
    uint64_t *heap; /* rank << 32 | symbol, least first; stale once the symbol's rank differs */
    size_t n_heap;
} merging;

void weir_bpe_init(weir_bpe *bpe, const weir_vocab *vocab, bool whole_pieces)
{
    *bpe = (weir_bpe){.vocab = vocab, .whole_pieces = whole_pieces};
    for (size_t i = 0; i < WEIR_COUNT(bpe->byte_ids); i++) {
        const char byte = (char)i;
        bpe->byte_ids[i] = weir_vocab_find(vocab, (weir_span){&byte, 1});
    }
}

void weir_bpe_free(weir_bpe *bpe) { free(bpe->merges); }

weir_status weir_bpe_reserve(weir_bpe *bpe, size_t n_merges, weir_error *err)
{
    const size_t n_slots = n_merges + n_merges / 2 + 1;
    if (!(bpe->merges = malloc(n_slots * sizeof *bpe->merges))) return weir_fail_memory(err);
    memset(bpe->merges, 0xff, n_slots * sizeof *bpe->merges);
    bpe->n_slots = n_slots;
    return WEIR_OK;
}

/* The pair's slot, or the empty one where it belongs, whose rank is NO_MERGE. */
static weir_merge *slot_for(const weir_bpe *bpe, int32_t left, int32_t right)
{
    uint64_t pair = (uint64_t)left << 32 | (uint32_t)right;
    for (uint64_t at = (weir_random(&pair) >> 32) * bpe->n_slots >> 32;; at++) {
        if (at == bpe->n_slots) at = 0;
        weir_merge *slot = &bpe->merges[at];
        if (slot->left == WEIR_NO_TOKEN || (slot->left == left && slot->right == right))
            return slot;
    }
}

void weir_bpe_add_merge(weir_bpe *bpe, int32_t left, int32_t right, int32_t merged, uint32_t rank)
{
    *slot_for(bpe, left, right) = (weir_merge){left, right, merged, rank};
    const weir_span first = weir_vocab_bytes(bpe->vocab, left);
    const uint8_t before = (uint8_t)first.text[first.length - 1];
    const uint8_t after = (uint8_t)*weir_vocab_bytes(bpe->vocab, right).text;
    bpe->joints[before][after / 8] |= (uint8_t)(1 << after % 8);
}

static void heap_push(merging *m, uint64_t key)
{
    size_t at = m->n_heap++;
    for (; at && m->heap[(at - 1) / 2] > key; at = (at - 1) / 2)
        m->heap[at] = m->heap[(at - 1) / 2];
    m->heap[at] = key;
}

static uint64_t heap_pop(merging *m)
{
    const uint64_t least = m->heap[0], key = m->heap[--m->n_heap];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < m->n_heap; at = child) {
        child += child + 1 < m->n_heap && m->heap[child + 1] < m->heap[child];
        if (key <= m->heap[child]) break;
        m->heap[at] = m->heap[child];
    }
    m->heap[at] = key;
    return least;
}

/* Looks up and queues the merge of a symbol with the next. */
static void offer(merging *m, uint32_t at)
{
    symbol *s = &m->symbols[at];
    s->rank = NO_MERGE;
    if (s->next == m->n_symbols) return;
    const symbol *next = &m->symbols[s->next];
    if (m->bpe->merges) {
        const weir_merge *merge = slot_for(m->bpe, s->id, next->id);
        s->merged = merge->merged;
        s->rank = merge->rank;
    } else {
        s->merged = weir_vocab_find(m->bpe->vocab, (weir_span){m->text + at, next->next - at});
        s->rank = (uint32_t)s->merged;
    }
    if (s->rank != NO_MERGE) heap_push(m, (uint64_t)s->rank << 32 | at);
}

static void merge_all(merging *m)
{
    for (uint32_t at = 0; at < m->n_symbols; at++) offer(m, at);
    while (m->n_heap) {
        const uint64_t key = heap_pop(m);
        const uint32_t at = (uint32_t)key;
        symbol *s = &m->symbols[at];
        if (s->rank != key >> 32) continue;
        symbol *absorbed = &m->symbols[s->next];
        absorbed->rank = NO_MERGE;
        s->id = s->merged;
        s->next = absorbed->next;
        if (s->next < m->n_symbols) m->symbols[s->next].previous = at;
        offer(m, at);
        if (at) offer(m, s->previous);
    }
}

static void add_symbol(merging *m, int32_t id)
{
    if (id == WEIR_NO_TOKEN) return;
    const uint32_t at = m->n_symbols++;
    m->symbols[at] = (symbol){.id = id, .previous = at - 1, .next = at + 1};
}

static void add_symbols(merging *m, weir_span piece)
{
    const weir_bpe *bpe = m->bpe;
    while (piece.length) {
        weir_span unit = {piece.text, 1};
        if (bpe->by_character)
            unit.length = weir_utf8_decode(piece.text, piece.length, &(uint32_t){0});
        const int32_t id = unit.length > 1 ? weir_vocab_find(bpe->vocab, unit) : WEIR_NO_TOKEN;
        add_symbol(m, id);
        for (size_t i = 0; id == WEIR_NO_TOKEN && i < unit.length; i++)
            add_symbol(m, bpe->byte_ids[(uint8_t)unit.text[i]]);
        piece = weir_span_skip(piece, unit.length);
    }
}

static void merge_piece(const weir_bpe *bpe, weir_span piece, weir_buffer *scratch,
                        weir_buffer *ids)
{
    /* The heap starts with under one entry a byte, and each merge takes one and adds two. */
    const size_t most_queued = 2 * piece.length;
    weir_buffer_truncate(scratch, 0);
    uint64_t *heap =
        weir_buffer_extend(scratch, most_queued * sizeof *heap + piece.length * sizeof(symbol));
    if (!heap) {
        ids->failed = true;
        return;
    }
    merging m = {bpe, piece.text, .symbols = (void *)(heap + most_queued), .heap = heap};
    add_symbols(&m, piece);
    merge_all(&m);
    for (uint32_t at = 0; at < m.n_symbols; at = m.symbols[at].next)
        weir_buffer_append(ids, &m.symbols[at].id, sizeof(int32_t));
}

/* The bytes up to the first character that no merge joins to what comes before it. */
static size_t joined_length(const weir_bpe *bpe, weir_span piece)
{
    const uint8_t *bytes = (const uint8_t *)piece.text;
    size_t at = 1;
    while (at < piece.length && ((bytes[at] & 0xc0) == 0x80 ||
                                 bpe->joints[bytes[at - 1]][bytes[at] / 8] >> bytes[at] % 8 & 1))
        at++;
    return at;
}

void weir_bpe_encode(const weir_bpe *bpe, weir_span piece, weir_buffer *scratch, weir_buffer *ids)
{
    const int32_t whole = bpe->whole_pieces ? weir_vocab_find(bpe->vocab, piece) : WEIR_NO_TOKEN;
    if (whole != WEIR_NO_TOKEN) {
        weir_buffer_append(ids, &whole, sizeof whole);
        return;
    }
    while (piece.length && !ids->failed) {
        const size_t length = bpe->by_character ? joined_length(bpe, piece) : piece.length;
        merge_piece(bpe, (weir_span){piece.text, length}, scratch, ids);
        piece = weir_span_skip(piece, length);
    }
}
