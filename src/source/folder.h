/* A model's folder, of any kind: its small files, such as config and tokenizer, under their
 * published names, and the catalogue of any weights that weir did not write. */
#ifndef WEIR_SOURCE_FOLDER_H
#define WEIR_SOURCE_FOLDER_H

#include "source/catalogue.h"
#include "source/container/manifest.h"

/* Written first and removed last by the converter, to tell its folders from anybody else's. */
#define WEIR_UNFINISHED_NAME "unfinished"

enum { WEIR_MAX_SMALL_FILE_BYTES = WEIR_JSON_MAX_BYTES };

typedef struct weir_waste weir_waste;

typedef struct {
    const char *name;
    weir_buffer contents; /* without data if there is no such file */
} weir_small_file;

typedef struct weir_folder {
    const weir_io *io;
    char *path;
    bool is_file;
    weir_kind kind;         /* a checkpoint counts as a config until its weights are opened */
    weir_manifest manifest; /* empty unless it is a weir container */
    weir_waste *waste;

    /* Of a folder that is to be converted; else NULL: */
    weir_small_file *small_files; /* all that a container keeps */
    size_t n_small_files;

    /* Where the catalogue's shards are: */
    const weir_source *source;
    weir_local_source local;
    char *shard_folder; /* of a link; else NULL, for the folder itself */
    weir_catalogue catalogue;
    weir_error no_weights; /* why a config stayed one; else zero */
} weir_folder;

static inline bool weir_folder_is_container(const weir_folder *folder)
{
    return folder->kind == WEIR_KIND_CONTAINER || folder->kind == WEIR_KIND_LINKED;
}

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

/* Says why such a folder has no weights. */
weir_status weir_folder_refuse_config(const weir_folder *folder, weir_error *err);

/* Reads a whole file into an empty buffer, which the caller frees in any case. In a container it is
 * checked against the manifest. WEIR_E_NOT_FOUND if the model has no such file. */
weir_status weir_folder_read(const weir_folder *folder, const char *name, weir_buffer *contents,
                             weir_error *err);

/* The size of a small file; 0 if there is none. */
uint64_t weir_folder_file_bytes(const weir_folder *folder, const char *name);

/* Where the folder has other files in place of the published ones, makes `err` name those. */
void weir_folder_reword(const weir_folder *folder, weir_error *err);

#endif
