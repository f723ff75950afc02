/* MPI's own waits spin, so each collective is started, and then polled. An error ends the job, as
 * is MPI's default. */
#include "mpi/collectives.h"

#include <math.h>
#include <mpi.h>
#include <sched.h>
#include <time.h>

#include "common/clock.h"

#define SPIN_SECONDS 1e-3
#define LONGEST_NAP_SECONDS 20e-3
/* A large message moves only while it is polled, and a socket's buffer lasts about this long. */
#define BUSY_NAP_SECONDS 200e-6
#define LARGE_BYTES (64 << 10)

/* A nap is a small part of the time waited so far, so it adds no more than that part. */
static int finish(MPI_Request *request, uint64_t bytes)
{
    const double start = seconds_now(),
                 longest = bytes > LARGE_BYTES ? BUSY_NAP_SECONDS : LONGEST_NAP_SECONDS;
    for (;;) {
        int is_done;
        const int status = MPI_Test(request, &is_done, MPI_STATUS_IGNORE);
        if (status || is_done) return status;
        const double waited = seconds_now() - start;
        if (waited < SPIN_SECONDS)
            sched_yield();
        else
            nanosleep(&(struct timespec){.tv_nsec = (long)(fmin(waited / 64, longest) * 1e9)},
                      NULL);
    }
}

static int broadcast(void *user, void *data, size_t bytes)
{
    (void)user;
    MPI_Request request;
    return MPI_Ibcast(data, (int)bytes, MPI_BYTE, 0, MPI_COMM_WORLD, &request) ||
           finish(&request, bytes);
}

typedef struct {
    int rank, n_ranks;
    int counts[WEIR_MAX_RANKS], starts[WEIR_MAX_RANKS];
} part_list;

static part_list list_parts(const uint64_t *starts)
{
    part_list parts = {0};
    MPI_Comm_rank(MPI_COMM_WORLD, &parts.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &parts.n_ranks);
    for (int rank = 0; rank < parts.n_ranks; rank++) {
        parts.starts[rank] = (int)starts[rank];
        parts.counts[rank] = (int)(starts[rank + 1] - starts[rank]);
    }
    return parts;
}

static int gather(void *user, void *data, const uint64_t *starts)
{
    (void)user;
    const part_list p = list_parts(starts);
    MPI_Request request;
    return MPI_Igatherv(p.rank ? (char *)data + starts[p.rank] : MPI_IN_PLACE, p.counts[p.rank],
                        MPI_BYTE, data, p.counts, p.starts, MPI_BYTE, 0, MPI_COMM_WORLD,
                        &request) ||
           finish(&request, starts[p.n_ranks]);
}

static int all_gather(void *user, void *data, const uint64_t *starts)
{
    (void)user;
    const part_list p = list_parts(starts);
    MPI_Request request;
    return MPI_Iallgatherv(MPI_IN_PLACE, 0, MPI_BYTE, data, p.counts, p.starts, MPI_BYTE,
                           MPI_COMM_WORLD, &request) ||
           finish(&request, starts[p.n_ranks]);
}

weir_cluster world_cluster(void)
{
    int rank, n_ranks;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &n_ranks);
    return (weir_cluster){.size = sizeof(weir_cluster),
                          .rank = (uint32_t)rank,
                          .n_ranks = (uint32_t)n_ranks,
                          .broadcast = broadcast,
                          .gather = gather,
                          .all_gather = all_gather};
}
