#include "prefix/cache.h"

#include <stdlib.h>

#include "base/numbers.h"

#define DEFAULT_FOLDER_BYTES (16 * WEIR_GIB)

enum { MAX_KEPT = 256 };

static uint64_t snapshot_cost(const weir_prefixes *p)
{
    return weir_ledger_cost(p->kind.recurrent_bytes) + weir_ledger_cost(p->kind.logit_bytes);
}

weir_snapshot_view weir_kept_view(const weir_kept *kept)
{
    return (weir_snapshot_view){&kept->state, weir_state_trail(&kept->state),
                                (const void *)kept->logits.base, kept->is_anchor};
}

weir_kept *weir_kept_new(weir_prefixes *p, uint32_t n_others)
{
    weir_model *m = p->model;
    if ((n_others + 1) * snapshot_cost(p) > p->memory_bytes) return NULL;
    weir_kept *kept = calloc(1, sizeof *kept);
    if (!kept) return NULL;
    if (weir_state_init(&kept->state, &m->ledger, &m->description.blueprint, m->ops.exact, NULL)) {
        weir_kept_free(p, kept);
        return NULL;
    }
    kept->state.is_spare = true;
    return kept;
}

void weir_kept_free(weir_prefixes *p, weir_kept *kept)
{
    if (!kept) return;
    weir_state_free(&kept->state);
    weir_ledger_unmap(&p->model->ledger, &kept->logits);
    free(kept);
}

/* ---- The folder ---- */

typedef struct {
    weir_trail trail;
    bool is_covered;
    weir_buffer outgrown; /* weir_snapshot_name */
} overlap;

static void compare_file(void *user, const weir_shelf *shelf, const weir_snapshot_name *name,
                         const weir_snapshot_reader *file)
{
    overlap *o = user;
    const size_t common = weir_trail_common(o->trail, file->trail);
    if (common == o->trail.length) {
        o->is_covered = true;
        weir_private_touch(shelf->path, name->text);
    } else if (common == file->trail.length) {
        weir_buffer_append(&o->outgrown, name, sizeof *name);
    }
}

/* Where a snapshot serves all its prefixes, only the longest needs a file. */
static void spill(weir_prefixes *p, const weir_snapshot_view *view)
{
    if (!p->own.path) return;
    overlap o = {.trail = view->trail};
    weir_error fault;
    if (p->kind.serves_prefixes) weir_shelf_visit(&p->own, 0, compare_file, &o);
    const weir_status st = o.is_covered ? WEIR_OK : weir_shelf_put(&p->own, view, &fault);
    for (size_t at = 0; !st && at < o.outgrown.length; at += sizeof(weir_snapshot_name))
        weir_private_remove(p->own.path, o.outgrown.data + at);
    weir_buffer_free(&o.outgrown);
    if (st && !p->told_of_failure)
        weir_notice(&p->own.log, "snapshots are not being saved: %s", fault.message);
    p->told_of_failure |= st != WEIR_OK;
}

static void save(weir_prefixes *p, weir_kept *kept)
{
    const weir_snapshot_view view = weir_kept_view(kept);
    if (kept->is_unsaved) spill(p, &view);
    kept->is_unsaved = false;
}

void weir_prefixes_flush(weir_prefixes *p)
{
    for (weir_kept *kept = p->kept; kept && p->kind.serves_prefixes; kept = kept->next)
        save(p, kept);
    /* Otherwise the shortest go first, so that the longest are the last to lose their room. */
    for (;;) {
        weir_kept *shortest = NULL;
        for (weir_kept *kept = p->kept; kept; kept = kept->next)
            if (kept->is_unsaved) shortest = kept;
        if (!shortest) return;
        save(p, shortest);
    }
}

/* ---- Memory ---- */

static void drop(weir_prefixes *p, weir_kept **link)
{
    weir_kept *kept = *link;
    *link = kept->next;
    weir_kept_free(p, kept);
}

/* The least recently used goes, and among those the shortest. */
static bool evict(void *user)
{
    weir_prefixes *p = user;
    if (!p->kept) return false;
    weir_kept **victim = &p->kept;
    for (weir_kept **link = victim; *link; link = &(*link)->next)
        if ((*link)->used_at <= (*victim)->used_at) victim = link;
    save(p, *victim);
    drop(p, victim);
    return true;
}

static bool is_too_full(const weir_prefixes *p)
{
    uint64_t bytes = 0;
    size_t n = 0;
    for (const weir_kept *kept = p->kept; kept; kept = kept->next, n++)
        bytes += snapshot_cost(p) + weir_state_spare_page_bytes(&kept->state);
    return bytes > p->memory_bytes || n > MAX_KEPT;
}

void weir_prefixes_trim(weir_prefixes *p)
{
    while (is_too_full(p)) evict(p);
}

/* The link to the snapshot of exactly this trail, or to NULL. */
static weir_kept **find(weir_prefixes *p, weir_trail trail)
{
    weir_kept **link = &p->kept;
    while (*link && ((*link)->state.length != trail.length ||
                     weir_trail_common(weir_state_trail(&(*link)->state), trail) < trail.length))
        link = &(*link)->next;
    return link;
}

void weir_prefixes_adopt(weir_prefixes *p, weir_kept *kept)
{
    weir_kept **link = find(p, weir_state_trail(&kept->state));
    if (*link) {
        kept->is_anchor |= (*link)->is_anchor;
        drop(p, link);
    }
    link = &p->kept;
    while (*link && (*link)->state.length > kept->state.length) link = &(*link)->next;
    kept->next = *link;
    kept->is_unsaved = true;
    kept->used_at = p->clock + kept->is_anchor;
    *link = kept;
    weir_prefixes_trim(p);
}

static bool fill(weir_prefixes *p, weir_kept *kept, const weir_snapshot_view *view)
{
    kept->is_anchor = view->is_anchor;
    if (view->logits) {
        if (weir_ledger_map(&p->model->ledger, p->kind.logit_bytes, &kept->logits, NULL))
            return false;
        memcpy(kept->logits.base, view->logits, p->kind.logit_bytes);
    }
    return !weir_state_copy(&kept->state, view->state, NULL);
}

void weir_prefixes_keep(weir_prefixes *p, const weir_snapshot_view *view)
{
    if (!view->trail.length) return;
    weir_kept *kept = *find(p, view->trail);
    if (kept && (kept->logits.base || !view->logits)) {
        kept->used_at = WEIR_MAX(kept->used_at, p->clock);
        return;
    }
    if ((kept = weir_kept_new(p, 0)) && fill(p, kept, view)) {
        weir_prefixes_adopt(p, kept);
    } else {
        weir_kept_free(p, kept);
        spill(p, view);
    }
}

void weir_prefixes_favour(weir_prefixes *p, weir_trail trail)
{
    weir_kept *kept = *find(p, trail);
    if (kept) kept->used_at = p->clock + 1;
    if (p->own.path) weir_private_touch(p->own.path, weir_snapshot_name_of(&p->kind, trail).text);
}

/* ---- Making one ---- */

static weir_status set_folder(weir_shelf *shelf, const char *folder, weir_error *err)
{
    char *path = folder ? strdup(folder) : NULL;
    if (folder && !path) return weir_fail_memory(err);
    free((void *)shelf->path);
    shelf->path = path;
    weir_shelf_report_foreign(shelf);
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
    p->own = (weir_shelf){.cap_bytes = o->folder_bytes ? o->folder_bytes : DEFAULT_FOLDER_BYTES,
                          .kind = &p->kind,
                          .log = m->log};
    p->consulted = p->own;
    if (m->ledger.reclaim)
        return weir_fail(err, WEIR_E_ARGUMENT, "the model has a prefix cache already; share that");
    m->ledger.reclaim = evict;
    m->ledger.reclaim_user = p;
    const weir_status st = o->folder ? weir_private_folder(o->folder, err) : WEIR_OK;
    return st ? st : set_folder(&p->own, o->folder, err);
}

void weir_prefixes_close(weir_prefixes *p)
{
    while (evict(p)) continue;
    if (p->model->ledger.reclaim_user == p) p->model->ledger.reclaim = NULL;
    free((void *)p->own.path);
    free((void *)p->consulted.path);
}
