/* A published checkpoint on the hub, as a source for the converter. Small files and the shards'
 * headers are fetched once, exactly, and kept; weights come through a prefetcher. */
#ifndef WEIR_HUB_CHECKPOINT_H
#define WEIR_HUB_CHECKPOINT_H

#include "hub/prefetch.h"
#include "hub/repo.h"

typedef struct {
    byte_buffer head; /* all of a small file, or a shard's header; NULL data until it is fetched */
    bool is_used;     /* the library has read from it */
    weir_error *failure; /* malloc'd: why fetching it ahead failed */
    stream *weights;     /* set while there is a prefetcher */
} checkpoint_file;

typedef struct {
    const hub_repo *repo;
    checkpoint_file *files; /* as in the listing */
    prefetcher *reader;     /* NULL while the checkpoint is only being checked */
    bool has_headers;
    pthread_mutex_t lock; /* guards `files` */
    void *owner;          /* for a `commit` callback */
} hub_checkpoint;

/* Call checkpoint_free whatever the result. */
weir_status checkpoint_init(hub_checkpoint *c, const hub_repo *repo, weir_error *err);
void checkpoint_free(hub_checkpoint *c);

weir_source checkpoint_source(hub_checkpoint *c);

bool is_shard(const char *name);

/* After a check: the size of the files that a conversion reads. */
uint64_t checkpoint_bytes(const hub_checkpoint *c);

#endif
