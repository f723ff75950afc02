#include "engine/meeting.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "blocks/follow.h"
#include "os/clock.h"

/* Raise it with any change to the messages, or to the bits of a product or an activation. */
enum { PROTOCOL = 1 };

enum { N_TRIPS = 16, N_TRANSFERS = 3, TRANSFER_BYTES = 2 << 20 };

/* Later releases keep its size, and its first two fields. */
typedef struct {
    char machine[WEIR_MACHINE_BYTES];
    char release[32];
    char kernels[32];
    weir_model_marks model;
} introduction;

weir_status weir_summon(weir_peers *peers, const weir_options *o, weir_error *err)
{
    weir_command summons = {.kind = WEIR_COMMAND_OPEN,
                            .arguments = {o->exact, o->trunk, o->active_experts, o->prompt_tokens}};
    return weir_peers_send(peers, &summons, err);
}

void weir_take_settings(const weir_command *summons, weir_options *o)
{
    o->exact = summons->arguments[0];
    o->trunk = summons->arguments[1];
    o->active_experts = summons->arguments[2];
    o->prompt_tokens = summons->arguments[3];
}

/* Gives every rank all the ranks' `bytes`, which stay in `data`. */
static weir_status exchange(weir_peers *peers, weir_parts *parts, void *data, const void *own,
                            size_t bytes, weir_status st, weir_error *err)
{
    *parts = (weir_parts){.data = data};
    while (parts->n_parts < peers->slice.n_ranks) weir_parts_add(parts, bytes);
    memcpy(weir_part_of(parts, peers->slice.rank), own, bytes);
    return weir_peers_gather(peers, parts, true, st, err);
}

static weir_status introduce(introduction *own, const weir_peers *peers, const weir_description *d,
                             const weir_options *o, weir_error *err)
{
    const weir_kernels *kernels;
    const weir_status st = weir_kernels_find(o->kernels, &kernels, err);
    if (st) return st;
    snprintf(own->kernels, sizeof own->kernels, "%s", kernels->name);
    own->model = weir_mark_model(d, peers->slice.n_ranks);
    return weir_check_share(d, peers->slice, err);
}

static weir_status compare(const weir_peers *peers, const weir_parts *all, uint32_t rank,
                           uint32_t earlier, weir_error *err)
{
    const introduction *theirs = weir_part_of(all, rank), *other = weir_part_of(all, earlier);
    const weir_rank_name name = weir_name_rank(peers, rank), first = weir_name_rank(peers, earlier);
    if (memcmp(theirs->release, other->release, sizeof other->release) != 0)
        return weir_fail(err, WEIR_E_UNSUPPORTED,
                         "%s has weir %.31s, and %s has %.31s; install the same on all machines",
                         name.text, theirs->release, first.text, other->release);
    if (!weir_marks_agree(&theirs->model, &other->model))
        return weir_fail(err, WEIR_E_UNSUPPORTED,
                         "%s has a different model from %s; give every rank the same container, or "
                         "shares that were made from the same weights with the same options",
                         name.text, first.text);
    if (memcmp(theirs->kernels, other->kernels, sizeof other->kernels) != 0)
        return weir_fail(err, WEIR_E_UNSUPPORTED,
                         "%s has the kernels %.31s, and %s has %.31s, which round differently; "
                         "choose kernels that every machine has (--kernels)",
                         name.text, theirs->kernels, first.text, other->kernels);
    return WEIR_OK;
}

/* The first exchange cannot fail, so that errors in the second can name machines. */
static weir_status compare_ranks(weir_peers *peers, const weir_description *d,
                                 const weir_options *o, weir_status st, weir_error *err)
{
    introduction own = {0};
    memcpy(own.machine, peers->machines[peers->slice.rank], sizeof own.machine);
    snprintf(own.release, sizeof own.release, "%s, protocol %d", WEIR_VERSION, PROTOCOL);
    if (!st) st = introduce(&own, peers, d, o, err);
    _Alignas(introduction) uint8_t all[WEIR_MAX_RANKS * (sizeof own + sizeof(uint32_t))],
        none[WEIR_MAX_RANKS * 8];
    weir_parts parts, statuses;
    const weir_status link = exchange(peers, &parts, all, &own, sizeof own, WEIR_OK, err);
    if (link) return link;
    for (uint32_t rank = 0; rank < parts.n_parts; rank++)
        memcpy(peers->machines[rank], weir_part_of(&parts, rank), WEIR_MACHINE_BYTES - 1);
    st = exchange(peers, &statuses, none, &own, 0, st, err);
    for (uint32_t rank = 1; rank < parts.n_parts; rank++)
        for (uint32_t earlier = 0; !st && earlier < rank; earlier++)
            st = compare(peers, &parts, rank, earlier, err);
    return st;
}

/* The least time, of several tries, from a broadcast until that much has been gathered. */
static weir_status time_trips(weir_peers *peers, uint8_t *room, uint64_t bytes, int n_tries,
                              double *seconds, weir_error *err)
{
    weir_parts parts = {.data = room};
    while (parts.n_parts < peers->slice.n_ranks)
        weir_parts_add(&parts, parts.n_parts ? bytes / (peers->slice.n_ranks - 1) : 0);
    weir_status st = WEIR_OK;
    *seconds = INFINITY;
    for (int i = 0; !st && i < n_tries; i++) {
        const double start = weir_seconds();
        st = weir_peers_broadcast(peers, room, sizeof(weir_command), err);
        if (!st) st = weir_peers_gather(peers, &parts, false, WEIR_OK, err);
        *seconds = fmin(*seconds, weir_seconds() - start);
    }
    return st;
}

static weir_status measure_link(weir_peers *peers, uint8_t *room, weir_cluster *link,
                                weir_error *err)
{
    double trip, transfer;
    weir_status st = time_trips(peers, room, 0, N_TRIPS, &trip, err);
    if (st || (st = time_trips(peers, room, TRANSFER_BYTES, N_TRANSFERS, &transfer, err)))
        return st;
    if (link->link_bytes_per_second > 0) return WEIR_OK;
    link->round_trip_seconds = trip;
    link->link_bytes_per_second = TRANSFER_BYTES / fmax(transfer - trip, transfer / 2 + 1e-9);
    return WEIR_OK;
}

/* Such ranks read the same memory, so the trunk would go no faster. */
static bool share_a_machine(const weir_peers *peers)
{
    for (uint32_t rank = 1; rank < peers->slice.n_ranks; rank++)
        for (uint32_t other = 0; other < rank; other++)
            if (*peers->machines[rank] && !strcmp(peers->machines[rank], peers->machines[other]))
                return true;
    return false;
}

weir_status weir_meet(weir_peers *peers, weir_description *d, const weir_options *o, weir_status st,
                      bool *has_met, weir_error *err)
{
    weir_cluster *link = &peers->cluster;
    uint8_t *room = calloc(1, weir_parts_room(TRANSFER_BYTES));
    if (!st && !room) st = weir_fail_memory(err);
    if (!st && (o->gpu_driver || o->gpu))
        st = weir_fail(err, WEIR_E_UNSUPPORTED, "a cluster runs on CPUs alone; leave out the GPU");
    st = compare_ranks(peers, d, o, st, err);
    if (!st) st = measure_link(peers, room, link, err);
    free(room);
    if (st) return st;
    if (link->trunk_slicing == WEIR_SLICE_AUTO && share_a_machine(peers))
        link->trunk_slicing = WEIR_SLICE_NONE;
    weir_slicing_terms terms = {0};
    if (!link->rank) terms = weir_weigh_slicing(d, o, link);
    if ((st = weir_peers_broadcast(peers, &terms, sizeof terms, err))) return st;
    *has_met = true;
    return weir_description_slice(d, peers, o->exact, &terms, err);
}

weir_status weir_agree(weir_peers *peers, const weir_description *d, const weir_layout *layout,
                       const weir_log *log, weir_status st, weir_error *err)
{
    uint32_t n_rows = layout->held_rows;
    while (!st && weir_is_follower(peers) && n_rows > 1 &&
           weir_follower_scratch_bytes(&d->blueprint, &layout->ops, n_rows) > INT32_MAX)
        n_rows /= 2;
    uint32_t all[2 * WEIR_MAX_RANKS];
    weir_parts parts;
    if ((st = exchange(peers, &parts, all, &n_rows, sizeof n_rows, st, err))) return st;
    peers->max_rows = UINT32_MAX;
    for (uint32_t rank = 1; rank < parts.n_parts; rank++) {
        const uint32_t theirs = *(uint32_t *)weir_part_of(&parts, rank);
        peers->max_rows = WEIR_MIN(peers->max_rows, theirs);
        if (!weir_is_follower(peers) && theirs < layout->held_rows / 2)
            weir_notice(log,
                        "%s has room for only %u tokens at once, so a longer prompt reads the "
                        "experts again on every rank; a larger budget there would help",
                        weir_name_rank(peers, rank).text, theirs);
    }
    peers->n_collectives = peers->n_bytes = 0;
    return WEIR_OK;
}
