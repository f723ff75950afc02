/* Documents and ranges of files from the hub: checked, and tried again when the fault may pass. */
#ifndef WEIR_CLI_HUB_REMOTE_H
#define WEIR_CLI_HUB_REMOTE_H

#include <pthread.h>

#include "encoding.h"
#include "hub/http.h"

typedef struct {
    char *name;           /* within the repository */
    char *url;            /* at the hub, in one revision */
    pthread_mutex_t lock; /* guards the rest */
    uint64_t size;        /* UNKNOWN_SIZE until listed or located */
    char *location;       /* where the hub's redirect leads; NULL until located */
    char etag[128];       /* of the first range that arrived */
} remote_file;

/* `what` names the document in messages. Free `body` whatever the result. */
weir_status remote_get(http_client *client, const char *url, const char *what, owned_text *body,
                       weir_error *err);

/* Any number of threads may call these two. */
weir_status remote_size(http_client *client, remote_file *file, uint64_t *size, weir_error *err);
weir_status remote_read(http_client *client, remote_file *file, uint64_t offset, char *into,
                        size_t length, weir_error *err);

#endif
