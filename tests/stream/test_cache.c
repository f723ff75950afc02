/* Random calls on a cache whose reads land in any order: a pinned record always has its own bytes.
 */
#include <unistd.h>

#include "base/crc32c.h"
#include "support/rig.h"
#include "support/system.h"

enum { MAX_SLOTS = 9, MAX_RECORDS = 256, SLOT_BYTES = 4 * WEIR_IO_ALIGNMENT };

typedef struct {
    weir_cache *cache;
    uint64_t random;
    uint32_t n_records, checksums[MAX_RECORDS]; /* of each record's first page */
    uint32_t n_slots, n_pins, n_pins_ever;
    struct {
        uint32_t record;
        weir_slot *slot;
    } pins[MAX_SLOTS];
} trial;

static void pin_one(trial *t)
{
    /* Half of the time among a few, so that there are hits and double pins. */
    const uint32_t record =
        random_below(&t->random, weir_random(&t->random) % 2 ? 4 : t->n_records);
    weir_slot *slot = weir_cache_pin(t->cache, record, 1);
    if (!slot) {
        assert_true(t->n_pins >= t->n_slots);
        return;
    }
    for (uint32_t i = 0; i < t->n_pins; i++)
        assert_int_equal(t->pins[i].slot == slot, t->pins[i].record == record);
    t->pins[t->n_pins].record = record;
    t->pins[t->n_pins++].slot = slot;
    t->n_pins_ever++;
}

static void unpin_one(trial *t)
{
    const uint32_t i = random_below(&t->random, t->n_pins);
    if (random_below(&t->random, 4)) { /* otherwise it is given up, landed or not */
        const uint8_t *data;
        while (!weir_cache_landed(t->cache, t->pins[i].slot))
            weir_cache_wait(t->cache, &t->pins[i].slot, 1);
        assert_succeeds(weir_cache_data(t->cache, t->pins[i].slot, &data, &err));
        assert_int_equal(weir_crc32c(0, data, WEIR_IO_ALIGNMENT), t->checksums[t->pins[i].record]);
    }
    weir_cache_unpin(t->cache, t->pins[i].slot);
    t->pins[i] = t->pins[--t->n_pins];
}

static void guess_some(trial *t)
{
    uint32_t records[2 * MAX_SLOTS];
    const uint32_t n = random_below(&t->random, WEIR_COUNT(records));
    for (uint32_t i = 0; i < n; i++) records[i] = random_below(&t->random, t->n_records);
    weir_cache_guess(t->cache, records, n);
}

static void take_random_step(trial *t)
{
    const uint32_t choice = random_below(&t->random, 40);
    if (choice < 16 && t->n_pins < MAX_SLOTS) {
        pin_one(t);
    } else if (choice < 33 && t->n_pins) {
        unpin_one(t);
    } else if (choice < 39) {
        guess_some(t);
    } else {
        while (t->n_pins) unpin_one(t);
        weir_cache_resize(t->cache, t->n_slots = 1 + random_below(&t->random, MAX_SLOTS));
    }
    const weir_cache_stats stats = weir_cache_get_stats(t->cache);
    assert_int_equal(stats.n_slots, t->n_slots);
    assert_true(stats.n_filled <= stats.n_slots);
    assert_int_equal(stats.hits + stats.misses, t->n_pins_ever);
}

static void pinned_records_have_their_own_bytes(void **state)
{
    (void)state;
    static _Alignas(WEIR_IO_ALIGNMENT) uint8_t data[SLOT_BYTES];
    rig *r = rig_with_model(rig_granite);
    weir_description d;
    assert_succeeds(weir_description_open(&d, &r->faults.io, RIG_MODEL, (weir_log){0}, &err));
    trial t = {.random = 1, .n_records = d.n_records};
    for (uint32_t record = 0; record < t.n_records; record++) {
        assert_succeeds(weir_store_read(d.store, record, data, &err));
        t.checksums[record] = weir_crc32c(0, data, WEIR_IO_ALIGNMENT);
    }
    for (uint32_t n_readers = 1; n_readers <= 4; n_readers++) {
        const weir_cache_shape shape = {.slot_bytes = SLOT_BYTES,
                                        .n_slots = t.n_slots = MAX_SLOTS,
                                        .n_readers = n_readers,
                                        .n_guess_readers = n_readers - 1,
                                        .half_life = 50};
        r->faults.quirks = n_readers % 2 ? QUIRK_DELAYS : 0;
        t.n_pins_ever = 0;
        assert_succeeds(weir_cache_new(d.store, &shape, NULL, &t.cache, &err));
        for (int i = 0; i < 3000; i++) take_random_step(&t);
        while (t.n_pins) unpin_one(&t);
        assert_true(weir_cache_get_stats(t.cache).hits > 100);
        guess_some(&t); /* freeing must wait for these */
        weir_cache_free(t.cache);
    }
    weir_description_close(&d);
    rig_free(r);
}

static void shrinking_gives_the_ram_back(void **state)
{
    (void)state;
    rig *r = rig_with_model(rig_granite);
    weir_description d;
    weir_cache *cache;
    const weir_cache_shape shape = {.slot_bytes = 65536, .n_slots = 2, .n_readers = 1};
    assert_succeeds(weir_description_open(&d, &r->disk.io, RIG_MODEL, (weir_log){0}, &err));
    assert_succeeds(weir_cache_new(d.store, &shape, NULL, &cache, &err));
    const uint8_t *data[2];
    for (uint32_t record = 0; record < 2; record++) {
        weir_slot *slot = weir_cache_pin(cache, record, 1);
        while (!weir_cache_landed(cache, slot)) weir_cache_wait(cache, &slot, 1);
        assert_succeeds(weir_cache_data(cache, slot, &data[record], &err));
        weir_cache_unpin(cache, slot);
    }
    assert_int_equal(is_in_ram(data[0]) + is_in_ram(data[1]), 2);
    weir_cache_resize(cache, 1);
    assert_int_equal(is_in_ram(data[0]) + is_in_ram(data[1]), 1);
    weir_cache_free(cache);
    weir_description_close(&d);
    rig_free(r);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pinned_records_have_their_own_bytes),
        cmocka_unit_test(shrinking_gives_the_ram_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
