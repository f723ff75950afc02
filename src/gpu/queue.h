/* Commands for a device, and the bytes that go to and from it.
 *
 * Each command waits for all earlier ones, unless weir_queue_beside comes before it. Bytes pass
 * through the current frame's staging memory; a frame is submitted when that is full, or when it
 * has enough work, since Windows resets a GPU that takes two seconds over one. What is sent has
 * been copied when the call returns. What is fetched is delivered by the next weir_queue_finish at
 * the latest.
 *
 * Any failure makes the device LOST for good. Then commands do nothing, and nothing more is
 * delivered, so a caller checks only where it needs a result. The model's lock guards a queue. */
#ifndef WEIR_GPU_QUEUE_H
#define WEIR_GPU_QUEUE_H

#include <stdatomic.h>

#include "gpu/driver.h"
#include "os/pool.h"

enum {
    WEIR_STAGING_BYTES = 16 << 20, /* of a frame */
    WEIR_MAX_DELIVERIES = 512,
    WEIR_MAX_GROUPS = 65535,
};

/* The most multiply-adds of one launch, and about that of a frame. */
#define WEIR_FRAME_WORK (UINT64_C(1) << 37)

/* Bytes that the device has left for the host, and what is to become of them. */
typedef struct weir_delivery weir_delivery;
struct weir_delivery {
    /* NULL copies them to `to`. */
    void (*deliver)(const weir_delivery *delivery);
    void *to;
    uint64_t details[6]; /* for `deliver` */
    uint64_t bytes;
    const uint8_t *from;
};

typedef struct {
    bool is_in_flight;
    uint32_t n_deliveries;
    weir_delivery deliveries[WEIR_MAX_DELIVERIES];
} weir_gpu_frame;

typedef struct {
    const weir_gpu_driver *driver;
    weir_device *device;
    weir_device_facts facts;
    weir_pool *pool; /* shares out large copies; may be NULL */
    weir_device_memory staging;
    weir_gpu_frame frames[WEIR_GPU_FRAMES];
    uint32_t frame;        /* the current one, which the next three describe */
    uint64_t staged, work; /* bytes and multiply-adds */
    bool has_commands;
    bool is_beside;
    const char *_Atomic loss; /* what went wrong; NULL while nothing has */
    /* Any thread may read these. */
    _Atomic uint64_t n_submissions, n_round_trips, sent_bytes, fetched_bytes;
} weir_queue;

/* Close it in any case, after releasing its memory. */
weir_status weir_queue_open(weir_queue *q, const weir_gpu_driver *driver, const char *name,
                            weir_error *err);
void weir_queue_close(weir_queue *q);

void weir_queue_lose(weir_queue *q, const char *cause);

/* A refusal leaves `memory` zeroed, and the device usable. `host` is for WEIR_IMPORTED. */
bool weir_queue_allocate(weir_queue *q, weir_memory_kind kind, uint64_t bytes, uint8_t *host,
                         weir_device_memory *memory);
/* Finishes first. It accepts zeroed memory. */
void weir_queue_release(weir_queue *q, weir_device_memory *memory);

/* The next command need not wait for those since the last that did wait. It must write nothing that
 * they use, and use nothing that they write. */
static inline void weir_queue_beside(weir_queue *q) { q->is_beside = true; }

/* Counts of workgroups that are 0 stand for 1. */
void weir_queue_launch(weir_queue *q, weir_launch launch, const void *args, uint32_t bytes,
                       uint64_t multiply_adds);
#define weir_launch_with(q, launch, args, multiply_adds)                                           \
    weir_queue_launch(q, launch, &(args), sizeof(args), multiply_adds)

void weir_queue_copy(weir_queue *q, uint64_t to, uint64_t from, uint64_t bytes); /* within it */
void weir_queue_send(weir_queue *q, uint64_t to, const void *from, uint64_t bytes);
void weir_queue_fetch(weir_queue *q, void *to, uint64_t from, uint64_t bytes);

/* These two take at most WEIR_STAGING_BYTES. The first returns room for what is to be sent, which
 * the caller fills before its next call; that is NULL once the device is lost. The second returns
 * where the very next command is to write a delivery's bytes. */
uint8_t *weir_queue_outgoing(weir_queue *q, uint64_t to, uint64_t bytes);
uint64_t weir_queue_incoming(weir_queue *q, weir_delivery delivery);

/* Lets the device start on the commands so far. */
void weir_queue_flush(weir_queue *q);
/* Waits for them all, and delivers. False if the device is lost. */
bool weir_queue_finish(weir_queue *q);

#endif
