#include "prefix/cache.h"

#include <assert.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "os/clock.h"

#define DEFAULT_FOLDER_BYTES (16 * WEIR_GIB)

enum { MAX_ENTRIES = 256 };

static uint64_t snapshot_cost(const weir_prefixes *p)
{
    return weir_ledger_cost(p->kind.recurrent_bytes) + weir_ledger_cost(p->kind.logit_bytes);
}

weir_snapshot_view weir_prefix_entry_view(const weir_prefix_entry *entry)
{
    return (weir_snapshot_view){&entry->state, weir_state_history(&entry->state),
                                (const void *)entry->logits.base, entry->is_anchor};
}

weir_prefix_entry *weir_prefix_entry_new(weir_prefixes *p, uint32_t n_others)
{
    weir_model *m = p->model;
    assert(weir_holds_lock(&m->scheduler));
    if ((n_others + 1) * snapshot_cost(p) > p->memory_bytes) return NULL;
    weir_prefix_entry *entry = calloc(1, sizeof *entry);
    if (!entry) return NULL;
    if (weir_state_init(&entry->state, &m->ledger, &m->description.blueprint, m->ops.exact, NULL)) {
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
    free(entry);
}

/* ---- The folder ---- */

typedef struct {
    weir_history history;
    bool is_covered;
    weir_buffer outgrown; /* weir_snapshot_name */
} overlap;

/* Where a snapshot serves all its prefixes, only the longest needs a file. */
static void compare_file(void *user, weir_snapshot_folder *folder, const weir_listed_snapshot *file,
                         size_t most_common)
{
    overlap *o = user;
    if (!folder->kind->serves_prefixes || o->is_covered ||
        most_common < WEIR_MIN(o->history.length, file->label.length))
        return;
    weir_snapshot_reader reader;
    const size_t common = weir_snapshot_folder_open(folder, &file->name, &reader)
                              ? weir_history_common(o->history, reader.history)
                              : 0;
    weir_snapshot_close(&reader);
    if (common == o->history.length) {
        o->is_covered = true;
        weir_snapshot_folder_touch(folder, &file->name);
    } else if (common == file->label.length) {
        weir_buffer_append(&o->outgrown, &file->name, sizeof file->name);
    }
}

static void spill(weir_prefixes *p, const weir_snapshot_view *view)
{
    assert(weir_holds_lock(&p->model->scheduler));
    if (!p->own.path) return;
    overlap o = {.history = view->history};
    weir_error fault;
    /* The prompt began with a listing, and other processes will have changed little since. */
    if (weir_seconds() - p->own.listed_at > 1) weir_snapshot_folder_refresh(&p->own, NULL);
    weir_snapshot_folder_visit(&p->own, view->history, compare_file, &o);
    const weir_status st = o.is_covered ? WEIR_OK : weir_snapshot_folder_put(&p->own, view, &fault);
    for (size_t at = 0; !st && at < o.outgrown.length; at += sizeof(weir_snapshot_name))
        weir_snapshot_folder_remove(&p->own, (const void *)(o.outgrown.data + at));
    weir_buffer_free(&o.outgrown);
    if (st && !p->told_of_failure)
        weir_notice(&p->own.log, "snapshots are not being saved: %s", fault.message);
    p->told_of_failure |= st != WEIR_OK;
}

static void save(weir_prefixes *p, weir_prefix_entry *entry)
{
    const weir_snapshot_view view = weir_prefix_entry_view(entry);
    if (entry->is_unsaved) spill(p, &view);
    entry->is_unsaved = false;
}

void weir_prefixes_flush(weir_prefixes *p)
{
    for (weir_prefix_entry *entry = p->entries; entry && p->kind.serves_prefixes;
         entry = entry->next)
        save(p, entry);
    /* Otherwise the shortest go first, so that the longest are the last to lose their room. */
    for (;;) {
        weir_prefix_entry *shortest = NULL;
        for (weir_prefix_entry *entry = p->entries; entry; entry = entry->next)
            if (entry->is_unsaved) shortest = entry;
        if (!shortest) return;
        save(p, shortest);
    }
}

/* ---- Memory ---- */

static void drop(weir_prefixes *p, weir_prefix_entry **link)
{
    weir_prefix_entry *entry = *link;
    *link = entry->next;
    weir_prefix_entry_free(p, entry);
}

/* The least recently used goes, and among those the shortest. */
static bool evict(void *user)
{
    weir_prefixes *p = user;
    assert(weir_holds_lock(&p->model->scheduler));
    if (!p->entries) return false;
    weir_prefix_entry **victim = &p->entries;
    for (weir_prefix_entry **link = victim; *link; link = &(*link)->next)
        if ((*link)->used_at <= (*victim)->used_at) victim = link;
    save(p, *victim);
    drop(p, victim);
    return true;
}

static bool is_too_full(const weir_prefixes *p)
{
    uint64_t bytes = 0;
    size_t n = 0;
    for (const weir_prefix_entry *entry = p->entries; entry; entry = entry->next, n++)
        bytes += snapshot_cost(p) + weir_state_spare_page_bytes(&entry->state);
    return bytes > p->memory_bytes || n > MAX_ENTRIES;
}

void weir_prefixes_trim(weir_prefixes *p)
{
    while (is_too_full(p)) evict(p);
}

/* The link to the snapshot of exactly this history, or to NULL. */
static weir_prefix_entry **find(weir_prefixes *p, weir_history history)
{
    assert(weir_holds_lock(&p->model->scheduler));
    weir_prefix_entry **link = &p->entries;
    while (*link &&
           ((*link)->state.length != history.length ||
            weir_history_common(weir_state_history(&(*link)->state), history) < history.length))
        link = &(*link)->next;
    return link;
}

void weir_prefixes_adopt(weir_prefixes *p, weir_prefix_entry *entry)
{
    weir_prefix_entry **link = find(p, weir_state_history(&entry->state));
    if (*link) {
        entry->is_anchor |= (*link)->is_anchor;
        drop(p, link);
    }
    link = &p->entries;
    while (*link && (*link)->state.length > entry->state.length) link = &(*link)->next;
    entry->next = *link;
    entry->is_unsaved = true;
    entry->used_at = p->clock + entry->is_anchor;
    *link = entry;
    weir_prefixes_trim(p);
}

static bool fill(weir_prefixes *p, weir_prefix_entry *entry, const weir_snapshot_view *view)
{
    entry->is_anchor = view->is_anchor;
    if (view->logits) {
        if (weir_ledger_map(&p->model->ledger, p->kind.logit_bytes, &entry->logits, NULL))
            return false;
        memcpy(entry->logits.base, view->logits, p->kind.logit_bytes);
    }
    return !weir_state_copy(&entry->state, view->state, NULL);
}

void weir_prefixes_keep(weir_prefixes *p, const weir_snapshot_view *view)
{
    if (!view->history.length) return;
    weir_prefix_entry *entry = *find(p, view->history);
    if (entry && (entry->logits.base || !view->logits)) {
        entry->used_at = WEIR_MAX(entry->used_at, p->clock);
        return;
    }
    if ((entry = weir_prefix_entry_new(p, 0)) && fill(p, entry, view)) {
        weir_prefixes_adopt(p, entry);
    } else {
        weir_prefix_entry_free(p, entry);
        spill(p, view);
    }
}

void weir_prefixes_favour(weir_prefixes *p, weir_history history)
{
    weir_prefix_entry *entry = *find(p, history);
    if (entry) entry->used_at = p->clock + 1;
    if (!p->own.path) return;
    const weir_snapshot_name name = weir_snapshot_name_of(&p->kind, history);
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
    const weir_paging window = p->kind.pagings[WEIR_WINDOW_CACHE];
    const uint64_t each = snapshot_cost(p) + p->kind.pagings[WEIR_WHOLE_CACHE].page_bytes +
                          weir_ceil_div(window.window, WEIR_PAGE_POSITIONS) * window.page_bytes;
    return WEIR_MAX(room / 8, WEIR_MIN(room / 2, 4 * each));
}

weir_status weir_prefixes_init(weir_prefixes *p, weir_model *m, const weir_prefix_options *o,
                               weir_error *err)
{
    *p = (weir_prefixes){.model = m, .kind = weir_snapshot_kind_of(m), .interval = o->interval};
    p->memory_bytes = o->memory_bytes ? o->memory_bytes : default_memory(p);
    p->own = (weir_snapshot_folder){.io = m->description.folder->io,
                                    .cap_bytes =
                                        o->folder_bytes ? o->folder_bytes : DEFAULT_FOLDER_BYTES,
                                    .kind = &p->kind,
                                    .log = m->log};
    p->consulted = p->own;
    if (m->ledger.reclaim)
        return weir_fail(err, WEIR_E_ARGUMENT, "the model has a prefix cache already; share that");
    m->ledger.reclaim = evict;
    m->ledger.reclaim_user = p;
    const weir_status st = set_folder(&p->own, o->folder, err);
    return st || !o->folder ? st : weir_snapshot_folder_create(&p->own, err);
}

void weir_prefixes_close(weir_prefixes *p)
{
    while (evict(p)) continue;
    if (p->model->ledger.reclaim_user == p) p->model->ledger.reclaim = NULL;
    set_folder(&p->own, NULL, NULL);
    set_folder(&p->consulted, NULL, NULL);
}
