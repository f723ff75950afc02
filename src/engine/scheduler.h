/* Decides who has a model next. It is the model's lock, and a queue of jobs that are run together.
 * It has no thread: the caller whose job is first in line runs the others' too. */
#ifndef WEIR_ENGINE_SCHEDULER_H
#define WEIR_ENGINE_SCHEDULER_H

#include <pthread.h>
#include <stdbool.h>

#include "base/status.h"

enum { WEIR_MAX_CHUNKS = 256 }; /* sequences in one step */

/* How far a call has come when one of its jobs starts, in rows. */
typedef struct {
    weir_progress callback;
    uint64_t done, total;
} weir_job_progress;

typedef enum { WEIR_JOB_QUEUED, WEIR_JOB_RUNNING, WEIR_JOB_FINISHED } weir_job_state;

typedef struct weir_job weir_job;
struct weir_job {
    uint32_t n_rows; /* 0: not a step, and so long and alone */
    uint32_t n_chunks;
    weir_job_progress progress;
    /* Of a step that is resumed, the blocks that are done and the rows that those amount to. Only
     * jobs that start at the same block share a step. */
    uint32_t first_block, n_rows_done;
    bool alone;
    bool has_scratch;  /* of its own, so it is alone, and may have any number of rows */
    bool is_elastic;   /* a piece of a prompt: a packed step may lower its `n_rows` */
    bool is_continued; /* and not that prompt's first */
    bool again;        /* set by whoever ran it: it is to be queued once more */

    /* The scheduler's: */
    weir_job_state state;
    double queued_at;
    pthread_cond_t wake; /* of its caller */
    weir_job *next;
};

typedef struct {
    pthread_mutex_t mutex;              /* guards all below; never held for long */
    pthread_cond_t unlocked, resumable; /* for weir_lock, and for the paused run */
    uint32_t max_rows;                  /* of a step */
    bool packs; /* set before any call; then constant, and read without the mutex */
    bool locked;
    pthread_t holder;   /* while locked */
    uint32_t n_locking; /* threads that wait in weir_lock */
    int n_expected;     /* calls that are between two of their jobs */
    weir_job *queue;    /* oldest first */

    bool runs_long;                   /* the kind of the run that has the lock */
    double started_at, ended_at;      /* of the latest run, or of its stretch between two pauses */
    double quick_seconds;             /* that the latest quick run took */
    double stirred_at;                /* when a call last came, went, queued or unlocked */
    double run_began_at, run_seconds; /* of the latest run, with its pauses */
    double owed_seconds; /* to quick jobs, by long ones; or, below zero, the other way */
    bool has_paused;     /* a long run is giving way */
    uint32_t long_rows;  /* of the latest long run */
    uint32_t gap_rows;   /* that a quick run may have while that one is paused */
} weir_scheduler;

void weir_scheduler_init(weir_scheduler *scheduler);
void weir_scheduler_destroy(weir_scheduler *scheduler);

/* For short work on what the model's lock guards. It goes ahead of every job. */
void weir_lock(weir_scheduler *scheduler);
void weir_unlock(weir_scheduler *scheduler);

/* Whether this thread has the model's lock, through weir_lock or for a run. For assertions. */
bool weir_holds_lock(weir_scheduler *scheduler);

/* These enclose a call that brings one job after another. Steps wait a moment for its next. */
void weir_scheduler_join(weir_scheduler *scheduler);
void weir_scheduler_leave(weir_scheduler *scheduler);

typedef enum {
    WEIR_RUN_BY_CALLER, /* the caller has the lock, and runs `job` and those that follow it */
    WEIR_RUN_BY_OTHER,  /* it is finished */
    WEIR_WITHDRAWN,     /* its progress callback, which is asked while it waits, said to stop */
} weir_wait_outcome;

weir_wait_outcome weir_scheduler_wait(weir_scheduler *scheduler, weir_job *job);

/* For the run that begins with `first`: the rows of the elastic jobs that could still join it. */
uint64_t weir_scheduler_waiting_rows(weir_scheduler *scheduler, const weir_job *first);
/* Adds up to so many of those rows to it. */
void weir_scheduler_take_prompts(weir_scheduler *scheduler, weir_job *first, uint32_t n_rows);

/* Whether the jobs that the caller runs are to give way. */
static inline bool weir_scheduler_runs_long(const weir_scheduler *scheduler)
{
    return scheduler->runs_long;
}

/* For long jobs, wherever others may use the model: lets steps of up to `gap_rows` run. */
void weir_scheduler_give_way(weir_scheduler *scheduler, uint32_t gap_rows);

/* Ends the run that began with `first`, and gives up the lock. */
void weir_scheduler_finish(weir_scheduler *scheduler, weir_job *first);

#endif
