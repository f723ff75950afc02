/* A container's manifest.json: its version, its provenance, and a checksum for each file. It is
 * written last, so a half-made container has none and never opens. */
#ifndef WEIR_SOURCE_CONTAINER_MANIFEST_H
#define WEIR_SOURCE_CONTAINER_MANIFEST_H

#include <string.h>

#include "base/json.h"
#include "source/folder.h"

/* Written first and removed last by the converter, to tell its folders from anybody else's. */
#define WEIR_UNFINISHED_NAME "unfinished"

enum { WEIR_CONTAINER_VERSION = 1, WEIR_SHARE_VERSION = 1 };
enum { WEIR_MAX_FILES = 4096, WEIR_FILE_NAME_BYTES = 64 };

typedef struct {
    char name[WEIR_FILE_NAME_BYTES];
    char stored_as[WEIR_FILE_NAME_BYTES]; /* another file's name if this is an alias, else `name` */
    uint64_t bytes;
    uint32_t checksum; /* of a weight file's index, or of all of any other file */
} weir_manifest_file;

/* What a container was calibrated on. All zero if it was not. */
typedef struct {
    char text[64];     /* "auto", or the name of the user's */
    uint32_t checksum; /* of that text */
    uint32_t n_tokens;
} weir_calibration_record;

typedef struct {
    uint32_t version;
    uint32_t checksum; /* covers, through the files' own, every byte of the container */
    char source[256];
    char revision[64];
    weir_calibration_record calibration;
    weir_row_slice share; /* zero in a whole container */
    uint32_t cut_from;    /* in a share that was cut from a container: its weir_manifest_weights */
    weir_buffer files;    /* weir_manifest_file */
    weir_buffer linked;   /* weir_shard: the published files that hold the experts, if any do */
    char linked_trunk[8]; /* the option that the trunk was converted with, to link again */
} weir_manifest;

static inline size_t weir_manifest_count(const weir_manifest *manifest)
{
    return manifest->files.length / sizeof(weir_manifest_file);
}

static inline const weir_manifest_file *weir_manifest_at(const weir_manifest *manifest, size_t i)
{
    return (const weir_manifest_file *)(const void *)manifest->files.data + i;
}

static inline bool weir_manifest_is_alias(const weir_manifest_file *file)
{
    return strcmp(file->name, file->stored_as) != 0;
}

/* NULL unless the folder is a container, linked or not. */
const weir_manifest *weir_manifest_of(const weir_folder *folder);

/* A checksum, never 0, of all the whole model's weight files. 0 in a share that was converted from
 * a checkpoint, since that never had them all. */
uint32_t weir_manifest_weights(const weir_manifest *manifest);

const weir_manifest_file *weir_manifest_find(const weir_manifest *manifest, const char *name);
void weir_manifest_add(weir_manifest *manifest, const char *name, const char *stored_as,
                       uint64_t bytes, uint32_t checksum);

/* Errors lack the file's name. Free the manifest in any case. One that is refused for its version
 * still has that. */
weir_status weir_manifest_parse(weir_manifest *manifest, const char *text, size_t length,
                                weir_error *err);
weir_status weir_manifest_print(const weir_manifest *manifest, weir_buffer *out, weir_error *err);
void weir_manifest_free(weir_manifest *manifest);

/* The file WEIR_UNFINISHED_NAME has a manifest's revision, and its share or else its calibration.
 */
void weir_note_print(const weir_manifest *manifest, weir_buffer *out);
weir_status weir_note_parse(weir_manifest *manifest, const char *text, weir_error *err);

#endif
