/* Holds blocks from their arrival until they have been both read and hashed. The newest are in RAM.
 * One that must wait longer moves to a nameless file, and if that is full it is dropped, to be
 * fetched again. The caller has one lock for a spool and its blocks. */
#ifndef WEIR_HUB_SPOOL_H
#define WEIR_HUB_SPOOL_H

#include "hub/audit.h"

#define N_RAM_BLOCKS 48
#define MAX_DISK_BLOCKS 768
#define MAX_SPOOL_BYTES ((uint64_t)MAX_DISK_BLOCKS * BLOCK_BYTES)

typedef enum { BLOCK_ABSENT, BLOCK_QUEUED, BLOCK_LOADING, BLOCK_HELD } block_state;

typedef struct block {
    struct stream *stream;
    struct block *next; /* in the queue */
    char *data;         /* NULL unless it is in RAM */
    uint64_t last_use;  /* 0: never wanted */
    uint32_t length;
    uint32_t n_unread; /* bytes that no reader has taken yet */
    uint32_t n_pins;   /* while it has any, it stays where it is */
    uint32_t run;      /* consecutive blocks that were wanted before it */
    uint32_t place;    /* in the file, if it is held there */
    block_state state;
    bool is_hashed;
} block;

typedef struct {
    block *in_ram[N_RAM_BLOCKS];
    char *buffers[N_RAM_BLOCKS]; /* allocated at first use */
    block *on_disk[MAX_DISK_BLOCKS];
    size_t n_places; /* of on_disk that may be filled */
    int file;        /* -1 if there is none */
} spool;

/* Takes at most `bytes` of the drive that holds `folder`. */
void spool_init(spool *s, const char *folder, uint64_t bytes);
void spool_free(spool *s);

/* Gives a block RAM to be loaded into. `data` stays NULL if every block there is in use. */
weir_status spool_admit(spool *s, block *b, weir_error *err);

/* From a block that is held and pinned; this needs no lock. */
weir_status spool_copy(const spool *s, const block *b, size_t start, void *into, size_t length,
                       weir_error *err);

/* If blocks that wait for the hash take half the room, the one that has waited longest; else NULL.
 */
const block *spool_backlog(const spool *s);

#endif
