#include "source/checkpoint/checkpoint.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "os/file.h"
#include "source/checkpoint/safetensors.h"
#include "source/placement.h"
#include "source/verify.h"

#define INDEX_NAME "model.safetensors.index.json"
#define SINGLE_SHARD_NAME "model.safetensors"

/* Memory for each byte of JSON while it is parsed: an index is long strings, a header numbers. */
enum { INDEX_GROWTH = 4, HEADER_GROWTH = 10 };

static weir_status list_shard(const weir_source *source, weir_buffer *shards, const char *name,
                              weir_error *err)
{
    for (size_t i = weir_shard_count(shards); i-- > 0;)
        if (strcmp(weir_shard_at(shards, i)->name, name) == 0) return WEIR_OK;
    weir_shard shard;
    if (!weir_shard_init(&shard, name))
        return weir_fail(
            err, WEIR_E_CORRUPT, "%s: " INDEX_NAME " names %.300s, which is %s", source->name, name,
            weir_path_is_inside(name) ? "past the limit of 127 bytes" : "outside the folder");
    if (weir_shard_count(shards) == WEIR_MAX_SHARDS)
        return weir_fail(err, WEIR_E_LIMIT, "%s has more than %d shards", source->name,
                         WEIR_MAX_SHARDS);
    weir_buffer_append(shards, &shard, sizeof shard);
    return weir_buffer_status(shards, err);
}

static weir_status list_indexed(const weir_source *source, weir_buffer *shards,
                                const weir_buffer *text, weir_error *err)
{
    weir_json_document *index;
    if (text->length > 8 && memcmp(text->data, "version ", 8) == 0)
        return weir_fail(err, WEIR_E_CORRUPT,
                         "%s: " INDEX_NAME " is a Git LFS pointer; run git lfs pull", source->name);
    weir_status st = weir_json_parse_file(text->data, text->length, &index, err);
    if (st) {
        weir_error_prefix(err, "%s: " INDEX_NAME, source->name);
        return st;
    }
    const weir_json *map = weir_json_get(weir_json_root(index), "weight_map");
    bool valid = weir_json_is(map, WEIR_JSON_OBJECT) && map->length;
    for (uint32_t i = 0; !st && valid && i < map->length; i++)
        if ((valid = weir_json_string(&map->items[i])))
            st = list_shard(source, shards, map->items[i].text, err);
    weir_json_free(index);
    return valid ? st
                 : weir_fail(err, WEIR_E_CORRUPT,
                             "%s: " INDEX_NAME " has no valid weight_map; download it again",
                             source->name);
}

static int compare_shards(const void *a, const void *b)
{
    return strcmp(((const weir_shard *)a)->name, ((const weir_shard *)b)->name);
}

static bool lists_single_shard(const weir_buffer *shards)
{
    for (size_t i = 0; i < weir_shard_count(shards); i++)
        if (strcmp(weir_shard_at(shards, i)->name, SINGLE_SHARD_NAME) == 0) return true;
    return false;
}

weir_status weir_checkpoint_list(const weir_source *source, weir_catalogue *c, weir_error *err)
{
    weir_buffer index = {0};
    bool has_single;
    c->location = source->name;
    weir_status st = weir_source_has(source, SINGLE_SHARD_NAME, &has_single, err);
    if (st) return st;
    if (!(st = weir_source_load(source, INDEX_NAME, &index, err)))
        st = list_indexed(source, &c->shards, &index, err);
    c->parsing_bytes = INDEX_GROWTH * index.length;
    weir_buffer_free(&index);
    /* Saving one file over shards leaves their index behind, and transformers loads that file. */
    const bool is_stale =
        st ? st == WEIR_E_NOT_FOUND || st == WEIR_E_CORRUPT : !lists_single_shard(&c->shards);
    if (has_single && is_stale) {
        weir_buffer_truncate(&c->shards, 0);
        return list_shard(source, &c->shards, SINGLE_SHARD_NAME, err);
    }
    if (st == WEIR_E_NOT_FOUND)
        return weir_fail(err, st,
                         "%s has neither " SINGLE_SHARD_NAME " nor " INDEX_NAME
                         "; download the safetensors weights",
                         source->name);
    if (!st)
        qsort(c->shards.data, weir_shard_count(&c->shards), sizeof(weir_shard), compare_shards);
    return st;
}

static uint8_t type_of(const char *dtype)
{
    static const struct {
        const char *dtype;
        uint8_t type;
    } types[] = {{"F32", WEIR_F32},
                 {"BF16", WEIR_BF16},
                 {"F16", WEIR_F16},
                 {"F8_E4M3", WEIR_FP8},
                 {"I64", WEIR_TYPE_INTEGERS},
                 {"U8", WEIR_TYPE_BYTES},
                 {"I32", WEIR_TYPE_WORDS},
                 {"I8", WEIR_TYPE_SIGNED_BYTES},
                 {"F8_E8M0", WEIR_TYPE_EXPONENTS}};
    for (size_t i = 0; i < WEIR_COUNT(types); i++)
        if (strcmp(dtype, types[i].dtype) == 0) return types[i].type;
    return WEIR_TYPE_UNKNOWN;
}

static weir_status add_shard(const weir_source *source, weir_catalogue *c, size_t nth,
                             weir_error *err)
{
    weir_shard *s = weir_shard_at(&c->shards, nth);
    weir_safetensors header = {0};
    uint64_t start = 0;
    uint8_t prefix[WEIR_SAFETENSORS_PREFIX], *bytes = NULL;
    weir_status st = source->file_size(source->user, s->name, &s->bytes, err);
    if (st == WEIR_E_NOT_FOUND)
        return weir_fail(err, WEIR_E_NOT_FOUND, "%s: %s is missing; download it", source->name,
                         s->name);
    if (st) return st;
    if (s->bytes < sizeof prefix)
        st = weir_fail(err, WEIR_E_CORRUPT, "cut short; download it again");
    if (!st) st = source->read(source->user, s->name, 0, prefix, sizeof prefix, err);
    if (!st) st = weir_safetensors_data_start(prefix, s->bytes, &start, err);
    if (!st && !(bytes = malloc(start))) st = weir_fail_memory(err);
    if (!st) st = source->read(source->user, s->name, 0, bytes, start, err);
    if (!st) st = weir_safetensors_parse(&header, bytes, start, s->bytes, err);
    if (st) weir_error_prefix(err, "%s: %s", source->name, s->name);
    for (size_t i = 0; i < header.n_tensors; i++) {
        const weir_safetensor *t = &header.tensors[i];
        weir_catalogue_add(c, t->name, t->dtype,
                           (weir_entry){.rows = t->rows,
                                        .cols = t->cols,
                                        .offset = t->offset,
                                        .shard = (uint16_t)nth,
                                        .type = type_of(t->dtype)});
    }
    c->parsing_bytes =
        WEIR_MAX(c->parsing_bytes, weir_catalogue_footprint(c) + HEADER_GROWTH * start);
    weir_safetensors_free(&header);
    free(bytes);
    return st;
}

weir_status weir_checkpoint_read(const weir_source *source, weir_catalogue *c, weir_error *err)
{
    weir_status st = WEIR_OK;
    for (size_t i = 0; !st && i < weir_shard_count(&c->shards); i++)
        st = add_shard(source, c, i, err);
    return st ? st : weir_catalogue_seal(c, err);
}

/* Beside published weights, a manifest.json is somebody else's. */
static weir_status recognise(weir_folder *folder, const weir_buffer *manifest, weir_error *err)
{
    bool has = !manifest;
    weir_status st = has ? WEIR_OK : weir_source_has(folder->source, INDEX_NAME, &has, err);
    if (!st && !has) st = weir_source_has(folder->source, SINGLE_SHARD_NAME, &has, err);
    if (!st && has) folder->methods = &weir_source_checkpoint;
    return st;
}

static weir_status read_small_file(const weir_folder *folder, const char *name,
                                   weir_buffer *contents, weir_error *err)
{
    if (folder->is_file && strcmp(name, "config.json") != 0)
        return weir_fail(err, WEIR_E_NOT_FOUND, "%s has no %s", folder->path, name);
    const weir_status st = weir_file_load(folder->io, folder->path, folder->is_file ? NULL : name,
                                          WEIR_MAX_SMALL_FILE_BYTES, contents, err);
    if (st != WEIR_E_NOT_FOUND || strcmp(name, "config.json") != 0) return st;
    const weir_status refusal = weir_refuse_adapter(folder->source, err); /* those have no config */
    return refusal ? refusal : st;
}

/* A PEFT model that is saved whole has its adapter among the weights. */
static weir_status refuse_unmerged(const weir_catalogue *c, weir_error *err)
{
    for (size_t i = 0; i < weir_catalogue_count(c); i++) {
        const char *name = weir_catalogue_at(c, i)->name;
        if (strstr(name, ".lora_") || strstr(name, ".base_layer.") ||
            strstr(name, ".modules_to_save."))
            return weir_fail(
                err, WEIR_E_UNSUPPORTED,
                "%s has an adapter (%.200s), and weir applies none; " WEIR_MERGE_REMEDY,
                c->location, name);
    }
    return WEIR_OK;
}

static weir_status open_weights(weir_folder *folder, weir_error *err)
{
    weir_catalogue *catalogue = &folder->catalogue;
    if (folder->is_file) {
        weir_error_set(&folder->no_weights, WEIR_E_UNSUPPORTED,
                       "%s is a file and has no weights; give a model's folder, or make one with "
                       "weir convert or weir synth",
                       folder->path);
        return WEIR_OK;
    }
    weir_error cause;
    bool has_any = false;
    weir_status st = weir_refuse_adapter(folder->source, &cause);
    if (!st) st = weir_checkpoint_list(folder->source, catalogue, &cause);
    for (size_t i = 0; !st && !has_any && i < weir_shard_count(&catalogue->shards); i++)
        st = weir_source_has(folder->source, weir_shard_at(&catalogue->shards, i)->name, &has_any,
                             &cause);
    if (!st) st = weir_checkpoint_read(folder->source, catalogue, &cause);
    if (!st) st = refuse_unmerged(catalogue, &cause);
    if (st == WEIR_E_NOT_FOUND && !has_any)
        folder->no_weights = cause;
    else if (st)
        return weir_fail(err, st, "%s", cause.message);
    else
        folder->kind = WEIR_KIND_CHECKPOINT;
    return WEIR_OK;
}

static weir_status identify(weir_folder *folder, weir_hasher *hasher, weir_error *err)
{
    return weir_folder_sample(folder, NULL, hasher, err);
}

static weir_status place(weir_placement *p, weir_error *err)
{
    return weir_place_each(p, weir_place_published, err);
}

static weir_status verify_shard(weir_verifier *v, size_t nth, weir_error *err)
{
    weir_catalogue *c = &v->folder->catalogue;
    weir_status st = add_shard(v->folder->source, c, nth, err);
    if (!st) st = weir_verifier_open(v, weir_shard_at(&c->shards, nth)->name, err);
    return st ? st : weir_verifier_read(v, 0, v->buffered.bytes, NULL, err);
}

static weir_status verify(weir_verifier *v, weir_error *err)
{
    weir_folder *folder = v->folder;
    if (folder->is_file)
        return weir_fail(err, WEIR_E_UNSUPPORTED, "%s is a file; give a model's folder",
                         folder->path);
    weir_error cause;
    const weir_status st = weir_checkpoint_list(folder->source, &folder->catalogue, &cause);
    if (st == WEIR_E_NOT_FOUND) return weir_fail(err, st, "%s", cause.message);
    return st ? weir_verifier_note(v, INDEX_NAME, st, &cause, err)
              : weir_verify_shards(v, "a published checkpoint's files", verify_shard, err);
}

const weir_source_methods weir_source_checkpoint = {
    .recognise = recognise,
    .read = read_small_file,
    .open_weights = open_weights,
    .identify = identify,
    .place = place,
    .fetch = weir_fetch_published,
    .verify = verify,
};
