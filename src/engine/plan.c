#include "engine/plan.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "blocks/lookahead.h"
#include "engine/forward.h"
#include "engine/state.h"
#include "os/memory.h"
#include "os/thread.h"

enum {
    DEFAULT_POSITIONS = 4096,
    MIN_ROWS = 16,
    USEFUL_ROWS = 256,
    MAX_ROWS = 4096, /* by then an expert's read is shared by enough rows to be hidden */
    MIN_SLOTS = 2,
    MIN_RING_SLOTS = 4,
    MAX_RING_SLOTS = 64,
    RING_READERS = 4,
};

typedef struct {
    const weir_description *d;
    weir_layout *layout;
    uint64_t spare;       /* of the budget, not yet given out */
    uint64_t trunk_bytes; /* that can be streamed and that every token uses */
    uint32_t n_experts;   /* in all layers */
} planner;

static uint64_t held_bytes(const weir_tensor *t)
{
    weir_arena arena = {0};
    weir_tensor copy = *t;
    weir_trunk_layout(&arena, &copy, &(bool){true}, 1);
    weir_arena_align(&arena, 64);
    return arena.used;
}

static bool is_streamable(const weir_tensor *t)
{
    const weir_role role = t->spec->role;
    return role != WEIR_ROLE_VECTOR && role != WEIR_ROLE_EMBEDDING && role != WEIR_ROLE_EXPERTS;
}

static weir_status choose_threads(weir_layout *layout, const weir_io *io, const weir_options *o,
                                  weir_error *err)
{
    const weir_cpu_set allowed = weir_cpus_allowed();
    layout->confined = o->n_cpus > 0;
    if (!layout->confined) layout->cpus = allowed;
    for (uint32_t i = 0; i < o->n_cpus; i++) {
        if (!o->cpus || o->cpus[i] >= WEIR_MAX_CPUS || !weir_cpu_set_has(&allowed, o->cpus[i]))
            return weir_fail(err, WEIR_E_ARGUMENT, "CPU %u is not one that this process may use",
                             o->cpus ? o->cpus[i] : 0);
        weir_cpu_set_add(&layout->cpus, o->cpus[i]);
    }
    if (o->n_threads > WEIR_MAX_THREADS)
        return weir_fail(err, WEIR_E_ARGUMENT, "the limit is %d threads", WEIR_MAX_THREADS);
    const uint32_t n_cores = o->n_threads ? o->n_threads : weir_count_cores(io, &layout->cpus);
    layout->ops.n_threads = WEIR_MIN(n_cores, WEIR_MAX_THREADS);
    return weir_kernels_find(o->kernels, &layout->ops.kernels, err);
}

/* Three quarters of the RAM, since one page-out costs more than any cache gains. */
static uint64_t usable_bytes(weir_memory memory)
{
    return WEIR_MIN(memory.limit_bytes / 4 * 3, memory.available_bytes / 10 * 9);
}

static void survey_tensors(planner *p)
{
    weir_layout *layout = p->layout;
    for (const weir_tensor *t = p->d->tensors; t < p->d->tensors + p->d->n_tensors; t++) {
        weir_cache_shape *shape =
            t->spec->role == WEIR_ROLE_EXPERTS ? &layout->cache : &layout->ring;
        shape->slot_bytes = WEIR_MAX(shape->slot_bytes, t->storage.stride);
        if (is_streamable(t)) p->trunk_bytes += held_bytes(t);
        if (t->spec->role == WEIR_ROLE_EXPERTS) {
            p->n_experts += t->storage.n_records;
            layout->figures.token_expert_bytes += p->d->blueprint.n_active * t->storage.stride;
        } else if (t->spec->role != WEIR_ROLE_EMBEDDING) {
            layout->figures.token_trunk_bytes += held_bytes(t);
        }
        layout->keep[t - p->d->tensors] = t->spec->role == WEIR_ROLE_VECTOR;
    }
    layout->ring.n_slots = MIN_RING_SLOTS;
    layout->ring.n_readers = layout->ring.n_guess_readers = RING_READERS;
    if (!p->n_experts) return;
    /* Enough bytes in flight to fill a drive's queue. More would only make all reads land at once,
     * at the end, with no work done meanwhile. */
    layout->cache.n_readers =
        (uint32_t)WEIR_MIN(WEIR_MAX(16 * WEIR_MIB / layout->cache.slot_bytes, 3), 8);
    layout->cache.n_guess_readers = layout->cache.n_readers - 1;
    layout->cache.half_life = weir_lfru_half_life(p->n_experts);
    layout->cache.n_slots = layout->min_slots = WEIR_MIN(MIN_SLOTS, p->n_experts);
}

/* All that does not depend on the budget, but for the slots of the ring and the cache. */
static uint64_t fixed_bytes(const planner *p)
{
    const weir_description *d = p->d;
    const weir_layout *layout = p->layout;
    weir_arena arena = {0};
    weir_ops ops = layout->ops;
    weir_ops_layout(&ops, &arena);
    weir_lookahead_layout(&(weir_lookahead){0}, &arena, d->blueprint.n_experts);
    for (size_t t = 0; t < d->n_tensors; t++)
        if (layout->keep[t]) weir_arena_take(&arena, 1, held_bytes(&d->tensors[t]));

    weir_cache_shape books = layout->ring;
    books.slot_bytes = 0;
    books.n_slots = MAX_RING_SLOTS;
    uint64_t bytes = arena.used + weir_cache_footprint(&books, d->n_records);
    books.n_slots = p->n_experts;
    books.n_readers = layout->cache.n_readers;
    if (p->n_experts) bytes += weir_cache_footprint(&books, d->n_records);
    /* The program and its libraries; then a tokenizer, a sampler and a copy of the logits. */
    bytes += 20 * WEIR_MIB + 96ULL * d->blueprint.vocab_size;
    return bytes + d->blueprint.tensors.capacity + weir_store_footprint(d->n_records) +
           (uint64_t)ops.n_threads * WEIR_THREAD_BYTES;
}

static uint64_t scratch_bytes(const planner *p, uint32_t n_rows)
{
    return weir_forward_scratch_bytes(&p->d->blueprint, &p->layout->ops, n_rows);
}

/* These two spend at most `allowance`. */

static void grow_batch(planner *p, uint32_t most, uint64_t allowance)
{
    uint32_t *n_rows = &p->layout->figures.max_batch;
    const uint64_t before = scratch_bytes(p, *n_rows);
    for (uint32_t step = MAX_ROWS; step >= MIN_ROWS; step /= 2)
        if (*n_rows + step <= most && scratch_bytes(p, *n_rows + step) - before <= allowance)
            *n_rows += step;
    p->spare -= scratch_bytes(p, *n_rows) - before;
}

static void grow_slots(planner *p, weir_cache_shape *shape, uint32_t most, uint64_t allowance)
{
    if (shape->n_slots >= most) return;
    const uint32_t n = (uint32_t)WEIR_MIN(most - shape->n_slots, allowance / shape->slot_bytes);
    shape->n_slots += n;
    p->spare -= n * shape->slot_bytes;
}

/* Keeps an even share of every layer, so that the disk reads on while kept tensors are used. */
static void keep_part_of_trunk(planner *p)
{
    const weir_description *d = p->d;
    const double share = (double)p->spare / (double)p->trunk_bytes;
    uint64_t n_seen = 0, n_kept = 0;
    for (int pass = 0; pass < 2; pass++) {
        for (size_t t = 0; t < d->n_tensors; t++) {
            if (p->layout->keep[t] || !is_streamable(&d->tensors[t])) continue;
            const uint64_t bytes = held_bytes(&d->tensors[t]);
            n_seen += bytes;
            if (bytes > p->spare ||
                (pass == 0 && (double)(n_kept + bytes) > share * (double)n_seen))
                continue;
            p->layout->keep[t] = true;
            p->spare -= bytes;
            n_kept += bytes;
        }
    }
    p->layout->figures.streamed_trunk_bytes = p->trunk_bytes - n_kept;
}

/* What a useful batch and slots for one token's experts cost, on top of the floor. */
static uint64_t comfort_bytes(const planner *p, uint32_t n_rows, uint32_t n_slots)
{
    const weir_cache_shape *cache = &p->layout->cache;
    return scratch_bytes(p, n_rows) - scratch_bytes(p, MIN_ROWS) +
           (n_slots - cache->n_slots) * cache->slot_bytes;
}

static void share_out(planner *p, bool cache_is_fixed)
{
    weir_layout *layout = p->layout;
    weir_plan *figures = &layout->figures;
    const uint32_t most_rows =
        (uint32_t)WEIR_MIN(weir_round_up(layout->max_positions, MIN_ROWS), MAX_ROWS);
    const uint32_t useful_rows = WEIR_MIN(most_rows, USEFUL_ROWS);
    const uint32_t most_slots = cache_is_fixed ? layout->cache.n_slots : p->n_experts;
    const uint32_t useful_slots =
        WEIR_MIN(most_slots, WEIR_MAX(p->d->blueprint.n_active, layout->cache.n_slots));

    /* Comfort takes at most a quarter of what is spare, so a third of what the trunk gets. */
    const uint64_t comfort =
        WEIR_MIN(comfort_bytes(p, useful_rows, useful_slots), p->trunk_bytes / 3);
    figures->resident_bytes = weir_saturating_add(figures->floor_bytes, comfort + p->trunk_bytes);
    const bool resident = figures->budget_bytes >= figures->resident_bytes;
    const uint64_t rest = p->spare - (resident ? comfort : WEIR_MIN(comfort, p->spare / 4));
    grow_slots(p, &layout->cache, useful_slots, (p->spare - rest) / 3 * 2);
    grow_batch(p, useful_rows, p->spare - rest);
    grow_slots(p, &layout->cache, useful_slots, p->spare - rest);
    if (!resident) {
        /* A streamed trunk is read once a batch; the ring is worth a part of what it streams. */
        grow_slots(p, &layout->ring, MAX_RING_SLOTS,
                   WEIR_MIN(p->spare / 8, (p->trunk_bytes - WEIR_MIN(p->trunk_bytes, rest)) / 4));
        const uint64_t beyond = p->spare - WEIR_MIN(p->spare, rest);
        p->spare -= beyond;
        keep_part_of_trunk(p);
        p->spare += beyond;
        return;
    }
    for (size_t t = 0; t < p->d->n_tensors; t++)
        layout->keep[t] |= is_streamable(&p->d->tensors[t]);
    p->spare -= p->trunk_bytes;
    grow_batch(p, most_rows, p->spare / 8);
    grow_slots(p, &layout->cache, most_slots, p->spare);
    /* With everything else in RAM, even one small read a token shows. */
    const weir_tensor *embedding = &p->d->tensors[WEIR_EMBEDDING];
    if (!layout->keep[WEIR_EMBEDDING] && held_bytes(embedding) <= p->spare / 8) {
        layout->keep[WEIR_EMBEDDING] = true;
        p->spare -= held_bytes(embedding);
    }
}

weir_status weir_layout_plan(weir_layout *layout, const weir_description *d, const weir_options *o,
                             weir_error *err)
{
    const weir_blueprint *bp = &d->blueprint;
    *layout = (weir_layout){.ops = {.exact = o->exact, .max_cols = bp->max_cols}};
    const weir_status st = choose_threads(layout, d->folder->io, o, err);
    if (st) return st;
    if (!(layout->keep = calloc(d->n_tensors, sizeof *layout->keep))) return weir_fail_memory(err);
    planner p = {.d = d, .layout = layout};
    survey_tensors(&p);
    weir_cache_shape *cache = &layout->cache;
    if (o->cache_bytes && p.n_experts)
        cache->n_slots = (uint32_t)WEIR_MAX(
            WEIR_MIN(o->cache_bytes / cache->slot_bytes, p.n_experts), layout->min_slots);

    weir_plan *figures = &layout->figures;
    layout->max_positions =
        WEIR_MIN(o->context_size ? o->context_size : UINT32_MAX, bp->max_positions);
    figures->context_size =
        WEIR_MIN(o->context_size ? UINT32_MAX : DEFAULT_POSITIONS, layout->max_positions);
    figures->max_batch = MIN_ROWS;
    const uint64_t context = weir_context_footprint(bp, o->exact, figures->context_size);
    figures->floor_bytes =
        weir_saturating_add(context, fixed_bytes(&p) + scratch_bytes(&p, MIN_ROWS) +
                                         layout->ring.n_slots * layout->ring.slot_bytes +
                                         cache->n_slots * cache->slot_bytes);
    const weir_memory memory = weir_memory_probe(d->folder->io);
    figures->usable_bytes = usable_bytes(memory);
    /* Rather than refuse, use the margin that is normally left to the system. */
    figures->budget_bytes = o->budget_bytes ? o->budget_bytes
                            : figures->floor_bytes <= memory.available_bytes / 10 * 9
                                ? WEIR_MAX(figures->usable_bytes, figures->floor_bytes)
                                : figures->usable_bytes;
    figures->fits = figures->budget_bytes >= figures->floor_bytes;
    p.spare = figures->fits ? figures->budget_bytes - figures->floor_bytes : 0;
    share_out(&p, o->cache_bytes);

    figures->cache_bytes = cache->n_slots * cache->slot_bytes;
    figures->disk_bytes = d->disk_bytes;
    figures->n_threads = layout->ops.n_threads;
    figures->kernels = layout->ops.kernels->name;
    layout->flexible_bytes = p.spare + context + figures->cache_bytes;
    return WEIR_OK;
}

void weir_layout_free(weir_layout *layout)
{
    free(layout->keep);
    layout->keep = NULL;
}
