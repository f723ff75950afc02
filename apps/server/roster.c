#include "roster.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/messages.h"
#include "threads.h"

static const char *id_of(const roster_entry *e) { return json_string_value(e->model.id); }

static weir_status check_names(const model_roster *r, weir_error *err)
{
    for (const roster_entry *a = r->entries; a < r->entries + r->n_entries; a++)
        for (const roster_entry *b = r->entries; b < a; b++)
            if (json_equal(a->model.id, b->model.id))
                return fail_usage(err, "two models are named %s; give each a --model-id, in order",
                                  id_of(a));
    return WEIR_OK;
}

weir_status roster_init(model_roster *r, const server_options *options, weir_error *err)
{
    *r = (model_roster){.entries = calloc(options->n_models, sizeof *r->entries),
                        .is_pinned = options->n_models == 1 && !options->unload_seconds,
                        .idle_seconds = options->unload_seconds,
                        .budget_bytes = options->budget_bytes};
    pthread_mutex_init(&r->lock, NULL);
    pthread_cond_init(&r->changed, NULL);
    if (!r->entries) return fail_memory(err);
    served_model *models[SERVER_MAX_MODELS];
    weir_status status = WEIR_OK;
    for (uint32_t i = 0; !status && i < options->n_models; i++, r->n_entries++) {
        r->entries[i].roster = r;
        models[i] = &r->entries[i].model;
        status = served_model_init(models[i], &options->models[i], options, r->is_pinned, err);
    }
    if (status || (status = check_names(r, err))) return status;
    if (!r->is_pinned || r->entries->model.only_embeds)
        return share_budget(models, r->n_entries, &r->budget_bytes, &r->intake_bytes, err);
    r->entries->model.has_own_room = true;
    r->entries->model.setup.options.budget_bytes = options->budget_bytes;
    return WEIR_OK;
}

/* ---- With the lock held ---- */

static bool are_rivals(const roster_entry *a, const roster_entry *b)
{
    return a != b && !a->model.has_own_room && !b->model.has_own_room;
}

/* The first waiting lease that is for this model or needs its room, or NULL. */
static const model_lease *first_claim(const roster_entry *e)
{
    const model_lease *lease = e->roster->waiting;
    while (lease && lease->entry != e && !are_rivals(lease->entry, e)) lease = lease->next;
    return lease;
}

/* Ends the waits for a model, up to the first rival's unless `takes_all`. With a fault they fail.
 */
static void answer_leases(roster_entry *e, bool takes_all, const api_fault *fault)
{
    for (model_lease **link = &e->roster->waiting, *lease; (lease = *link);) {
        if (!takes_all && are_rivals(lease->entry, e)) break;
        if (lease->entry != e) {
            link = &lease->next;
            continue;
        }
        *link = lease->next;
        lease->state = fault ? LEASE_FAILED : LEASE_HELD;
        if (fault) lease->fault = *fault;
        e->n_users += !fault;
    }
}

static void settle_and_unlock(model_roster *r)
{
    api_fault stopping = {0};
    if (r->is_closed) fault_stopping(&stopping);
    for (roster_entry *e = r->entries; e < r->entries + r->n_entries; e++)
        if (r->is_closed || e->state == MODEL_LOADED)
            answer_leases(e, r->is_closed, r->is_closed ? &stopping : NULL);
    pthread_cond_broadcast(&r->changed);
    pthread_mutex_unlock(&r->lock);
}

static bool is_due_to_load(const roster_entry *e)
{
    const model_roster *r = e->roster;
    const model_lease *claim = first_claim(e);
    for (const roster_entry *other = r->entries; other < r->entries + r->n_entries; other++)
        if (are_rivals(other, e) && other->state != MODEL_UNLOADED) return false;
    return e->state == MODEL_UNLOADED && claim && claim->entry == e;
}

static double seconds_until_unloading(const roster_entry *e)
{
    if (e->state != MODEL_LOADED || e->n_users) return INFINITY;
    return first_claim(e) ? 0 : e->changed_at + e->roster->idle_seconds - seconds_now();
}

static void become_loaded(roster_entry *e)
{
    served_model *m = &e->model;
    e->state = MODEL_LOADED;
    e->changed_at = seconds_now();
    m->service.state = e->roster->is_closed ? SERVICE_STOPPING : SERVICE_READY;
    if (m->only_embeds) return;
    m->thinks = m->service.thinks;
    m->takes_images = m->service.takes_images;
    m->context_size = m->service.shares.context_size;
}

weir_stats roster_stats(roster_entry *e)
{
    weir_stats now = {.size = sizeof now};
    if (e->state == MODEL_LOADED && !e->model.only_embeds)
        weir_model_stats(e->model.service.model, &now);
    now.n_rows += e->past.n_rows;
    now.read_bytes += e->past.read_bytes;
    now.cache_hits += e->past.cache_hits;
    now.cache_misses += e->past.cache_misses;
    return now;
}

/* ---- Keepers. These let go of the lock while they work. ---- */

static int take_progress(void *user, uint64_t done, uint64_t total)
{
    roster_entry *e = user;
    pthread_mutex_lock(&e->roster->lock);
    e->n_loaded = done;
    e->n_to_load = total;
    const bool stops = e->roster->is_closed;
    pthread_mutex_unlock(&e->roster->lock);
    return stops;
}

static void load(roster_entry *e)
{
    const service *s = &e->model.service;
    const double start = e->changed_at = seconds_now();
    weir_error err;
    api_fault fault = {0};
    e->state = MODEL_LOADING;
    e->n_loaded = e->n_to_load = 0;
    pthread_mutex_unlock(&e->roster->lock);
    const weir_status status =
        served_model_load(&e->model, (weir_progress){take_progress, e}, &err);
    if (status) {
        served_model_unload(&e->model);
        fault_set(&fault, 500, "model_not_loaded", "%s did not load: %s", id_of(e), err.message);
        if (status != WEIR_E_CANCELLED) service_note(s, "%s", fault.message);
    } else if (!s->options.is_quiet) {
        service_note(s, "loaded %s in %.1f s", id_of(e), seconds_now() - start);
    }
    pthread_mutex_lock(&e->roster->lock);
    e->state = MODEL_UNLOADED;
    if (!status) become_loaded(e);
    answer_leases(e, true, status ? &fault : NULL);
}

static void unload(roster_entry *e)
{
    const model_lease *claim = first_claim(e);
    const char *heir = claim ? id_of(claim->entry) : NULL;
    e->past = roster_stats(e);
    e->state = MODEL_UNLOADING;
    pthread_mutex_unlock(&e->roster->lock);
    served_model_unload(&e->model);
    if (!e->model.service.options.is_quiet)
        service_note(&e->model.service, "unloaded %s, %s%s", id_of(e),
                     heir ? "to make room for " : "which was idle", heir ? heir : "");
    pthread_mutex_lock(&e->roster->lock);
    e->state = MODEL_UNLOADED;
}

static void *keep(void *user)
{
    roster_entry *e = user;
    model_roster *r = e->roster;
    pthread_mutex_lock(&r->lock);
    while (!r->is_closed) {
        const double seconds = seconds_until_unloading(e);
        if (seconds > 0 && !is_due_to_load(e)) {
            wait_for_signal(&r->changed, &r->lock, seconds);
            continue;
        }
        (e->state == MODEL_LOADED ? unload : load)(e);
        pthread_cond_broadcast(&r->changed);
    }
    pthread_mutex_unlock(&r->lock);
    return NULL;
}

/* ---- For others ---- */

weir_status roster_pin(model_roster *r, weir_progress progress, weir_error *err)
{
    const weir_status status = served_model_load(&r->entries->model, progress, err);
    if (status) return status;
    pthread_mutex_lock(&r->lock);
    become_loaded(r->entries);
    if (!r->intake_bytes) r->budget_bytes = r->entries->model.service.plan.budget_bytes;
    settle_and_unlock(r);
    return WEIR_OK;
}

weir_status roster_start(model_roster *r, weir_error *err)
{
    for (roster_entry *e = r->entries; e < r->entries + r->n_entries; e++)
        if (!(e->has_keeper = thread_start(&e->keeper, keep, e))) return fail_memory(err);
    return WEIR_OK;
}

void roster_close(model_roster *r)
{
    pthread_mutex_lock(&r->lock);
    r->is_closed = true;
    for (roster_entry *e = r->entries; e < r->entries + r->n_entries; e++) {
        e->model.service.state = SERVICE_STOPPING;
        queue_close(&e->model.service.queue);
    }
    settle_and_unlock(r);
}

void roster_destroy(model_roster *r)
{
    roster_close(r);
    for (roster_entry *e = r->entries; e < r->entries + r->n_entries; e++)
        if (e->has_keeper) pthread_join(e->keeper, NULL);
    for (roster_entry *e = r->entries; e < r->entries + r->n_entries; e++)
        served_model_free(&e->model);
    free(r->entries);
    pthread_mutex_destroy(&r->lock);
    pthread_cond_destroy(&r->changed);
}

roster_entry *roster_find(model_roster *r, const char *name, bool embeds, api_fault *fault)
{
    if (r->n_entries == 1) return r->entries;
    for (roster_entry *e = r->entries; e < r->entries + r->n_entries; e++)
        if (name ? !strcmp(name, id_of(e)) : e->model.only_embeds == embeds) return e;
    if (!name) return r->entries;
    byte_buffer names = {0};
    for (uint32_t i = 0; i < r->n_entries; i++)
        bytes_printf(&names, "%s%s", i ? ", " : "", id_of(&r->entries[i]));
    fault_set(fault, 404, "model_not_found", "there is no model \"%.100s\"; this server has %s",
              name, names.data ? names.data : "others");
    bytes_free(&names);
    return NULL;
}

void roster_ask(model_roster *r, model_lease *lease, roster_entry *entry)
{
    pthread_mutex_lock(&r->lock);
    model_lease **link = &r->waiting;
    while (*link) link = &(*link)->next;
    *link = lease;
    lease->entry = entry;
    lease->state = LEASE_WAITING;
    settle_and_unlock(r);
}

lease_state roster_wait(model_roster *r, model_lease *lease, double seconds)
{
    pthread_mutex_lock(&r->lock);
    if (lease->state == LEASE_WAITING) wait_for_signal(&r->changed, &r->lock, seconds);
    const lease_state state = lease->state;
    pthread_mutex_unlock(&r->lock);
    return state;
}

void roster_release(model_roster *r, model_lease *lease)
{
    pthread_mutex_lock(&r->lock);
    if (lease->state == LEASE_WAITING) {
        model_lease **link = &r->waiting;
        while (*link != lease) link = &(*link)->next;
        *link = lease->next;
    } else if (lease->state == LEASE_HELD) {
        lease->entry->n_users--;
        lease->entry->changed_at = seconds_now();
    }
    lease->state = LEASE_NONE;
    settle_and_unlock(r);
}
