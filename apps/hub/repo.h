/* A repository on the hub, pinned to one commit. */
#ifndef WEIR_HUB_REPO_H
#define WEIR_HUB_REPO_H

#include "hub/names.h"
#include "hub/remote.h"

typedef struct {
    char id[sizeof((model_name *)0)->repo]; /* without a tag */
    http_client *client;                    /* borrowed */
    listing list;
} hub_repo;

/* Call repo_close whatever the result. */
weir_status repo_open(http_client *client, const char *id, const char *revision, hub_repo *repo,
                      weir_error *err);
void repo_close(hub_repo *repo);

/* The file, with its size and any hash known. WEIR_E_NOT_FOUND if there is none of that name. */
weir_status repo_find(const hub_repo *repo, const char *name, remote_file **file, weir_error *err);

/* Fails if this system would take a part of a file's name for a drive, a device or the like. */
weir_status repo_check_name(const hub_repo *repo, const char *name, weir_error *err);

/* Saves a small file as `folder`/`saved_name`. */
weir_status repo_copy(const hub_repo *repo, const char *name, const char *folder,
                      const char *saved_name, weir_error *err);

/* Fills `files`, which has room for all of the listing, with the container's own, the manifest
 * last. There are none if the repository holds no container. It checks that each is there with the
 * right size, and that this weir can read the manifest, the config and the tokenizer. */
weir_status ready_find(const hub_repo *repo, remote_file **files, size_t *n_files,
                       size_t *prefix_length, weir_error *err);

/* Fills `files`, likewise, with the parts of the GGUF model that `tag` names. */
weir_status gguf_find(const hub_repo *repo, const char *tag, remote_file **files, size_t *n_files,
                      size_t *prefix_length, weir_error *err);

/* Fails, with a list of the tags, if the repository's only weights are GGUF models. */
weir_status gguf_refuse_untagged(const hub_repo *repo, weir_error *err);

/* Checks from their headers that this weir runs them. */
weir_status gguf_check(const hub_repo *repo, remote_file *const *files, size_t n_files,
                       size_t prefix_length, weir_error *err);

#endif
