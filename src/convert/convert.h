/* Makes containers: from a published checkpoint, or of random weights. Options have every field. */
#ifndef WEIR_CONVERT_CONVERT_H
#define WEIR_CONVERT_CONVERT_H

#include "source/folder.h"

/* `checkpoint` comes from weir_folder_open_source. */
weir_status weir_convert_checkpoint(weir_folder *checkpoint, const char *out,
                                    const weir_convert_options *options, weir_error *err);

/* The same checks, and the bytes that it would write. */
weir_status weir_measure_conversion(weir_folder *checkpoint, const weir_convert_options *options,
                                    uint64_t *bytes, weir_error *err);

/* A folder that has small files and no weights mends the finished container `out` with them. */
weir_status weir_convert_folder(const weir_io *io, const char *path, const char *out,
                                const weir_convert_options *options, weir_error *err);

weir_status weir_convert_random(const weir_io *io, const char *config_path, const char *out,
                                const weir_convert_options *options, weir_error *err);

#endif
