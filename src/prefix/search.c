#include "prefix/search.h"

#include <assert.h>
#include <stdlib.h>

#include "base/numbers.h"

/* An export keeps the ends of the last reply, of its prompt and of the reply before. */
enum { N_EXPORTED_ENDS = 3, MAX_EXPORTED = 8 };

typedef struct {
    size_t depth; /* positions of the prompt that it serves */
    size_t order; /* of finding: the context, then memory, then files */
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
    bool wants_all;      /* otherwise files that cannot be the deepest stay closed */
    size_t failed_depth; /* files this deep have been tried; 0: none */
    size_t best_depth;
    weir_buffer starts; /* deepest first, once complete */
} search;

static start *starts_of(const search *s) { return (void *)s->starts.data; }
static size_t count_of(const search *s) { return s->starts.length / sizeof(start); }

static size_t depth_of(const search *s, weir_history history, bool has_logits)
{
    size_t depth = weir_history_common(s->prompt, history);
    if (depth && depth == s->prompt.length && s->needs_logits &&
        !(has_logits && depth == history.length))
        depth--;
    return !s->prefixes->kind.serves_prefixes && depth < history.length ? 0 : depth;
}

static void add(search *s, start found)
{
    if (!found.depth) return;
    found.order = count_of(s);
    s->best_depth = WEIR_MAX(s->best_depth, found.depth);
    weir_buffer_append(&s->starts, &found, sizeof found);
}

static void add_state(search *s, weir_snapshot_view view, weir_prefix_entry *entry)
{
    const size_t depth = depth_of(s, view.history, view.logits);
    if (depth < view.history.length) view.logits = NULL;
    view.history = weir_history_first(view.history, depth);
    add(s, (start){.depth = depth, .is_anchor = view.is_anchor, .view = view, .entry = entry});
}

static void add_file(void *user, weir_snapshot_folder *folder, const weir_listed_snapshot *file,
                     size_t most_common)
{
    search *s = user;
    if (most_common <= (s->wants_all ? 0 : s->best_depth) ||
        (!s->prefixes->kind.serves_prefixes && most_common < file->label.length))
        return;
    weir_snapshot_reader reader;
    if (weir_snapshot_folder_open(folder, &file->name, &reader)) {
        const size_t depth = depth_of(s, reader.history, reader.has_logits);
        if (!s->failed_depth || depth < s->failed_depth)
            add(s, (start){.depth = depth,
                           .is_anchor = reader.is_anchor,
                           .folder = folder,
                           .name = file->name});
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

static int deepest_first(const void *left, const void *right)
{
    const start *a = left, *b = right;
    if (a->depth != b->depth) return a->depth > b->depth ? -1 : 1;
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
    if (count_of(s)) qsort(s->starts.data, count_of(s), sizeof(start), deepest_first);
    return weir_buffer_status(&s->starts, err);
}

weir_status weir_prefixes_depth(weir_prefixes *p, const weir_state *state, weir_history prompt,
                                size_t *depth, weir_error *err)
{
    search s = {.prefixes = p, .prompt = prompt, .needs_logits = true};
    const weir_status st = survey(&s, state, err);
    *depth = s.best_depth;
    weir_buffer_free(&s.starts);
    return st;
}

/* ---- Resuming ---- */

static weir_status restore_state(weir_prefixes *p, const start *from, weir_state *state,
                                 float *logits, weir_error *err)
{
    if (from->entry) from->entry->used_at = WEIR_MAX(from->entry->used_at, p->clock);
    if (logits && from->view.logits) memcpy(logits, from->view.logits, p->kind.logit_bytes);
    const weir_status st = weir_state_share(state, from->view.state, from->depth, err);
    if (!st && from->entry)
        memcpy(state->recurrent.base, from->view.state->recurrent.base, p->kind.recurrent_bytes);
    return st;
}

static bool restore_file(const search *s, const start *from, weir_state *state, float *logits)
{
    const weir_snapshot_kind *kind = &s->prefixes->kind;
    weir_snapshot_reader file;
    weir_error fault;
    float *unwanted = logits ? NULL : malloc(kind->logit_bytes);
    weir_status st = weir_snapshot_open(&file, kind, from->folder->io, from->folder->path,
                                        from->name.text, &fault);
    if (!st && !logits && !unwanted) st = weir_fail_memory(&fault);
    if (!st && depth_of(s, file.history, file.has_logits) < from->depth)
        st = weir_fail(&fault, WEIR_E_NOT_FOUND, "another process has replaced it");
    if (!st) st = weir_snapshot_read(&file, from->depth, state, logits ? logits : unwanted, &fault);
    weir_snapshot_close(&file);
    free(unwanted);
    if (st)
        weir_snapshot_folder_reject(from->folder, &from->name, &fault);
    else
        weir_snapshot_folder_touch(from->folder, &from->name);
    return !st;
}

weir_status weir_prefixes_resume(weir_prefixes *p, weir_state *state, weir_history prompt,
                                 float *logits, weir_error *err)
{
    search s = {.prefixes = p, .prompt = prompt, .needs_logits = logits != NULL};
    weir_status st;
    p->clock++;
    /* Reading a file changes the state and may evict snapshots, so a failure means a new survey. */
    while (!(st = survey(&s, state, err)) && count_of(&s) && starts_of(&s)->folder &&
           !restore_file(&s, starts_of(&s), state, logits))
        s.failed_depth = s.best_depth;
    if (!st && !count_of(&s))
        weir_state_reset(state);
    else if (!st && !starts_of(&s)->folder)
        st = restore_state(p, starts_of(&s), state, logits, err);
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
        names[i] = from->folder ? from->name : weir_snapshot_name_of(&p->kind, from->view.history);
        st = from->folder ? weir_snapshot_folder_copy(&folder, from->folder, &from->name, err)
                          : weir_snapshot_folder_put(&folder, &from->view, err);
    }
    weir_buffer_free(&s.starts);
    if (!st) st = weir_snapshot_folder_keep_only(&folder, names, n, err);
    weir_snapshot_folder_forget(&folder);
    return st;
}
