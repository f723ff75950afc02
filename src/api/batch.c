/* The public functions that put many contexts in one step. */
#include "api/sized.h"
#include "generate/feed.h"

static weir_status check_entry(const weir_batch_entry *entries, size_t nth, weir_error *err)
{
    const weir_batch_entry *entry = &entries[nth];
    if (!entry->context || entry->context->model != entries[0].context->model)
        return weir_fail(err, WEIR_E_ARGUMENT,
                         "the context of entry %zu is NULL, or belongs to another model", nth);
    for (size_t i = 0; i < nth; i++)
        if (entries[i].context == entry->context)
            return weir_fail(err, WEIR_E_ARGUMENT, "entries %zu and %zu have the same context", i,
                             nth);
    return WEIR_OK;
}

weir_status weir_feed_batch(const weir_batch_entry *entries, size_t n_entries,
                            const weir_progress *progress, weir_error *err)
{
    if (n_entries > WEIR_MAX_ENTRIES)
        return weir_fail(err, WEIR_E_LIMIT, "a batch has at most %d entries; split it",
                         WEIR_MAX_ENTRIES);
    if (!n_entries) return WEIR_OK;
    weir_batch_entry ours[WEIR_MAX_ENTRIES];
    for (size_t i = 0; i < n_entries; i++) {
        const char *theirs = (const char *)entries + i * entries->size;
        weir_status st = weir_sized_read(&ours[i], sizeof *ours, theirs, "weir_batch_entry", err);
        if (st || (st = check_entry(ours, i, err))) return st;
    }
    weir_scheduler *scheduler = &ours->context->model->scheduler;
    weir_scheduler_join(scheduler);
    const weir_status st =
        weir_contexts_feed(ours, n_entries, progress ? *progress : (weir_progress){0}, err);
    weir_scheduler_leave(scheduler);
    return st;
}

void weir_model_pack_steps(weir_model *model) { model->scheduler.packs = true; }
