#include "text/vocab.h"

#include <stdlib.h>

#include "base/numbers.h"

typedef struct {
    uint32_t offset; /* in `bytes` */
    uint16_t length;
    uint8_t kind, strips;
} entry;

static entry entry_of(const weir_vocab *vocab, int32_t id)
{
    if ((uint32_t)id >= vocab->n_tokens) return (entry){0};
    return ((const entry *)(const void *)vocab->entries.data)[id];
}

weir_token_kind weir_vocab_kind(const weir_vocab *vocab, int32_t id)
{
    return (weir_token_kind)entry_of(vocab, id).kind;
}

unsigned weir_vocab_strips(const weir_vocab *vocab, int32_t id)
{
    return entry_of(vocab, id).strips;
}

void weir_vocab_set_strips(weir_vocab *vocab, uint64_t id, unsigned sides)
{
    if (id < vocab->n_tokens) ((entry *)(void *)vocab->entries.data)[id].strips = (uint8_t)sides;
}

weir_span weir_vocab_bytes(const weir_vocab *vocab, int32_t id)
{
    const entry e = entry_of(vocab, id);
    return (weir_span){e.length ? vocab->bytes.data + e.offset : "", e.length};
}

weir_status weir_vocab_define(weir_vocab *vocab, uint64_t id, weir_span bytes, weir_token_kind kind,
                              weir_error *err)
{
    if (id >= WEIR_VOCAB_MAX_TOKENS)
        return weir_fail(err, WEIR_E_LIMIT, "token id %llu is past the limit of %d tokens",
                         (unsigned long long)id, WEIR_VOCAB_MAX_TOKENS);
    if (bytes.length > WEIR_VOCAB_MAX_TOKEN_BYTES || vocab->bytes.length > WEIR_GIB)
        return weir_fail(err, WEIR_E_LIMIT, "token %u is past the limit of %d bytes, 1 GiB in all",
                         (unsigned)id, WEIR_VOCAB_MAX_TOKEN_BYTES);
    if (id >= vocab->n_tokens) {
        const size_t more = (id + 1 - vocab->n_tokens) * sizeof(entry);
        void *added = weir_buffer_extend(&vocab->entries, more);
        if (!added) return weir_fail_memory(err);
        memset(added, 0, more);
        vocab->n_tokens = (uint32_t)id + 1;
    }
    const entry e = {(uint32_t)vocab->bytes.length, (uint16_t)bytes.length, .kind = (uint8_t)kind};
    memcpy(vocab->entries.data + id * sizeof e, &e, sizeof e);
    weir_buffer_append(&vocab->bytes, bytes.text, bytes.length);
    return weir_buffer_status(&vocab->bytes, err);
}

static uint32_t hash(weir_span bytes)
{
    uint64_t h = bytes.length;
    for (size_t i = 0; i < bytes.length; i++)
        h = (h ^ (unsigned char)bytes.text[i]) * UINT64_C(0x100000001b3);
    return (uint32_t)weir_random(&h);
}

/* The slot that holds the token, or the empty one where it belongs. */
static int32_t *slot_for(const weir_vocab *vocab, weir_span bytes, bool ordinary)
{
    for (uint32_t at = hash(bytes);; at++) {
        int32_t *slot = &vocab->slots[at & vocab->slot_mask];
        if (*slot == WEIR_NO_TOKEN) return slot;
        const entry e = entry_of(vocab, *slot);
        if (e.length == bytes.length && (e.kind == WEIR_TOKEN_ORDINARY) == ordinary &&
            memcmp(vocab->bytes.data + e.offset, bytes.text, e.length) == 0)
            return slot;
    }
}

weir_status weir_vocab_index(weir_vocab *vocab, weir_error *err)
{
    size_t n_slots = 16;
    while (n_slots < 2 * (size_t)vocab->n_tokens) n_slots *= 2;
    if (!(vocab->slots = malloc(n_slots * sizeof *vocab->slots))) return weir_fail_memory(err);
    memset(vocab->slots, 0xff, n_slots * sizeof *vocab->slots);
    vocab->slot_mask = (uint32_t)n_slots - 1;
    for (int32_t id = 0; id < (int32_t)vocab->n_tokens; id++) {
        const weir_span bytes = weir_vocab_bytes(vocab, id);
        const bool ordinary = weir_vocab_kind(vocab, id) == WEIR_TOKEN_ORDINARY;
        if (bytes.length) *slot_for(vocab, bytes, ordinary) = id;
    }
    return WEIR_OK;
}

void weir_vocab_reserve(weir_vocab *vocab, int32_t id)
{
    if (weir_vocab_kind(vocab, id) == WEIR_TOKEN_ADDED)
        ((entry *)(void *)vocab->entries.data)[id].kind = WEIR_TOKEN_MARKUP;
}

void weir_vocab_free(weir_vocab *vocab)
{
    weir_buffer_free(&vocab->bytes);
    weir_buffer_free(&vocab->entries);
    free(vocab->slots);
}

int32_t weir_vocab_find(const weir_vocab *vocab, weir_span bytes)
{
    return *slot_for(vocab, bytes, true);
}

int32_t weir_vocab_find_marker(const weir_vocab *vocab, weir_span name)
{
    return *slot_for(vocab, name, false);
}
