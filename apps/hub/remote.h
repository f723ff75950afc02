/* Documents and ranges of files from the hub: checked, and tried again when the fault may pass. Any
 * number of threads may call these. */
#ifndef WEIR_HUB_REMOTE_H
#define WEIR_HUB_REMOTE_H

#include "common/encoding.h"
#include "hub/http.h"
#include "hub/listing.h"

/* `what` names the document in messages. Free `body` whatever the result. */
weir_status remote_get(http_client *client, const char *url, const char *what, byte_buffer *body,
                       weir_error *err);

/* Afterwards the file's size, and its hash if the hub states one, are known and never change. */
weir_status remote_describe(http_client *client, remote_file *file, weir_error *err);

/* These two take a file that has been described. The second reads all of a small one and checks its
 * hash; free `contents` whatever the result. */
weir_status remote_read(http_client *client, remote_file *file, uint64_t offset, char *into,
                        size_t length, weir_error *err);
weir_status remote_load(http_client *client, remote_file *file, byte_buffer *contents,
                        weir_error *err);

/* WEIR_E_CORRUPT, for bytes that are not those of the file's hash. */
weir_status remote_fail_hash(const remote_file *file, weir_error *err);
/* Counts such a download. If another is worth trying, it says so to the user too. */
bool remote_may_repeat(remote_file *file);

#endif
