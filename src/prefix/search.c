#include "prefix/search.h"

#include <assert.h>
#include <stdlib.h>

#include "base/numbers.h"

/* An export keeps the ends of the last reply, of its prompt and of the reply before. */
enum { N_EXPORTED_ENDS = 3, MAX_EXPORTED = 8 };

typedef struct {
    size_t length;   /* positions of the prompt that it serves */
    uint32_t n_rows; /* after those, that a suspended step has begun */
    size_t depth;    /* the length, and that step's work */
    size_t order;    /* of finding: the context, then memory, then files */
    bool is_anchor;
    weir_snapshot_view view; /* no state if it is in a file */
    weir_prefix_entry *entry;
    weir_snapshot_folder *folder;
    weir_snapshot_name name;
} start;

typedef struct {
    weir_prefixes *prefixes;
    weir_history prompt;
    bool needs_logits;
    uint32_t most_rows; /* of a suspended step */
    bool wants_all;     /* otherwise files that cannot be the deepest stay closed */
    size_t failed_rank; /* files of this rank have been tried; 0: none */
    size_t best_depth;
    weir_buffer starts; /* best first, once complete */
} search;

static start *starts_of(const search *s) { return (void *)s->starts.data; }
static size_t count_of(const search *s) { return s->starts.length / sizeof(start); }

/* 0 if it is of no use. A suspended step that holds no work still says how large to make the next.
 */
static size_t rank_of(const start *found) { return 2 * found->depth + (found->n_rows > 0); }

/* What a snapshot of this history gives the prompt. `step` may be NULL. */
static start assess(const search *s, weir_history history, bool has_logits,
                    const weir_suspension_shape *step)
{
    const weir_snapshot_kind *kind = &s->prefixes->kind;
    size_t common = weir_history_common(s->prompt, history);
    if (step && step->n_rows) {
        const size_t length = history.length - step->n_rows,
                     n_shared = weir_saturating_sub(common, length);
        const uint32_t n_rows =
            weir_suspension_cut(step, kind->blueprint, WEIR_MIN(n_shared, s->most_rows));
        /* Resuming uses the step up, so a prompt that has little of it leaves it for its own retry.
         */
        if (!n_rows || 2 * n_shared < step->n_rows) return (start){0};
        return (start){.length = length,
                       .n_rows = n_rows,
                       .depth = length + weir_rows_done(kind->blueprint, n_rows, step->n_blocks)};
    }
    if (common && common == s->prompt.length && s->needs_logits &&
        !(has_logits && common == history.length))
        common--;
    if (!kind->serves_prefixes && common < history.length) return (start){0};
    return (start){.length = common, .depth = common};
}

static void add(search *s, start found)
{
    if (!rank_of(&found)) return;
    found.order = count_of(s);
    s->best_depth = WEIR_MAX(s->best_depth, found.depth);
    weir_buffer_append(&s->starts, &found, sizeof found);
}

static void add_state(search *s, weir_snapshot_view view, weir_prefix_entry *entry)
{
    start found =
        assess(s, view.history, view.logits, view.suspension ? &view.suspension->shape : NULL);
    if (found.length < view.history.length) view.logits = NULL;
    view.history = weir_history_first(view.history, found.length);
    found.is_anchor = view.is_anchor;
    found.view = view;
    found.entry = entry;
    add(s, found);
}

static void add_file(void *user, weir_snapshot_folder *folder, const weir_listed_snapshot *file,
                     size_t most_common)
{
    search *s = user;
    const bool needs_all = !s->prefixes->kind.serves_prefixes && !file->label.is_suspended;
    if (most_common <= (s->wants_all ? 0 : s->best_depth) ||
        (needs_all && most_common < file->label.length))
        return;
    weir_snapshot_reader reader;
    if (weir_snapshot_folder_open(folder, &file->name, &reader)) {
        start found = assess(s, reader.history, reader.has_logits, &reader.suspended);
        found.is_anchor = reader.is_anchor;
        found.folder = folder;
        found.name = file->name;
        if (!s->failed_rank || rank_of(&found) < s->failed_rank) add(s, found);
    }
    weir_snapshot_close(&reader);
}

static void add_folder(search *s, weir_snapshot_folder *folder)
{
    weir_error fault;
    if (weir_snapshot_folder_refresh(folder, &fault))
        weir_notice(&folder->log, "ignoring saved snapshots: %s", fault.message);
    weir_snapshot_folder_visit(folder, s->prompt, add_file, s);
}

static int best_first(const void *left, const void *right)
{
    const start *a = left, *b = right;
    if (rank_of(a) != rank_of(b)) return rank_of(a) > rank_of(b) ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

/* Free the starts in any case. */
static weir_status survey(search *s, const weir_state *state, weir_error *err)
{
    weir_prefixes *p = s->prefixes;
    assert(weir_holds_lock(&p->model->scheduler));
    weir_buffer_truncate(&s->starts, 0);
    s->best_depth = 0;
    if (state)
        add_state(s, (weir_snapshot_view){.state = state, .history = weir_state_history(state)},
                  NULL);
    for (weir_prefix_entry *entry = p->entries; entry; entry = entry->next)
        add_state(s, weir_prefix_entry_view(entry), entry);
    add_folder(s, &p->own);
    add_folder(s, &p->consulted);
    if (count_of(s)) qsort(s->starts.data, count_of(s), sizeof(start), best_first);
    return weir_buffer_status(&s->starts, err);
}

weir_status weir_prefixes_depth(weir_prefixes *p, const weir_state *state, weir_history prompt,
                                size_t *depth, weir_error *err)
{
    search s = {.prefixes = p,
                .prompt = prompt,
                .needs_logits = true,
                .most_rows = p->model->layout.figures.max_batch};
    const weir_status st = survey(&s, state, err);
    *depth = s.best_depth;
    weir_buffer_free(&s.starts);
    return st;
}

/* ---- Resuming ---- */

static weir_status restore_state(weir_prefixes *p, const start *from, weir_state *state,
                                 float *logits, weir_suspension *suspension, weir_error *err)
{
    weir_prefix_entry *entry = from->entry;
    if (entry && from->n_rows) {
        const weir_status st = weir_state_copy_ahead(state, &entry->state, from->n_rows, err);
        if (st) return st;
        *suspension = entry->suspension;
        entry->suspension = (weir_suspension){0};
        weir_prefixes_remove(p, entry);
        return WEIR_OK;
    }
    if (logits && from->view.logits) memcpy(logits, from->view.logits, p->kind.logit_bytes);
    const weir_status st = weir_state_share(state, from->view.state, from->length, err);
    if (st || !entry) return st;
    memcpy(state->recurrent.base, entry->state.recurrent.base, p->kind.recurrent_bytes);
    entry->used_at = WEIR_MAX(entry->used_at, p->clock);
    if (from->length == entry->state.length) entry->spared_until = 0; /* the retry has come */
    return WEIR_OK;
}

static bool restore_file(const search *s, const start *from, weir_state *state, float *logits,
                         weir_suspension *suspension)
{
    const weir_snapshot_kind *kind = &s->prefixes->kind;
    weir_snapshot_reader file;
    weir_error fault;
    float *unwanted = logits ? NULL : malloc(kind->logit_bytes);
    weir_status st = weir_snapshot_open(&file, kind, from->folder->io, from->folder->path,
                                        from->name.text, &fault);
    if (!st && !logits && !unwanted) st = weir_fail_memory(&fault);
    const start now = st ? (start){0} : assess(s, file.history, file.has_logits, &file.suspended);
    if (!st && (now.length != from->length || now.n_rows != from->n_rows))
        st = weir_fail(&fault, WEIR_E_NOT_FOUND, "another process has replaced it");
    if (!st)
        st = weir_snapshot_read(&file, from->length, state, logits ? logits : unwanted, suspension,
                                &fault);
    weir_snapshot_close(&file);
    free(unwanted);
    if (st)
        weir_snapshot_folder_reject(from->folder, &from->name, &fault);
    else
        weir_snapshot_folder_touch(from->folder, &from->name);
    return !st;
}

weir_status weir_prefixes_resume(weir_prefixes *p, weir_state *state, weir_history prompt,
                                 float *logits, uint32_t most_rows, weir_suspension *suspension,
                                 weir_error *err)
{
    search s = {
        .prefixes = p, .prompt = prompt, .needs_logits = logits != NULL, .most_rows = most_rows};
    weir_status st;
    p->clock++;
    /* Reading a file changes the state and may evict snapshots, so a failure means a new survey. */
    while (!(st = survey(&s, state, err)) && count_of(&s) && starts_of(&s)->folder &&
           !restore_file(&s, starts_of(&s), state, logits, suspension))
        s.failed_rank = rank_of(starts_of(&s));
    const start *best = !st && count_of(&s) ? starts_of(&s) : NULL;
    if (!st && !best) weir_state_reset(state);
    if (best && !best->folder) st = restore_state(p, best, state, logits, suspension, err);
    if (!st && best && best->n_rows)
        weir_suspension_narrow(suspension, p->kind.blueprint, best->n_rows);
    weir_buffer_free(&s.starts);
    weir_prefixes_trim(p);
    return st;
}

/* ---- Exporting ---- */

/* Moves the starts worth keeping to the front, one for each depth, and counts them. */
static size_t choose_exports(const search *s)
{
    start *starts = starts_of(s);
    const size_t most = s->prefixes->kind.serves_prefixes ? 1 : MAX_EXPORTED;
    size_t n = 0;
    for (size_t i = 0; i < count_of(s) && n < most; i++) {
        if (n && starts[n - 1].depth == starts[i].depth) {
            /* The context knows neither its logits nor whether it is an anchor. */
            if (starts[i].entry) starts[n - 1] = starts[i];
        } else if (n < N_EXPORTED_ENDS || starts[i].is_anchor) {
            starts[n++] = starts[i];
        }
    }
    return n;
}

weir_status weir_prefixes_export(weir_prefixes *p, const weir_state *state, weir_history prompt,
                                 const char *path, weir_error *err)
{
    weir_snapshot_folder folder = {
        .path = path, .io = p->own.io, .kind = &p->kind, .log = p->own.log};
    search s = {.prefixes = p, .prompt = prompt, .wants_all = true};
    weir_snapshot_name names[MAX_EXPORTED];
    weir_status st = survey(&s, state, err);
    const size_t n = st ? 0 : choose_exports(&s);
    for (size_t i = 0; !st && i < n; i++) {
        const start *from = &starts_of(&s)[i];
        names[i] =
            from->folder ? from->name : weir_snapshot_name_of(&p->kind, from->view.history, false);
        st = from->folder ? weir_snapshot_folder_copy(&folder, from->folder, &from->name, err)
                          : weir_snapshot_folder_put(&folder, &from->view, err);
    }
    weir_buffer_free(&s.starts);
    if (!st) st = weir_snapshot_folder_keep_only(&folder, names, n, err);
    weir_snapshot_folder_forget(&folder);
    return st;
}
