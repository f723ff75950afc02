#include "source/folder.h"

#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "os/file.h"

static const weir_source_methods *const sources[] = {&weir_source_waste, &weir_source_container,
                                                     &weir_source_gguf, &weir_source_checkpoint};

/* The first source to claim the folder has it. A manifest that one refuses may be somebody else's
 * file, so its error stands only if no later source makes a claim. */
static weir_status recognise(weir_folder *folder, weir_error *err)
{
    weir_buffer text = {0};
    weir_status st = folder->is_file ? WEIR_E_NOT_FOUND
                                     : weir_file_load(folder->io, folder->path, WEIR_MANIFEST_NAME,
                                                      WEIR_MAX_MANIFEST_BYTES, &text, err);
    const weir_buffer *manifest = st ? NULL : &text;
    if (st == WEIR_E_NOT_FOUND) st = WEIR_OK;
    for (size_t i = 0; !folder->methods && i < WEIR_COUNT(sources); i++) {
        if (!st)
            st = sources[i]->recognise(folder, manifest, err);
        else if (manifest && st != WEIR_E_MEMORY && !sources[i]->recognise(folder, manifest, NULL))
            st = folder->methods ? WEIR_OK : st;
    }
    if (st && manifest) weir_error_prefix(err, "%s/%s", folder->path, WEIR_MANIFEST_NAME);
    weir_buffer_free(&text);
    return st;
}

weir_status weir_folder_miss_manifest(const weir_folder *folder, const char *name, weir_error *err)
{
    bool has = false;
    const weir_status st =
        folder->is_file ? WEIR_OK : weir_source_has(folder->source, name, &has, err);
    if (st || !has) return st;
    return weir_fail(err, WEIR_E_CORRUPT,
                     "%s/" WEIR_MANIFEST_NAME " is missing; copy it, or convert or pull again",
                     folder->path);
}

static weir_status new_folder(const weir_io *io, const char *path, weir_folder **out,
                              weir_error *err)
{
    weir_folder *folder = calloc(1, sizeof *folder);
    if (!(*out = folder) || !(folder->path = weir_path_join(path, NULL)))
        return weir_fail_memory(err);
    for (size_t n = strlen(path); n > weir_path_root(path) && weir_is_separator(path[n - 1]); n--)
        folder->path[n - 1] = '\0';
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
    if (!(st = new_folder(io, path, out, err))) {
        (*out)->is_file = is_file;
        st = recognise(*out, err);
    }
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
        const weir_status st =
            folder->methods->is_quantised
                ? folder->methods->read(folder, names[i], &file->contents, err)
                : weir_source_load(folder->source, names[i], &file->contents, err);
        if (st == WEIR_E_NOT_FOUND && i == 0) {
            const weir_status refusal = weir_refuse_adapter(folder->source, err);
            return refusal ? refusal
                           : weir_fail(
                                 err, st,
                                 "%s has no config.json; give the folder of a published checkpoint",
                                 folder->path);
        }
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
    if (source) {
        folder->source = source;
        if ((st = weir_source_gguf.recognise(folder, NULL, err))) return keep_if_opened(st, out);
        if (!folder->methods) folder->methods = &weir_source_checkpoint;
    }
    const char *instead = folder->is_file ? "a file" : folder->methods->not_convertible;
    if (instead)
        st =
            weir_fail(err, WEIR_E_UNSUPPORTED,
                      "%s is %s; give the folder of a published checkpoint", folder->path, instead);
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
    weir_buffer_free(&folder->own_files);
    if (folder->state) folder->methods->close(folder->state);
    free(folder->path);
    free(folder);
}

weir_status weir_folder_open_weights(weir_folder *folder, weir_error *err)
{
    return folder->catalogue.location ? WEIR_OK : folder->methods->open_weights(folder, err);
}

weir_status weir_folder_require_weights(const weir_folder *folder, weir_error *err)
{
    const weir_error *why = &folder->no_weights;
    return why->status ? weir_fail(err, why->status, "%s", why->message) : WEIR_OK;
}

weir_status weir_folder_has(const weir_folder *folder, const weir_tensor_spec *spec, bool *has,
                            weir_error *err)
{
    if (folder->methods->has_tensor) return folder->methods->has_tensor(folder, spec, has, err);
    *has = weir_catalogue_has(&folder->catalogue, spec->origins[0].name);
    return WEIR_OK;
}

weir_status weir_folder_read(const weir_folder *folder, const char *name, weir_buffer *contents,
                             weir_error *err)
{
    if (!folder->small_files) return folder->methods->read(folder, name, contents, err);
    for (const weir_small_file *f = folder->small_files;
         f < folder->small_files + folder->n_small_files; f++) {
        if (!f->contents.data || strcmp(f->name, name) != 0) continue;
        weir_buffer_append(contents, f->contents.data, f->contents.length);
        return weir_buffer_status(contents, err);
    }
    return weir_fail(err, WEIR_E_NOT_FOUND, "%s has no %s", folder->path, name);
}

uint64_t weir_folder_file_bytes(const weir_folder *folder, const char *name)
{
    for (size_t i = 0; i < weir_shard_count(&folder->own_files); i++)
        if (strcmp(weir_shard_at(&folder->own_files, i)->name, name) == 0)
            return weir_shard_at(&folder->own_files, i)->bytes;
    if (folder->methods->not_convertible || folder->methods->is_quantised ||
        folder->no_weights.status)
        return 0;
    uint64_t bytes;
    weir_error unused;
    return folder->source->file_size(folder->source->user, name, &bytes, &unused) ? 0 : bytes;
}

void weir_folder_reword(const weir_folder *folder, weir_error *err)
{
    if (err && folder && folder->methods->reword) folder->methods->reword(err);
}

weir_status weir_folder_sample(weir_folder *folder, const weir_buffer *text, weir_hasher *hasher,
                               weir_error *err)
{
    const uint32_t no_checksum = 0; /* where a container's digest has its manifest's */
    weir_hash_add(hasher, &no_checksum, sizeof no_checksum);
    if (text) weir_hash_add(hasher, text->data, text->length);
    for (size_t i = 0; i < weir_shard_count(&folder->catalogue.shards); i++) {
        weir_shard *shard = weir_shard_at(&folder->catalogue.shards, i);
        const weir_status st = weir_shard_measure(folder->source, shard, err);
        if (st) return st;
        const uint64_t facts[] = {
            shard->bytes, shard->fingerprint,
            weir_path_info(folder->io, folder->source->name, shard->name).modified};
        weir_hash_add(hasher, facts, sizeof facts);
    }
    return WEIR_OK;
}
