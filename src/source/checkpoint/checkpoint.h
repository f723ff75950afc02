/* A published checkpoint: safetensors shards, read through a weir_source into a catalogue. */
#ifndef WEIR_SOURCE_CHECKPOINT_CHECKPOINT_H
#define WEIR_SOURCE_CHECKPOINT_CHECKPOINT_H

#include "source/catalogue.h"

#define WEIR_INDEX_NAME "model.safetensors.index.json"
#define WEIR_SINGLE_SHARD_NAME "model.safetensors"

/* Puts the names of the shards, in order, into an empty catalogue. WEIR_E_NOT_FOUND if there is
 * neither an index nor a single shard. */
weir_status weir_checkpoint_list(const weir_source *source, weir_catalogue *catalogue,
                                 weir_error *err);

/* Reads and checks the header of a listed shard, and adds its tensors. */
weir_status weir_checkpoint_add_shard(const weir_source *source, weir_catalogue *catalogue,
                                      size_t nth, weir_error *err);

/* Adds every listed shard, and seals the catalogue. */
weir_status weir_checkpoint_read(const weir_source *source, weir_catalogue *catalogue,
                                 weir_error *err);

#endif
