/* A model's folder, container or checkpoint, as a home of small files: config and tokenizer. */
#ifndef WEIR_FORMAT_FOLDER_H
#define WEIR_FORMAT_FOLDER_H

#include "format/manifest.h"
#include "os/io.h"

/* Written first and removed last by the converter, to tell its folders from anybody else's. */
#define WEIR_UNFINISHED_NAME "unfinished"

enum { WEIR_MAX_SMALL_FILE_BYTES = WEIR_JSON_MAX_BYTES };

typedef struct weir_folder {
    const weir_io *io;
    char *path;
    bool is_file;
    bool is_container;
    weir_manifest manifest; /* empty unless it is a container */
} weir_folder;

/* `path` may also be a file, which then stands in as the config.json of an empty folder. */
weir_status weir_folder_open(const weir_io *io, const char *path, weir_folder **out,
                             weir_error *err);
void weir_folder_close(weir_folder *folder);

/* Reads a whole file into an empty buffer, which the caller frees in any case. In a container it is
 * checked against the manifest. WEIR_E_NOT_FOUND if the model has no such file. */
weir_status weir_folder_read(const weir_folder *folder, const char *name, weir_buffer *contents,
                             weir_error *err);

#endif
