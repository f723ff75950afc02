#include "plan/plan.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "blocks/follow.h"
#include "blocks/lookahead.h"
#include "cluster/peers.h"
#include "os/thread.h"
#include "pass/forward.h"
#include "pass/state.h"

enum {
    PROGRAM_BYTES = 20 << 20,   /* with its libraries */
    TRANSPORT_BYTES = 24 << 20, /* for a cluster's, such as Open MPI with its buffers */
    DEFAULT_POSITIONS = 4096,
    REPLY_POSITIONS = 1024,
    MIN_ROWS = 16,
    USEFUL_ROWS = 256,
    ROWS_AN_EXPERT = 32,
    MAX_HELD_ROWS = 4096, /* memory for more is worth having only while a long prompt needs it */
    MAX_ROWS = 1 << 16,
    FOLLOWER_ROWS = 16384, /* it borrows nothing, and a row takes far less than the leader's */
    GUEST_ROWS = 64,
    MIN_SLOTS = 2,
    MIN_RING_SLOTS = 4,
    MAX_RING_SLOTS = 64,
    RING_READERS = 4, /* these two for each drive */
    GUESS_READERS = 2,
};

_Static_assert((int)MIN_ROWS >= (int)WEIR_MAX_TRACED_ROWS, "or a draft would never get a step");

typedef struct {
    const weir_description *d;
    weir_layout *layout;
    uint64_t spare;       /* of the budget, not yet given out */
    uint64_t trunk_bytes; /* that can be streamed and that every token uses */
    uint32_t n_experts;   /* in all layers */
    bool follows;         /* in a cluster; it then has no contexts, and not all the tensors */
} planner;

static uint64_t held_bytes(const weir_tensor *t)
{
    weir_arena arena = {0};
    weir_tensor copy = *t;
    weir_trunk_layout(&arena, &copy, &(bool){true}, 1);
    weir_arena_align(&arena, 64);
    return arena.used;
}

static bool is_streamable(const planner *p, const weir_tensor *t)
{
    const bool *only_there = p->layout->gpu.only_there;
    if (!t->storage.n_records || weir_is_borrowed(&p->d->blueprint, t->spec) ||
        (only_there && only_there[t - p->d->tensors]))
        return false;
    const weir_tensor_role role = t->spec->role;
    return role != WEIR_ROLE_VECTOR && role != WEIR_ROLE_EXPERTS &&
           !weir_spec_is_looked_up(t->spec);
}

weir_status weir_choose_threads(const weir_io *io, const weir_options *o, weir_cpu_set *cpus,
                                weir_ops *ops, weir_error *err)
{
    const weir_cpu_set allowed = weir_cpus_allowed();
    *cpus = o->n_cpus ? (weir_cpu_set){0} : allowed;
    for (uint32_t i = 0; i < o->n_cpus; i++) {
        if (!o->cpus || o->cpus[i] >= WEIR_MAX_CPUS || !weir_cpu_set_has(&allowed, o->cpus[i]))
            return weir_fail(err, WEIR_E_ARGUMENT, "CPU %u is not one that this process may use",
                             o->cpus ? o->cpus[i] : 0);
        weir_cpu_set_add(cpus, o->cpus[i]);
    }
    if (o->n_threads > WEIR_MAX_THREADS)
        return weir_fail(err, WEIR_E_ARGUMENT, "the limit is %d threads", WEIR_MAX_THREADS);
    const uint32_t n_cores = o->n_threads ? o->n_threads : weir_count_cores(io, cpus);
    ops->n_threads = WEIR_MIN(n_cores, WEIR_MAX_THREADS);
    return weir_kernels_find(o->kernels, &ops->kernels, err);
}

/* An 8-bit cache loses about as much as Q8_0 weights do, so it would double such a file's error. */
static weir_format usual_kv_format(const weir_description *d)
{
    bool is_fine = d->blueprint.gguf_layout;
    for (const weir_tensor *t = d->tensors; is_fine && t < d->tensors + d->n_tensors; t++)
        is_fine = weir_format_bits(t->storage.format) >= 8;
    return is_fine ? WEIR_F16 : WEIR_INT8;
}

static weir_status choose_kv_format(weir_ops *ops, const weir_description *d, const weir_options *o,
                                    weir_error *err)
{
    switch (o->kv_bits) {
    case 0: ops->kv_format = o->exact ? WEIR_F32 : usual_kv_format(d); break;
    case 8: ops->kv_format = WEIR_INT8; break;
    case 16: ops->kv_format = WEIR_F16; break;
    case 32: ops->kv_format = WEIR_F32; break;
    default: return weir_fail(err, WEIR_E_ARGUMENT, "the KV cache can have 8, 16 or 32 bits");
    }
    return WEIR_OK;
}

/* Three quarters of the RAM, since one page-out costs more than any cache gains. Of what is
 * available, it leaves enough that a full cache does not count as pressure. */
static uint64_t usable_bytes(weir_memory memory)
{
    const uint64_t available = memory.available_bytes,
                   left = WEIR_MAX(available / 10, 2 * weir_pressure_margin(memory));
    return WEIR_MIN(memory.limit_bytes / 4 * 3, available - WEIR_MIN(left, available / 2));
}

uint64_t weir_usable_bytes(void) { return usable_bytes(weir_memory_probe(&weir_io_system)); }

static uint32_t readers_for(uint64_t each, uint64_t n_drives)
{
    return (uint32_t)WEIR_MIN(each * n_drives, WEIR_MAX_READERS);
}

static void survey_tensors(planner *p, uint64_t n_drives)
{
    weir_layout *layout = p->layout;
    for (const weir_tensor *t = p->d->tensors; t < p->d->tensors + p->d->n_tensors; t++) {
        if (t->spec->role == WEIR_ROLE_TABLE || !t->storage.n_records) continue;
        weir_cache_shape *shape =
            t->spec->role == WEIR_ROLE_EXPERTS ? &layout->cache : &layout->ring;
        shape->slot_bytes = WEIR_MAX(shape->slot_bytes, t->storage.stride);
        if (is_streamable(p, t)) p->trunk_bytes += held_bytes(t);
        if (t->spec->role == WEIR_ROLE_EXPERTS) {
            p->n_experts += t->storage.n_records;
            layout->figures.token_expert_bytes += p->d->blueprint.n_active * t->storage.stride;
        } else if (t->spec->role != WEIR_ROLE_EMBEDDING) {
            layout->figures.token_trunk_bytes += held_bytes(t);
        }
        layout->keep[t - p->d->tensors] = t->spec->role == WEIR_ROLE_VECTOR;
    }
    layout->ring.slot_bytes = WEIR_MAX(layout->ring.slot_bytes, WEIR_IO_ALIGNMENT);
    layout->ring.n_slots = MIN_RING_SLOTS;
    layout->ring.n_readers = layout->ring.n_guess_readers = readers_for(RING_READERS, n_drives);
    /* The readers do that, so there is one for each core, and one more to be reading. */
    if (p->d->quantises) {
        const uint32_t n_busy = readers_for(layout->ops.n_threads + 1ULL, 1);
        layout->ring.n_slots = WEIR_MAX(n_busy + 1, MIN_RING_SLOTS);
        layout->ring.n_readers = layout->ring.n_guess_readers =
            WEIR_MAX(layout->ring.n_readers, n_busy);
    }
    if (!p->n_experts) return;
    /* Enough bytes in flight to fill a drive's queue. More would only make all reads land at once,
     * at the end, with no work done meanwhile. */
    const uint64_t n_in_flight = WEIR_MIN(WEIR_MAX(48 * WEIR_MIB / layout->cache.slot_bytes, 4), 8);
    layout->cache.n_readers = readers_for(n_in_flight, n_drives);
    layout->cache.n_guess_readers = (uint32_t)WEIR_MAX(GUESS_READERS, n_drives);
    layout->cache.half_life = weir_lfru_half_life(p->n_experts);
    /* In a cluster, a whole wave of experts stays pinned while its hidden values are exchanged. */
    const uint32_t least = WEIR_MAX(MIN_SLOTS, p->d->peers ? p->d->blueprint.n_active : 0);
    layout->cache.n_slots = layout->min_slots = WEIR_MIN(least, p->n_experts);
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
    if (!d->is_guest) bytes += PROGRAM_BYTES + (d->peers ? TRANSPORT_BYTES : 0);
    if (!p->follows) {
        bytes += layout->gpu.host_bytes + weir_row_reader_footprint(d->tensors, d->n_tensors);
        if (!d->is_guest) bytes += (uint64_t)WEIR_TOKEN_BYTES * d->blueprint.vocab_size;
        if (d->blueprint.n_token_classes) bytes += d->blueprint.vocab_size * sizeof(uint32_t);
    }
    return bytes + d->blueprint.tensors.capacity + weir_store_footprint(d->n_records) +
           d->held_bytes + (uint64_t)ops.n_threads * WEIR_THREAD_BYTES;
}

/* The peak while a tokenizer.json is parsed, which a program does before it opens the model, and
 * then while a checkpoint's headers are. For classes of tokens, the model parses it once more. */
static uint64_t parsing_bytes(const weir_description *d)
{
    const uint64_t tokenizer = 6 * weir_folder_file_bytes(d->folder, "tokenizer.json"),
                   rest = (uint64_t)WEIR_TOKEN_BYTES * d->blueprint.vocab_size + d->parsing_bytes;
    return PROGRAM_BYTES + (d->peers ? TRANSPORT_BYTES : 0) +
           (d->blueprint.n_token_classes ? tokenizer + rest : WEIR_MAX(tokenizer, rest));
}

uint64_t weir_scratch_bytes(const weir_blueprint *bp, const weir_ops *ops, uint32_t n_rows)
{
    return (weir_is_follower(ops->peers) ? weir_follower_scratch_bytes
                                         : weir_forward_scratch_bytes)(bp, ops, n_rows);
}

static uint64_t scratch_bytes(const planner *p, uint32_t n_rows)
{
    const weir_ops *ops = &p->layout->ops;
    const uint64_t bytes = weir_scratch_bytes(&p->d->blueprint, ops, n_rows);
    if (!ops->gpu || !ops->gpu->imports) return bytes;
    return bytes + weir_gpu_scratch_needs(&p->d->blueprint, ops, n_rows).device_bytes;
}

static uint64_t context_bytes(const planner *p, uint32_t n_rows)
{
    if (p->follows) return 0;
    return weir_context_footprint(&p->d->blueprint, &p->layout->ops,
                                  p->layout->figures.context_size, n_rows);
}

/* What a batch costs beyond the floor's. */
static uint64_t batch_cost(const planner *p, uint32_t n_rows)
{
    return scratch_bytes(p, n_rows) - scratch_bytes(p, MIN_ROWS) +
           (context_bytes(p, n_rows) - context_bytes(p, MIN_ROWS));
}

/* These three spend at most `allowance`. What one leaves goes to contexts and not to the next, or a
 * larger budget could give that one less. */

static void grow_batch(planner *p, uint32_t most, uint64_t allowance)
{
    uint32_t *n_rows = &p->layout->held_rows;
    for (uint32_t step = FOLLOWER_ROWS; step >= MIN_ROWS; step /= 2)
        if (*n_rows + step <= most && batch_cost(p, *n_rows + step) <= allowance) *n_rows += step;
    p->spare -= batch_cost(p, *n_rows);
}

static void grow_slots(planner *p, weir_cache_shape *shape, uint32_t most, uint64_t allowance)
{
    if (shape->n_slots >= most) return;
    const uint32_t n = (uint32_t)WEIR_MIN(most - shape->n_slots, allowance / shape->slot_bytes);
    shape->n_slots += n;
    p->spare -= n * shape->slot_bytes;
}

/* Takes what fits in golden-ratio order, of which every stretch is spread evenly over the layers,
 * so that the disk reads on while kept tensors are used. Three rounds of it reach every tensor. */
static void keep_trunk(planner *p, uint64_t allowance)
{
    const weir_description *d = p->d;
    uint64_t kept = 0;
    for (uint32_t i = 0; i < 3 * d->n_tensors; i++) {
        const size_t t = (uint64_t)(i * UINT32_C(0x9e3779b9)) * d->n_tensors >> 32;
        if (p->layout->keep[t] || !is_streamable(p, &d->tensors[t])) continue;
        const uint64_t bytes = held_bytes(&d->tensors[t]);
        p->layout->keep[t] = bytes <= allowance - kept;
        kept += p->layout->keep[t] ? bytes : 0;
    }
    p->spare -= kept;
    p->layout->figures.streamed_trunk_bytes = p->trunk_bytes - kept;
}

/* The ring is worth a part of what it streams. */
static void share_trunk(planner *p, uint64_t allowance)
{
    weir_cache_shape *ring = &p->layout->ring;
    const uint64_t worth = WEIR_MIN(allowance / 8, (p->trunk_bytes - allowance) / 4),
                   for_ring = WEIR_MIN(worth, (MAX_RING_SLOTS - ring->n_slots) * ring->slot_bytes);
    grow_slots(p, ring, MAX_RING_SLOTS, for_ring);
    keep_trunk(p, allowance - for_ring);
}

/* With everything else in RAM, even one small read a token shows. */
static void keep_embedding(planner *p)
{
    if (p->d->blueprint.is_draft_head || p->follows) return;
    const uint64_t bytes = held_bytes(&p->d->tensors[WEIR_EMBEDDING]);
    if (p->d->tensors[WEIR_EMBEDDING].spec->role != WEIR_ROLE_EMBEDDING || bytes > p->spare / 8)
        return;
    p->layout->keep[WEIR_EMBEDDING] = true;
    p->spare -= bytes;
}

/* Every step reads most of the experts, so a long prompt should take only a few. */
static uint32_t useful_rows(const weir_options *o, uint32_t most_rows)
{
    const uint64_t quarter = weir_round_up(o->prompt_tokens, 4 * (uint64_t)MIN_ROWS) / 4;
    return (uint32_t)WEIR_MIN(WEIR_MAX(quarter, USEFUL_ROWS), most_rows);
}

/* One token's experts. A long context promises long prompts, for which the cache should also be
 * able to lend the memory of a step that gives each expert a few dozen rows. */
static uint32_t useful_slots_of(const planner *p, const weir_options *o)
{
    const weir_blueprint *bp = &p->d->blueprint;
    if (!p->n_experts || o->prompt_tokens || o->context_size <= DEFAULT_POSITIONS)
        return bp->n_active;
    const uint64_t bytes = scratch_bytes(p, ROWS_AN_EXPERT * bp->n_experts / bp->n_active);
    return bp->n_active + (uint32_t)WEIR_MIN(2 * bytes / p->layout->cache.slot_bytes, p->n_experts);
}

static void share_out(planner *p, const weir_options *o)
{
    weir_layout *layout = p->layout;
    weir_cache_shape *cache = &layout->cache;
    const uint32_t most_rows = (uint32_t)WEIR_MIN(
        weir_round_up(layout->max_positions, MIN_ROWS),
        WEIR_MIN(p->follows ? FOLLOWER_ROWS : MAX_HELD_ROWS, layout->gpu.most_rows));
    const uint32_t most_slots = o->cache_bytes ? cache->n_slots : p->n_experts;
    const uint32_t useful_slots =
        WEIR_MIN(most_slots, WEIR_MAX(useful_slots_of(p, o), cache->n_slots));

    /* Comfort is a useful batch and slots for one token's experts. Until the trunk is resident it
     * gets a quarter of what is spare, so a third of what the trunk gets. */
    const uint64_t useful_batch = batch_cost(p, useful_rows(o, most_rows)),
                   comfort = useful_batch + (useful_slots - cache->n_slots) * cache->slot_bytes,
                   early = WEIR_MIN(comfort, p->trunk_bytes / 3);
    layout->figures.resident_bytes =
        weir_saturating_add(layout->figures.floor_bytes, early + p->trunk_bytes);
    const uint64_t beyond_comfort =
                       weir_saturating_sub(p->spare, WEIR_MIN(early, p->spare / 4 + 1)),
                   for_trunk = WEIR_MIN(beyond_comfort, p->trunk_bytes),
                   rest = p->spare - for_trunk;
    const uint64_t for_batch =
        rest < comfort ? (uint64_t)((double)useful_batch / (double)comfort * (double)rest)
                       : WEIR_MIN(useful_batch + (rest - comfort) / 8, batch_cost(p, most_rows));
    share_trunk(p, for_trunk);
    grow_batch(p, most_rows, for_batch);
    grow_slots(p, cache, most_slots, rest - for_batch);
    if (cache->n_slots == most_slots && for_trunk == p->trunk_bytes) keep_embedding(p);
}

/* The pages promised to the context hold experts, until the ledger takes them back one by one. */
static void lend_pages(planner *p)
{
    weir_cache_shape *cache = &p->layout->cache;
    const uint64_t empty = weir_context_footprint(&p->d->blueprint, &p->layout->ops, 0, MIN_ROWS),
                   n_slots = (context_bytes(p, MIN_ROWS) - empty) / cache->slot_bytes;
    cache->n_slots = (uint32_t)WEIR_MIN(cache->n_slots + n_slots, p->n_experts);
}

/* A step reads most of what is not in RAM, so a long prompt borrows memory for fewer steps: up to
 * half of the cache's, and at most a quarter of what each step reads anyway. What the cache cannot
 * use costs nothing. */
static void plan_borrowing(const planner *p, bool is_cache_fixed)
{
    weir_layout *layout = p->layout;
    const weir_cache_shape *cache = &layout->cache;
    const uint64_t cached = cache->n_slots * cache->slot_bytes,
                   read = p->n_experts * cache->slot_bytes - cached +
                          layout->figures.streamed_trunk_bytes,
                   room = cached - layout->min_slots * cache->slot_bytes +
                          (is_cache_fixed ? p->spare : 0);
    layout->lendable_bytes = read ? WEIR_MIN(room / 2, p->spare + read / 4) : 0;
    if (layout->gpu.lends_nothing) layout->gpu.most_rows = layout->held_rows;
    const uint32_t allowed =
                       WEIR_MIN(p->d->is_guest ? GUEST_ROWS : MAX_ROWS, layout->gpu.most_rows),
                   most =
                       (uint32_t)WEIR_MIN(weir_round_up(layout->max_positions, MIN_ROWS), allowed);
    uint32_t n_rows = layout->held_rows;
    for (uint32_t step = MAX_ROWS; step >= MIN_ROWS; step /= 2)
        if (n_rows + step <= most && scratch_bytes(p, n_rows + step) <= room / 2) n_rows += step;
    layout->figures.max_batch = n_rows;
}

static weir_status plan_for(weir_layout *layout, const weir_description *d, const weir_options *o,
                            uint64_t n_positions, weir_error *err)
{
    const weir_blueprint *bp = &d->blueprint;
    *layout = (weir_layout){
        .ops = {.exact = o->exact, .gpu = d->gpu, .peers = d->peers, .max_cols = bp->max_cols}};
    layout->confined = o->n_cpus > 0;
    weir_status st = weir_choose_threads(d->folder->io, o, &layout->cpus, &layout->ops, err);
    if (st || (st = choose_kv_format(&layout->ops, d, o, err))) return st;
    if (!(layout->keep = calloc(d->n_tensors, sizeof *layout->keep))) return weir_fail_memory(err);
    for (const weir_tensor *t = d->tensors; t < d->tensors + d->n_tensors; t++)
        layout->ops.grouped |=
            t->spec->role != WEIR_ROLE_TABLE && weir_format_is_grouped(t->storage.format);
    weir_plan *figures = &layout->figures;
    layout->max_positions =
        WEIR_MIN(o->context_size ? o->context_size : UINT32_MAX, bp->max_positions);
    figures->context_size = (uint32_t)WEIR_MIN(n_positions, layout->max_positions);
    if (!weir_gpu_plan_init(&layout->gpu, d, &layout->ops, MIN_ROWS, figures))
        return weir_fail_memory(err);
    planner p = {.d = d, .layout = layout, .follows = weir_is_follower(d->peers)};
    survey_tensors(&p, 1ULL + o->n_mirrors);
    weir_cache_shape *cache = &layout->cache;
    if (o->cache_bytes && p.n_experts)
        cache->n_slots = (uint32_t)WEIR_MAX(
            WEIR_MIN(o->cache_bytes / cache->slot_bytes, p.n_experts), layout->min_slots);

    layout->held_rows = MIN_ROWS;
    const uint64_t context = context_bytes(&p, MIN_ROWS);
    figures->floor_bytes =
        weir_saturating_add(context, fixed_bytes(&p) + scratch_bytes(&p, MIN_ROWS) +
                                         layout->ring.n_slots * layout->ring.slot_bytes +
                                         cache->n_slots * cache->slot_bytes);
    if (!d->is_guest && !p.follows)
        figures->floor_bytes = WEIR_MAX(figures->floor_bytes, parsing_bytes(d));
    const weir_memory memory = weir_memory_probe(d->folder->io);
    figures->usable_bytes = usable_bytes(memory);
    /* Rather than refuse, use the margin that is normally left to the system. */
    figures->budget_bytes = o->budget_bytes ? o->budget_bytes
                            : figures->floor_bytes <= memory.available_bytes / 10 * 9
                                ? WEIR_MAX(figures->usable_bytes, figures->floor_bytes)
                                : figures->usable_bytes;
    figures->fits = figures->budget_bytes >= figures->floor_bytes;
    p.spare = figures->fits ? figures->budget_bytes - figures->floor_bytes : 0;
    share_out(&p, o);
    figures->max_batch = layout->held_rows;
    if (!p.follows) plan_borrowing(&p, o->cache_bytes);
    layout->flexible_bytes =
        p.spare + context_bytes(&p, layout->held_rows) + cache->n_slots * cache->slot_bytes;
    if (p.n_experts && !o->cache_bytes && figures->fits && !p.follows) lend_pages(&p);

    figures->cache_bytes = cache->n_slots * cache->slot_bytes;
    figures->disk_bytes = d->disk_bytes;
    if (d->peers) {
        figures->rank = d->peers->slice.rank;
        figures->n_ranks = d->peers->slice.n_ranks;
        figures->sliced_trunk_bytes = d->peers->sliced_trunk_bytes;
    }
    figures->n_threads = layout->ops.n_threads;
    figures->kernels = layout->ops.kernels->name;
    const uint64_t excess =
        weir_saturating_sub(figures->budget_bytes - p.spare, figures->usable_bytes);
    if (figures->cache_bytes > excess)
        layout->safe_slots = (uint32_t)((figures->cache_bytes - excess) / cache->slot_bytes);
    layout->safe_slots = WEIR_MIN(layout->safe_slots, p.n_experts - layout->gpu.n_experts);
    return WEIR_OK;
}

/* The context that was asked for. Or else room for the prompt and a reply, for the prompt alone, or
 * for the default: the first of those that fits. */
weir_status weir_layout_plan(weir_layout *layout, const weir_description *d, const weir_options *o,
                             weir_error *err)
{
    const uint64_t prompt = o->context_size ? 0 : o->prompt_tokens,
                   wishes[] = {prompt + REPLY_POSITIONS, prompt + 1};
    for (size_t i = 0; i < WEIR_COUNT(wishes) && wishes[i] > DEFAULT_POSITIONS; i++) {
        const weir_status st = plan_for(layout, d, o, wishes[i], err);
        if (st || layout->figures.fits) return st;
        weir_layout_free(layout);
    }
    return plan_for(layout, d, o, o->context_size ? o->context_size : DEFAULT_POSITIONS, err);
}

uint64_t weir_layout_cache_bytes(const weir_layout *layout, const weir_description *d,
                                 uint32_t n_positions)
{
    const uint64_t context =
        weir_context_footprint(&d->blueprint, &layout->ops, n_positions, MIN_ROWS);
    return WEIR_MIN(layout->figures.cache_bytes,
                    weir_saturating_sub(layout->flexible_bytes, context));
}

void weir_layout_free(weir_layout *layout)
{
    free(layout->keep);
    layout->keep = NULL;
    weir_gpu_plan_free(&layout->gpu);
}

weir_ledger weir_layout_ledger(const weir_layout *layout, weir_cache *cache, const weir_io *io,
                               weir_log log)
{
    return (weir_ledger){.cache = cache,
                         .slot_bytes = layout->cache.slot_bytes,
                         .min_slots = layout->min_slots,
                         .max_slots = layout->cache.n_slots,
                         .held_slots = layout->safe_slots,
                         .total_bytes = layout->flexible_bytes,
                         .pressure = {.io = io, .log = log}};
}
