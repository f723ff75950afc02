/* Writes a container, on several threads and in bounded memory, from any supplier of weights.
 *
 * A file has its final name only when it is complete, and its header says what it was made from.
 * So a second run skips the files that are already right, which is all that resuming takes. */
#ifndef WEIR_CONVERT_WRITER_H
#define WEIR_CONVERT_WRITER_H

#include "base/arena.h"
#include "source/container/weight_file.h"
#include "source/encoder.h"
#include "source/folder.h"

typedef struct weir_calibration_job weir_calibration_job;

/* `sample`, `fill` and `check_linked` are called from several threads at once. */
typedef struct {
    void *user;
    /* Checks that the tensor can be supplied, and says what format holds it without loss. */
    weir_status (*inspect)(void *user, const weir_tensor_spec *spec, weir_format *lossless,
                           weir_error *err);
    /* Takes from a counting arena what `fill` would take. */
    void (*plan)(void *user, const weir_placed *placed, weir_arena *scratch);
    /* A cheap sample of the tensor, which differs for other weights of the same shape. */
    weir_status (*sample)(void *user, const weir_tensor_spec *spec, uint32_t *sample,
                          weir_error *err);
    /* Writes a record's payload into zeroed memory. `tiler` may be NULL. */
    weir_status (*fill)(void *user, const weir_placed *placed, uint32_t record,
                        const weir_tiler *tiler, uint8_t *into, weir_arena scratch,
                        weir_error *err);

    /* These may be NULL. In place of `fill` for a linked expert: */
    weir_status (*check_linked)(void *user, const weir_placed *placed, uint32_t record,
                                uint32_t *checksum, weir_arena scratch, weir_error *err);
    /* Where a record's weights lie. Files, and records within each, are made in that order. */
    uint64_t (*position)(void *user, const weir_placed *placed, uint32_t record);
    /* As a weir_source's. */
    weir_status (*commit)(void *user, const char *file, weir_error *err);
    /* In place of `sample`: the recipe of the file that holds this tensor. */
    weir_status (*identify)(void *user, const weir_tensor_spec *member, uint32_t *recipe,
                            weir_error *err);
} weir_supplier;

static inline weir_status weir_commit(const weir_supplier *supplier, const char *file,
                                      weir_error *err)
{
    return supplier->commit ? supplier->commit(supplier->user, file, err) : WEIR_OK;
}

/* What the tensor at that place in a file adds to the file's recipe. */
weir_status weir_sample_tensor(const weir_supplier *supplier, const weir_tensor_spec *spec,
                               uint32_t place, uint32_t *part, weir_error *err);

typedef struct {
    const weir_io *io;
    const char *folder;
    const char *source, *revision;
    const weir_tensor_spec *specs;
    const weir_storage *storages; /* [n_specs]; NULL: as `inspect` and the recipe decide */
    size_t n_specs;
    uint32_t n_layers;                  /* the model's own, without a draft head */
    const weir_small_file *small_files; /* those without contents are left out */
    size_t n_small_files;
    weir_supplier supplier;
    uint64_t source_bytes;     /* of memory, that the supplier holds */
    const weir_buffer *linked; /* weir_shard: those that hold linked experts; else NULL */
    const char *linked_folder;
    const weir_calibration_job *calibration; /* NULL: there is to be none */
    weir_row_slice share;                    /* zero for a whole container */
    const weir_manifest *cut_from; /* of a share that is cut from a container; else NULL */
} weir_order;

weir_status weir_order_storage(const weir_order *order, size_t nth, weir_recipe recipe,
                               weir_storage *storage, weir_error *err);

/* `options` has every field. */
weir_status weir_write_container(const weir_order *order, const weir_convert_options *options,
                                 weir_error *err);

/* The container's size; and all that writing it into an empty folder would take. */
weir_status weir_measure_container(const weir_order *order, const weir_convert_options *options,
                                   uint64_t *bytes, weir_error *err);
weir_status weir_plan_container(const weir_order *order, const weir_convert_options *options,
                                weir_conversion_plan *plan, weir_error *err);

/* These write into a locked folder. The first lists the file in the manifest. */
weir_status weir_save_small_file(const weir_file *folder, const weir_small_file *file,
                                 weir_manifest *manifest, weir_error *err);
weir_status weir_save_manifest(const weir_file *folder, const weir_manifest *manifest,
                               weir_error *err);

#endif
