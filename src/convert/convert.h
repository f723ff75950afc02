/* Makes containers: from a published checkpoint, or of random weights. Options have every field. */
#ifndef WEIR_CONVERT_CONVERT_H
#define WEIR_CONVERT_CONVERT_H

#include "base/status.h"
#include "os/io.h"

/* `provenance` is the name to record. */
weir_status weir_convert_checkpoint(const weir_io *io, const weir_source *source,
                                    const char *provenance, const char *out,
                                    const weir_convert_options *options, weir_error *err);

weir_status weir_convert_folder(const weir_io *io, const char *path, const char *out,
                                const weir_convert_options *options, weir_error *err);

weir_status weir_convert_random(const weir_io *io, const char *config_path, const char *out,
                                const weir_convert_options *options, weir_error *err);

#endif
