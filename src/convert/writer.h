/* Writes a container, on several threads and in bounded memory, from any supplier of weights.
 *
 * A file has its final name only when it is complete, and its header says what it was made from.
 * So a second run skips the files that are already right, which is all that resuming takes. */
#ifndef WEIR_CONVERT_WRITER_H
#define WEIR_CONVERT_WRITER_H

#include "base/arena.h"
#include "format/weight_file.h"

/* The last two entries are called from several threads at once. */
typedef struct {
    void *user;
    /* Checks that the tensor can be supplied, and says in what format it is published. */
    weir_status (*inspect)(void *user, const weir_tensor_spec *spec, weir_format *published,
                           weir_error *err);
    /* Takes from a counting arena what `fill` would take. */
    void (*plan)(const weir_placed *placed, weir_arena *scratch);
    /* A cheap sample of the tensor, which differs for other weights of the same shape. */
    weir_status (*sample)(void *user, const weir_tensor_spec *spec, uint32_t *sample,
                          weir_error *err);
    /* Writes a record's payload into zeroed memory. */
    weir_status (*fill)(void *user, const weir_placed *placed, uint32_t record, uint8_t *into,
                        weir_arena scratch, weir_error *err);
} weir_supplier;

typedef struct {
    const char *name;
    weir_buffer contents;
} weir_small_file;

typedef struct {
    const weir_io *io;
    const char *folder;
    const char *source, *revision;
    const weir_tensor_spec *specs;
    size_t n_specs;
    const weir_small_file *small_files; /* those without contents are left out */
    size_t n_small_files;
    weir_supplier supplier;
} weir_order;

/* `options` has every field. */
weir_status weir_write_container(const weir_order *order, const weir_convert_options *options,
                                 weir_error *err);

#endif
