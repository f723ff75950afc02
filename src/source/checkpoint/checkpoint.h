/* A published checkpoint: safetensors shards, read through a weir_source into a catalogue. */
#ifndef WEIR_SOURCE_CHECKPOINT_CHECKPOINT_H
#define WEIR_SOURCE_CHECKPOINT_CHECKPOINT_H

#include "source/catalogue.h"

/* Puts the names of the shards, in order, into an empty catalogue. WEIR_E_NOT_FOUND if there is
 * neither a single shard nor an index. */
weir_status weir_checkpoint_list(const weir_source *source, weir_catalogue *catalogue,
                                 weir_error *err);

/* Reads and checks the header of every listed shard, and seals the catalogue. */
weir_status weir_checkpoint_read(const weir_source *source, weir_catalogue *catalogue,
                                 weir_error *err);

#endif
