/* Checks every byte of a container against its checksums. Needs no knowledge of the model. */
#ifndef WEIR_FORMAT_VERIFY_H
#define WEIR_FORMAT_VERIFY_H

#include "base/status.h"
#include "os/io.h"

weir_status weir_verify_container(const weir_io *io, const char *path, weir_log log,
                                  weir_progress progress, weir_error *err);

#endif
