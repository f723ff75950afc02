/* Reads remote files in large blocks, over several connections, ahead of a reader that goes in
 * order and on into the next file. Every block goes through its file's audit. */
#ifndef WEIR_HUB_PREFETCH_H
#define WEIR_HUB_PREFETCH_H

#include "hub/remote.h"
#include "hub/spool.h"

#define N_CONNECTIONS 8

typedef struct stream {
    /* The caller sets these. The audit is the prefetcher's to change, unless that is paused. */
    remote_file *file;
    audit audit;
    const byte_buffer
        *head; /* its first bytes, if they are fetched apart before any read; or NULL */

    bool was_read;  /* the caller may clear it during a pause */
    bool is_spoilt; /* its bytes failed the audit */

    block *blocks; /* [audit.n_blocks] */
    bool is_hashing, is_settling;
} stream;

typedef struct prefetcher prefetcher;

/* `streams` are in the order in which they are likely to be read. Blocks that must wait take up to
 * `spool_bytes` in `spool_folder`. Call prefetcher_free whatever the result. */
weir_status prefetcher_new(http_client *client, stream *streams, size_t n_streams,
                           const char *spool_folder, uint64_t spool_bytes, prefetcher **made,
                           weir_error *err);
void prefetcher_free(prefetcher *p);

/* Any number of threads may call this. After one block has failed, every call fails. */
weir_status prefetcher_read(prefetcher *p, stream *s, uint64_t offset, void *into, size_t length,
                            weir_error *err);

/* Fetches what the audit still lacks, and waits for its verdict. */
weir_status prefetcher_settle(prefetcher *p, stream *s, weir_error *err);

/* Hashes what it can without the network, then holds the audits still. Resume whatever the result.
 */
weir_status prefetcher_pause(prefetcher *p, weir_error *err);
void prefetcher_resume(prefetcher *p);

/* After prefetcher_free: whether some were spoilt, and all of those may be downloaded again. */
bool streams_deserve_retry(const stream *streams, size_t n_streams);

#endif
