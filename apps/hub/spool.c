#include "hub/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/files.h"
#include "common/messages.h"

void spool_init(spool *s, const char *folder, uint64_t bytes)
{
    *s = (spool){.file = -1};
    path_text path = path_in(folder, "spool-XXXXXX");
    if (bytes < BLOCK_BYTES || (s->file = mkstemp(path.text)) < 0) return;
    unlink(path.text);
    s->n_places = (bytes < MAX_SPOOL_BYTES ? bytes : MAX_SPOOL_BYTES) / BLOCK_BYTES;
}

void spool_free(spool *s)
{
    for (size_t i = 0; i < N_RAM_BLOCKS; i++) free(s->buffers[i]);
    if (s->file >= 0) close(s->file);
}

/* What it costs to drop a block: nothing, a download if it is ever read, or a certain one. */
static int loss(const block *b) { return !b ? 0 : !b->is_hashed ? 2 : b->n_unread > 0; }

static bool can_move(const block *b) { return !b || (b->state == BLOCK_HELD && !b->n_pins); }

/* The first place that costs nothing, which keeps the file short; else the cheapest and oldest. */
static block **choose_place(spool *s)
{
    block **best = NULL;
    for (block **place = s->on_disk; place < s->on_disk + s->n_places; place++) {
        if (!can_move(*place)) continue;
        if (!loss(*place)) return place;
        if (!best || loss(*place) < loss(*best) ||
            (loss(*place) == loss(*best) && (*place)->last_use < (*best)->last_use))
            best = place;
    }
    return best;
}

static void move_out_of_ram(spool *s, block *b)
{
    const char *data = b->data;
    b->data = NULL;
    b->state = BLOCK_ABSENT;
    block **place = loss(b) ? choose_place(s) : NULL;
    if (!place || loss(*place) > loss(b)) return;
    if (*place) (*place)->state = BLOCK_ABSENT;
    *place = NULL;
    b->place = (uint32_t)(place - s->on_disk);
    if (pwrite(s->file, data, b->length, (off_t)(b->place * BLOCK_BYTES)) != (ssize_t)b->length)
        return; /* a full drive only costs a download */
    *place = b;
    b->state = BLOCK_HELD;
}

static uint64_t last_use(const block *b) { return b ? b->last_use : 0; }

weir_status spool_admit(spool *s, block *b, weir_error *err)
{
    size_t oldest = N_RAM_BLOCKS;
    for (size_t i = 0; i < N_RAM_BLOCKS; i++)
        if (can_move(s->in_ram[i]) &&
            (oldest == N_RAM_BLOCKS || last_use(s->in_ram[i]) < last_use(s->in_ram[oldest])))
            oldest = i;
    if (oldest == N_RAM_BLOCKS) return WEIR_OK;
    if (!s->buffers[oldest] && !(s->buffers[oldest] = malloc(BLOCK_BYTES))) return fail_memory(err);
    if (s->in_ram[oldest]) move_out_of_ram(s, s->in_ram[oldest]);
    s->in_ram[oldest] = b;
    b->data = s->buffers[oldest];
    return WEIR_OK;
}

weir_status spool_copy(const spool *s, const block *b, size_t start, void *into, size_t length,
                       weir_error *err)
{
    if (b->data) {
        memcpy(into, b->data + start, length);
        return WEIR_OK;
    }
    errno = EIO;
    if (pread(s->file, into, length, (off_t)(b->place * BLOCK_BYTES + start)) == (ssize_t)length)
        return WEIR_OK;
    return fail_errno(err, "read", "the download's temporary file");
}

const block *spool_backlog(const spool *s)
{
    const block *oldest = NULL;
    size_t n_waiting = 0;
    for (size_t i = 0; i < N_RAM_BLOCKS + s->n_places; i++) {
        const block *b = i < N_RAM_BLOCKS ? s->in_ram[i] : s->on_disk[i - N_RAM_BLOCKS];
        if (!b || b->state != BLOCK_HELD || b->is_hashed) continue;
        n_waiting++;
        if (!oldest || b->last_use < oldest->last_use) oldest = b;
    }
    return 2 * n_waiting > N_RAM_BLOCKS + s->n_places ? oldest : NULL;
}
