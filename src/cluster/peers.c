#include "cluster/peers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

_Static_assert(WEIR_MAX_RANKS * sizeof(weir_error) <= WEIR_PACKET_BYTES, "errors fit a packet");

weir_status weir_peers_new(const weir_cluster *cluster, weir_peers **out, weir_error *err)
{
    *out = NULL;
    if (cluster->n_ranks < 2 || cluster->n_ranks > WEIR_MAX_RANKS ||
        cluster->rank >= cluster->n_ranks)
        return weir_fail(err, WEIR_E_ARGUMENT, "a cluster has 2 to %d ranks, numbered from 0",
                         WEIR_MAX_RANKS);
    if (cluster->trunk_slicing > WEIR_SLICE_ALL)
        return weir_fail(err, WEIR_E_ARGUMENT, "trunk_slicing is no weir_trunk_slicing");
    weir_peers *peers = *out = calloc(1, sizeof *peers);
    if (!peers) return weir_fail_memory(err);
    peers->cluster = *cluster;
    peers->slice = (weir_row_slice){cluster->rank, cluster->n_ranks};
    snprintf(peers->machines[cluster->rank], WEIR_MACHINE_BYTES, "%s",
             cluster->machine ? cluster->machine : "");
    return WEIR_OK;
}

weir_rank_name weir_name_rank(const weir_peers *peers, uint32_t rank)
{
    weir_rank_name name;
    const char *machine = peers->machines[rank];
    if (*machine)
        snprintf(name.text, sizeof name.text, "rank %u (%.63s)", rank % WEIR_MAX_RANKS, machine);
    else
        snprintf(name.text, sizeof name.text, "rank %u", rank);
    return name;
}

static weir_status count_call(weir_peers *peers, bool has_failed, uint64_t bytes, weir_error *err)
{
    peers->is_broken = has_failed;
    if (has_failed)
        return weir_fail(err, WEIR_E_IO,
                         "the link between the cluster's ranks has failed; start them all again");
    peers->n_collectives++;
    peers->n_bytes += bytes;
    return WEIR_OK;
}

weir_status weir_peers_broadcast(weir_peers *peers, void *data, size_t bytes, weir_error *err)
{
    const weir_cluster *c = &peers->cluster;
    return count_call(peers, peers->is_broken || c->broadcast(c->user, data, bytes),
                      (uint64_t)bytes * (c->n_ranks - 1), err);
}

static weir_status collect(weir_peers *peers, void *data, const uint64_t *starts, bool to_all,
                           weir_error *err)
{
    const weir_cluster *c = &peers->cluster;
    return count_call(
        peers, peers->is_broken || (to_all ? c->all_gather : c->gather)(c->user, data, starts),
        starts[c->n_ranks] - (starts[c->rank + 1] - starts[c->rank]), err);
}

static size_t packet_bytes(const weir_peers *peers)
{
    return WEIR_MAX(peers->next_bytes[peers->last_command], sizeof(weir_command));
}

/* Broadcasts what the packet had no room for. */
static weir_status pass_rest(weir_peers *peers, weir_command *message, weir_error *err)
{
    const size_t sent = packet_bytes(peers);
    peers->next_bytes[peers->last_command] =
        message->bytes <= WEIR_PACKET_BYTES ? message->bytes : 0;
    peers->last_command = message->tensor % WEIR_FORESEEN_COMMANDS;
    return message->bytes > sent
               ? weir_peers_broadcast(peers, (uint8_t *)message + sent, message->bytes - sent, err)
               : WEIR_OK;
}

weir_status weir_peers_send(weir_peers *peers, weir_command *message, weir_error *err)
{
    message->bytes = (uint32_t)WEIR_MAX(message->bytes, sizeof *message);
    memcpy(peers->packet, message, WEIR_MIN(message->bytes, packet_bytes(peers)));
    const weir_status st = weir_peers_broadcast(peers, peers->packet, packet_bytes(peers), err);
    return st ? st : pass_rest(peers, message, err);
}

/* Leaves each rank's last error in the leader's packet. */
static weir_status gather_errors(weir_peers *peers, weir_error *err)
{
    uint64_t starts[WEIR_MAX_RANKS + 1];
    for (uint32_t rank = 0; rank <= WEIR_MAX_RANKS; rank++) starts[rank] = rank * sizeof *err;
    memcpy(peers->packet + starts[peers->slice.rank], &peers->failure, sizeof *err);
    return collect(peers, peers->packet, starts, false, err);
}

weir_status weir_peers_receive(weir_peers *peers, weir_command *message, uint64_t capacity,
                               weir_error *err)
{
    weir_status st;
    do {
        if ((st = weir_peers_broadcast(peers, peers->packet, packet_bytes(peers), err))) return st;
        memcpy(message, peers->packet, sizeof *message);
        if (message->bytes > capacity) return count_call(peers, true, 0, err);
        memcpy(message, peers->packet, WEIR_MIN(message->bytes, packet_bytes(peers)));
        if ((st = pass_rest(peers, message, err))) return st;
    } while (message->kind == WEIR_COMMAND_EXPLAIN && !(st = gather_errors(peers, err)));
    return st;
}

static weir_status explain(weir_peers *peers, uint32_t rank, weir_status status, weir_error *err)
{
    weir_error cause = {.status = status, .message = "it has failed"};
    if (!weir_is_follower(peers)) {
        weir_status st = weir_peers_send(peers, &(weir_command){.kind = WEIR_COMMAND_EXPLAIN}, err);
        if (st || (st = gather_errors(peers, err))) return st;
        memcpy(cause.message, peers->packet + rank * sizeof cause + offsetof(weir_error, message),
               sizeof cause.message - 1);
    }
    return weir_fail(err, status, "%s: %s", weir_name_rank(peers, rank).text, cause.message);
}

weir_status weir_peers_gather(weir_peers *peers, const weir_parts *parts, bool to_all,
                              weir_status status, weir_error *err)
{
    uint32_t word = status;
    if (status && err) peers->failure = *err;
    memcpy(parts->data + parts->starts[peers->slice.rank], &word, sizeof word);
    const weir_status st = collect(peers, parts->data, parts->starts, to_all, err);
    if (st || status) return st ? st : status;
    for (uint32_t rank = 0; (to_all || !weir_is_follower(peers)) && rank < parts->n_parts; rank++) {
        memcpy(&word, parts->data + parts->starts[rank], sizeof word);
        if (word) return explain(peers, rank, (weir_status)word, err);
    }
    return WEIR_OK;
}
