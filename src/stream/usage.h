/* Keeps a cache's counts between runs, in a folder of the user's, since a model may be read-only.
 * They are only a hint: a file that is missing, damaged or another model's is passed over. */
#ifndef WEIR_STREAM_USAGE_H
#define WEIR_STREAM_USAGE_H

#include "base/status.h"
#include "os/io.h"
#include "stream/lfru.h"

/* `model_id` is the checksum of the container's manifest. */
void weir_usage_load(weir_lfru *lfru, const weir_io *io, const char *folder, uint32_t model_id);
weir_status weir_usage_save(const weir_lfru *lfru, const weir_io *io, const char *folder,
                            uint32_t model_id, weir_error *err);

#endif
