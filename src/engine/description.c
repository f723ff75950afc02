#include "engine/description.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "blocks/moe.h"
#include "families/family.h"

static weir_status read_blueprint(weir_description *d, weir_error *err)
{
    weir_buffer config = {0}, generation = {0};
    weir_status st = weir_folder_read(d->folder, "config.json", &config, err);
    if (!st) {
        st = weir_folder_read(d->folder, "generation_config.json", &generation, err);
        if (!st || st == WEIR_E_NOT_FOUND)
            st = weir_blueprint_build(&d->blueprint, &config, st ? NULL : &generation,
                                      d->folder->path, err);
    }
    weir_buffer_free(&config);
    weir_buffer_free(&generation);
    return st;
}

static weir_status assume_default_storage(weir_description *d, weir_error *err)
{
    weir_recipe recipe;
    weir_recipe_init(&recipe, 0, 0, NULL);
    for (weir_tensor *t = d->tensors; t < d->tensors + d->n_tensors; t++) {
        t->storage = weir_storage_choose(t->spec, recipe, WEIR_BF16);
        if (!t->storage.n_records || t->storage.n_records > WEIR_MAX_RECORDS - d->n_records)
            return weir_fail(err, WEIR_E_LIMIT,
                             "%s: %s is past the limits of 1 GiB a record and 2^24 records",
                             d->folder->path, t->spec->name);
        d->n_records += t->storage.n_records;
        d->disk_bytes += t->storage.bytes;
    }
    return WEIR_OK;
}

weir_status weir_description_open(weir_description *d, const weir_io *io, const char *path,
                                  weir_log log, weir_error *err)
{
    *d = (weir_description){0};
    weir_status st;
    if ((st = weir_folder_open(io, path, &d->folder, err)) || (st = read_blueprint(d, err)))
        return st;
    d->n_tensors = weir_blueprint_count(&d->blueprint);
    if (!(d->tensors = calloc(d->n_tensors, sizeof *d->tensors))) return weir_fail_memory(err);
    for (size_t t = 0; t < d->n_tensors; t++)
        d->tensors[t].spec = weir_blueprint_tensor(&d->blueprint, t);
    if (!d->folder->is_container) return assume_default_storage(d, err);

    if ((st = weir_store_open(d->folder, d->tensors, d->n_tensors, log, &d->store, err))) return st;
    d->n_records = weir_store_count(d->store);
    for (size_t i = 0; i < weir_manifest_count(&d->folder->manifest); i++) {
        const weir_manifest_file *file = weir_manifest_at(&d->folder->manifest, i);
        if (strcmp(file->name, file->stored_as) == 0) d->disk_bytes += file->bytes;
    }
    return WEIR_OK;
}

weir_status weir_description_adjust(weir_description *d, const weir_options *o, weir_error *err)
{
    if (o->active_experts && o->active_experts < d->blueprint.n_active) {
        weir_notice(&o->log,
                    "using %u of each token's %u experts; this is lossy, and changes the answers",
                    o->active_experts, d->blueprint.n_active);
        weir_limit_active_experts(&d->blueprint, o->active_experts);
    }
    weir_status st = WEIR_OK;
    for (uint32_t i = 0; !st && d->store && i < o->n_mirrors; i++)
        st = weir_store_add_mirror(d->store, o->mirrors[i], err);
    return st;
}

void weir_description_close(weir_description *d)
{
    weir_store_close(d->store);
    free(d->tensors);
    weir_blueprint_free(&d->blueprint);
    weir_folder_close(d->folder);
    *d = (weir_description){0};
}

weir_info weir_description_info(const weir_description *d)
{
    const weir_blueprint *bp = &d->blueprint;
    const weir_manifest *manifest = &d->folder->manifest;
    weir_info info = {.format_version = manifest->version,
                      .n_layers = bp->n_layers,
                      .n_experts = bp->n_experts,
                      .n_active_experts = bp->n_active,
                      .width = bp->width,
                      .vocab_size = bp->vocab_size,
                      .max_positions = bp->max_positions};
    snprintf(info.family, sizeof info.family, "%s", bp->family);
    snprintf(info.source, sizeof info.source, "%s", manifest->source);
    snprintf(info.revision, sizeof info.revision, "%s", manifest->revision);
    for (const weir_tensor *t = d->tensors; t < d->tensors + d->n_tensors; t++) {
        const uint64_t n = weir_spec_weights(t->spec);
        const char *format = weir_format_name(t->storage.format);
        info.n_weights += n;
        if (t->spec->role == WEIR_ROLE_EXPERTS) {
            snprintf(info.expert_format, sizeof info.expert_format, "%s", format);
            info.n_expert_weights += n;
            info.n_active_weights += n / t->spec->n_groups * bp->n_active;
            info.expert_bytes += t->storage.bytes;
            continue;
        }
        if (t->spec->role == WEIR_ROLE_TRUNK)
            snprintf(info.trunk_format, sizeof info.trunk_format, "%s", format);
        if (t->spec->role != WEIR_ROLE_EMBEDDING) info.n_active_weights += n;
        info.trunk_bytes += t->storage.bytes;
    }
    return info;
}
