#include "gpu/queue.h"

#include <assert.h>
#include <string.h>

#include "base/numbers.h"

enum { PIECE_BYTES = 256 << 10, ALL_STAGING_BYTES = WEIR_GPU_FRAMES * WEIR_STAGING_BYTES };

/* A wait may succeed on a device that has been lost. So a frame's last command copies its serial
 * number, and the copy shows that it ran. These follow the staging memory. */
typedef struct {
    uint64_t serial, copy;
} receipt;

static uint64_t receipt_at(uint32_t frame) { return ALL_STAGING_BYTES + frame * sizeof(receipt); }

weir_status weir_queue_open(weir_queue *q, const weir_gpu_driver *driver, const char *name,
                            weir_error *err)
{
    if (driver->version != WEIR_DRIVER_VERSION || driver->library_version != WEIR_VERSION_NUMBER)
        return weir_fail(err, WEIR_E_UNSUPPORTED,
                         "the GPU's module is from another version of weir; install both together");
    q->driver = driver;
    const weir_status st = driver->open(driver, name, &q->device, &q->facts, err);
    if (!st &&
        !weir_queue_allocate(q, WEIR_ON_HOST, receipt_at(WEIR_GPU_FRAMES), NULL, &q->staging))
        weir_queue_lose(q, "refused memory");
    return st;
}

void weir_queue_close(weir_queue *q)
{
    weir_queue_release(q, &q->staging);
    if (q->device) q->driver->close(q->device);
    q->device = NULL;
}

void weir_queue_lose(weir_queue *q, const char *cause)
{
    if (!q->loss) q->loss = cause;
}

bool weir_queue_allocate(weir_queue *q, weir_memory_kind kind, uint64_t bytes, uint8_t *host,
                         weir_device_memory *memory)
{
    *memory = (weir_device_memory){WEIR_MAX(bytes, 16), .host = host};
    if (!q->loss && q->driver->allocate(q->device, kind, memory)) return true;
    *memory = (weir_device_memory){0};
    return false;
}

void weir_queue_release(weir_queue *q, weir_device_memory *memory)
{
    if (!memory->handle) return;
    weir_queue_finish(q);
    q->driver->release(q->device, memory);
    *memory = (weir_device_memory){0};
}

typedef struct {
    uint8_t *to;
    const uint8_t *from;
    uint64_t bytes;
} copy_job;

static void copy_piece(void *argument, uint32_t piece, uint32_t thread)
{
    (void)thread;
    const copy_job *job = argument;
    const uint64_t at = (uint64_t)piece * PIECE_BYTES;
    memcpy(job->to + at, job->from + at, WEIR_MIN(job->bytes - at, PIECE_BYTES));
}

/* One core copies at a third of what the bus carries. */
static void copy_on_host(const weir_queue *q, copy_job job)
{
    if (q->pool && job.bytes > 2ULL * PIECE_BYTES)
        weir_pool_run(q->pool, copy_piece, &job, (uint32_t)weir_ceil_div(job.bytes, PIECE_BYTES));
    else
        memcpy(job.to, job.from, job.bytes);
}

static void retire(weir_queue *q, uint32_t index)
{
    weir_gpu_frame *frame = &q->frames[index];
    if (frame->is_in_flight && !q->loss) {
        const receipt *r = (const void *)(q->staging.host + receipt_at(index));
        if (!q->driver->wait(q->device, index) || r->copy != r->serial)
            weir_queue_lose(q, "was lost");
    }
    for (const weir_delivery *d = frame->deliveries;
         !q->loss && d < frame->deliveries + frame->n_deliveries; d++) {
        if (d->deliver)
            d->deliver(d);
        else
            copy_on_host(q, (copy_job){d->to, d->from, d->bytes});
    }
    frame->is_in_flight = false;
    frame->n_deliveries = 0;
}

void weir_queue_flush(weir_queue *q)
{
    if (!q->has_commands || q->loss) return;
    assert(q->staging.host);
    const uint64_t at = receipt_at(q->frame), address = q->staging.address + at;
    memcpy(q->staging.host + at, &(receipt){q->n_submissions + 1, 0}, sizeof(receipt));
    q->driver->barrier(q->device);
    q->driver->copy(q->device, address + offsetof(receipt, copy), address, sizeof(uint64_t));
    q->frames[q->frame].is_in_flight = true;
    if (!q->driver->submit(q->device)) weir_queue_lose(q, "was lost");
    q->n_submissions++;
    q->frame = (q->frame + 1) % WEIR_GPU_FRAMES;
    q->staged = q->work = 0;
    q->has_commands = false;
    retire(q, q->frame);
}

bool weir_queue_finish(weir_queue *q)
{
    weir_queue_flush(q);
    q->n_round_trips += q->frames[(q->frame + WEIR_GPU_FRAMES - 1) % WEIR_GPU_FRAMES].is_in_flight;
    for (uint32_t i = 1; i < WEIR_GPU_FRAMES; i++) retire(q, (q->frame + i) % WEIR_GPU_FRAMES);
    return !q->loss;
}

static bool begin_command(weir_queue *q)
{
    if (!q->loss && !q->is_beside) q->driver->barrier(q->device);
    q->is_beside = false;
    q->has_commands = true;
    return !q->loss;
}

void weir_queue_launch(weir_queue *q, weir_launch launch, const void *args, uint32_t bytes,
                       uint64_t multiply_adds)
{
    assert(bytes <= WEIR_MAX_ARGUMENT_BYTES);
    launch.arguments = args;
    launch.argument_bytes = bytes;
    for (uint32_t *n = launch.groups; n < launch.groups + WEIR_COUNT(launch.groups); n++) {
        *n = WEIR_MAX(*n, 1);
        assert(*n <= WEIR_MAX_GROUPS);
    }
    if (begin_command(q) && !q->driver->launch(q->device, &launch))
        weir_queue_lose(q, "refused a shader");
    if ((q->work += multiply_adds) >= WEIR_FRAME_WORK) weir_queue_flush(q);
}

void weir_queue_copy(weir_queue *q, uint64_t to, uint64_t from, uint64_t bytes)
{
    if (begin_command(q)) q->driver->copy(q->device, to, from, bytes);
}

/* Returns an offset in the staging memory. */
static uint64_t stage(weir_queue *q, uint64_t bytes)
{
    assert(bytes <= WEIR_STAGING_BYTES);
    if (q->staged + bytes > WEIR_STAGING_BYTES ||
        q->frames[q->frame].n_deliveries == WEIR_MAX_DELIVERIES)
        weir_queue_flush(q);
    const uint64_t at = (uint64_t)q->frame * WEIR_STAGING_BYTES + q->staged;
    q->staged += weir_round_up(bytes, 256);
    return at;
}

uint8_t *weir_queue_outgoing(weir_queue *q, uint64_t to, uint64_t bytes)
{
    const uint64_t at = stage(q, bytes);
    weir_queue_copy(q, to, q->staging.address + at, bytes);
    if (q->loss) return NULL;
    q->sent_bytes += bytes;
    return q->staging.host + at;
}

uint64_t weir_queue_incoming(weir_queue *q, weir_delivery delivery)
{
    const uint64_t at = stage(q, delivery.bytes);
    if (q->loss) return 0;
    weir_gpu_frame *frame = &q->frames[q->frame];
    delivery.from = q->staging.host + at;
    frame->deliveries[frame->n_deliveries++] = delivery;
    q->fetched_bytes += delivery.bytes;
    return q->staging.address + at;
}

/* As much as fills the frame, unless that is very little. */
static uint64_t next_piece(const weir_queue *q, uint64_t bytes)
{
    const uint64_t room = weir_saturating_sub(WEIR_STAGING_BYTES, q->staged);
    return WEIR_MIN(bytes, room >= PIECE_BYTES ? room : WEIR_STAGING_BYTES);
}

void weir_queue_send(weir_queue *q, uint64_t to, const void *from, uint64_t bytes)
{
    for (uint64_t at = 0, n; at < bytes && !q->loss; at += n) {
        n = next_piece(q, bytes - at);
        q->is_beside |= at > 0;
        uint8_t *room = weir_queue_outgoing(q, to + at, n);
        if (room) copy_on_host(q, (copy_job){room, (const uint8_t *)from + at, n});
    }
}

void weir_queue_fetch(weir_queue *q, void *to, uint64_t from, uint64_t bytes)
{
    for (uint64_t at = 0, n; at < bytes && !q->loss; at += n) {
        n = next_piece(q, bytes - at);
        q->is_beside |= at > 0;
        const uint64_t room =
            weir_queue_incoming(q, (weir_delivery){.to = (uint8_t *)to + at, .bytes = n});
        weir_queue_copy(q, room, from + at, n);
    }
}
