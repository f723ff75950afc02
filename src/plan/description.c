#include "plan/description.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "blocks/moe.h"
#include "families/reading.h"
#include "gpu/gpu.h"
#include "source/container/manifest.h"

/* The format in which a bare config's publisher has a tensor, going by its quantization_config. */
static weir_format guess_published(const weir_json *config, const weir_tensor_spec *spec)
{
    const weir_json *scheme = weir_json_get(config, "quantization_config");
    if (!scheme)
        scheme = weir_json_get(weir_json_get(config, "text_config"), "quantization_config");
    const weir_json *method = weir_json_get(scheme, "quant_method");
    const bool experts = spec->role == WEIR_ROLE_EXPERTS;
    if (weir_json_equals(method, "fp8") && spec->role == WEIR_ROLE_TABLE) return WEIR_FP8;
    const bool fp4 = experts && (weir_json_equals(weir_json_get(scheme, "expert_dtype"), "fp4") ||
                                 weir_json_equals(weir_json_get(config, "expert_dtype"), "fp4"));
    if (weir_json_equals(method, "fp8") && !fp4 && (experts || spec->role == WEIR_ROLE_TRUNK)) {
        const weir_json *block = weir_json_get(scheme, "weight_block_size");
        uint64_t side = 0;
        if (weir_json_is(block, WEIR_JSON_ARRAY) && block->length)
            weir_json_uint(block->items, &side);
        return side == weir_fp8_side(WEIR_FP8_32) ? WEIR_FP8_32 : WEIR_FP8;
    }
    if (!experts || (spec->rows | spec->cols) % WEIR_BLOCK_COLS) return WEIR_BF16;
    if (weir_json_equals(weir_json_get(scheme, "format"), "pack-quantized")) return WEIR_INT4;
    return fp4 || weir_json_equals(method, "compressed-tensors") ||
                   weir_json_equals(method, "mxfp4")
               ? WEIR_MXFP4
               : WEIR_BF16;
}

static weir_status assume_tensor(weir_description *d, weir_tensor *t, weir_recipe recipe,
                                 const weir_json *config, weir_error *err)
{
    weir_inspection found = {.lossless = guess_published(config, t->spec)};
    const weir_status st =
        d->folder->no_weights.status
            ? WEIR_OK
            : weir_catalogue_inspect(&d->folder->catalogue, t->spec, &found, NULL, err);
    if (st) return st;
    /* Linked experts are read as exact ones are, and take no room of their own. */
    const bool linked = recipe.experts == WEIR_PRECISION_LINK && weir_spec_is_linkable(t->spec);
    if (linked) recipe.experts = WEIR_PRECISION_EXACT;
    t->storage = weir_storage_choose(t->spec, recipe, found.lossless);
    if (!t->storage.n_records || t->storage.n_records > WEIR_MAX_RECORDS - d->n_records)
        return weir_fail(err, WEIR_E_LIMIT,
                         "%s: %s is past the limits of 1 GiB a record and 2^24 records",
                         d->folder->path, t->spec->name);
    d->n_records += t->storage.n_records;
    d->disk_bytes += linked || weir_is_borrowed(&d->blueprint, t->spec) ? 0 : t->storage.bytes;
    return WEIR_OK;
}

static weir_status assume_conversion(weir_description *d, weir_recipe recipe,
                                     const weir_buffer *config, weir_error *err)
{
    weir_json_document *document;
    weir_status st = weir_json_parse_file(config->data, config->length, &document, err);
    for (weir_tensor *t = d->tensors; !st && t < d->tensors + d->n_tensors; t++)
        st = assume_tensor(d, t, recipe, weir_json_root(document), err);
    weir_json_free(document);
    return st;
}

static weir_status identify(weir_description *d, const weir_buffer *config, weir_error *err)
{
    weir_hasher hasher = weir_hash_start();
    weir_hash_add(&hasher, config->data, config->length);
    const weir_status st = d->folder->methods->identify(d->folder, &hasher, err);
    for (const weir_tensor *t = d->tensors; t < d->tensors + d->n_tensors; t++)
        weir_hash_add(&hasher, &t->storage.format, sizeof t->storage.format);
    d->identity = weir_hash_digest(&hasher);
    return st;
}

static void count_bytes(weir_description *d)
{
    const weir_folder *folder = d->folder;
    d->disk_bytes =
        weir_shard_bytes(&folder->own_files) + weir_shard_bytes(&folder->catalogue.shards);
    d->held_bytes = weir_catalogue_footprint(&folder->catalogue) + folder->held_bytes;
    d->parsing_bytes = folder->catalogue.parsing_bytes;
}

static weir_status open_store(weir_description *d, weir_precision trunk, weir_log log,
                              const weir_buffer *config, weir_error *err)
{
    const weir_status st =
        weir_store_open(d->folder, d->tensors, d->n_tensors, trunk, log, &d->store, err);
    if (st) return st;
    d->n_records = weir_store_count(d->store);
    for (const weir_tensor *t = d->tensors; t < d->tensors + d->n_tensors; t++)
        d->quantises |= t->spec->role == WEIR_ROLE_TRUNK && t->storage.kind == WEIR_RECORD_MADE &&
                        weir_format_is_tiled(t->storage.format);
    if (d->blueprint.is_draft_head) return WEIR_OK; /* the rest is the folder's */
    count_bytes(d);
    return identify(d, config, err);
}

/* Completes a description that has its folder and its blueprint. */
static weir_status describe(weir_description *d, const weir_options *o, weir_buffer *config,
                            weir_error *err)
{
    weir_folder *folder = d->folder;
    weir_recipe recipe;
    weir_status st;
    if ((st = weir_recipe_init(&recipe, o->experts, o->trunk, err)) ||
        (st = weir_folder_read(folder, "config.json", config, err)))
        return st;
    d->n_tensors = weir_blueprint_count(&d->blueprint);
    if (!(d->tensors = calloc(d->n_tensors, sizeof *d->tensors))) return weir_fail_memory(err);
    for (size_t t = 0; t < d->n_tensors; t++)
        d->tensors[t].spec = weir_blueprint_tensor(&d->blueprint, t);
    if (folder->no_weights.status || (o->experts && !folder->methods->not_convertible))
        return assume_conversion(d, recipe, config, err);
    if (folder->methods->is_quantised || !o->trunk)
        recipe.trunk = o->exact ? WEIR_PRECISION_EXACT : WEIR_PRECISION_4;
    return open_store(d, recipe.trunk, o->log, config, err);
}

weir_status weir_description_adopt(weir_description *d, weir_folder *folder,
                                   const weir_options *options, weir_error *err)
{
    *d = (weir_description){.folder = folder};
    weir_buffer config = {0};
    bool has_own_head;
    weir_status st = weir_blueprint_open(&d->blueprint, folder, &has_own_head, err);
    if (!st && has_own_head) st = weir_blueprint_untie(&d->blueprint);
    if (!st) st = describe(d, options, &config, err);
    weir_buffer_free(&config);
    if (st) weir_folder_reword(folder, err);
    return st;
}

weir_status weir_description_open_head(weir_description *head, const weir_description *model,
                                       const weir_options *options, weir_error *err)
{
    *head = (weir_description){.is_guest = true};
    weir_buffer config = {0};
    weir_status st =
        weir_blueprint_open_draft_head(&head->blueprint, &model->blueprint, model->folder, err);
    if (st || !head->blueprint.blocks) return st;
    head->folder = model->folder;
    st = describe(head, options, &config, err);
    weir_buffer_free(&config);
    return st;
}

weir_status weir_description_open_for(weir_description *d, const weir_io *io, const char *path,
                                      const weir_options *options, weir_error *err)
{
    *d = (weir_description){0};
    weir_folder *folder;
    const weir_status st = weir_folder_open(io, path, &folder, err);
    return st ? st : weir_description_adopt(d, folder, options, err);
}

weir_status weir_description_open(weir_description *d, const weir_io *io, const char *path,
                                  weir_log log, weir_error *err)
{
    return weir_description_open_for(d, io, path, &(weir_options){.exact = 1, .log = log}, err);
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
    weir_gpu_close(d->gpu);
    weir_store_close(d->store);
    free(d->tensors);
    if (!d->blueprint.is_draft_head) weir_folder_close(d->folder);
    weir_blueprint_free(&d->blueprint);
    *d = (weir_description){0};
}

weir_info weir_description_info(const weir_description *d)
{
    const weir_blueprint *bp = &d->blueprint;
    const weir_folder *folder = d->folder;
    weir_info info = {.format_version = folder->format_version,
                      .kind = folder->kind,
                      .share_rank = folder->share.rank,
                      .n_shares = folder->share.n_ranks,
                      .n_layers = bp->n_layers,
                      .n_experts = bp->n_experts,
                      .n_active_experts = bp->n_active,
                      .width = bp->width,
                      .vocab_size = bp->vocab_size,
                      .max_positions = bp->max_positions};
    snprintf(info.family, sizeof info.family, "%s", bp->family);
    if (d->store)
        snprintf(info.source, sizeof info.source, "%s",
                 folder->origin ? folder->origin : folder->path);
    if (folder->revision) snprintf(info.revision, sizeof info.revision, "%s", folder->revision);
    const weir_manifest *manifest = weir_manifest_of(folder);
    if (manifest) {
        memcpy(info.calibration, manifest->calibration.text, sizeof info.calibration);
        info.calibration_tokens = manifest->calibration.n_tokens;
        info.calibration_checksum = manifest->calibration.checksum;
    }
    uint64_t most_in_trunk = 0; /* WASTE leaves small matrices as float32 */
    for (const weir_tensor *t = d->tensors; t < d->tensors + d->n_tensors; t++) {
        const uint64_t n = weir_spec_weights(t->spec);
        const char *format = weir_format_name(t->storage.format);
        info.n_weights += n;
        if (t->spec->role == WEIR_ROLE_TABLE) {
            info.table_bytes += t->storage.bytes;
            continue;
        }
        if (t->spec->role == WEIR_ROLE_EXPERTS) {
            snprintf(info.expert_format, sizeof info.expert_format, "%s", format);
            info.n_expert_weights += n;
            info.n_active_weights += n / t->spec->n_groups * bp->n_active;
            info.expert_bytes += t->storage.bytes;
            continue;
        }
        if (t->spec->role == WEIR_ROLE_TRUNK && t->storage.n_records && n > most_in_trunk) {
            snprintf(info.trunk_format, sizeof info.trunk_format, "%s", format);
            most_in_trunk = n;
        }
        if (t->spec->role != WEIR_ROLE_EMBEDDING) info.n_active_weights += n;
        info.trunk_bytes += t->storage.bytes;
    }
    return info;
}
