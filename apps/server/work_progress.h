/* How far a request has come. */
#ifndef WEIR_SERVER_WORK_PROGRESS_H
#define WEIR_SERVER_WORK_PROGRESS_H

#include <stdint.h>

typedef enum {
    PHASE_QUEUED,
    PHASE_LOADING,   /* counts bytes of its model */
    PHASE_PREFILL,   /* positions of its prompt */
    PHASE_DECODE,    /* tokens of its reply, towards its cap */
    PHASE_EMBEDDING, /* texts */
} work_phase;

typedef struct {
    work_phase phase;
    uint64_t done, total; /* a total of 0 is not known */
    double rate;          /* a second, so far; 0: not known */
} work_progress;

/* `before` of what is done took no time, and the rest took `seconds`. */
static inline work_progress progress_of(work_phase phase, uint64_t before, uint64_t done,
                                        uint64_t total, double seconds)
{
    return (work_progress){phase, done, total,
                           done > before && seconds > 0 ? (double)(done - before) / seconds : 0};
}

/* Of this phase. Negative if it is not known. */
static inline double seconds_left(const work_progress *p)
{
    return p->rate > 0 && p->total >= p->done ? (double)(p->total - p->done) / p->rate : -1;
}

#endif
