#include "hub/prefetch.h"

#include <stdlib.h>
#include <string.h>

#include "common/messages.h"

#define MAX_GUESSES 12 /* blocks beyond a read */

struct prefetcher {
    http_client *client;
    stream *streams;
    size_t n_streams;
    pthread_t fetchers[N_CONNECTIONS];
    size_t n_fetchers;

    pthread_mutex_t lock; /* guards the rest and the streams, but not a block's data */
    pthread_cond_t changed;
    spool spool;
    block *queue; /* newest first */
    uint64_t clock;
    bool closing;
    weir_error failure; /* the first */
};

static size_t least(size_t a, size_t b) { return a < b ? a : b; }

/* How many of a block's bytes the head holds too. */
static size_t head_overlap(const stream *s, size_t index)
{
    const uint64_t start = (uint64_t)index * BLOCK_BYTES;
    return s->head && s->head->length > start ? least(s->head->length - start, BLOCK_BYTES) : 0;
}

/* ---- Choosing blocks ---- */

static block *want(prefetcher *p, stream *s, size_t index)
{
    block *b = &s->blocks[index];
    if (index && b[-1].last_use && b->run <= b[-1].run) b->run = b[-1].run + 1;
    if (b->state != BLOCK_ABSENT) return b;
    if (!b->last_use) {
        b->stream = s;
        b->length = b->n_unread = (uint32_t)audit_block_bytes(&s->audit, index);
        b->n_unread -= (uint32_t)head_overlap(s, index);
        if (!index) b->run = 2 * MAX_GUESSES; /* who starts a file goes on */
    }
    b->is_hashed = index < s->audit.n_hashed;
    b->last_use = ++p->clock;
    b->state = BLOCK_QUEUED;
    b->next = p->queue;
    p->queue = b;
    pthread_cond_broadcast(&p->changed);
    return b;
}

/* Queues the rest of a read, and guesses beyond it in proportion to the run of blocks behind it. A
 * guess never fetches a block a second time. */
static void want_following(prefetcher *p, stream *s, size_t index, size_t last_index)
{
    const size_t n_needed = last_index - index,
                 n = least(n_needed + s->blocks[index].run / 2, MAX_GUESSES);
    for (size_t i = 0; i < n; i++) {
        index++;
        while (index >= s->audit.n_blocks) {
            if (++s == p->streams + p->n_streams) return;
            index = s->audit.expected.kind == HASH_NONE ? 0 : s->audit.n_hashed;
        }
        if (i < n_needed || !s->blocks[index].last_use) want(p, s, index);
    }
}

/* Fetches what stands between the hash and later blocks, though nobody may ever read it. */
static void want_unhashed(prefetcher *p, stream *s)
{
    const size_t end = least(s->audit.n_hashed + N_CONNECTIONS, s->audit.n_blocks);
    for (size_t index = s->audit.n_hashed; index < end; index++) want(p, s, index);
}

/* Blocks that a reader waits for come before guesses; then the oldest first. */
static block **next_queued(prefetcher *p)
{
    block **best = NULL;
    for (block **link = &p->queue; *link; link = &(*link)->next)
        if (!best || (*link)->n_pins || !(*best)->n_pins) best = link;
    return best;
}

/* A stream whose next block to hash is here, and that nobody is hashing. */
static stream *next_to_hash(const prefetcher *p)
{
    for (stream *s = p->streams; s < p->streams + p->n_streams; s++)
        if (!s->is_hashing && !audit_is_complete(&s->audit) &&
            s->blocks[s->audit.n_hashed].state == BLOCK_HELD)
            return s;
    return NULL;
}

/* ---- The fetchers. Each step takes the lock held, and lets go of it while it works. ---- */

static weir_status spoil(stream *s, weir_error *err)
{
    s->is_spoilt = true;
    return remote_fail_hash(s->file, err);
}

/* When two copies differ, a third may show that the first was right, which saves the whole file. */
static weir_status load_block(prefetcher *p, block *b, weir_error *err)
{
    stream *s = b->stream;
    const size_t index = (size_t)(b - s->blocks), n_known = head_overlap(s, index);
    const uint64_t offset = (uint64_t)index * BLOCK_BYTES;
    b->state = BLOCK_LOADING;
    for (int n_tries = 0; n_tries < 2; n_tries++) {
        pthread_mutex_unlock(&p->lock);
        const weir_status status = remote_read(p->client, s->file, offset, b->data, b->length, err);
        const fingerprint seen = fingerprint_of(b->data, status ? 0 : b->length);
        pthread_mutex_lock(&p->lock);
        if (status) return status;
        if ((n_known && memcmp(b->data, s->head->data + offset, n_known)) ||
            !audit_see(&s->audit, index, seen))
            continue;
        b->state = BLOCK_HELD;
        b->last_use = ++p->clock;
        return WEIR_OK;
    }
    return spoil(s, err);
}

static weir_status hash_spooled(const spool *from, const block *b, hasher *h, weir_error *err)
{
    char piece[64 << 10];
    weir_status status = WEIR_OK;
    for (size_t at = 0; !status && at < b->length; at += sizeof piece) {
        const size_t n = least(b->length - at, sizeof piece);
        if (!(status = spool_copy(from, b, at, piece, n, err))) hasher_add(h, piece, n);
    }
    return status;
}

static weir_status hash_block(prefetcher *p, stream *s, weir_error *err)
{
    block *b = &s->blocks[s->audit.n_hashed];
    hasher running = s->audit.running;
    s->is_hashing = true;
    b->n_pins++;
    pthread_mutex_unlock(&p->lock);
    const weir_status status = hash_spooled(&p->spool, b, &running, err);
    pthread_mutex_lock(&p->lock);
    b->n_pins--;
    s->is_hashing = false;
    if (status) return status;
    if (!audit_advance(&s->audit, &running)) return spoil(s, err);
    b->is_hashed = true;
    if (s->is_settling) want_unhashed(p, s);
    return WEIR_OK;
}

static weir_status take_step(prefetcher *p, bool *is_idle, weir_error *err)
{
    stream *s = next_to_hash(p);
    if (s) return hash_block(p, s, err);
    const block *waiting = spool_backlog(&p->spool);
    if (waiting) want_unhashed(p, waiting->stream);
    block **link = next_queued(p), *b = link ? *link : NULL;
    const weir_status status = b ? spool_admit(&p->spool, b, err) : WEIR_OK;
    *is_idle = !status && !(b && b->data);
    if (status || *is_idle) return status;
    *link = b->next;
    return load_block(p, b, err);
}

static void *fetch_blocks(void *user)
{
    prefetcher *p = user;
    pthread_mutex_lock(&p->lock);
    while (!p->closing && !p->failure.status) {
        weir_error err;
        bool is_idle = false;
        if (take_step(p, &is_idle, &err) && !p->failure.status) p->failure = err;
        if (is_idle)
            pthread_cond_wait(&p->changed, &p->lock);
        else
            pthread_cond_broadcast(&p->changed);
    }
    pthread_mutex_unlock(&p->lock);
    return NULL;
}

weir_status prefetcher_new(http_client *client, stream *streams, size_t n_streams,
                           const char *spool_folder, uint64_t spool_bytes, prefetcher **made,
                           weir_error *err)
{
    prefetcher *p = *made = calloc(1, sizeof *p);
    if (!p) return fail_memory(err);
    p->client = client;
    p->streams = streams;
    p->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    p->changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    spool_init(&p->spool, spool_folder, spool_bytes);
    for (stream *s = streams; p->n_streams < n_streams; s++, p->n_streams++)
        if (!(s->blocks = calloc(s->audit.n_blocks + 1, sizeof *s->blocks)))
            return fail_memory(err);
    for (; p->n_fetchers < N_CONNECTIONS; p->n_fetchers++)
        if (pthread_create(&p->fetchers[p->n_fetchers], NULL, fetch_blocks, p))
            return fail(err, WEIR_E_MEMORY, "cannot start a thread");
    return WEIR_OK;
}

void prefetcher_free(prefetcher *p)
{
    if (!p) return;
    http_set_stopped(p->client, true);
    pthread_mutex_lock(&p->lock);
    p->closing = true;
    pthread_cond_broadcast(&p->changed);
    pthread_mutex_unlock(&p->lock);
    while (p->n_fetchers) pthread_join(p->fetchers[--p->n_fetchers], NULL);
    http_set_stopped(p->client, false);
    for (size_t i = 0; i < p->n_streams; i++) free(p->streams[i].blocks);
    spool_free(&p->spool);
    pthread_cond_destroy(&p->changed);
    pthread_mutex_destroy(&p->lock);
    free(p);
}

/* ---- The readers ---- */

static weir_status failure_of(const prefetcher *p, weir_error *err)
{
    if (p->failure.status) *err = p->failure;
    return p->failure.status;
}

/* Copies from one block. The caller holds the lock. */
static weir_status read_block(prefetcher *p, block *b, size_t start, char *into, size_t length,
                              weir_error *err)
{
    b->n_pins++;
    while (!p->failure.status && b->state != BLOCK_HELD) pthread_cond_wait(&p->changed, &p->lock);
    weir_status status = failure_of(p, err);
    pthread_mutex_unlock(&p->lock);
    if (!status) status = spool_copy(&p->spool, b, start, into, length, err);
    pthread_mutex_lock(&p->lock);
    b->n_unread -= (uint32_t)least(length, b->n_unread);
    b->last_use = ++p->clock;
    if (!--b->n_pins && p->queue) pthread_cond_broadcast(&p->changed);
    return status;
}

weir_status prefetcher_read(prefetcher *p, stream *s, uint64_t offset, void *into, size_t length,
                            weir_error *err)
{
    if (offset > s->audit.size || length > s->audit.size - offset)
        return fail(err, WEIR_E_CORRUPT, "%s is cut short", s->file->name);
    weir_status status = WEIR_OK;
    pthread_mutex_lock(&p->lock);
    s->was_read = true;
    for (size_t done = 0, n; !status && done < length; done += n) {
        const size_t index = (offset + done) / BLOCK_BYTES, start = (offset + done) % BLOCK_BYTES;
        block *b = want(p, s, index);
        want_following(p, s, index, (offset + length - 1) / BLOCK_BYTES);
        n = least(length - done, b->length - start);
        status = read_block(p, b, start, (char *)into + done, n, err);
    }
    pthread_mutex_unlock(&p->lock);
    return status;
}

weir_status prefetcher_settle(prefetcher *p, stream *s, weir_error *err)
{
    pthread_mutex_lock(&p->lock);
    s->is_settling = true;
    while (!p->failure.status && !audit_is_complete(&s->audit)) {
        want_unhashed(p, s);
        pthread_cond_wait(&p->changed, &p->lock);
    }
    const weir_status status =
        audit_is_complete(&s->audit) && !s->is_spoilt ? WEIR_OK : failure_of(p, err);
    pthread_mutex_unlock(&p->lock);
    return status;
}

static bool is_hashing(const prefetcher *p)
{
    for (size_t i = 0; i < p->n_streams; i++)
        if (p->streams[i].is_hashing) return true;
    return next_to_hash(p);
}

weir_status prefetcher_pause(prefetcher *p, weir_error *err)
{
    pthread_mutex_lock(&p->lock);
    while (!p->failure.status && is_hashing(p)) pthread_cond_wait(&p->changed, &p->lock);
    return failure_of(p, err);
}

void prefetcher_resume(prefetcher *p) { pthread_mutex_unlock(&p->lock); }

bool streams_deserve_retry(const stream *streams, size_t n_streams)
{
    bool any = false;
    for (const stream *s = streams; s < streams + n_streams; s++) {
        if (!s->is_spoilt) continue;
        if (!remote_may_repeat(s->file)) return false;
        any = true;
    }
    return any;
}
