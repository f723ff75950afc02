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
    weir_snapshot_name name; /* of its state file; empty if extents are all that it has */
    bool has_logits;
} start;

typedef struct {
    weir_prefixes *prefixes;
    weir_history prompt;
    bool needs_logits;
    uint32_t most_rows; /* of a suspended step */
    bool wants_all;     /* otherwise files that cannot be the deepest stay closed */
    bool trusts_lists;  /* of the folders' files, and does not refresh them */
    size_t failed_rank; /* files of this rank have been tried; 0: none */
    size_t best_depth;
    weir_buffer starts; /* best first, once complete */
} search;

static start *starts_of(const search *s) { return (void *)s->starts.data; }
static size_t count_of(const search *s) { return s->starts.length / sizeof(start); }

/* 0 if it is of no use. A suspended step that holds no work still says how large to make the next.
 */
static size_t rank_of(const start *found) { return 2 * found->depth + (found->n_rows > 0); }

/* What a snapshot gives the prompt, if its history has `common` of its `end` positions in common
 * with that. `step` may be NULL. */
static start assess(const search *s, size_t common, size_t end, bool has_logits,
                    const weir_suspension_shape *step)
{
    const weir_snapshot_kind *kind = &s->prefixes->kind;
    if (step && step->n_rows) {
        const size_t length = end - step->n_rows, n_shared = weir_saturating_sub(common, length);
        const uint32_t n_rows =
            weir_suspension_cut(step, kind->blueprint, WEIR_MIN(n_shared, s->most_rows));
        /* Resuming uses the step up, so a prompt that has little of it leaves it for its own retry.
         */
        if (!n_rows || 2 * n_shared < step->n_rows) return (start){0};
        return (start){.length = length,
                       .n_rows = n_rows,
                       .depth = length + weir_rows_done(kind->blueprint, n_rows, step->n_blocks)};
    }
    if (common && common == s->prompt.length && s->needs_logits && !(has_logits && common == end))
        common--;
    if (!kind->serves_prefixes && common < end) return (start){0};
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
    start found = assess(s, weir_history_common(s->prompt, view.history), view.history.length,
                         view.logits, view.suspension ? &view.suspension->shape : NULL);
    if (found.length < view.history.length) view.logits = NULL;
    view.history = weir_history_first(view.history, found.length);
    found.is_anchor = view.is_anchor;
    found.view = view;
    found.entry = entry;
    add(s, found);
}

static void add_files(search *s, weir_snapshot_folder *folder, start found)
{
    found.folder = folder;
    if (!s->failed_rank || rank_of(&found) < s->failed_rank) add(s, found);
}

static void add_state_file(search *s, weir_snapshot_folder *folder, const weir_chain *chain,
                           const weir_keyed_file *file)
{
    if (!s->wants_all && file->role == WEIR_STATE && file->length <= s->best_depth) return;
    weir_snapshot_reader r;
    if (weir_snapshot_folder_open(folder, &file->name, &r) && weir_chain_serves(chain, &r)) {
        start found =
            assess(s, weir_snapshot_common(&r, s->prompt), r.end, r.has_logits, &r.suspended);
        found.is_anchor = r.is_anchor;
        found.has_logits = r.has_logits;
        found.name = file->name;
        if (found.length == r.first) add_files(s, folder, found);
    }
    weir_snapshot_close(&r);
}

static void add_folder(search *s, weir_snapshot_folder *folder)
{
    weir_error fault;
    if (!s->trusts_lists && weir_snapshot_folder_refresh(folder, &fault))
        weir_notice(&folder->log, "ignoring saved snapshots: %s", fault.message);
    weir_chain chain = weir_chain_follow(folder, s->prompt, false);
    if (s->prefixes->kind.serves_prefixes)
        add_files(s, folder, assess(s, chain.length, chain.length, false, NULL));
    const weir_keyed_file *states = (const void *)chain.states.data;
    for (size_t i = chain.states.length / sizeof *states; i--;)
        add_state_file(s, folder, &chain, &states[i]);
    weir_chain_free(&chain);
}

static int best_first(const void *left, const void *right)
{
    const start *a = left, *b = right;
    if (rank_of(a) != rank_of(b)) return rank_of(a) > rank_of(b) ? -1 : 1;
    /* Of two steps that hold no work, the smaller was tried later. */
    if (a->n_rows != b->n_rows) return a->n_rows < b->n_rows ? -1 : 1;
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
                                bool trusts_lists, size_t *depth, weir_error *err)
{
    search s = {.prefixes = p,
                .prompt = prompt,
                .needs_logits = true,
                .trusts_lists = trusts_lists,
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
        weir_prefixes_settle(p, entry);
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

static bool restore_files(const search *s, const start *from, weir_state *state, float *logits,
                          weir_suspension *suspension, weir_scheduler *to_unlock)
{
    const weir_restoration what = {.history = s->prompt,
                                   .length = from->length,
                                   .state_name = *from->name.text ? &from->name : NULL,
                                   .n_rows = from->n_rows,
                                   .needs_logits = from->has_logits,
                                   .logits = logits,
                                   .suspension = suspension,
                                   .scheduler = to_unlock};
    return weir_chain_restore(from->folder, &what, state);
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
           !restore_files(&s, starts_of(&s), state, logits, suspension, &p->model->scheduler))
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

/* Files may hold other histories too, so they are not copied, but read and written again. Without
 * the memory for that, the snapshot is left out. */
static weir_status export_files(const search *s, const start *from, weir_snapshot_folder *to,
                                weir_buffer *names, weir_error *err)
{
    weir_prefixes *p = s->prefixes;
    weir_chain there = weir_chain_follow(to, s->prompt, true);
    const bool is_there = strcmp(from->folder->path, to->path) == 0 && there.length >= from->length;
    weir_chain_list(&there, names);
    weir_chain_free(&there);
    if (is_there) return WEIR_OK;
    weir_model *m = p->model;
    weir_state state;
    weir_arena logits = {0};
    weir_status st = WEIR_OK;
    if (!weir_state_init(&state, &m->ledger, p->kind.blueprint, p->kind.ops, NULL) &&
        !(from->has_logits && weir_ledger_map(&m->ledger, p->kind.logit_bytes, &logits, NULL)) &&
        restore_files(s, from, &state, (void *)logits.base, &(weir_suspension){0}, NULL)) {
        const weir_snapshot_view view = {&state, weir_state_history(&state), (void *)logits.base,
                                         from->is_anchor, NULL};
        st = weir_chain_put(to, &view, &s->prompt, names, err);
    }
    weir_ledger_unmap(&m->ledger, &logits);
    weir_state_free(&state);
    return st;
}

weir_status weir_prefixes_export(weir_prefixes *p, const weir_state *state, weir_history prompt,
                                 const char *path, weir_error *err)
{
    weir_snapshot_folder folder = {
        .path = path, .io = p->own.io, .kind = &p->kind, .log = p->own.log};
    search s = {.prefixes = p, .prompt = prompt, .wants_all = true};
    weir_buffer names = {0};
    weir_status st = survey(&s, state, err);
    if (!st) st = weir_snapshot_folder_refresh(&folder, err);
    const size_t n = st ? 0 : choose_exports(&s);
    /* Reading files may evict entries, so those go first. */
    for (size_t i = n; !st && i--;)
        if (!starts_of(&s)[i].folder)
            st = weir_chain_put(&folder, &starts_of(&s)[i].view, &prompt, &names, err);
    for (size_t i = n; !st && i--;) {
        const start *from = &starts_of(&s)[i];
        if (from->folder) st = export_files(&s, from, &folder, &names, err);
        const weir_snapshot_name name =
            weir_snapshot_state_name(&p->kind, weir_history_first(prompt, from->length));
        weir_buffer_append(&names, &name, sizeof name);
    }
    if (!st) st = weir_buffer_status(&names, err);
    if (!st) st = weir_snapshot_folder_keep_only(&folder, &names, err);
    weir_buffer_free(&names);
    weir_buffer_free(&s.starts);
    weir_snapshot_folder_forget(&folder);
    return st;
}
