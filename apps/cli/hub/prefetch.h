/* Reads remote files in large blocks, over several connections, and ahead of a reader that goes in
 * order, so that small reads do not each wait for the network. Memory is bounded. */
#ifndef WEIR_CLI_HUB_PREFETCH_H
#define WEIR_CLI_HUB_PREFETCH_H

#include "hub/remote.h"

typedef struct prefetcher prefetcher;

/* Call prefetcher_free whatever the result; it also stops `client`. */
weir_status prefetcher_new(http_client *client, prefetcher **made, weir_error *err);
void prefetcher_free(prefetcher *p);

/* Any number of threads may call this. After one block has failed, every read fails. */
weir_status prefetcher_read(prefetcher *p, remote_file *file, uint64_t offset, void *into,
                            size_t length, weir_error *err);

#endif
