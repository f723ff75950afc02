/* Reading through a weir_source, and a folder on this machine as one. */
#ifndef WEIR_SOURCE_SOURCE_H
#define WEIR_SOURCE_SOURCE_H

#include "base/buffer.h"
#include "os/io.h"

typedef struct {
    weir_source source; /* named by the folder's path */
    const weir_io *io;
} weir_local_source;

/* Neither it nor `path` may move afterwards. */
void weir_local_source_init(weir_local_source *local, const weir_io *io, const char *path);

/* A whole small file, appended to `contents`. */
weir_status weir_source_load(const weir_source *source, const char *name, weir_buffer *contents,
                             weir_error *err);

/* Whether there is such a file, readable or not. */
weir_status weir_source_has(const weir_source *source, const char *name, bool *has,
                            weir_error *err);

#define WEIR_MERGE_REMEDY                                                                          \
    "merge it into its base with PEFT's merge_and_unload(), and save that to a new folder"

/* Fails if there is a PEFT adapter, which transformers would apply and weir does not. */
weir_status weir_refuse_adapter(const weir_source *source, weir_error *err);

enum { WEIR_MAX_SHARDS = 4096, WEIR_SHARD_NAME_BYTES = 128 };

/* A file of weights that weir did not write. */
typedef struct {
    char name[WEIR_SHARD_NAME_BYTES];
    uint64_t bytes;
    uint32_t fingerprint; /* tells it from another model's file, but misses most damage */
} weir_shard;

static inline size_t weir_shard_count(const weir_buffer *shards)
{
    return shards->length / sizeof(weir_shard);
}

static inline weir_shard *weir_shard_at(const weir_buffer *shards, size_t nth)
{
    return (weir_shard *)(void *)shards->data + nth;
}

/* Of all the shards in a list. */
uint64_t weir_shard_bytes(const weir_buffer *shards);

/* False if the name is too long or leaves the folder. */
bool weir_shard_init(weir_shard *shard, const char *name);

/* Fills in the size and fingerprint of the file that `shard` names. docs/container.md defines it.
 */
weir_status weir_shard_measure(const weir_source *source, weir_shard *shard, weir_error *err);

#endif
