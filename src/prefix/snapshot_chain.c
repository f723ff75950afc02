#include "prefix/snapshot_chain.h"

#include <stdlib.h>

#include "base/numbers.h"

static const weir_link *links_of(const weir_chain *chain)
{
    return (const void *)chain->links.data;
}

/* Those that hold a position before `length`, and that no earlier one has. */
static size_t count_links(const weir_chain *chain, size_t length)
{
    size_t n = 0;
    while (n < chain->links.length / sizeof(weir_link) &&
           (n ? links_of(chain)[n - 1].common : 0) < length)
        n++;
    return n;
}

static void try_extent(weir_chain *chain, weir_snapshot_folder *folder,
                       const weir_snapshot_name *name, weir_history history, bool is_private)
{
    weir_snapshot_reader r;
    if (weir_snapshot_folder_open(folder, name, &r)) {
        const weir_link link = {*name, r.first, r.end, weir_snapshot_common(&r, history)};
        if (link.common > chain->length && (link.common == link.end || !is_private)) {
            weir_buffer_append(&chain->links, &link, sizeof link);
            if (!chain->links.failed) chain->length = link.common;
        }
    }
    weir_snapshot_close(&r);
}

weir_chain weir_chain_follow(weir_snapshot_folder *folder, weir_history history, bool is_private)
{
    weir_chain chain = {0};
    weir_buffer roles = weir_snapshot_folder_roles(folder, history.length);
    weir_digester digester = weir_digester_of(history);
    for (size_t length = 1; length < roles.length; length++) {
        /* Only a suspended step's key goes further past the chain than an extent's. */
        const int found =
            roles.data[length] & (length - 1 > chain.length ? 1 << WEIR_SUSPENDED : ~0);
        if (!found) continue;
        const weir_digest key = weir_digest_first(&digester, length);
        for (weir_keyed_file f = {.length = length}; f.role < WEIR_N_FILE_ROLES; f.role++) {
            if (!(found & 1 << f.role)) continue;
            f.name = weir_snapshot_name_of(&folder->kind->identity, &key, length, f.role);
            if (!weir_snapshot_folder_lists(folder, &f.name)) continue;
            if (f.role == WEIR_EXTENT)
                try_extent(&chain, folder, &f.name, history, is_private);
            else
                weir_buffer_append(&chain.states, &f, sizeof f);
        }
    }
    weir_buffer_free(&roles);
    return chain;
}

void weir_chain_free(weir_chain *chain)
{
    weir_buffer_free(&chain->links);
    weir_buffer_free(&chain->states);
}

/* An extent has only those of a window's entries that its own end still sees. */
static bool has_windows(const weir_chain *chain, size_t length)
{
    for (size_t i = count_links(chain, length); i--;)
        if (links_of(chain)[i].end > length) return false;
    return true;
}

bool weir_chain_serves(const weir_chain *chain, const weir_snapshot_reader *file)
{
    return file->first <= chain->length && (file->has_windows || has_windows(chain, file->first));
}

/* An extent is of no use without those before it, so they are touched after it. */
static void touch(const weir_snapshot_folder *folder, const weir_chain *chain, size_t length)
{
    for (size_t i = count_links(chain, length); i--;)
        weir_snapshot_folder_touch(folder, &links_of(chain)[i].name);
}

void weir_chain_list(const weir_chain *chain, weir_buffer *names)
{
    for (size_t i = count_links(chain, SIZE_MAX); i--;)
        weir_buffer_append(names, &links_of(chain)[i].name, sizeof(weir_snapshot_name));
}

/* ---- Writing ---- */

/* A suspended step is of no use once a later attempt has passed it. */
static void remove_passed_steps(weir_snapshot_folder *folder, const weir_chain *chain,
                                weir_history history, const weir_snapshot_name *newest)
{
    for (size_t at = 0; at < chain->states.length; at += sizeof(weir_keyed_file)) {
        const weir_keyed_file *file = (const void *)(chain->states.data + at);
        if (file->role != WEIR_SUSPENDED || strcmp(file->name.text, newest->text) == 0) continue;
        weir_snapshot_reader r;
        const bool is_passed = weir_snapshot_folder_open(folder, &file->name, &r) &&
                               weir_snapshot_common(&r, history) == r.end;
        weir_snapshot_close(&r);
        if (is_passed) weir_snapshot_folder_remove(folder, &file->name);
    }
}

weir_status weir_chain_put(weir_snapshot_folder *folder, const weir_snapshot_view *view,
                           const weir_history *private_history, weir_buffer *needed,
                           weir_error *err)
{
    const weir_snapshot_kind *kind = folder->kind;
    const size_t length = view->suspension ? view->state->length : view->history.length;
    weir_chain chain = weir_chain_follow(folder, private_history ? *private_history : view->history,
                                         private_history);
    const bool goes_further = !has_windows(&chain, length);
    weir_snapshot_part parts[2];
    size_t n = 0;
    if (chain.length < length)
        parts[n++] = (weir_snapshot_part){view, WEIR_EXTENT, chain.length, length, false};
    /* Logits alone save one position, which is not worth a file in the middle of an extent. */
    const bool ends_inside = goes_further && chain.length >= length;
    if (!kind->serves_prefixes || view->suspension || (view->logits && !ends_inside))
        parts[n++] = (weir_snapshot_part){view, view->suspension ? WEIR_SUSPENDED : WEIR_STATE,
                                          length, view->history.length, goes_further};
    weir_snapshot_name names[2] = {0};
    weir_status st = WEIR_OK;
    weir_chain_list(&chain, needed);
    for (size_t i = 0; !st && i < n; i++) {
        names[i] = weir_snapshot_part_name(kind, &parts[i]);
        /* A state file that outlived its extents has not been checked since. */
        if (i && parts[i].role == WEIR_STATE) weir_snapshot_folder_remove(folder, &names[i]);
        st = weir_snapshot_folder_put(folder, &names[i], &parts[i], needed, err);
        weir_buffer_append(needed, &names[i], sizeof names[i]);
    }
    for (size_t i = n; !st && i--;) weir_snapshot_folder_touch(folder, &names[i]);
    touch(folder, &chain, length);
    if (!st) remove_passed_steps(folder, &chain, view->history, &names[n == 2]);
    weir_chain_free(&chain);
    return st;
}

/* ---- Reading ---- */

static weir_status replaced(weir_error *err)
{
    return weir_fail(err, WEIR_E_NOT_FOUND, "another process has replaced it");
}

/* Gives the state all its pages, and the step its memory. */
static weir_status prepare(const weir_restoration *what, const weir_snapshot_reader *file,
                           const weir_blueprint *bp, weir_state *state, weir_error *err)
{
    const uint32_t n_ahead = file->suspended.n_rows;
    const uint64_t step_bytes = weir_suspension_bytes(&file->suspended, bp);
    *what->suspension = (weir_suspension){.shape = file->suspended};
    weir_status st =
        weir_state_tag_images(state, weir_history_first(what->history, what->length), 0, err);
    state->length = what->length;
    if (!st) st = weir_state_reserve(state, n_ahead, n_ahead, err);
    if (!st && step_bytes)
        st = weir_ledger_map(state->ledger, step_bytes, &what->suspension->memory, err);
    if (st) return st;
    memcpy(weir_state_ids(state), what->history.ids, what->length * sizeof(int32_t));
    if (n_ahead) memcpy(weir_state_ids(state) + what->length, file->ids.data, file->ids.length);
    return WEIR_OK;
}

static weir_status read_link(const weir_snapshot_folder *folder, const weir_link *link,
                             const weir_restoration *what, weir_state *state, weir_error *err)
{
    weir_snapshot_reader r;
    weir_status st =
        weir_snapshot_open(&r, folder->kind, folder->io, folder->path, &link->name, err);
    if (!st && (r.end != link->end || weir_snapshot_common(&r, what->history) != link->common))
        st = replaced(err);
    if (!st) st = weir_snapshot_read_entries(&r, state, WEIR_MIN(link->common, what->length), err);
    weir_snapshot_close(&r);
    return st;
}

bool weir_chain_restore(weir_snapshot_folder *folder, const weir_restoration *what,
                        weir_state *state)
{
    weir_chain chain = weir_chain_follow(folder, what->history, false);
    /* Without the lock, another thread may change the folder. */
    const weir_snapshot_folder place = {
        .path = strdup(folder->path), .io = folder->io, .kind = folder->kind};
    const weir_snapshot_name *last = what->state_name;
    weir_snapshot_reader file = {0};
    weir_error fault;
    weir_status st = place.path ? WEIR_OK : weir_fail_memory(&fault);
    weir_state_reset(state);
    *what->suspension = (weir_suspension){0};
    if (!st && last) st = weir_snapshot_open(&file, place.kind, place.io, place.path, last, &fault);
    if (!st &&
        (chain.length < what->length ||
         (last && (file.first != what->length || !weir_chain_serves(&chain, &file) ||
                   weir_snapshot_common(&file, what->history) < what->length + what->n_rows ||
                   weir_suspension_cut(&file.suspended, place.kind->blueprint, what->n_rows) !=
                       what->n_rows ||
                   (what->needs_logits && !file.has_logits)))))
        st = replaced(&fault);
    if (!st) st = prepare(what, &file, place.kind->blueprint, state, &fault);

    if (what->scheduler) weir_unlock(what->scheduler);
    const size_t n_links = st ? 0 : count_links(&chain, what->length);
    size_t n_read = 0;
    while (!st && n_read < n_links) {
        last = &links_of(&chain)[n_read].name;
        st = read_link(&place, &links_of(&chain)[n_read++], what, state, &fault);
    }
    if (!st && (last = what->state_name)) {
        st = weir_snapshot_read_state(&file, state, what->logits, what->suspension, &fault);
        if (!st) st = weir_snapshot_read_entries(&file, state, file.end, &fault);
        if (!st) weir_snapshot_folder_touch(&place, last);
    }
    if (!st) touch(&place, &chain, what->length);
    if (what->scheduler) weir_lock(what->scheduler);

    if (st) {
        weir_suspension_free(what->suspension, state->ledger);
        weir_state_reset(state);
        weir_snapshot_folder_reject(folder, last, &fault);
    }
    /* What follows a damaged extent is computed again, and may be damaged too. */
    if (st == WEIR_E_CORRUPT && folder->path) {
        while (n_read < n_links)
            weir_snapshot_folder_remove(folder, &links_of(&chain)[n_read++].name);
        if (what->state_name) weir_snapshot_folder_remove(folder, what->state_name);
    }
    weir_snapshot_close(&file);
    weir_chain_free(&chain);
    free((void *)place.path);
    return !st;
}
