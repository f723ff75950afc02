#include "constraint/lexicon.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "base/utf8.h"
#include "constraint/grammar.h"

typedef struct {
    const char *bytes;
    uint32_t length;
    int32_t id;
} entry;

static int by_bytes(const void *left, const void *right)
{
    const entry *a = left, *b = right;
    const int order = memcmp(a->bytes, b->bytes, WEIR_MIN(a->length, b->length));
    return order ? order : (a->length > b->length) - (a->length < b->length);
}

static uint32_t shared_bytes(const entry *entries, uint32_t rank)
{
    if (!rank) return 0;
    const entry *a = &entries[rank - 1], *b = &entries[rank];
    uint32_t n = 0;
    while (n < a->length && n < b->length && a->bytes[n] == b->bytes[n]) n++;
    return n;
}

static unsigned measure(const entry *e, uint16_t *n_characters)
{
    static const weir_alphabet any_text;
    weir_cursor cursor = {0};
    bool valid = true;
    *n_characters = 0;
    for (uint32_t i = 0; i < e->length; i++) {
        const int byte = (unsigned char)e->bytes[i];
        valid = valid && weir_cursor_take(&cursor, &any_text, byte);
        *n_characters += (byte & 0xc0) != 0x80;
    }
    return valid ? 0 : WEIR_CLASS_BROKEN;
}

enum { ALL_REPERTOIRES = (1 << WEIR_N_REPERTOIRES) - 1 };

/* For each place in a token, those that have all the characters that end after it. One that the
 * token leaves unfinished needs only some ending. */
static void find_repertoires(const entry *e, uint8_t *repertoires)
{
    repertoires[e->length] = ALL_REPERTOIRES;
    for (uint32_t i = e->length; i-- > 0;) {
        char bytes[] = "\xbf\xbf\xbf\xbf";
        memcpy(bytes, e->bytes + i, WEIR_MIN(4, e->length - i));
        uint32_t code;
        const size_t end = i + weir_utf8_decode(bytes, 4, &code);
        const unsigned later = end < e->length ? repertoires[end] : ALL_REPERTOIRES;
        memset(repertoires + i, (int)(weir_repertoires_within(code, code) & later),
               WEIR_MIN(end, e->length + 1) - i);
    }
}

static void grow_trie(weir_lexicon *x, const entry *entries)
{
    uint32_t path[WEIR_MAX_LEXEME_BYTES + 1] = {0}, n_nodes = 1; /* the last token's nodes */
    uint8_t repertoires[WEIR_MAX_LEXEME_BYTES + 1] = {0};
    for (uint32_t rank = 0; rank < x->n_texts; rank++) {
        const entry *e = &entries[rank];
        for (uint32_t i = shared_bytes(entries, rank); i < e->length; i++) {
            x->nodes[n_nodes] = (weir_trie_node){
                .first_rank = rank, .repertoires = ALL_REPERTOIRES, .byte = (uint8_t)e->bytes[i]};
            path[i + 1] = n_nodes++;
        }
        find_repertoires(e, repertoires);
        unsigned classes = measure(e, &x->lengths[rank]);
        for (uint32_t i = e->length; i > 0; i--) {
            weir_trie_node *node = &x->nodes[path[i]];
            classes |= weir_class_of(node->byte);
            node->classes |= classes;
            node->longest = WEIR_MAX(node->longest, x->lengths[rank]);
            node->repertoires &= repertoires[i];
            node->end = n_nodes;
        }
        x->ranks[e->id] = rank;
    }
    x->nodes[0].end = n_nodes;
    x->nodes[n_nodes].first_rank = x->n_texts;
}

static bool fill(weir_lexicon *x, entry *entries)
{
    for (uint32_t id = 0; id < x->n_tokens; id++) {
        const weir_lexeme token = x->describe(x->user, (int32_t)id);
        if (token.bytes && token.length && token.length <= WEIR_MAX_LEXEME_BYTES)
            entries[x->n_texts++] = (entry){token.bytes, (uint32_t)token.length, (int32_t)id};
    }
    qsort(entries, x->n_texts, sizeof *entries, by_bytes);
    size_t n_nodes = 2;
    for (uint32_t rank = 0; rank < x->n_texts; rank++)
        n_nodes += entries[rank].length - shared_bytes(entries, rank);
    x->n_ranks = x->n_texts + (WEIR_SYMBOL_END - WEIR_SYMBOL_MARKER) + 2;
    x->ranks = calloc(x->n_tokens + 1, sizeof *x->ranks);
    x->lengths = calloc(x->n_texts + 1, sizeof *x->lengths);
    x->nodes = n_nodes < UINT32_MAX ? calloc(n_nodes, sizeof *x->nodes) : NULL;
    if (!x->ranks || !x->lengths || !x->nodes) return false;
    for (uint32_t id = 0; id < x->n_tokens; id++) {
        const int symbol = x->describe(x->user, (int32_t)id).symbol;
        x->ranks[id] = symbol == WEIR_NO_SYMBOL
                           ? x->n_ranks - 1
                           : x->n_texts + (uint32_t)(symbol - WEIR_SYMBOL_MARKER);
    }
    grow_trie(x, entries);
    return true;
}

weir_lexicon *weir_lexicon_new(uint32_t n_tokens, weir_lexeme (*describe)(const void *, int32_t),
                               const void *user)
{
    weir_lexicon *x = malloc(sizeof *x);
    entry *entries = calloc(n_tokens + 1, sizeof *entries);
    if (x) *x = (weir_lexicon){.n_tokens = n_tokens, .describe = describe, .user = user};
    const bool made = x && entries && fill(x, entries);
    free(entries);
    if (made) return x;
    weir_lexicon_free(x);
    return NULL;
}

void weir_lexicon_free(weir_lexicon *x)
{
    if (!x) return;
    free(x->ranks);
    free(x->lengths);
    free(x->nodes);
    free(x);
}

uint32_t weir_lexicon_find(const weir_lexicon *x, const char *bytes, size_t length)
{
    uint32_t node = 0;
    for (size_t i = 0; i < length; i++) {
        const uint32_t end = x->nodes[node++].end;
        while (node < end && x->nodes[node].byte != (uint8_t)bytes[i]) node = x->nodes[node].end;
        if (node == end) return 0;
    }
    return node;
}
