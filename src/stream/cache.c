/* A slot is EMPTY, QUEUED, READING, READY or FAILED. The caller's pin or guess makes it QUEUED. A
 * reader thread takes it to READING, and then to READY or FAILED. It is EMPTY again when evicted,
 * or as soon as it is unpinned and FAILED or given up, or QUEUED and neither pinned nor guessed.
 *
 * `lock` guards every field of the cache and its slots, but not a slot's bytes: they belong to the
 * reader while READING, which drops the lock to read, and are constant while READY. Readers wait on
 * `work_ready`. The caller waits on `read_ended`; there is only one, so a signal is enough.
 *
 * - `slot_of[record]` points to a slot exactly if that slot holds the record and is not EMPTY.
 * - `queue` holds exactly the QUEUED slots. A pinned or READING slot is never emptied.
 * - `keys` has each slot's eviction_key, so every change to a slot ends with `rank`.
 * - A slot is never both pinned and guessed, and those from `stats.n_slots` on are EMPTY. */
#include "stream/cache.h"

#include <assert.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "os/pages.h"
#include "os/thread.h"
#include "os/wait.h"

typedef enum { EMPTY, QUEUED, READING, READY, FAILED } slot_state;

struct weir_slot {
    uint8_t *data;
    slot_state state;
    uint32_t record;
    uint32_t n_pins;
    bool guessed;    /* among the current guesses */
    bool never_used; /* not pinned since it was read */
    bool given_up;
    uint64_t tick;   /* when it was last asked for */
    weir_slot *next; /* in the queue */
};

struct weir_cache {
    weir_store *store;
    weir_cache_shape shape;
    weir_arena tables, data;
    bool confined;
    weir_cpu_set cpus;
    pthread_t readers[WEIR_MAX_READERS];
    uint32_t n_readers;
    void (*watcher)(void *user, weir_arena slots);
    void *watcher_user;

    pthread_mutex_t lock; /* guards all below, and the slots but for their data */
    pthread_cond_t work_ready, read_ended;
    weir_slot *slots;
    weir_slot **slot_of; /* [record] */
    weir_slot **guesses; /* [n_guesses] */
    /* A tournament tree: node i is the least of 2i and 2i + 1, and slot s is node n_leaves + s. */
    uint64_t *keys;
    size_t n_leaves;
    weir_slot *queue; /* QUEUED slots, in no order */
    weir_lfru lfru;
    weir_cache_stats stats;
    uint32_t n_guesses, n_reading;
    uint64_t clock;
    bool closing;
    weir_error failure; /* of the last pinned read that failed */
};

static void layout_tables(weir_cache *cache, weir_arena *arena, uint32_t n_records)
{
    cache->slots = weir_arena_take(arena, cache->shape.n_slots, sizeof(weir_slot));
    cache->guesses = weir_arena_take(arena, cache->shape.n_slots, sizeof(weir_slot *));
    for (cache->n_leaves = 1; cache->n_leaves < cache->shape.n_slots;) cache->n_leaves *= 2;
    cache->keys = weir_arena_take(arena, 2 * cache->n_leaves, sizeof *cache->keys);
    cache->slot_of = weir_arena_take(arena, n_records, sizeof(weir_slot *));
    cache->lfru.counts = weir_arena_take(arena, n_records, sizeof(uint32_t));
}

uint64_t weir_cache_footprint(const weir_cache_shape *shape, uint32_t n_records)
{
    weir_cache cache = {.shape = *shape};
    layout_tables(&cache, &cache.tables, n_records);
    return cache.tables.used + shape->n_slots * shape->slot_bytes +
           (uint64_t)shape->n_readers * WEIR_THREAD_BYTES;
}

#define IN_USE UINT64_MAX
#define LEAST_GUESS_KEY (UINT64_C(1) << 63)

/* The slot with the least key is reused next. Of the guesses, that is the least likely. */
static uint64_t eviction_key(const weir_cache *cache, size_t index)
{
    if (index >= cache->stats.n_slots) return IN_USE;
    const weir_slot *slot = &cache->slots[index];
    if (slot->state == EMPTY) return 0;
    if (slot->n_pins || slot->state == READING) return IN_USE;
    if (slot->guessed) return IN_USE - 1 - slot->tick;
    return 1 + weir_lfru_worth(&cache->lfru, slot->record, slot->tick);
}

static void rank(weir_cache *cache, const weir_slot *slot)
{
    const size_t index = (size_t)(slot - cache->slots);
    uint64_t key = eviction_key(cache, index);
    for (size_t node = cache->n_leaves + index; node && cache->keys[node] != key; node /= 2) {
        cache->keys[node] = key;
        key = WEIR_MIN(key, cache->keys[node ^ 1]);
    }
}

static void rank_all(weir_cache *cache)
{
    uint64_t *keys = cache->keys;
    for (size_t i = 0; i < cache->n_leaves; i++) keys[cache->n_leaves + i] = eviction_key(cache, i);
    for (size_t node = cache->n_leaves; --node;)
        keys[node] = WEIR_MIN(keys[2 * node], keys[2 * node + 1]);
}

/* Forgets a slot's record. The slot is neither pinned nor being read. */
static void empty_slot(weir_cache *cache, weir_slot *slot)
{
    if (slot->state == EMPTY) return;
    if (slot->state == QUEUED) {
        weir_slot **link = &cache->queue;
        while (*link != slot) link = &(*link)->next;
        *link = slot->next;
    }
    cache->slot_of[slot->record] = NULL;
    cache->stats.n_filled--;
    *slot = (weir_slot){.data = slot->data};
}

/* Empties a slot that holds nothing useful and that nobody waits for. */
static void tidy_slot(weir_cache *cache, weir_slot *slot)
{
    const bool is_useless =
        slot->state == FAILED || slot->given_up || (slot->state == QUEUED && !slot->guessed);
    if (!slot->n_pins && is_useless) empty_slot(cache, slot);
    rank(cache, slot);
}

/* A pin holds up a step and a guess does not. Among equals, the first to be asked for goes first.
 */
static bool is_more_urgent(const weir_slot *a, const weir_slot *b)
{
    if (a->n_pins && !b->n_pins) return true;
    if (b->n_pins && !a->n_pins) return false;
    return a->tick < b->tick;
}

/* Takes the next slot to read from the queue. Guesses leave some readers free for pins. */
static weir_slot *dequeue(weir_cache *cache)
{
    weir_slot **best = NULL;
    const bool may_guess = cache->n_reading < cache->shape.n_guess_readers;
    for (weir_slot **link = &cache->queue; *link; link = &(*link)->next)
        if (((*link)->n_pins || may_guess) && (!best || is_more_urgent(*link, *best))) best = link;
    if (!best) return NULL;
    weir_slot *slot = *best;
    *best = slot->next;
    return slot;
}

static void *read_records(void *argument)
{
    weir_cache *cache = argument;
    if (cache->confined) weir_cpus_confine(&cache->cpus);
    pthread_mutex_lock(&cache->lock);
    while (!cache->closing) {
        weir_slot *slot = dequeue(cache);
        if (!slot) {
            pthread_cond_wait(&cache->work_ready, &cache->lock);
            continue;
        }
        cache->n_reading++;
        slot->state = READING;
        rank(cache, slot);
        pthread_mutex_unlock(&cache->lock);
        weir_error err;
        const weir_status st = weir_store_read(cache->store, slot->record, slot->data, &err);
        pthread_mutex_lock(&cache->lock);
        cache->n_reading--;
        slot->state = st ? FAILED : READY;
        if (st && slot->n_pins) cache->failure = err;
        tidy_slot(cache, slot);
        pthread_cond_signal(&cache->read_ended);
    }
    pthread_mutex_unlock(&cache->lock);
    return NULL;
}

static weir_status start_cache(weir_cache *cache, weir_error *err)
{
    const uint32_t n_records = weir_store_count(cache->store);
    weir_status st;
    layout_tables(cache, &cache->tables, n_records);
    weir_arena_take(&cache->data, cache->shape.n_slots, cache->shape.slot_bytes);
    if ((st = weir_arena_map(&cache->tables, err)) || (st = weir_arena_map(&cache->data, err)))
        return st;
    layout_tables(cache, &cache->tables, n_records);
    for (uint32_t i = 0; i < cache->shape.n_slots; i++)
        cache->slots[i].data = weir_arena_take(&cache->data, 1, cache->shape.slot_bytes);
    cache->lfru.n_records = n_records;
    cache->lfru.half_life = WEIR_MAX(cache->shape.half_life, 1);
    cache->stats.n_slots = cache->shape.n_slots;
    rank_all(cache);
    for (; cache->n_readers < cache->shape.n_readers; cache->n_readers++)
        if ((st = weir_thread_start(&cache->readers[cache->n_readers], read_records, cache, err)))
            break;
    return st;
}

weir_status weir_cache_new(weir_store *store, const weir_cache_shape *shape,
                           const weir_cpu_set *cpus, weir_cache **out, weir_error *err)
{
    weir_cache *cache = calloc(1, sizeof *cache);
    if (!(*out = cache)) return weir_fail_memory(err);
    cache->store = store;
    cache->shape = *shape;
    cache->confined = cpus != NULL;
    if (cpus) cache->cpus = *cpus;
    pthread_mutex_init(&cache->lock, NULL);
    pthread_cond_init(&cache->work_ready, NULL);
    pthread_cond_init(&cache->read_ended, NULL);
    const weir_status st = start_cache(cache, err);
    if (st) {
        weir_cache_free(cache);
        *out = NULL;
    }
    return st;
}

void weir_cache_free(weir_cache *cache)
{
    if (!cache) return;
    pthread_mutex_lock(&cache->lock);
    cache->closing = true;
    pthread_cond_broadcast(&cache->work_ready);
    pthread_mutex_unlock(&cache->lock);
    for (uint32_t i = 0; i < cache->n_readers; i++) pthread_join(cache->readers[i], NULL);
    pthread_cond_destroy(&cache->work_ready);
    pthread_cond_destroy(&cache->read_ended);
    pthread_mutex_destroy(&cache->lock);
    weir_arena_unmap(&cache->tables);
    weir_arena_unmap(&cache->data);
    free(cache);
}

void weir_cache_commit(weir_cache *cache, uint32_t slot)
{
    for (uint64_t at = 0; at < cache->shape.slot_bytes; at += WEIR_IO_ALIGNMENT)
        cache->slots[slot].data[at] = 0;
}

/* The slot to reuse. A guess gives way only to a pin, and only when nothing else can. */
static weir_slot *choose_victim(weir_cache *cache, bool for_pin)
{
    if (cache->keys[1] >= (for_pin ? IN_USE : LEAST_GUESS_KEY)) return NULL;
    size_t node = 1;
    while (node < cache->n_leaves) node = 2 * node + (cache->keys[2 * node] != cache->keys[node]);
    assert(cache->slots);
    return &cache->slots[node - cache->n_leaves];
}

static void enqueue(weir_cache *cache, weir_slot *slot, uint32_t record)
{
    empty_slot(cache, slot);
    *slot = (weir_slot){slot->data, QUEUED, record, .never_used = true, .next = cache->queue};
    cache->queue = cache->slot_of[record] = slot;
    cache->stats.n_filled++;
}

static bool unwanted_read_in_flight(const weir_cache *cache)
{
    for (uint32_t i = 0; i < cache->stats.n_slots; i++)
        if (cache->slots[i].state == READING && !cache->slots[i].n_pins) return true;
    return false;
}

bool weir_cache_has(weir_cache *cache, uint32_t record)
{
    pthread_mutex_lock(&cache->lock);
    const bool has = cache->slot_of[record];
    pthread_mutex_unlock(&cache->lock);
    return has;
}

weir_slot *weir_cache_pin(weir_cache *cache, uint32_t record, uint32_t n_uses)
{
    pthread_mutex_lock(&cache->lock);
    weir_slot *slot = cache->slot_of[record];
    if (!slot) {
        while (!(slot = choose_victim(cache, true)) && unwanted_read_in_flight(cache))
            pthread_cond_wait(&cache->read_ended, &cache->lock);
        if (slot) enqueue(cache, slot, record);
    }
    if (slot) {
        if (weir_lfru_count(&cache->lfru, record, n_uses)) rank_all(cache);
        if (n_uses) *(slot->never_used ? &cache->stats.misses : &cache->stats.hits) += 1;
        slot->never_used = slot->guessed = false;
        slot->n_pins++;
        slot->tick = ++cache->clock;
        rank(cache, slot);
        if (slot->state == QUEUED) pthread_cond_signal(&cache->work_ready);
    }
    pthread_mutex_unlock(&cache->lock);
    return slot;
}

void weir_cache_unpin(weir_cache *cache, weir_slot *slot)
{
    pthread_mutex_lock(&cache->lock);
    slot->n_pins--;
    tidy_slot(cache, slot);
    pthread_mutex_unlock(&cache->lock);
}

void weir_cache_count(weir_cache *cache, uint32_t record, uint32_t n_uses)
{
    pthread_mutex_lock(&cache->lock);
    if (weir_lfru_count(&cache->lfru, record, n_uses)) rank_all(cache);
    if (cache->slot_of[record]) rank(cache, cache->slot_of[record]);
    cache->stats.hits++;
    pthread_mutex_unlock(&cache->lock);
}

void weir_cache_give_up(weir_cache *cache, uint32_t record)
{
    pthread_mutex_lock(&cache->lock);
    cache->slot_of[record]->given_up = true;
    pthread_mutex_unlock(&cache->lock);
}

static bool has_landed(const weir_slot *s) { return s->state == READY || s->state == FAILED; }

bool weir_cache_landed(weir_cache *cache, const weir_slot *slot)
{
    pthread_mutex_lock(&cache->lock);
    const bool landed = has_landed(slot);
    pthread_mutex_unlock(&cache->lock);
    return landed;
}

void weir_cache_wait(weir_cache *cache, weir_slot *const *slots, size_t n_slots)
{
    const struct timespec deadline = weir_deadline(0.1);
    pthread_mutex_lock(&cache->lock);
    for (bool landed = false; !landed;) {
        for (size_t i = 0; i < n_slots; i++) landed |= has_landed(slots[i]);
        if (!landed && !weir_wait_until(&cache->read_ended, &cache->lock, deadline)) break;
    }
    pthread_mutex_unlock(&cache->lock);
}

weir_status weir_cache_data(weir_cache *cache, const weir_slot *slot, const uint8_t **data,
                            weir_error *err)
{
    pthread_mutex_lock(&cache->lock);
    const weir_status st = slot->state == READY ? WEIR_OK : cache->failure.status;
    if (st && err) *err = cache->failure;
    pthread_mutex_unlock(&cache->lock);
    *data = slot->data;
    return st;
}

static void add_guess(weir_cache *cache, weir_slot *slot)
{
    if (slot->guessed || slot->n_pins) return;
    slot->guessed = true;
    cache->guesses[cache->n_guesses++] = slot;
    rank(cache, slot);
}

void weir_cache_guess(weir_cache *cache, const uint32_t *records, size_t n_records)
{
    pthread_mutex_lock(&cache->lock);
    while (cache->n_guesses) {
        weir_slot *slot = cache->guesses[--cache->n_guesses];
        slot->guessed = false;
        tidy_slot(cache, slot);
    }
    /* Those already here come first, or the others could evict them. */
    for (size_t i = 0; i < n_records; i++)
        if (cache->slot_of[records[i]]) add_guess(cache, cache->slot_of[records[i]]);
    for (size_t i = 0; i < n_records; i++) {
        weir_slot *slot = cache->slot_of[records[i]];
        if (!slot) {
            if (!(slot = choose_victim(cache, false))) break;
            enqueue(cache, slot, records[i]);
            add_guess(cache, slot);
            if (cache->n_reading < cache->shape.n_guess_readers)
                pthread_cond_signal(&cache->work_ready);
        }
        if (slot->guessed) slot->tick = ++cache->clock;
        rank(cache, slot);
    }
    pthread_mutex_unlock(&cache->lock);
}

static void tell_watcher(const weir_cache *cache, uint32_t n_slots)
{
    weir_arena slots = cache->data;
    slots.used = n_slots * cache->shape.slot_bytes;
    if (cache->watcher) cache->watcher(cache->watcher_user, slots);
}

void weir_cache_watch(weir_cache *cache, void (*watcher)(void *user, weir_arena slots), void *user)
{
    cache->watcher = watcher;
    cache->watcher_user = user;
    tell_watcher(cache, cache->stats.n_slots);
}

void weir_cache_resize(weir_cache *cache, uint32_t n_slots)
{
    n_slots = WEIR_MIN(n_slots, cache->shape.n_slots);
    if (n_slots > cache->stats.n_slots &&
        !weir_pages_retake(cache->slots[cache->stats.n_slots].data,
                           (n_slots - cache->stats.n_slots) * cache->shape.slot_bytes))
        return;
    if (n_slots != cache->stats.n_slots) tell_watcher(cache, n_slots);
    if (n_slots < cache->stats.n_slots) weir_cache_guess(cache, NULL, 0);
    pthread_mutex_lock(&cache->lock);
    /* Always the last slots: holes in the middle would be refilled as huge pages. */
    for (uint32_t i = n_slots; i < cache->stats.n_slots; i++) {
        while (cache->slots[i].state == READING)
            pthread_cond_wait(&cache->read_ended, &cache->lock);
        empty_slot(cache, &cache->slots[i]);
    }
    if (n_slots < cache->stats.n_slots)
        weir_pages_release(cache->slots[n_slots].data,
                           cache->data.capacity - n_slots * cache->shape.slot_bytes);
    const uint32_t n_before = cache->stats.n_slots;
    cache->stats.n_slots = n_slots;
    for (uint32_t i = WEIR_MIN(n_before, n_slots); i < WEIR_MAX(n_before, n_slots); i++)
        rank(cache, &cache->slots[i]);
    pthread_mutex_unlock(&cache->lock);
}

weir_cache_stats weir_cache_get_stats(weir_cache *cache)
{
    pthread_mutex_lock(&cache->lock);
    const weir_cache_stats stats = cache->stats;
    pthread_mutex_unlock(&cache->lock);
    return stats;
}

weir_lfru *weir_cache_policy(weir_cache *cache) { return &cache->lfru; }
