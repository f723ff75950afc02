#include "engine/model.h"

#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "cluster/peers.h"
#include "engine/gpu.h"
#include "engine/meeting.h"
#include "gpu/check.h"
#include "os/pages.h"
#include "os/thread.h"
#include "plan/probe.h"
#include "plan/token_classes.h"
#include "stream/usage.h"

static weir_status check_plan(const weir_model *m, const weir_options *o, weir_error *err)
{
    const weir_plan *plan = &m->layout.figures;
    if (!plan->fits)
        return weir_fail(
            err, WEIR_E_BUDGET,
            "%s needs at least %s (%llu bytes) for %u positions%s, and %s %s; %s",
            m->description.folder->path, weir_size(plan->floor_bytes).text,
            (unsigned long long)plan->floor_bytes, plan->context_size,
            o->cache_bytes ? " and this cache" : "",
            o->budget_bytes ? "the budget is" : "the usable memory is",
            weir_size(plan->budget_bytes).text,
            o->budget_bytes
                ? "raise the budget to that floor, or ask for a smaller context or cache"
                : "that is below the floor, so close other programs, or ask for a smaller context "
                  "or cache");
    if (o->context_size > plan->context_size)
        weir_notice(&m->log, "the model's limit is %u positions, so the context has that many",
                    plan->context_size);
    const uint64_t used = plan->budget_bytes - m->layout.flexible_bytes + plan->cache_bytes;
    if (o->budget_bytes && used > plan->usable_bytes)
        weir_notice(
            &m->log,
            "a budget of %s may make this machine page, which is many times slower; %s is safe",
            weir_size(plan->budget_bytes).text, weir_size(plan->usable_bytes).text);
    if (plan->streamed_trunk_bytes)
        weir_notice(&m->log,
                    "%s of the trunk does not fit in %s and is read from disk for every token, "
                    "beside at most "
                    "%s of experts; a budget of %s would hold it",
                    weir_size(plan->streamed_trunk_bytes).text,
                    o->budget_bytes ? "the budget" : "the memory that is free",
                    weir_size(plan->token_expert_bytes).text, weir_size(plan->resident_bytes).text);
    if (!m->description.folder->methods->not_convertible)
        weir_notice(&m->log, "using the published files in place, which have no checksums%s",
                    !m->description.quantises ? ""
                    : plan->streamed_trunk_bytes
                        ? "; the part of the trunk that does not fit is quantised for every token, "
                          "which is slow, and weir convert --experts link does it once"
                        : "; the trunk is quantised at each start, and weir convert --experts link "
                          "does it once");
    return WEIR_OK;
}

static void layout_fixed(weir_model *m)
{
    weir_ops_layout(&m->ops, &m->fixed);
    weir_lookahead_layout(&m->lookahead, &m->fixed, m->description.blueprint.n_experts);
}

typedef struct {
    weir_model *model;
    atomic_bool abandoned;
} commit_job;

static void commit_slot(void *argument, uint32_t slot, uint32_t thread)
{
    (void)thread;
    const commit_job *job = argument;
    if (!job->abandoned) weir_cache_commit(job->model->experts, slot);
}

static void *commit_cache(void *argument)
{
    const weir_model *m = ((commit_job *)argument)->model;
    weir_pool_run(m->ops.pool, commit_slot, argument, m->layout.safe_slots);
    return NULL;
}

/* The system takes longer to hand out a new page than a drive takes to fill it, and a first prompt
 * fills the whole cache. So the cores, which are idle while the trunk is read, take its pages now.
 */
static weir_status load_trunk(weir_model *m, const weir_cpu_set *cpus,
                              const weir_progress *progress, weir_error *err)
{
    weir_description *d = &m->description;
    commit_job job = {.model = m};
    pthread_t thread;
    weir_status st = weir_thread_start(&thread, commit_cache, &job, err);
    if (st) return st;
    st = weir_trunk_open(d->store, d->tensors, m->layout.keep, d->n_tensors, &m->layout.ring, cpus,
                         progress, &m->trunk, err);
    job.abandoned = st != WEIR_OK;
    pthread_join(thread, NULL);
    m->loaded_bytes = weir_store_read_bytes(d->store);
    return st;
}

/* A step notices what spoils a matrix's product. But a vector may only choose experts, or feed a
 * function that levels off. */
static const weir_tensor *find_not_finite(const weir_description *d)
{
    for (const weir_tensor *t = d->tensors; t < d->tensors + d->n_tensors; t++) {
        const float *values = (const void *)t->resident;
        const uint64_t n =
            values && t->spec->role == WEIR_ROLE_VECTOR ? weir_spec_weights(t->spec) : 0;
        for (uint64_t i = 0; i < n; i++)
            if (!isfinite(values[i])) return t;
    }
    return NULL;
}

static weir_status allocate(weir_model *m, const weir_options *o, weir_error *err)
{
    weir_description *d = &m->description;
    const weir_layout *layout = &m->layout;
    const weir_cpu_set *cpus = layout->confined ? &layout->cpus : NULL;
    weir_status st;
    const bool follows = weir_is_follower(d->peers);
    if (!follows && (st = weir_description_classes(d, &m->token_classes, err))) return st;
    m->ops = layout->ops;
    m->scheduler.max_rows = layout->held_rows;
    layout_fixed(m);
    if ((st = weir_arena_map(&m->fixed, err))) return st;
    layout_fixed(m);
    m->scratch.used = weir_scratch_bytes(&d->blueprint, &m->ops, layout->held_rows);
    if ((st = weir_arena_map(&m->scratch, err))) return st;
    if ((st = weir_pool_new(m->ops.n_threads, cpus, &m->ops.pool, err))) return st;
    if (layout->cache.n_slots &&
        (st = weir_cache_new(d->store, &layout->cache, cpus, &m->experts, err)))
        return st;
    if (!follows && (st = weir_row_reader_new(d->store, d->tensors, d->n_tensors, m->ops.kernels,
                                              m->ops.signs, cpus, &m->rows, err)))
        return st;
    m->ledger = weir_layout_ledger(layout, m->experts, d->folder->io, o->log);
    st = load_trunk(m, cpus, &o->progress, err);
    return st ? st : weir_model_load_gpu(m, &o->progress, err);
}

static uint32_t usage_id(const weir_model *m)
{
    uint32_t id;
    memcpy(&id, m->description.identity.bytes, sizeof id);
    return id + m->layout.figures.rank; /* ranks may share a folder */
}

static weir_status load_usage(weir_model *m, const weir_options *o, weir_error *err)
{
    if (!m->experts) return WEIR_OK;
    if (!o->usage_folder)
        return m->description.gpu ? weir_warm_cache(m, &o->progress, err) : WEIR_OK;
    if (!(m->usage_folder = strdup(o->usage_folder))) return weir_fail_memory(err);
    weir_usage_load(weir_cache_policy(m->experts), m->description.folder->io, o->usage_folder,
                    usage_id(m));
    return weir_warm_cache(m, &o->progress, err);
}

static void save_usage(weir_model *m)
{
    const weir_folder *folder = m->description.folder;
    weir_error err;
    if (m->usage_folder && m->n_rows &&
        weir_usage_save(weir_cache_policy(m->experts), folder->io, m->usage_folder, usage_id(m),
                        &err))
        weir_notice(&m->log, "the next run's cache will start without this one's counts: %s",
                    err.message);
    free(m->usage_folder);
}

static weir_model *new_model(const weir_options *o)
{
    weir_model *m = calloc(1, sizeof *m);
    if (!m) return NULL;
    weir_scheduler_init(&m->scheduler);
    m->log = o->log;
    m->looks_ahead = !o->no_lookahead;
    return m;
}

/* A draft head takes the embedding and the output matrix from its host's memory, if they are there.
 */
static void borrow_tensors(weir_description *guest, const weir_description *host)
{
    guest->tensors[WEIR_EMBEDDING].resident = host->tensors[WEIR_EMBEDDING].resident;
    guest->tensors[guest->blueprint.head].resident = host->tensors[host->blueprint.head].resident;
}

/* Takes over the plan. */
static weir_status load_guest(weir_model *host, weir_guest_plan *plan, const weir_options *o,
                              weir_model **out, weir_error *err)
{
    if (!plan->description.tensors) return WEIR_OK;
    weir_model *m = *out = new_model(o);
    if (!m) return weir_fail_memory(err);
    m->description = plan->description;
    m->layout = plan->layout;
    *plan = (weir_guest_plan){0};
    const weir_status st = allocate(m, o, err);
    if (st) return st;
    if (m->description.blueprint.is_draft_head) {
        borrow_tensors(&m->description, &host->description);
        return WEIR_OK;
    }
    /* A draft model is judged by its first steps, so those must not wait for its experts. */
    for (uint32_t r = 0; m->experts && r < m->description.n_records; r++)
        weir_cache_policy(m->experts)->counts[r] = 1;
    return m->experts ? weir_warm_cache(m, &o->progress, err) : WEIR_OK;
}

/* The plan left the trunk to a GPU that has failed, so it is made again. */
static weir_status load_without_gpu(weir_model *failed, const weir_io *io, const char *path,
                                    weir_options o, weir_model **out, weir_error *err)
{
    weir_error cause;
    weir_gpu_status(failed->description.gpu, &cause);
    weir_notice(&o.log, "%s, so the model runs on the CPU", cause.message);
    weir_model_unload(failed);
    o.gpu_driver = NULL;
    o.gpu = NULL;
    return weir_model_load(io, path, &o, out, err);
}

static weir_status describe(weir_model *m, const weir_io *io, const char *path,
                            const weir_options *o, weir_error *err)
{
    weir_status st = weir_description_open_for(&m->description, io, path, o, err);
    if (!st) st = weir_folder_require_weights(m->description.folder, err);
    return st ? st : weir_description_adjust(&m->description, o, err);
}

static weir_status load(weir_model *m, const weir_options *o, weir_error *err)
{
    weir_guest_plan guests[WEIR_N_GUESTS] = {0};
    weir_status st = weir_description_open_gpu(&m->description, o, err);
    if (!st) st = weir_layout_plan_with_guests(&m->layout, guests, &m->description, o, err);
    if (!st) st = check_plan(m, o, err);
    if (!st) st = allocate(m, o, err);
    if (!st) m->not_finite = find_not_finite(&m->description);
    for (size_t i = 0; !st && i < WEIR_N_GUESTS; i++)
        st = load_guest(m, &guests[i], o, &m->guests[i], err);
    weir_guests_free(guests);
    return st ? st : load_usage(m, o, err);
}

static void part_from(weir_peers *peers)
{
    if (!peers || weir_is_follower(peers)) return;
    weir_peers_send(peers, &(weir_command){.kind = WEIR_COMMAND_CLOSE}, NULL);
    free(peers);
}

weir_status weir_model_load_among(const weir_io *io, const char *path, const weir_options *options,
                                  weir_peers *peers, weir_model **out, weir_error *err)
{
    weir_options o = *options;
    o.experts = WEIR_PRECISION_DEFAULT; /* as it is, and not as a conversion would make it */
    weir_model *m = *out = new_model(&o);
    bool has_met = false;
    if (!m) {
        const weir_status st = weir_fail_memory(err);
        if (peers) weir_meet(peers, NULL, &o, st, &has_met, err);
        part_from(peers);
        return st;
    }
    weir_status st = describe(m, io, path, &o, err);
    if (peers) st = weir_meet(peers, &m->description, &o, st, &has_met, err);
    if (!st) st = load(m, &o, err);
    if (has_met) st = weir_agree(peers, &m->description, &m->layout, &o.log, st, err);
    if (st) {
        weir_model_unload(m);
        part_from(peers);
        *out = NULL;
        return st;
    }
    m->peers = peers;
    if (m->description.gpu && !weir_queue_finish(&m->description.gpu->queue))
        return load_without_gpu(m, io, path, o, out, err);
    return WEIR_OK;
}

weir_status weir_model_load(const weir_io *io, const char *path, const weir_options *o,
                            weir_model **out, weir_error *err)
{
    weir_peers *peers = NULL;
    *out = NULL;
    weir_status st = o->cluster ? weir_peers_new(o->cluster, &peers, err) : WEIR_OK;
    if (!st && peers) st = weir_summon(peers, o, err);
    if (!st) return weir_model_load_among(io, path, o, peers, out, err);
    free(peers);
    return st;
}

void weir_model_unload(weir_model *m)
{
    if (!m) return;
    weir_idle_watch_free(m->idle_watch);
    for (size_t i = 0; i < WEIR_N_GUESTS; i++) weir_model_unload(m->guests[i]);
    save_usage(m);
    part_from(m->peers);
    if (m->description.gpu) weir_gpu_retire(m->description.gpu);
    weir_row_reader_free(m->rows);
    weir_trunk_close(m->trunk);
    weir_cache_free(m->experts);
    weir_pool_free(m->ops.pool);
    weir_arena_unmap(&m->scratch);
    weir_arena_unmap(&m->fixed);
    free(m->token_classes);
    weir_layout_free(&m->layout);
    weir_description_close(&m->description);
    weir_scheduler_destroy(&m->scheduler);
    free(m);
}

weir_cpu_set weir_model_confine(const weir_model *m)
{
    if (!m->layout.confined) return (weir_cpu_set){0};
    const weir_cpu_set own = weir_cpus_allowed();
    weir_cpus_confine(&m->layout.cpus);
    return own;
}

void weir_model_unconfine(const weir_model *m, const weir_cpu_set *own)
{
    if (m->layout.confined) weir_cpus_confine(own);
}

weir_stats weir_model_counters(weir_model *m)
{
    const weir_cache_stats cache =
        m->experts ? weir_cache_get_stats(m->experts) : (weir_cache_stats){0};
    weir_stats stats = {.n_rows = m->n_rows,
                        .kv_bytes = m->tally.cache_bytes,
                        .attention_multiply_adds = m->tally.multiply_adds,
                        .n_drafted = m->n_drafted,
                        .n_accepted = m->n_accepted,
                        .read_bytes = weir_store_read_bytes(m->description.store) - m->loaded_bytes,
                        .cache_hits = cache.hits,
                        .cache_misses = cache.misses,
                        .cache_bytes = cache.n_slots * m->layout.cache.slot_bytes};
    if (m->peers) {
        stats.n_collectives = m->peers->n_collectives;
        stats.link_bytes = m->peers->n_bytes;
    }
    weir_model_count_gpu(m, &stats);
    return stats;
}

weir_status weir_model_probe(weir_model *m, weir_rates *rates, weir_error *err)
{
    const uint64_t slot_bytes = WEIR_MAX(m->layout.cache.slot_bytes, m->layout.ring.slot_bytes);
    weir_arena own = {0};
    weir_lock(&m->scheduler);
    /* Under a tight budget the idle scratch is the largest memory to be had. */
    const uint64_t room = weir_ledger_room(&m->ledger) / WEIR_MIB * WEIR_MIB;
    const uint64_t wanted = WEIR_MAX(WEIR_MIN(WEIR_PROBE_BYTES, room), slot_bytes);
    weir_arena memory = {.base = m->scratch.base,
                         .capacity = WEIR_MIN(m->scratch.capacity, WEIR_PROBE_BYTES)};
    weir_status st = WEIR_OK;
    if (memory.capacity < wanted && !(st = weir_ledger_map(&m->ledger, wanted, &own, err)))
        memory = own;
    if (!st) {
        weir_probe_fill(&memory);
        rates->int8_multiply_adds =
            weir_probe_registers(&m->ops, m->ops.kernels->multiply_in_registers);
        rates->float_multiply_adds =
            weir_probe_registers(&m->ops, m->ops.kernels->fuse_in_registers);
        rates->ram_bytes = weir_probe_memory(&m->ops, &memory);
        weir_rate disk = {0};
        st = weir_probe_store(&m->description, &memory, slot_bytes, &disk, err);
        rates->disk_bytes = disk.best;
        if (m->ops.gpu) rates->gpu_memory_bytes = weir_gpu_memory_rate(m->ops.gpu);
    }
    weir_ledger_unmap(&m->ledger, &own);
    weir_unlock(&m->scheduler);
    return st;
}
