/* A repository that holds a finished container, at its top or in one folder. */
#ifndef WEIR_HUB_READY_H
#define WEIR_HUB_READY_H

#include "hub/repo.h"

/* Fills `files`, which has room for all of the listing, with the container's own, the manifest
 * last. There are none if the repository holds no container. It checks that each is there with the
 * right size, and that this weir can read the manifest, the config and the tokenizer. */
weir_status ready_find(const hub_repo *repo, remote_file **files, size_t *n_files,
                       size_t *prefix_length, weir_error *err);

#endif
