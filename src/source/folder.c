#include "source/folder.h"

#include <stdlib.h>

#include "base/crc32c.h"
#include "base/numbers.h"
#include "os/file.h"
#include "source/checkpoint/checkpoint.h"
#include "source/container/link.h"
#include "source/waste/waste.h"

/* Whether the folder has either of two files. */
static weir_status has_either(const weir_folder *folder, const char *one, const char *other,
                              bool *has, weir_error *err)
{
    const weir_status st = weir_source_has(folder->source, one, has, err);
    return st || *has ? st : weir_source_has(folder->source, other, has, err);
}

static weir_status parse_manifest(weir_folder *folder, const weir_buffer *text, weir_error *err)
{
    weir_status st = weir_waste_open(text, &folder->waste, err);
    if (!st && !folder->waste)
        st = weir_manifest_parse(&folder->manifest, text->data, text->length, err);
    if (!st) {
        folder->kind = folder->waste                    ? WEIR_KIND_WASTE
                       : folder->manifest.linked.length ? WEIR_KIND_LINKED
                                                        : WEIR_KIND_CONTAINER;
        return WEIR_OK;
    }
    weir_error_prefix(err, "%s/%s", folder->path, WEIR_MANIFEST_NAME);
    weir_manifest_free(&folder->manifest);
    /* Beside published weights, a file of that name is somebody else's. */
    bool is_checkpoint = false;
    if (st != WEIR_E_MEMORY &&
        has_either(folder, WEIR_INDEX_NAME, WEIR_SINGLE_SHARD_NAME, &is_checkpoint, NULL))
        return st;
    return is_checkpoint ? WEIR_OK : st;
}

static weir_status explain_no_manifest(const weir_folder *folder, weir_error *err)
{
    bool has;
    weir_status st = weir_source_has(folder->source, WEIR_UNFINISHED_NAME, &has, err);
    if (!st && has)
        return weir_fail(err, WEIR_E_CORRUPT,
                         "%s is unfinished; run the command that made it again to resume",
                         folder->path);
    if (!st) st = has_either(folder, "embeddings.safetensors", WEIR_WASTE_TRUNK_NAME, &has, err);
    if (!st && has)
        return weir_fail(err, WEIR_E_CORRUPT,
                         "%s/" WEIR_MANIFEST_NAME " is missing; copy it, or convert or pull again",
                         folder->path);
    return st;
}

static weir_status read_manifest(weir_folder *folder, weir_error *err)
{
    weir_buffer text = {0};
    weir_status st = weir_file_load(folder->io, folder->path, WEIR_MANIFEST_NAME,
                                    WEIR_MAX_MANIFEST_BYTES, &text, err);
    if (!st)
        st = parse_manifest(folder, &text, err);
    else if (st == WEIR_E_NOT_FOUND)
        st = explain_no_manifest(folder, err);
    weir_buffer_free(&text);
    return st;
}

static weir_status new_folder(const weir_io *io, const char *path, weir_folder **out,
                              weir_error *err)
{
    weir_folder *folder = calloc(1, sizeof *folder);
    if (!(*out = folder) || !(folder->path = weir_path_join(path, NULL)))
        return weir_fail_memory(err);
    for (size_t n = strlen(path); n > 1 && path[n - 1] == '/'; n--) folder->path[n - 1] = '\0';
    folder->io = io;
    weir_local_source_init(&folder->local, io, folder->path);
    folder->source = &folder->local.source;
    return WEIR_OK;
}

static weir_status keep_if_opened(weir_status st, weir_folder **folder)
{
    if (!st) return WEIR_OK;
    weir_folder_close(*folder);
    *folder = NULL;
    return st;
}

weir_status weir_folder_open(const weir_io *io, const char *path, weir_folder **out,
                             weir_error *err)
{
    *out = NULL;
    weir_file file;
    weir_status st = weir_file_open(&file, io, path, NULL, WEIR_OPEN_READ, err);
    weir_file_close(&file);
    if (st && st != WEIR_E_ARGUMENT) return st;
    const bool is_file = !st;
    if (!(st = new_folder(io, path, out, err)) && !((*out)->is_file = is_file))
        st = read_manifest(*out, err);
    return keep_if_opened(st, out);
}

static weir_status load_small_files(weir_folder *folder, weir_error *err)
{
    static const char *const names[] = {
        "config.json",           "generation_config.json",   "tokenizer.json",
        "tokenizer_config.json", "tiktoken.model",           "special_tokens_map.json",
        "chat_template.jinja",   "preprocessor_config.json", "LICENSE",
    };
    if (!(folder->small_files = calloc(WEIR_COUNT(names), sizeof *folder->small_files)))
        return weir_fail_memory(err);
    folder->n_small_files = WEIR_COUNT(names);
    for (size_t i = 0; i < WEIR_COUNT(names); i++) {
        weir_small_file *file = &folder->small_files[i];
        file->name = names[i];
        const weir_status st = weir_source_load(folder->source, names[i], &file->contents, err);
        if (st == WEIR_E_NOT_FOUND && i == 0)
            return weir_fail(err, st,
                             "%s has no config.json; give the folder of a published checkpoint",
                             folder->path);
        if (st && st != WEIR_E_NOT_FOUND) return st;
    }
    return WEIR_OK;
}

weir_status weir_folder_open_source(const weir_io *io, const weir_source *source, const char *path,
                                    weir_folder **out, weir_error *err)
{
    weir_status st =
        source ? new_folder(io, source->name, out, err) : weir_folder_open(io, path, out, err);
    if (st) return keep_if_opened(st, out);
    weir_folder *folder = *out;
    if (source) folder->source = source;
    if (folder->is_file || folder->kind != WEIR_KIND_CONFIG)
        st = weir_fail(err, WEIR_E_UNSUPPORTED,
                       "%s is %s; give the folder of a published checkpoint", folder->path,
                       folder->is_file ? "a file"
                       : folder->waste ? "a .waste container, which runs as it is"
                                       : "already a container");
    if (!st) st = load_small_files(folder, err);
    return keep_if_opened(st, out);
}

void weir_folder_close(weir_folder *folder)
{
    if (!folder) return;
    for (size_t i = 0; i < folder->n_small_files; i++)
        weir_buffer_free(&folder->small_files[i].contents);
    free(folder->small_files);
    weir_catalogue_free(&folder->catalogue);
    weir_waste_close(folder->waste);
    weir_manifest_free(&folder->manifest);
    free(folder->shard_folder);
    free(folder->path);
    free(folder);
}

static weir_status open_checkpoint(weir_folder *folder, weir_error *err)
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
    weir_status st = weir_checkpoint_list(folder->source, catalogue, &cause);
    for (size_t i = 0; !st && !has_any && i < weir_shard_count(&catalogue->shards); i++)
        st = weir_source_has(folder->source, weir_shard_at(&catalogue->shards, i)->name, &has_any,
                             &cause);
    if (!st) st = weir_checkpoint_read(folder->source, catalogue, &cause);
    if (st == WEIR_E_NOT_FOUND && !has_any)
        folder->no_weights = cause;
    else if (st)
        return weir_fail(err, st, "%s", cause.message);
    else
        folder->kind = WEIR_KIND_CHECKPOINT;
    return WEIR_OK;
}

weir_status weir_folder_refuse_config(const weir_folder *folder, weir_error *err)
{
    return weir_fail(err, folder->no_weights.status, "%s", folder->no_weights.message);
}

static weir_status open_link(weir_folder *folder, weir_error *err)
{
    weir_status st = weir_link_locate(folder, err);
    for (size_t i = 0; !st && i < weir_shard_count(&folder->catalogue.shards); i++)
        st = weir_link_check_shard(folder, i, err);
    if (!st && (st = weir_checkpoint_read(folder->source, &folder->catalogue, err)))
        weir_link_add_remedy(folder, err);
    return st;
}

weir_status weir_folder_open_weights(weir_folder *folder, weir_error *err)
{
    if (folder->catalogue.location || folder->kind == WEIR_KIND_CONTAINER) return WEIR_OK;
    if (folder->kind == WEIR_KIND_LINKED) return open_link(folder, err);
    if (folder->kind == WEIR_KIND_WASTE)
        return weir_waste_open_weights(folder->waste, folder->source, &folder->catalogue, err);
    return open_checkpoint(folder, err);
}

static weir_status refuse_absent(const weir_folder *folder, const char *name, weir_error *err)
{
    return weir_fail(err, WEIR_E_NOT_FOUND, "%s has no %s", folder->path, name);
}

static weir_status copy_small_file(const weir_folder *folder, const char *name,
                                   weir_buffer *contents, weir_error *err)
{
    for (const weir_small_file *f = folder->small_files;
         f < folder->small_files + folder->n_small_files; f++) {
        if (!f->contents.data || strcmp(f->name, name) != 0) continue;
        weir_buffer_append(contents, f->contents.data, f->contents.length);
        return weir_buffer_status(contents, err);
    }
    return refuse_absent(folder, name, err);
}

weir_status weir_folder_read(const weir_folder *folder, const char *name, weir_buffer *contents,
                             weir_error *err)
{
    if (folder->small_files) return copy_small_file(folder, name, contents, err);
    if (folder->waste) return weir_waste_read(folder->waste, folder->source, name, contents, err);
    const weir_manifest_file *listed = weir_manifest_find(&folder->manifest, name);
    if (folder->is_file ? strcmp(name, "config.json") != 0
                        : weir_folder_is_container(folder) && !listed)
        return refuse_absent(folder, name, err);
    const weir_status st = weir_file_load(folder->io, folder->path, folder->is_file ? NULL : name,
                                          WEIR_MAX_SMALL_FILE_BYTES, contents, err);
    if (!listed || (st && st != WEIR_E_NOT_FOUND)) return st;
    if (st || contents->length != listed->bytes ||
        weir_crc32c(0, contents->data, contents->length) != listed->checksum)
        return weir_fail(err, WEIR_E_CORRUPT, "%s/%s: %s; " WEIR_DAMAGE_REMEDY, folder->path, name,
                         st ? "missing" : "bad checksum");
    return WEIR_OK;
}

uint64_t weir_folder_file_bytes(const weir_folder *folder, const char *name)
{
    const weir_manifest_file *listed = weir_manifest_find(&folder->manifest, name);
    if (listed) return listed->bytes;
    uint64_t bytes;
    weir_error unused;
    return folder->kind == WEIR_KIND_CHECKPOINT &&
                   !folder->source->file_size(folder->source->user, name, &bytes, &unused)
               ? bytes
               : 0;
}

void weir_folder_reword(const weir_folder *folder, weir_error *err)
{
    if (err && folder && folder->waste) weir_waste_reword(err);
}
