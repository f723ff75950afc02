/* A repository on the hub, pinned to one commit. */
#ifndef WEIR_CLI_HUB_REPO_H
#define WEIR_CLI_HUB_REPO_H

#include "hub/remote.h"

typedef struct {
    const char *id;
    char commit[64];
    http_client *client;
    remote_file *files; /* sorted by name; no name can leave a folder */
    size_t n_files;
} hub_repo;

/* Reads HF_ENDPOINT and HF_TOKEN. Call repo_close whatever the result. */
weir_status repo_open(const char *id, const char *revision, hub_repo *repo, weir_error *err);
void repo_close(hub_repo *repo);

/* WEIR_E_NOT_FOUND if the repository has no such file. */
weir_status repo_find(const hub_repo *repo, const char *name, remote_file **file, weir_error *err);

#endif
