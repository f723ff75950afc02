/* A linked container leaves its experts in a published checkpoint. Its manifest lists the shards
 * that it needs, and a file that the user may edit says where they are. */
#ifndef WEIR_SOURCE_CONTAINER_LINK_H
#define WEIR_SOURCE_CONTAINER_LINK_H

#include "source/folder.h"

#define WEIR_LINK_NAME "link.txt"

/* Writes the full path of `checkpoint` into the container's folder. */
weir_status weir_link_save(const weir_io *io, const char *container, const char *checkpoint,
                           weir_error *err);

/* Sets `shard_folder`, `local` and `catalogue`'s list of shards. It reads none of them. */
weir_status weir_link_locate(weir_folder *folder, weir_error *err);

/* Checks that a listed shard is still the file that was linked. */
weir_status weir_link_check_shard(const weir_folder *folder, size_t nth, weir_error *err);

/* Says that a linked expert fails its checksum. */
weir_status weir_link_fail_expert(const weir_folder *folder, const weir_tensor_spec *spec,
                                  uint32_t number, weir_error *err);

/* Adds to the error in `err` how to point the container at its checkpoint again. */
void weir_link_add_remedy(const weir_folder *folder, weir_error *err);

#endif
