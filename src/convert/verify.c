/* Reads a whole model of any kind, and names each file that is damaged. */
#include "convert/convert.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "os/file.h"
#include "os/pages.h"
#include "source/gather.h"
#include "source/verify.h"

/* `told`, [shard], marks those that have been named. A checksum cannot tell which of an expert's
 * shards is to blame, so all are. */
static weir_status verify_expert(weir_verifier *v, const weir_description *d, const weir_tensor *t,
                                 uint32_t expert, bool *told, weir_error *err)
{
    const weir_catalogue *catalogue = &d->folder->catalogue;
    weir_error cause;
    const weir_status outcome =
        weir_store_read(d->store, t->first_record + expert, v->room.base, &cause);
    v->done += t->storage.bytes / t->storage.n_records;
    weir_status st = weir_report(&v->options->progress, WEIR_MIN(v->done, v->total), v->total, err);
    uint32_t shards[WEIR_MAX_EXTENTS];
    const size_t n = outcome ? weir_expert_shards(catalogue, t->spec, expert, shards) : 0;
    for (size_t i = 0; !st && i < n; i++) {
        if (told[shards[i]]) continue;
        told[shards[i]] = true;
        char *path = weir_path_join(d->folder->source->name,
                                    weir_shard_at(&catalogue->shards, shards[i])->name);
        st = path ? weir_verifier_note(v, path, outcome, &cause, err) : weir_fail_memory(err);
        free(path);
    }
    return st;
}

static weir_status verify_linked_experts(weir_verifier *v, const weir_description *d,
                                         weir_error *err)
{
    bool told[WEIR_MAX_SHARDS] = {false};
    weir_status st = WEIR_OK;
    for (const weir_tensor *t = d->tensors; !st && t < d->tensors + d->n_tensors; t++) {
        if (t->storage.kind != WEIR_RECORD_IN_PLACE || t->spec->role == WEIR_ROLE_TABLE) continue;
        st = weir_verifier_make_room(v, t->storage.stride, err);
        for (uint32_t e = 0; !st && e < t->storage.n_records; e++)
            st = verify_expert(v, d, t, e, told, err);
    }
    return st;
}

/* What takes knowledge of the model. Where no checksum vouches for the config, the tokenizer and
 * the lists of tensors, they must at least open. */
static weir_status verify_contents(weir_verifier *v, weir_error *err)
{
    weir_description d;
    weir_status st = weir_description_open(&d, v->folder->io, v->folder->path, (weir_log){0}, err);
    if (!st)
        st = d.folder->methods->has_checksums ? verify_linked_experts(v, &d, err)
                                              : weir_vet(&d, &v->options->log, err);
    weir_description_close(&d);
    return st;
}

weir_status weir_verify_model(const weir_io *io, const char *path, const weir_verify_options *o,
                              weir_error *err)
{
    weir_verifier v = {.options = o};
    weir_status st = weir_folder_open(io, path, &v.folder, err);
    if (st == WEIR_E_CORRUPT && o->on_damage) o->on_damage(o->user, WEIR_MANIFEST_NAME);
    if (st) return st;
    st = v.folder->methods->verify(&v, err);
    const bool has_shards = weir_shard_count(&v.folder->catalogue.shards);
    if (!st && !v.n_damaged && has_shards) st = verify_contents(&v, err);
    if (!st) weir_report(&o->progress, v.total, v.total, NULL);
    if (!st && v.n_damaged)
        st = weir_fail(err, v.first, "%s has %zu damaged file%s", v.folder->path, v.n_damaged,
                       v.n_damaged > 1 ? "s" : "");
    weir_arena_unmap(&v.room);
    weir_folder_close(v.folder);
    return st;
}
