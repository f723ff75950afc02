#include "constraint/interner.h"

#include "base/numbers.h"

uint64_t weir_hash_bytes(uint64_t hash, const void *bytes, size_t length)
{
    for (size_t at = 0; at < length; at += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + at, WEIR_MIN(sizeof word, length - at));
        hash = weir_hash_word(hash, word);
    }
    return weir_hash_word(hash, length);
}

void weir_interner_free(weir_interner *table)
{
    weir_buffer_free(&table->slots);
    table->count = 0;
}

static weir_interned *slot_for(const weir_buffer *slots, const char *pool, weir_interned run)
{
    weir_interned *all = (void *)slots->data;
    for (size_t at = run.hash;; at++) {
        weir_interned *slot = &all[at & (slots->length / sizeof run - 1)];
        if (!slot->hash || (slot->hash == run.hash && slot->length == run.length &&
                            !memcmp(pool + slot->offset, pool + run.offset, run.length)))
            return slot;
    }
}

static bool grow(weir_interner *table, const weir_buffer *pool)
{
    weir_buffer larger = {.quota = pool->quota};
    if (!weir_buffer_zeros(&larger, WEIR_MAX(2 * table->slots.length, 16 * sizeof(weir_interned))))
        return false;
    const weir_interned *old = (const void *)table->slots.data;
    for (size_t i = 0; i < table->slots.length / sizeof *old; i++)
        if (old[i].hash) *slot_for(&larger, pool->data, old[i]) = old[i];
    weir_buffer_free(&table->slots);
    table->slots = larger;
    return true;
}

weir_interned *weir_intern(weir_interner *table, weir_buffer *pool, size_t offset)
{
    if (!weir_buffer_extend(pool, 0)) return NULL;
    const bool is_full =
        4 * (size_t)table->count >= 3 * table->slots.length / sizeof(weir_interned);
    if (is_full && !grow(table, pool)) {
        pool->failed = true;
        return NULL;
    }
    weir_interned run = {.offset = (uint32_t)offset, .length = (uint32_t)(pool->length - offset)};
    run.hash = (uint32_t)weir_hash_bytes(0, pool->data + offset, run.length) | 1U << 31;
    weir_interned *slot = slot_for(&table->slots, pool->data, run);
    if (slot->hash) {
        weir_buffer_truncate(pool, offset);
    } else {
        *slot = run;
        table->count++;
    }
    return slot;
}
