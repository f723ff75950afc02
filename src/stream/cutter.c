/* A reader borrows one of a few rooms for a whole record, and waits on `room_freed` if all are
 * taken. `lock` guards `taken` alone. */
#include "stream/cutter.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/crc32c.h"
#include "base/numbers.h"
#include "os/pages.h"

enum { N_ROOMS = 8 };

struct weir_cutter {
    const weir_placement *placement;
    const weir_tensor *parts; /* [tensor], as the rank has them */
    weir_tensor *wholes;
    weir_whole_reads reads;
    _Atomic uint32_t *checksums; /* [record] of an expert's slice; 0 until it has been read */
    weir_arena memory;
    uint8_t *rooms[N_ROOMS];

    pthread_mutex_t lock;
    pthread_cond_t room_freed;
    uint32_t taken; /* a bit for each room */
};

static void layout(weir_cutter *c, const bool *cuts)
{
    const weir_placement *p = c->placement;
    uint64_t room_bytes = 0;
    for (size_t t = 0; t < p->n_tensors; t++)
        if (cuts[t]) room_bytes = WEIR_MAX(room_bytes, p->tensors[t].storage.stride);
    for (size_t i = 0; i < N_ROOMS; i++) c->rooms[i] = weir_arena_take(&c->memory, 1, room_bytes);
    c->wholes = weir_arena_take(&c->memory, p->n_tensors, sizeof *c->wholes);
    c->checksums =
        weir_arena_take(&c->memory, p->records.length / sizeof(weir_record), sizeof *c->checksums);
}

weir_status weir_cutter_new(weir_placement *p, const bool *cuts, weir_row_slice slice,
                            weir_whole_reads reads, weir_cutter **out, weir_error *err)
{
    weir_cutter *c = malloc(sizeof *c);
    if (!(*out = c)) return weir_fail_memory(err);
    *c = (weir_cutter){.placement = p, .parts = p->tensors, .reads = reads};
    pthread_mutex_init(&c->lock, NULL);
    pthread_cond_init(&c->room_freed, NULL);
    layout(c, cuts);
    const weir_status st = weir_arena_map(&c->memory, err);
    if (st) return st;
    layout(c, cuts);
    memcpy(c->wholes, p->tensors, p->n_tensors * sizeof *c->wholes);
    for (size_t t = 0; t < p->n_tensors; t++)
        if (cuts[t]) p->tensors[t].storage = weir_cut_storage(&c->wholes[t], slice);
    p->tensors = c->wholes;
    return WEIR_OK;
}

void weir_cutter_free(weir_cutter *c)
{
    if (!c) return;
    weir_arena_unmap(&c->memory);
    pthread_cond_destroy(&c->room_freed);
    pthread_mutex_destroy(&c->lock);
    free(c);
}

uint64_t weir_cutter_footprint(const weir_cutter *c) { return c->memory.capacity; }

bool weir_cutter_cuts(const weir_cutter *c, uint32_t number)
{
    const uint32_t t = weir_record_at(c->placement, number)->tensor;
    return c->parts[t].storage.slice.n_ranks && !c->wholes[t].storage.slice.n_ranks;
}

static uint32_t take_room(weir_cutter *c)
{
    pthread_mutex_lock(&c->lock);
    while (c->taken == (1U << N_ROOMS) - 1) pthread_cond_wait(&c->room_freed, &c->lock);
    const uint32_t room = (uint32_t)__builtin_ctz(~c->taken);
    c->taken |= 1U << room;
    pthread_mutex_unlock(&c->lock);
    return room;
}

static void free_room(weir_cutter *c, uint32_t room)
{
    pthread_mutex_lock(&c->lock);
    c->taken &= ~(1U << room);
    pthread_cond_signal(&c->room_freed);
    pthread_mutex_unlock(&c->lock);
}

typedef struct {
    const weir_whole_reads *reads;
    const weir_tensor *whole;
    const weir_storage *part;
} cut_job;

static weir_status read_all(void *user, uint32_t record, uint8_t *room, weir_error *err)
{
    const cut_job *job = user;
    return job->reads->read(job->reads->user, job->whole->first_record + record, room, err);
}

/* Brings those bytes of the record to their place in `room`. */
static bool read_range(const cut_job *job, uint32_t record, uint8_t *room, const void *start,
                       uint64_t bytes)
{
    const uint64_t at = (uint64_t)((const uint8_t *)start - room),
                   first = at / WEIR_IO_ALIGNMENT * WEIR_IO_ALIGNMENT,
                   end = weir_round_up(at + bytes, WEIR_IO_ALIGNMENT);
    return !bytes || job->reads->read_range(job->reads->user, job->whole->first_record + record,
                                            first, room + first, end - first);
}

static weir_status read_own_rows(void *user, uint32_t record, uint8_t *room, weir_error *err)
{
    (void)err;
    const cut_job *job = user;
    const weir_tensor_spec *spec = job->whole->spec;
    const weir_expert expert = weir_tensor_expert(job->whole, room);
    bool is_read =
        !expert.gains || read_range(job, record, room, expert.gains, spec->rows * sizeof(float));
    for (uint32_t i = 0; is_read && i < WEIR_EXPERT_MATRICES; i++) {
        const weir_run rows = weir_stored_rows(spec, job->part, i);
        const weir_matrix m = weir_matrix_rows(&expert.matrices[i], rows.first, rows.count);
        is_read =
            read_range(job, record, room, m.data, weir_value_bytes(m.format, m.rows, m.cols)) &&
            read_range(job, record, room, m.scales, weir_scale_bytes(m.format, m.rows, m.cols));
    }
    return is_read ? WEIR_OK : WEIR_E_IO;
}

/* The padding between its matrices is whatever the slot held before. */
static uint32_t checksum_of(const cut_job *job, const uint8_t *slice)
{
    const weir_tensor_spec *spec = job->whole->spec;
    weir_expert expert = weir_record_expert(spec, job->part, slice);
    for (weir_matrix *m = expert.matrices; m < expert.matrices + WEIR_EXPERT_MATRICES; m++)
        *m = weir_matrix_rows(m, 0, m->rows);
    const uint32_t checksum = weir_expert_checksum(&expert);
    return expert.gains ? weir_crc32c(checksum, expert.gains, spec->rows * sizeof(float))
                        : checksum;
}

weir_status weir_cutter_read(weir_cutter *c, uint32_t number, void *into, weir_error *err)
{
    const uint32_t t = weir_record_at(c->placement, number)->tensor;
    cut_job job = {&c->reads, &c->wholes[t], &c->parts[t].storage};
    const uint32_t nth = number - job.whole->first_record, known = c->checksums[number],
                   room = take_room(c);
    weir_status st = WEIR_OK;
    /* If anything is amiss, the whole record tells what. */
    if (!known ||
        weir_cut_record(job.whole, job.part, nth, read_own_rows, &job, c->rooms[room], into, err) ||
        checksum_of(&job, into) != known) {
        st = weir_cut_record(job.whole, job.part, nth, read_all, &job, c->rooms[room], into, err);
        if (!st && job.whole->spec->role == WEIR_ROLE_EXPERTS &&
            job.whole->storage.kind == WEIR_RECORD_STORED)
            c->checksums[number] = checksum_of(&job, into);
    }
    free_room(c, room);
    return st;
}

uint64_t weir_cutter_time_read(weir_cutter *c, uint32_t number)
{
    const weir_tensor *t = &c->wholes[weir_record_at(c->placement, number)->tensor];
    const uint32_t room = take_room(c);
    const weir_status st = c->reads.read(c->reads.user, number, c->rooms[room], NULL);
    free_room(c, room);
    return st ? 0 : weir_record_payload(t->spec, &t->storage, number - t->first_record);
}
