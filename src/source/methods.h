/* The sources of weights. Each is a subfolder that fills in one table of methods, and a row in
 * folder.c. Nothing else knows which of them a folder is. */
#ifndef WEIR_SOURCE_METHODS_H
#define WEIR_SOURCE_METHODS_H

#include "base/blake2b.h"
#include "base/buffer.h"
#include "source/catalogue.h"
#include "source/records.h"

typedef struct weir_folder weir_folder;
typedef struct weir_placement weir_placement;
typedef struct weir_shard_reader weir_shard_reader;
typedef struct weir_verifier weir_verifier;

typedef struct {
    const char *not_convertible; /* what the folder is instead; NULL for published weights */
    bool has_checksums;          /* for every byte, small files included */
    bool is_quantised;           /* its trunk, by its maker: to do so again would add an error */

    /* Sets `methods`, `state` and `kind` if the folder is of this kind. `manifest` is its
     * manifest.json, or NULL. Errors about that file lack its name. */
    weir_status (*recognise)(weir_folder *folder, const weir_buffer *manifest, weir_error *err);
    /* As weir_folder_read. */
    weir_status (*read)(const weir_folder *folder, const char *name, weir_buffer *contents,
                        weir_error *err);
    /* Fills in the catalogue, or else `no_weights`. */
    weir_status (*open_weights)(weir_folder *folder, weir_error *err);
    /* Adds what tells these weights from others. The digest names stored snapshots. */
    weir_status (*identify)(weir_folder *folder, weir_hasher *hasher, weir_error *err);
    /* Checks every tensor, fills in its storage, numbers its records and marks its files. */
    weir_status (*place)(weir_placement *p, weir_error *err);
    /* Reads one of a tensor's records, as weir_store_read does. `only_read` converts nothing. */
    weir_status (*fetch)(const weir_placement *p, const weir_shard_reader *reader,
                         const weir_tensor *tensor, uint32_t record, bool only_read, uint8_t *into,
                         weir_error *err);
    /* Checks every byte of the files, knowing nothing of the model. */
    weir_status (*verify)(weir_verifier *verifier, weir_error *err);

    /* These may be NULL. */
    void (*close)(void *state);
    /* Checks a record that was fetched from `path`. */
    weir_status (*check)(const weir_placement *p, const weir_tensor *tensor, uint32_t record,
                         const char *path, const uint8_t *into, weir_error *err);
    /* For a source that has `own_files`: whether they hold a tensor, and a mirror the nth file. */
    weir_status (*has_tensor)(const weir_folder *folder, const weir_tensor_spec *spec, bool *has,
                              weir_error *err);
    weir_status (*check_copy)(const weir_folder *folder, const char *mirror, size_t nth,
                              weir_error *err);
    /* For a source whose tensors do not have their published names: points the origins at them. */
    weir_status (*respell)(const weir_catalogue *catalogue, weir_tensor_spec *specs, size_t n_specs,
                           weir_error *err);
    /* Where it has other files in place of the published ones, makes `err` name those. */
    void (*reword)(weir_error *err);
} weir_source_methods;

extern const weir_source_methods weir_source_waste, weir_source_container, weir_source_gguf,
    weir_source_checkpoint;

#endif
