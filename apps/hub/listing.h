/* The hub's answer about a repository: its commit and its files. */
#ifndef WEIR_HUB_LISTING_H
#define WEIR_HUB_LISTING_H

#include <pthread.h>

#include "common/files.h"
#include "hub/digest.h"

typedef struct {
    char *name;           /* within the repository; it cannot leave a folder */
    char *url;            /* at the hub, in one revision; the listing leaves it NULL */
    pthread_mutex_t lock; /* guards the rest */
    uint64_t size;        /* UNKNOWN_SIZE until listed or located */
    file_hash hash;       /* HASH_NONE until listed or located, or for good */
    char *location;       /* where the hub's redirect leads; NULL until located */
    uint64_t generation;  /* how often that has been replaced */
    char etag[128];       /* of the first range that arrived */
    int n_spoilt;         /* downloads of it that failed the hash */
} remote_file;

typedef struct {
    char commit[72];
    remote_file *files; /* sorted by name */
    size_t n_files;
} listing;

/* `id` is for messages. Call listing_free whatever the result. */
weir_status listing_parse(listing *list, const char *id, const char *text, size_t length,
                          weir_error *err);
void listing_free(listing *list);

/* NULL if there is no such file. */
remote_file *listing_find(const listing *list, const char *name);

#endif
