/* Gives a finished container another config or tokenizer, without the weights it was made from. */
#include "convert/convert.h"

#include <string.h>

#include "convert/writer.h"
#include "families/reading.h"

bool weir_can_mend(const weir_io *io, const char *path)
{
    weir_folder *folder;
    const bool can = !weir_folder_open(io, path, &folder, NULL) && weir_manifest_of(folder);
    weir_folder_close(folder);
    return can;
}

/* Checks that the file which the manifest lists has every tensor that belongs there. */
static weir_status check_file(const weir_blueprint *bp, const weir_folder *container,
                              const weir_manifest_file *listed, size_t *n_found, weir_error *err)
{
    weir_index index;
    weir_status st = weir_index_load(&index, container->io, container->path, listed, err);
    for (size_t t = 0; !st && t < weir_blueprint_count(bp); t++) {
        weir_placed placed = {.spec = weir_blueprint_tensor(bp, t)};
        if (strcmp(weir_weight_file_name(placed.spec).text, listed->name) != 0) continue;
        if (container->share.rank && !weir_safetensors_find(&index.header, placed.spec->name))
            continue;
        if ((st = weir_index_find(&index, &placed, err)))
            weir_error_prefix(err, "%s/%s", container->path, listed->stored_as);
        ++*n_found;
    }
    weir_index_free(&index);
    return st;
}

static weir_status check_config(const weir_folder *files, const weir_folder *container,
                                weir_error *err)
{
    const weir_manifest *manifest = weir_manifest_of(container);
    weir_blueprint bp = {0};
    size_t n_found = 0;
    weir_status st = weir_blueprint_read(&bp, files, err);
    for (size_t i = 0; !st && i < weir_manifest_count(manifest); i++)
        if (weir_is_weight_file(weir_manifest_at(manifest, i)->name))
            st = check_file(&bp, container, weir_manifest_at(manifest, i), &n_found, err);
    if (!st && !container->share.rank && n_found != weir_blueprint_count(&bp))
        st = weir_fail(err, WEIR_E_CORRUPT, "%s/config.json calls for layers that %s does not have",
                       files->path, container->path);
    weir_blueprint_free(&bp);
    return st;
}

static weir_status replace_files(const weir_folder *files, const weir_folder *container,
                                 const weir_file *lock, weir_error *err)
{
    const weir_manifest *old = weir_manifest_of(container);
    weir_manifest manifest = *old;
    manifest.files = (weir_buffer){0};
    weir_status st = WEIR_OK;
    for (const weir_small_file *f = files->small_files;
         !st && f < files->small_files + files->n_small_files; f++) {
        const weir_manifest_file *kept = weir_manifest_find(old, f->name);
        if (f->contents.data)
            st = weir_save_small_file(lock, f, &manifest, err);
        else if (kept)
            weir_buffer_append(&manifest.files, kept, sizeof *kept);
    }
    for (size_t i = 0; i < weir_manifest_count(old); i++)
        if (!weir_manifest_find(&manifest, weir_manifest_at(old, i)->name))
            weir_buffer_append(&manifest.files, weir_manifest_at(old, i),
                               sizeof(weir_manifest_file));
    if (!st) st = weir_save_manifest(lock, &manifest, err);
    weir_buffer_free(&manifest.files);
    return st;
}

weir_status weir_mend(const weir_folder *files, const char *path, const weir_log *log,
                      weir_error *err)
{
    weir_file lock;
    weir_folder *container = NULL;
    weir_status st = weir_file_open(&lock, files->io, path, NULL, WEIR_OPEN_LOCK, err);
    if (!st) st = weir_folder_open(files->io, path, &container, err);
    if (!st && !weir_manifest_of(container))
        st = weir_fail(err, WEIR_E_CORRUPT, "%s is no longer a container", path);
    if (!st) st = check_config(files, container, err);
    if (!st) st = replace_files(files, container, &lock, err);
    if (!st)
        weir_notice(log, "%s has no weights, so only its config and tokenizer were taken",
                    files->path);
    weir_folder_close(container);
    weir_file_close(&lock);
    return st;
}
