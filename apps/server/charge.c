#include "charge.h"

#include <inttypes.h>
#include <time.h>

#ifdef __GLIBC__
#include <malloc.h>
#endif

enum { TRIMMED_BYTES = 1 << 20, LEAST_RAISE = 1 << 20, RETRY_NANOSECONDS = 10000000 };

static void refuse(const service *s, api_fault *fault)
{
    fault_set(fault, 413, "request_too_large",
              "this request needs more than the %" PRIu64 " KiB that the budget has for one; "
              "shorten it, simplify its schemas, or raise --budget",
              s->shares.most_bytes >> 10);
}

static bool resize(memory_charge *c, uint64_t bytes, bool in_share)
{
#ifdef __GLIBC__
    if (c->bytes >= bytes + TRIMMED_BYTES) malloc_trim(0); /* before another takes the memory */
#endif
    if (weir_reservation_resize(c->reservation, bytes, in_share, NULL)) return false;
    c->bytes = bytes;
    if (in_share && c->has_loan) queue_repay(&c->service->queue);
    c->has_loan &= !in_share;
    return true;
}

/* False if it is worth trying again. */
static bool try_to_grow(memory_charge *c, uint64_t bytes, api_fault *fault)
{
    service *s = c->service;
    uint32_t n_running, n_waiting;
    const uint64_t idle_mark = queue_idle_mark(&s->queue);
    queue_count(&s->queue, &n_running, &n_waiting);
    if (resize(c, bytes, true)) return true;
    if (!c->has_loan && (bytes > s->shares.share_bytes || n_running + n_waiting == 0))
        c->has_loan = queue_borrow(&s->queue);
    if (c->has_loan && resize(c, bytes, false)) return true;
    if (c->has_loan && idle_mark && idle_mark == queue_idle_mark(&s->queue))
        fault_set(fault, 503, "out_of_memory",
                  "unfinished replies hold the memory that this request needs; try again later");
    if (s->state != SERVICE_READY) fault_stopping(fault);
    return fault->status;
}

void charge_set(memory_charge *c, uint64_t bytes, api_fault *fault)
{
    service *s = c->service;
    if (bytes > s->shares.most_bytes) refuse(s, fault);
    if (!fault->status && !c->reservation &&
        weir_reservation_new(s->model, 0, &c->reservation, NULL))
        fault_memory(fault);
    if (fault->status) return;
    if (bytes <= c->bytes) {
        if (!resize(c, bytes, true)) resize(c, bytes, false);
        return;
    }
    /* The first in line may be waiting for the loan, so the borrower must not wait behind it. */
    const bool lines_up = !c->has_loan;
    if (lines_up) pthread_mutex_lock(&s->charging);
    while (!try_to_grow(c, bytes, fault))
        nanosleep(&(struct timespec){.tv_nsec = RETRY_NANOSECONDS}, NULL);
    if (lines_up) pthread_mutex_unlock(&s->charging);
}

void charge_release(memory_charge *c)
{
    if (c->reservation) resize(c, 0, true);
    weir_reservation_free(c->reservation);
    c->reservation = NULL;
}

bool charge_raise(memory_charge *c, uint64_t *allowance, api_fault *fault)
{
    const uint64_t left = c->service->shares.most_bytes - c->bytes,
                   wanted = *allowance > LEAST_RAISE ? *allowance : LEAST_RAISE,
                   more = wanted < left ? wanted : left;
    if (!more) refuse(c->service, fault);
    charge_set(c, c->bytes + more, fault);
    *allowance += more;
    return !fault->status;
}
