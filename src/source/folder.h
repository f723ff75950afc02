/* A model's folder, of any kind: its small files, such as config and tokenizer, under their
 * published names, and the catalogue of any weights that weir did not write. */
#ifndef WEIR_SOURCE_FOLDER_H
#define WEIR_SOURCE_FOLDER_H

#include "base/json.h"
#include "source/catalogue.h"
#include "source/methods.h"

#define WEIR_MANIFEST_NAME "manifest.json"
#define WEIR_RANDOM_ORIGIN "random weights" /* of a container that `synth` wrote */

enum { WEIR_MAX_SMALL_FILE_BYTES = WEIR_JSON_MAX_BYTES, WEIR_MAX_MANIFEST_BYTES = 16 << 20 };

typedef struct {
    const char *name;
    weir_buffer contents; /* without data if there is no such file */
} weir_small_file;

struct weir_folder {
    const weir_io *io;
    char *path;
    bool is_file;
    const weir_source_methods *methods;
    weir_kind kind;      /* only to report; a checkpoint is a config until its weights are open */
    void *state;         /* the source's own */
    uint64_t held_bytes; /* by that, where it can be large */

    /* Of a folder that weir wrote; else zero: */
    uint32_t format_version;
    const char *origin, *revision;
    weir_row_slice share;
    weir_buffer own_files; /* weir_shard; numbered after the catalogue's shards */

    /* Of a folder that is to be converted; else NULL: */
    weir_small_file *small_files; /* all that a container keeps */
    size_t n_small_files;

    /* Where the catalogue's shards are: */
    const weir_source *source;
    weir_local_source local;
    weir_catalogue catalogue;
    weir_error no_weights; /* why it has turned out to be a bare config; else zero */
};

/* `path` may also be a file, which then stands in as the config.json of an empty folder. */
weir_status weir_folder_open(const weir_io *io, const char *path, weir_folder **out,
                             weir_error *err);
/* A checkpoint to convert, with its small files in memory. If `source` is NULL it is the folder at
 * `path`. The source must outlive the folder. */
weir_status weir_folder_open_source(const weir_io *io, const weir_source *source, const char *path,
                                    weir_folder **out, weir_error *err);
void weir_folder_close(weir_folder *folder);

/* Fills in the catalogue, once. A folder without any shard is not an error: see `no_weights`. */
weir_status weir_folder_open_weights(weir_folder *folder, weir_error *err);

/* Fails, saying why, if it is such a folder. */
weir_status weir_folder_require_weights(const weir_folder *folder, weir_error *err);

/* Whether its open weights hold such a tensor, of whatever shape. */
weir_status weir_folder_has(const weir_folder *folder, const weir_tensor_spec *spec, bool *has,
                            weir_error *err);

/* Reads a whole file into an empty buffer, which the caller frees in any case. In a container it is
 * checked against the manifest. WEIR_E_NOT_FOUND if the model has no such file. */
weir_status weir_folder_read(const weir_folder *folder, const char *name, weir_buffer *contents,
                             weir_error *err);

/* The size of a small file; 0 if there is none. */
uint64_t weir_folder_file_bytes(const weir_folder *folder, const char *name);

/* Where the folder has other files in place of the published ones, makes `err` name those. */
void weir_folder_reword(const weir_folder *folder, weir_error *err);

/* For `recognise`: fails if, for want of a manifest, the folder has a file that needs one. */
weir_status weir_folder_miss_manifest(const weir_folder *folder, const char *name, weir_error *err);
/* For `identify`, without checksums: adds `text`, and samples and dates of the shards. */
weir_status weir_folder_sample(weir_folder *folder, const weir_buffer *text, weir_hasher *hasher,
                               weir_error *err);

#endif
