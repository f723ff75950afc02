#include "hub/prefetch.h"

#include <stdlib.h>
#include <string.h>

#include "messages.h"

#define BLOCK_BYTES ((size_t)4 << 20)
#define N_SLOTS 64
#define N_FETCHERS 8

typedef enum { SLOT_EMPTY, SLOT_QUEUED, SLOT_LOADING, SLOT_READY } slot_state;

typedef struct {
    slot_state state;
    remote_file *file;
    uint64_t offset; /* a multiple of BLOCK_BYTES */
    size_t length;
    size_t n_unread; /* bytes that no reader has taken yet */
    char *data;      /* [BLOCK_BYTES], allocated at first use */
    uint64_t run;    /* consecutive blocks that were wanted before this one */
    int n_readers;
    uint64_t last_use;
} slot;

struct prefetcher {
    http_client *client;
    pthread_t fetchers[N_FETCHERS];
    size_t n_fetchers;

    pthread_mutex_t lock; /* guards the rest, but not a slot's data */
    pthread_cond_t changed;
    slot slots[N_SLOTS];
    uint64_t clock;
    bool closing;
    weir_error failure; /* the first */
};

/* Blocks that a reader waits for come before guesses; then the oldest first. */
static slot *next_queued(prefetcher *p)
{
    slot *best = NULL;
    for (slot *s = p->slots; s < p->slots + N_SLOTS; s++) {
        if (s->state != SLOT_QUEUED) continue;
        const int urgency = best ? !!s->n_readers - !!best->n_readers : 1;
        if (urgency > 0 || (!urgency && s->last_use < best->last_use)) best = s;
    }
    return best;
}

static void *fetch_blocks(void *user)
{
    prefetcher *p = user;
    pthread_mutex_lock(&p->lock);
    while (!p->closing && !p->failure.status) {
        slot *s = next_queued(p);
        if (!s) {
            pthread_cond_wait(&p->changed, &p->lock);
            continue;
        }
        s->state = SLOT_LOADING;
        pthread_mutex_unlock(&p->lock);
        weir_error err;
        if (!s->data) s->data = malloc(BLOCK_BYTES);
        const weir_status status =
            s->data ? remote_read(p->client, s->file, s->offset, s->data, s->length, &err)
                    : fail_memory(&err);
        pthread_mutex_lock(&p->lock);
        if (status && !p->failure.status) p->failure = err;
        if (!status) s->state = SLOT_READY;
        pthread_cond_broadcast(&p->changed);
    }
    pthread_mutex_unlock(&p->lock);
    return NULL;
}

weir_status prefetcher_new(http_client *client, prefetcher **made, weir_error *err)
{
    prefetcher *p = *made = calloc(1, sizeof *p);
    if (!p) return fail_memory(err);
    p->client = client;
    p->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    p->changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    for (; p->n_fetchers < N_FETCHERS; p->n_fetchers++)
        if (pthread_create(&p->fetchers[p->n_fetchers], NULL, fetch_blocks, p))
            return fail(err, WEIR_E_MEMORY, "cannot start a thread");
    return WEIR_OK;
}

void prefetcher_free(prefetcher *p)
{
    if (!p) return;
    http_stop(p->client);
    pthread_mutex_lock(&p->lock);
    p->closing = true;
    pthread_cond_broadcast(&p->changed);
    pthread_mutex_unlock(&p->lock);
    while (p->n_fetchers) pthread_join(p->fetchers[--p->n_fetchers], NULL);
    for (size_t i = 0; i < N_SLOTS; i++) free(p->slots[i].data);
    pthread_cond_destroy(&p->changed);
    pthread_mutex_destroy(&p->lock);
    free(p);
}

static slot *find_block(prefetcher *p, const remote_file *file, uint64_t offset)
{
    for (slot *s = p->slots; s < p->slots + N_SLOTS; s++)
        if (s->file == file && s->offset == offset) return s;
    return NULL;
}

/* A block that is only partly read holds another tensor's bytes, so it is kept far longer. */
static uint64_t worth(const slot *s) { return s->last_use + (s->n_unread ? 64 * N_SLOTS : 0); }

/* The block's slot, queued if it is new; NULL if every slot is busy. */
static slot *want_block(prefetcher *p, remote_file *file, uint64_t offset, uint64_t file_size)
{
    slot *chosen = find_block(p, file, offset);
    if (chosen) return chosen;
    for (slot *s = p->slots; s < p->slots + N_SLOTS; s++) {
        const bool idle = s->state == SLOT_EMPTY || (s->state == SLOT_READY && !s->n_readers);
        if (idle && (!chosen || worth(s) < worth(chosen))) chosen = s;
    }
    if (!chosen) return NULL;
    const size_t length = file_size - offset < BLOCK_BYTES ? file_size - offset : BLOCK_BYTES;
    const slot *previous = offset ? find_block(p, file, offset - BLOCK_BYTES) : NULL;
    const uint64_t run = previous ? previous->run + 1 : 0;
    *chosen = (slot){.state = SLOT_QUEUED,
                     .file = file,
                     .offset = offset,
                     .length = length,
                     .n_unread = length,
                     .data = chosen->data,
                     .run = run,
                     .last_use = ++p->clock};
    pthread_cond_broadcast(&p->changed);
    return chosen;
}

/* Queues the rest of a read, and guesses beyond it in proportion to the run of blocks behind it. */
static void want_following(prefetcher *p, const slot *current, uint64_t read_end,
                           uint64_t file_size)
{
    const uint64_t end = read_end + current->run / 2 * BLOCK_BYTES;
    for (uint64_t n = 1; n <= N_FETCHERS; n++) {
        const uint64_t offset = current->offset + n * BLOCK_BYTES;
        if (offset >= end || offset >= file_size) break;
        want_block(p, current->file, offset, file_size);
    }
}

/* Waits for the block that holds `offset`. NULL after a failure. The caller holds the lock. */
static slot *pin_block(prefetcher *p, remote_file *file, uint64_t offset, uint64_t read_end,
                       uint64_t file_size)
{
    slot *s = NULL;
    while (!p->failure.status &&
           !(s = want_block(p, file, offset - offset % BLOCK_BYTES, file_size)))
        pthread_cond_wait(&p->changed, &p->lock);
    if (!s) return NULL;
    s->n_readers++;
    want_following(p, s, read_end, file_size);
    while (!p->failure.status && s->state != SLOT_READY) pthread_cond_wait(&p->changed, &p->lock);
    return p->failure.status ? NULL : s;
}

weir_status prefetcher_read(prefetcher *p, remote_file *file, uint64_t offset, void *into,
                            size_t length, weir_error *err)
{
    uint64_t file_size;
    const weir_status status = remote_size(p->client, file, &file_size, err);
    if (status) return status;
    if (offset > file_size || length > file_size - offset)
        return fail(err, WEIR_E_CORRUPT, "%s is cut short", file->name);

    pthread_mutex_lock(&p->lock);
    slot *s;
    for (size_t done = 0, n; done < length; done += n) {
        if (!(s = pin_block(p, file, offset + done, offset + length, file_size))) break;
        pthread_mutex_unlock(&p->lock);
        const size_t start = offset + done - s->offset;
        n = length - done < s->length - start ? length - done : s->length - start;
        memcpy((char *)into + done, s->data + start, n);
        pthread_mutex_lock(&p->lock);
        s->n_unread -= n < s->n_unread ? n : s->n_unread;
        s->last_use = ++p->clock;
        s->n_readers--;
        pthread_cond_broadcast(&p->changed);
    }
    const weir_status failed = p->failure.status;
    if (failed) *err = p->failure;
    pthread_mutex_unlock(&p->lock);
    return failed;
}
