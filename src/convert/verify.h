/* Reads a whole model of any kind, and names each file that is damaged. */
#ifndef WEIR_CONVERT_VERIFY_H
#define WEIR_CONVERT_VERIFY_H

#include "base/status.h"
#include "os/io.h"

/* `options` has every field. */
weir_status weir_verify_model(const weir_io *io, const char *path,
                              const weir_verify_options *options, weir_error *err);

#endif
