#include "prefix/cache.h"

#include <assert.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "os/clock.h"

#define DEFAULT_FOLDER_BYTES (16 * WEIR_GIB)

enum {
    MAX_ENTRIES = 256,
    RETRY_PROMPTS = 32, /* within which an interrupted one is expected again */
};

static uint64_t snapshot_cost(const weir_prefixes *p)
{
    return weir_ledger_cost(p->kind.recurrent_bytes) + weir_ledger_cost(p->kind.logit_bytes);
}

static weir_snapshot_view suspended_view(const weir_state *state, const weir_suspension *suspension)
{
    const size_t end = state->length + suspension->shape.n_rows;
    return (weir_snapshot_view){.state = state,
                                .history =
                                    weir_history_of(weir_state_ids(state), &state->images, end),
                                .suspension = suspension->shape.n_rows ? suspension : NULL};
}

weir_snapshot_view weir_prefix_entry_view(const weir_prefix_entry *entry)
{
    weir_snapshot_view view = suspended_view(&entry->state, &entry->suspension);
    view.logits = (const void *)entry->logits.base;
    view.is_anchor = entry->is_anchor;
    return view;
}

weir_prefix_entry *weir_prefix_entry_new(weir_prefixes *p, uint32_t n_others)
{
    weir_model *m = p->model;
    assert(weir_holds_lock(&m->scheduler));
    if ((n_others + 1) * snapshot_cost(p) > p->memory_bytes) return NULL;
    weir_prefix_entry *entry = calloc(1, sizeof *entry);
    if (!entry) return NULL;
    if (weir_state_init(&entry->state, &m->ledger, &m->description.blueprint, &m->ops, NULL)) {
        weir_prefix_entry_free(p, entry);
        return NULL;
    }
    entry->state.is_spare = true;
    return entry;
}

void weir_prefix_entry_free(weir_prefixes *p, weir_prefix_entry *entry)
{
    assert(weir_holds_lock(&p->model->scheduler));
    if (!entry) return;
    weir_state_free(&entry->state);
    weir_ledger_unmap(&p->model->ledger, &entry->logits);
    weir_suspension_free(&entry->suspension, &p->model->ledger);
    free(entry);
}

/* ---- The folder ---- */

/* With `writing`. */
static void write_view(weir_prefixes *p, const weir_snapshot_view *view)
{
    weir_error fault;
    /* A file that the list lacks is at worst written again. */
    if (weir_seconds() - p->writer.listed_at > 1) weir_snapshot_folder_refresh(&p->writer, NULL);
    weir_buffer names = {0};
    const weir_status st = weir_chain_put(&p->writer, view, NULL, &names, &fault);
    weir_buffer_free(&names);
    if (st && !p->told_of_failure)
        weir_notice(&p->own.log, "snapshots are not being saved: %s", fault.message);
    p->told_of_failure |= st != WEIR_OK;
}

static void spill(weir_prefixes *p, const weir_snapshot_view *view)
{
    if (!p->own.path) return;
    weir_unlock(&p->model->scheduler);
    pthread_mutex_lock(&p->turn);
    pthread_mutex_lock(&p->writing);
    write_view(p, view);
    pthread_mutex_unlock(&p->writing);
    pthread_mutex_unlock(&p->turn);
    weir_lock(&p->model->scheduler);
}

/* Where a snapshot serves all its prefixes, the longest goes first and covers the others. Otherwise
 * the shortest does, so that extents end where snapshots do. */
static weir_prefix_entry *next_unsaved(const weir_prefixes *p)
{
    weir_prefix_entry *next = NULL;
    for (weir_prefix_entry *entry = p->entries; entry; entry = entry->next)
        if (entry->is_unsaved && !(next && p->kind.serves_prefixes)) next = entry;
    return next;
}

void weir_prefixes_flush(weir_prefixes *p)
{
    weir_scheduler *scheduler = &p->model->scheduler;
    if (!next_unsaved(p) && !p->in_writing) return;
    weir_unlock(scheduler);
    pthread_mutex_lock(&p->turn);
    weir_lock(scheduler);
    for (weir_prefix_entry *entry; (entry = next_unsaved(p));) {
        const weir_snapshot_view view = weir_prefix_entry_view(entry);
        entry->is_unsaved = false;
        p->in_writing = entry;
        pthread_mutex_lock(&p->writing);
        weir_unlock(scheduler);
        write_view(p, &view);
        pthread_mutex_unlock(&p->writing);
        weir_lock(scheduler);
        p->in_writing = NULL;
    }
    pthread_mutex_unlock(&p->turn);
}

void weir_prefixes_settle(weir_prefixes *p, const weir_prefix_entry *entry)
{
    if (entry != p->in_writing) return;
    pthread_mutex_lock(&p->writing);
    pthread_mutex_unlock(&p->writing);
}

/* ---- Memory ---- */

void weir_prefixes_remove(weir_prefixes *p, weir_prefix_entry *entry)
{
    weir_prefixes_settle(p, entry);
    weir_prefix_entry **link = &p->entries;
    while (*link != entry) link = &(*link)->next;
    *link = entry->next;
    weir_prefix_entry_free(p, entry);
}

/* The least recently used goes, and among those the shortest. Entries that are spared beyond `now`
 * stay. */
static bool evict_at(weir_prefixes *p, uint64_t now)
{
    assert(weir_holds_lock(&p->model->scheduler));
    weir_prefix_entry *victim = NULL;
    for (weir_prefix_entry *entry = p->entries; entry; entry = entry->next)
        if (entry->spared_until <= now && (!victim || entry->used_at <= victim->used_at))
            victim = entry;
    if (!victim) return false;
    if (victim->is_unsaved) {
        const weir_snapshot_view view = weir_prefix_entry_view(victim);
        pthread_mutex_lock(&p->writing);
        write_view(p, &view);
        pthread_mutex_unlock(&p->writing);
    }
    weir_prefixes_remove(p, victim);
    return true;
}

static bool evict(void *user) { return evict_at(user, UINT64_MAX); }

static uint64_t entry_bytes(const weir_prefixes *p, const weir_prefix_entry *entry)
{
    return snapshot_cost(p) + entry->suspension.memory.capacity +
           weir_state_spare_page_bytes(&entry->state);
}

static bool is_too_full(const weir_prefixes *p)
{
    uint64_t bytes = 0;
    size_t n = 0;
    for (const weir_prefix_entry *entry = p->entries; entry; entry = entry->next, n++)
        if (entry->spared_until <= p->clock) bytes += entry_bytes(p, entry);
    return bytes > p->memory_bytes || n > MAX_ENTRIES;
}

void weir_prefixes_trim(weir_prefixes *p)
{
    while (is_too_full(p) && evict_at(p, p->clock)) continue;
}

/* The entry of exactly this history, or NULL. */
static weir_prefix_entry *find(weir_prefixes *p, weir_history history, bool is_suspended)
{
    assert(weir_holds_lock(&p->model->scheduler));
    for (weir_prefix_entry *entry = p->entries; entry; entry = entry->next) {
        const weir_snapshot_view view = weir_prefix_entry_view(entry);
        if (view.history.length == history.length && !view.suspension == !is_suspended &&
            weir_history_common(view.history, history) == history.length)
            return entry;
    }
    return NULL;
}

void weir_prefixes_adopt(weir_prefixes *p, weir_prefix_entry *entry)
{
    const weir_snapshot_view view = weir_prefix_entry_view(entry);
    weir_prefix_entry *twin = find(p, view.history, view.suspension), **link = &p->entries;
    if (twin) {
        entry->is_anchor |= twin->is_anchor;
        weir_prefixes_remove(p, twin);
    }
    while (*link && (*link)->state.length > entry->state.length) link = &(*link)->next;
    entry->next = *link;
    entry->is_unsaved = p->own.path;
    entry->used_at = p->clock + entry->is_anchor;
    *link = entry;
    weir_prefixes_trim(p);
}

/* An entry with the view's state and logits, or NULL if there is no room. */
static weir_prefix_entry *entry_of(weir_prefixes *p, const weir_snapshot_view *view)
{
    weir_prefix_entry *entry = weir_prefix_entry_new(p, 0);
    if (!entry) return NULL;
    entry->is_anchor = view->is_anchor;
    if ((view->logits &&
         weir_ledger_map(&p->model->ledger, p->kind.logit_bytes, &entry->logits, NULL)) ||
        weir_state_copy_ahead(&entry->state, view->state,
                              view->history.length - view->state->length, NULL)) {
        weir_prefix_entry_free(p, entry);
        return NULL;
    }
    if (view->logits) memcpy(entry->logits.base, view->logits, p->kind.logit_bytes);
    return entry;
}

void weir_prefixes_keep(weir_prefixes *p, const weir_snapshot_view *view)
{
    if (!view->history.length) return;
    weir_prefix_entry *entry = find(p, view->history, false);
    if (entry && (entry->logits.base || !view->logits))
        entry->used_at = WEIR_MAX(entry->used_at, p->clock);
    else if ((entry = entry_of(p, view)))
        weir_prefixes_adopt(p, entry);
    else
        spill(p, view);
}

/* The default limit could evict a long prompt's work before its retry comes, every time. */
void weir_prefixes_keep_interrupted(weir_prefixes *p, const weir_state *state,
                                    weir_suspension *suspension)
{
    const uint64_t spared_until = p->is_default_limit ? p->clock + RETRY_PROMPTS : 0;
    const weir_snapshot_view view = suspended_view(state, suspension);
    if (!view.history.length) return;
    weir_prefix_entry *entry = view.suspension ? NULL : find(p, view.history, false);
    if (entry) {
        entry->spared_until = spared_until;
        return;
    }
    if (spared_until || snapshot_cost(p) + suspension->memory.capacity <= p->memory_bytes)
        entry = entry_of(p, &view);
    if (!entry && !p->own.path && suspension->memory.base) {
        weir_suspension_give_up(suspension, &p->model->ledger, p->kind.blueprint);
        const weir_snapshot_view smaller = suspended_view(state, suspension);
        entry = entry_of(p, &smaller);
    }
    if (entry) {
        entry->suspension = *suspension;
        *suspension = (weir_suspension){0};
        entry->spared_until = spared_until;
        weir_prefixes_adopt(p, entry);
    } else {
        spill(p, &view);
        weir_suspension_free(suspension, &p->model->ledger);
    }
}

void weir_prefixes_favour(weir_prefixes *p, weir_history history)
{
    weir_prefix_entry *entry = find(p, history, false);
    if (entry) entry->used_at = p->clock + 1;
    if (!p->own.path) return;
    const weir_snapshot_name name = weir_snapshot_state_name(&p->kind, history);
    weir_snapshot_folder_touch(&p->own, &name);
}

/* ---- Making one ---- */

static weir_status set_folder(weir_snapshot_folder *folder, const char *path, weir_error *err)
{
    char *copy = path ? strdup(path) : NULL;
    if (path && !copy) return weir_fail_memory(err);
    free((void *)folder->path);
    weir_snapshot_folder_forget(folder);
    folder->path = copy;
    weir_snapshot_folder_report_foreign(folder);
    return WEIR_OK;
}

weir_status weir_prefixes_set_consulted(weir_prefixes *p, const char *folder, weir_error *err)
{
    const bool is_own = folder && p->own.path && strcmp(folder, p->own.path) == 0;
    return set_folder(&p->consulted, is_own ? NULL : folder, err);
}

/* What snapshots take, the expert cache loses. A conversation needs about four. */
static uint64_t default_memory(const weir_prefixes *p)
{
    const uint64_t room = weir_ledger_room(&p->model->ledger);
    uint64_t each = snapshot_cost(p);
    for (const weir_paging *c = p->kind.pagings; c < p->kind.pagings + WEIR_MAX_CACHES; c++)
        each += (c->window ? weir_ceil_div(c->window, WEIR_PAGE_POSITIONS) : 1) * c->page_bytes;
    return WEIR_MAX(room / 8, WEIR_MIN(room / 2, 4 * each));
}

weir_status weir_prefixes_init(weir_prefixes *p, weir_model *m, const weir_prefix_options *o,
                               weir_error *err)
{
    *p = (weir_prefixes){.model = m, .kind = weir_snapshot_kind_of(m), .interval = o->interval};
    pthread_mutex_init(&p->turn, NULL);
    pthread_mutex_init(&p->writing, NULL);
    weir_in_flight_init(&p->in_flight, m->layout.held_rows, m->scheduler.packs);
    p->is_default_limit = !o->memory_bytes;
    p->memory_bytes = o->memory_bytes ? o->memory_bytes : default_memory(p);
    p->own = (weir_snapshot_folder){.io = m->description.folder->io,
                                    .cap_bytes =
                                        o->folder_bytes ? o->folder_bytes : DEFAULT_FOLDER_BYTES,
                                    .kind = &p->kind,
                                    .log = m->log};
    p->consulted = p->writer = p->own;
    if (m->ledger.reclaim)
        return weir_fail(err, WEIR_E_ARGUMENT, "the model has a prefix cache already; share that");
    m->ledger.reclaim = evict;
    m->ledger.reclaim_user = p;
    const weir_status st = set_folder(&p->own, o->folder, err);
    p->writer.path = p->own.path;
    return st || !o->folder ? st : weir_snapshot_folder_create(&p->own, err);
}

void weir_prefixes_close(weir_prefixes *p)
{
    while (evict(p)) continue;
    if (p->model->ledger.reclaim_user == p) p->model->ledger.reclaim = NULL;
    weir_in_flight_destroy(&p->in_flight);
    pthread_mutex_destroy(&p->turn);
    pthread_mutex_destroy(&p->writing);
    weir_snapshot_folder_forget(&p->writer);
    set_folder(&p->own, NULL, NULL);
    set_folder(&p->consulted, NULL, NULL);
}
