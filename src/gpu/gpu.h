/* A model's GPU, and the memory that it has there.
 *
 * Two kinds of work go to it. **Products** of integers have the CPU's bits, so any may run on
 * either side (gpu/offload.h). **Blocks** keep the residual stream on the device, and sum floats in
 * another order (gpu/blocks/step.h). Which blocks those are follows from the model alone. So where
 * weights and state happen to lie changes the speed, and never a result.
 *
 * The model's lock guards everything here but the atomic fields. */
#ifndef WEIR_GPU_GPU_H
#define WEIR_GPU_GPU_H

#include "base/buffer.h"
#include "blocks/blueprint.h"
#include "gpu/queue.h"

/* Of RAM: what a driver was seen to take, with its compiler, and the staging memory. */
#define WEIR_GPU_HOST_BYTES (256 * WEIR_MIB + (uint64_t)WEIR_GPU_FRAMES * WEIR_STAGING_BYTES)

typedef struct weir_gpu_experts weir_gpu_experts;
typedef struct weir_gpu_regions weir_gpu_regions;

struct weir_gpu {
    weir_queue queue;
    weir_log log;
    bool imports;    /* it uses weights where they lie in RAM, and keeps no copies */
    bool fuses;      /* its fma rounds once */
    bool is_retired; /* it was lost, and the model has gone over to the CPU */
    bool *runs;      /* [block] */
    uint32_t n_blocks_run;
    uint32_t caches;    /* a bit for each that those use */
    bool has_state;     /* some block with recurrent state is among them */
    bool has_all_state; /* all are */

    uint64_t limit_bytes, used_bytes; /* of its own memory */
    weir_device_memory transit;       /* for weights that it does not hold */
    weir_device_memory vectors, scratch;
    uint64_t held_scratch; /* by steps that have paused, and the one that is running */
    uint32_t *vector_of;   /* [tensor]; see gpu/launches.h */
    uint64_t *address_of;  /* [tensor]; 0: it does not hold that */
    weir_buffer slabs;     /* weir_device_memory, of the trunk */
    weir_gpu_regions *regions;
    weir_gpu_experts *experts;
    bool has_spilled; /* some state to RAM */
    _Atomic uint64_t state_bytes, expert_bytes;
};

/* Opens the device alone. `most_bytes` is weir_options.gpu_bytes. */
weir_status weir_gpu_open(const weir_gpu_driver *driver, const char *name, uint64_t most_bytes,
                          uint64_t transit_bytes, weir_gpu **out, weir_error *err);
/* Before any RAM that it may have imported is unmapped. It accepts NULL. */
void weir_gpu_close(weir_gpu *gpu);
/* Gives back all its memory, once it is lost. */
void weir_gpu_retire(weir_gpu *gpu);

/* Memory of its own, within the limit, for which experts make way unless it is for them. */
bool weir_gpu_allocate(weir_gpu *gpu, uint64_t bytes, bool is_for_experts,
                       weir_device_memory *memory);
void weir_gpu_release(weir_gpu *gpu, weir_device_memory *memory);

/* WEIR_OK, or WEIR_E_IO if it has been lost. */
weir_status weir_gpu_status(const weir_gpu *gpu, weir_error *err);

/* As a weir_arena. One that only counts gives addresses that mean nothing. */
typedef struct {
    uint64_t start, used;
} weir_gpu_arena;

static inline uint64_t weir_gpu_take(weir_gpu_arena *arena, uint64_t count, uint64_t item_bytes)
{
    const uint64_t at = arena->used;
    arena->used += weir_round_up(WEIR_MAX(count * item_bytes, 1), 256);
    return arena->start + at;
}

static inline uint64_t weir_gpu_floats(weir_gpu_arena *arena, uint64_t rows, uint64_t cols)
{
    return weir_gpu_take(arena, rows * cols, sizeof(float));
}

/* The address of a row of floats. */
static inline uint64_t weir_gpu_row(uint64_t first, uint64_t row, uint64_t stride)
{
    return first + row * stride * sizeof(float);
}

#endif
