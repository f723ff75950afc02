/* Reads published matrices in as few reads as their places allow, and copies nothing: each is used
 * where it lands, though it seldom starts on a boundary that a direct read can. */
#ifndef WEIR_SOURCE_GATHER_H
#define WEIR_SOURCE_GATHER_H

#include "source/catalogue.h"
#include "source/records.h"

/* A way to a catalogue's shards. */
typedef struct weir_shard_reader {
    void *user;
    uint32_t alignment; /* of a read's offset: 1, or that of direct reads */
    /* `into` is aligned for a direct read, and has room up to the next such boundary. */
    weir_status (*read)(void *user, uint32_t shard, uint64_t offset, void *into, size_t bytes,
                        weir_error *err);
} weir_shard_reader;

/* The room that one matrix needs, wherever it lies; a multiple of the direct-I/O alignment. */
uint64_t weir_gather_room(weir_format format, uint64_t rows, uint32_t cols);

/* Reads up to WEIR_EXPERT_MATRICES into aligned `room`, and gives a view of each. */
weir_status weir_gather(const weir_shard_reader *reader, const weir_published *wanted, size_t n,
                        uint8_t *room, weir_matrix *views, weir_error *err);

/* The same for one of a tensor's routed experts, which must be usable in place. */
uint64_t weir_gather_expert_room(const weir_tensor_spec *spec, weir_format format);
weir_status weir_gather_expert(const weir_shard_reader *reader, const weir_catalogue *catalogue,
                               const weir_tensor_spec *spec, uint32_t number, uint8_t *room,
                               weir_expert *expert, weir_error *err);

/* The shards that such an expert lies in, each once. Returns how many there are. */
enum { WEIR_MAX_EXTENTS = 2 * WEIR_EXPERT_MATRICES };
size_t weir_expert_shards(const weir_catalogue *catalogue, const weir_tensor_spec *spec,
                          uint32_t number, uint32_t shards[WEIR_MAX_EXTENTS]);

/* What a linked container records of a gathered expert. */
uint32_t weir_expert_checksum(const weir_expert *expert);

#endif
