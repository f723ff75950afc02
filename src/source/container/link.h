/* A linked container leaves its experts in a published checkpoint. Its manifest lists the shards
 * that it needs, and a file that the user may edit says where they are. */
#ifndef WEIR_SOURCE_CONTAINER_LINK_H
#define WEIR_SOURCE_CONTAINER_LINK_H

#include "source/container/manifest.h"

#define WEIR_LINK_NAME "link.txt"

/* Writes the full path of `checkpoint` into the container's folder. */
weir_status weir_link_save(const weir_io *io, const char *container, const char *checkpoint,
                           weir_error *err);

/* A container's part of these methods that concerns the checkpoint. Opening or verifying it gives
 * the caller its path to free. */
weir_status weir_link_open(weir_folder *folder, char **target, weir_error *err);
weir_status weir_link_verify(weir_verifier *verifier, char **target, weir_error *err);
weir_status weir_link_place(weir_placement *p, weir_tensor *tensor, weir_error *err);
weir_status weir_link_check(const weir_placement *p, const weir_tensor *tensor, uint32_t number,
                            const uint8_t *into, weir_error *err);

#endif
