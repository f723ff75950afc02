/* Keeps published files as they are. A file gets its name only when it is complete, and an
 * interrupted one goes on from its last byte. */
#ifndef WEIR_CLI_HUB_SAVE_H
#define WEIR_CLI_HUB_SAVE_H

#include "hub/prefetch.h"
#include "hub/repo.h"

/* Saves every file of `repo` under `folder`, which it creates and locks. */
weir_status save_repo(const hub_repo *repo, prefetcher *reader, const char *folder,
                      weir_progress progress, weir_error *err);

#endif
