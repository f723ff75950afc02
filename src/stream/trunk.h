/* The trunk: every tensor but the routed experts. Those that the plan keeps are loaded into RAM.
 * The rest stream through a ring, read ahead in the order of the model's table, which is the order
 * in which a step uses them. One thread at a time calls it. */
#ifndef WEIR_STREAM_TRUNK_H
#define WEIR_STREAM_TRUNK_H

#include "base/arena.h"
#include "stream/cache.h"

typedef struct weir_trunk weir_trunk;

/* Lays out the tensors that `keep` marks, and points their `resident` there. */
void weir_trunk_layout(weir_arena *arena, weir_tensor *tensors, const bool *keep, size_t n_tensors);

/* Loads those tensors, through the ring. Progress is in bytes. */
weir_status weir_trunk_open(weir_store *store, weir_tensor *tensors, const bool *keep,
                            size_t n_tensors, const weir_cache_shape *ring,
                            const weir_cpu_set *cpus, const weir_progress *progress,
                            weir_trunk **out, weir_error *err);
void weir_trunk_close(weir_trunk *trunk);

/* Of the resident tensors. */
weir_arena weir_trunk_memory(const weir_trunk *trunk);

/* No longer reads ahead the tensors that `skipped` marks, which must then not be pinned. NULL marks
 * none. */
void weir_trunk_skip(weir_trunk *trunk, size_t n_tensors, const bool *skipped);

typedef struct {
    weir_matrix matrix;  /* the record's rows */
    const uint8_t *data; /* of a tensor with groups: the record, for weir_record_group */
    weir_slot *slot;     /* NULL if the tensor is resident */
} weir_pinned;

/* Lends a record, at most two at a time. It also reads ahead from there. */
weir_status weir_trunk_pin(weir_trunk *trunk, const weir_tensor *tensor, uint32_t record,
                           weir_pinned *pinned, weir_error *err);
void weir_trunk_unpin(weir_trunk *trunk, weir_pinned *pinned); /* accepts a zeroed pinned */

#endif
