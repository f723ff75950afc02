/* The other ranks of a cluster, as one of them sees them. Rank 0, the leader, broadcasts commands.
 * Each command fixes the gathers that follow it, whatever then fails: a rank's part starts with its
 * status, so all learn of a failure at the same gather, and go back to waiting for a command.
 *
 * The model's lock guards it, but for the counters. */
#ifndef WEIR_CLUSTER_PEERS_H
#define WEIR_CLUSTER_PEERS_H

#include <stdatomic.h>

#include "ops/ops.h"
#include "source/records.h"

typedef enum {
    WEIR_COMMAND_DISMISS,
    WEIR_COMMAND_OPEN,
    WEIR_COMMAND_CLOSE,
    WEIR_COMMAND_EXPLAIN, /* gathers each rank's last error */
    WEIR_COMMAND_EXPERTS,
    WEIR_COMMAND_PRODUCTS,
} weir_command_kind;

/* The start of a message. Later releases keep it, so as to refuse this one by name. */
typedef struct {
    uint32_t bytes; /* of the whole message */
    uint32_t kind;
    uint32_t tensor;
    uint32_t n_rows;
    uint32_t arguments[4];
} weir_command;

enum { WEIR_MACHINE_BYTES = 64, WEIR_PACKET_BYTES = 64 << 10, WEIR_FORESEEN_COMMANDS = 4096 };

struct weir_peers {
    weir_cluster cluster;
    weir_row_slice slice; /* this rank's */
    char machines[WEIR_MAX_RANKS][WEIR_MACHINE_BYTES];
    uint32_t max_rows;          /* of a command, which every rank has room for */
    uint64_t product_row_bytes; /* the most that a row takes in a sliced trunk product, or 0 */
    uint64_t sliced_trunk_bytes;
    atomic_uint_fast64_t n_collectives, n_bytes;
    bool is_broken;
    weir_error failure; /* this rank's last */

    /* A broadcast's size must be known beforehand. All ranks expect the size that followed the
     * same command last time, so that in decoding a message takes one broadcast and not two. */
    uint32_t last_command, next_bytes[WEIR_FORESEEN_COMMANDS];
    _Alignas(uint64_t) uint8_t packet[WEIR_PACKET_BYTES];
};

/* `cluster` has every field. Release it with free(). */
weir_status weir_peers_new(const weir_cluster *cluster, weir_peers **out, weir_error *err);

static inline bool weir_is_follower(const weir_peers *peers) { return peers && peers->slice.rank; }

static inline weir_run weir_rows_of_rank(const weir_peers *peers, uint32_t rank, weir_format format,
                                         uint32_t n_rows)
{
    return weir_slice_rows((weir_row_slice){rank, peers->slice.n_ranks}, format, n_rows);
}

/* Such as "rank 2 (office-pc)". */
typedef struct {
    char text[WEIR_MACHINE_BYTES + 16];
} weir_rank_name;
weir_rank_name weir_name_rank(const weir_peers *peers, uint32_t rank);

weir_status weir_peers_broadcast(weir_peers *peers, void *data, size_t bytes, weir_error *err);

/* The rest of the message follows the command in memory. */
weir_status weir_peers_send(weir_peers *peers, weir_command *message, weir_error *err);
/* Waits for the next command but WEIR_COMMAND_EXPLAIN, which it answers itself. */
weir_status weir_peers_receive(weir_peers *peers, weir_command *message, uint64_t capacity,
                               weir_error *err);

/* What a gather fills: for each rank, its status and then its contents. */
typedef struct {
    uint8_t *data;
    uint32_t n_parts;
    uint64_t starts[WEIR_MAX_RANKS + 1];
} weir_parts;

/* The room for contents of this size from all the ranks together. */
static inline uint64_t weir_parts_room(uint64_t bytes)
{
    return bytes + WEIR_MAX_RANKS * sizeof(uint32_t);
}

/* Makes way for the next rank's contents. */
static inline void weir_parts_add(weir_parts *parts, uint64_t bytes)
{
    parts->starts[parts->n_parts + 1] = parts->starts[parts->n_parts] + sizeof(uint32_t) + bytes;
    parts->n_parts++;
}

static inline void *weir_part_of(const weir_parts *parts, uint32_t rank)
{
    return parts->data + parts->starts[rank] + sizeof(uint32_t);
}

/* `status` is this rank's so far, with its message in `err`. The leader gets any rank's failure,
 * and with `to_all` so does every rank. */
weir_status weir_peers_gather(weir_peers *peers, const weir_parts *parts, bool to_all,
                              weir_status status, weir_error *err);

#endif
