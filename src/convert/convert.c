#include "convert/convert.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "convert/encoder.h"
#include "families/family.h"
#include "quant/rotation.h"

enum { CONFIG, GENERATION_CONFIG };

/* Stored as published, where a checkpoint has them. */
static const char *const small_file_names[] = {
    "config.json",           "generation_config.json",   "tokenizer.json",
    "tokenizer_config.json", "tiktoken.model",           "special_tokens_map.json",
    "chat_template.jinja",   "preprocessor_config.json", "LICENSE",
};

static weir_status load_small_files(const weir_source *source, weir_small_file *files,
                                    weir_error *err)
{
    for (size_t i = 0; i < WEIR_COUNT(small_file_names); i++) {
        files[i].name = small_file_names[i];
        const weir_status st = weir_source_load(source, files[i].name, &files[i].contents, err);
        if (st == WEIR_E_NOT_FOUND && i == CONFIG)
            return weir_fail(err, st,
                             "%s has no config.json; give the folder of a published checkpoint",
                             source->name);
        if (st && st != WEIR_E_NOT_FOUND) return st;
    }
    return WEIR_OK;
}

/* Parts of the model that the blueprint does not run are kept, so that they need no second
 * download. */
static weir_status add_carried_tensors(weir_blueprint *bp, const weir_checkpoint *checkpoint)
{
    weir_blueprint_enter(bp, WEIR_LAYER_VISION, "%s", "");
    for (const char *const *prefix = bp->carried_prefixes; prefix && *prefix; prefix++) {
        for (size_t i = 0; i < weir_checkpoint_count(checkpoint); i++) {
            const weir_safetensor *t = weir_checkpoint_at(checkpoint, i);
            if (strncmp(t->name, *prefix, strlen(*prefix)) == 0)
                weir_add_matrix(bp, WEIR_ROLE_PUBLISHED, t->name, t->rows, t->cols);
        }
    }
    return bp->status;
}

weir_status weir_convert_checkpoint(const weir_io *io, const weir_source *source,
                                    const char *provenance, const char *out,
                                    const weir_convert_options *options, weir_error *err)
{
    weir_small_file files[WEIR_COUNT(small_file_names)] = {0};
    weir_blueprint bp = {0};
    weir_checkpoint *checkpoint = NULL;
    float *signs = NULL;
    if (options->alias)
        return weir_fail(err, WEIR_E_ARGUMENT, "only random weights can be aliased");
    weir_status st = load_small_files(source, files, err);
    const weir_buffer *generation = &files[GENERATION_CONFIG].contents;
    if (!st)
        st = weir_blueprint_build(&bp, &files[CONFIG].contents,
                                  generation->data ? generation : NULL, source->name, err);
    if (!st) st = weir_checkpoint_open(source, &checkpoint, err);
    if (!st) st = add_carried_tensors(&bp, checkpoint);
    if (!st && !(signs = malloc(weir_rotation_sign_count(bp.max_cols) * sizeof *signs)))
        st = weir_fail_memory(err);
    if (!st) {
        weir_rotation_signs(signs, weir_rotation_sign_count(bp.max_cols));
        weir_encoder encoder = {checkpoint, weir_kernels_at(0), signs};
        const weir_order order = {io,
                                  out,
                                  provenance,
                                  source->revision,
                                  weir_blueprint_tensor(&bp, 0),
                                  weir_blueprint_count(&bp),
                                  files,
                                  WEIR_COUNT(files),
                                  weir_encoder_supplier(&encoder)};
        st = weir_write_container(&order, options, err);
    }
    free(signs);
    weir_checkpoint_close(checkpoint);
    weir_blueprint_free(&bp);
    for (size_t i = 0; i < WEIR_COUNT(files); i++) weir_buffer_free(&files[i].contents);
    return st;
}

static weir_status folder_file_size(void *user, const char *name, uint64_t *bytes, weir_error *err)
{
    const weir_folder *folder = user;
    weir_file file;
    const weir_status st =
        weir_file_open(&file, folder->io, folder->path, name, WEIR_OPEN_READ, err);
    *bytes = file.bytes;
    weir_file_close(&file);
    return st;
}

/* Reads are megabytes each, so opening the file every time costs nothing and holds no handles. */
static weir_status folder_read(void *user, const char *name, uint64_t offset, void *into,
                               size_t bytes, weir_error *err)
{
    const weir_folder *folder = user;
    weir_file file;
    weir_status st = weir_file_open(&file, folder->io, folder->path, name, WEIR_OPEN_READ, err);
    if (!st) st = weir_file_read(&file, offset, into, bytes, err);
    weir_file_close(&file);
    return st;
}

weir_status weir_convert_folder(const weir_io *io, const char *path, const char *out,
                                const weir_convert_options *options, weir_error *err)
{
    weir_folder *folder;
    weir_status st = weir_folder_open(io, path, &folder, err);
    if (!st && (folder->is_file || folder->is_container))
        st = weir_fail(err, WEIR_E_UNSUPPORTED,
                       "%s is %s; give the folder of a published checkpoint", path,
                       folder->is_file ? "a file" : "already a container");
    if (!st) {
        /* The folder's own name only: a container may be shared, and its bytes should not depend on
         * where it was made. */
        const char *slash = strrchr(folder->path, '/');
        const weir_source source = {.user = folder,
                                    .name = folder->path,
                                    .file_size = folder_file_size,
                                    .read = folder_read};
        st = weir_convert_checkpoint(io, &source, slash ? slash + 1 : folder->path, out, options,
                                     err);
    }
    weir_folder_close(folder);
    return st;
}
