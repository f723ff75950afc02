#include "engine/scheduler.h"

#include "base/numbers.h"
#include "os/clock.h"
#include "os/wait.h"

enum {
    QUICK_ROWS = 32,       /* the most that a quick job has */
    QUICK_STEP_ROWS = 256, /* and a step that cannot give way */
};

#define POLL_SECONDS 0.1

void weir_scheduler_init(weir_scheduler *s)
{
    *s = (weir_scheduler){0};
    pthread_mutex_init(&s->mutex, NULL);
    pthread_cond_init(&s->changed, NULL);
}

void weir_scheduler_destroy(weir_scheduler *s)
{
    pthread_cond_destroy(&s->changed);
    pthread_mutex_destroy(&s->mutex);
}

static void announce(weir_scheduler *s)
{
    pthread_cond_broadcast(&s->changed);
    pthread_mutex_unlock(&s->mutex);
}

void weir_lock(weir_scheduler *s)
{
    pthread_mutex_lock(&s->mutex);
    s->n_locking++;
    while (s->locked) pthread_cond_wait(&s->changed, &s->mutex);
    s->n_locking--;
    s->locked = true;
    pthread_mutex_unlock(&s->mutex);
}

void weir_unlock(weir_scheduler *s)
{
    pthread_mutex_lock(&s->mutex);
    s->locked = false;
    announce(s);
}

static void expect(weir_scheduler *s, int n_more)
{
    pthread_mutex_lock(&s->mutex);
    s->n_expected += n_more;
    announce(s);
}

void weir_scheduler_join(weir_scheduler *s) { expect(s, 1); }
void weir_scheduler_leave(weir_scheduler *s) { expect(s, -1); }

/* A prompt that is small beside the one that has paused does not wait for that one's end either. */
static bool is_quick(const weir_scheduler *s, const weir_job *job)
{
    const uint32_t small = s->has_paused ? WEIR_MIN(s->paused_rows / 4, QUICK_STEP_ROWS) : 0;
    return job->n_rows && job->n_rows <= WEIR_MAX(QUICK_ROWS, small) &&
           job->progress.done + job->n_rows >= job->progress.total;
}

static uint32_t room_for(const weir_scheduler *s, bool quick)
{
    if (!quick) return s->max_rows;
    return WEIR_MIN(s->has_paused ? s->gap_rows : s->max_rows, QUICK_STEP_ROWS);
}

static weir_job *first_of(const weir_scheduler *s, bool quick)
{
    weir_job *job = s->queue;
    while (job && (is_quick(s, job) != quick || job->n_rows > room_for(s, quick))) job = job->next;
    return job;
}

/* How much longer to wait for calls that are about to lock or to queue. One that misses a step
 * loses all of it, and one that never comes costs each step an eighth. */
static double patience(const weir_scheduler *s, double since)
{
    if (s->n_expected <= 0 && !s->n_locking) return 0;
    const double most = WEIR_MIN(WEIR_MAX(s->quick_seconds / 8, 0.001), POLL_SECONDS);
    return WEIR_MAX(since, s->ended_at) + most - weir_seconds();
}

static bool favours_quick(const weir_scheduler *s)
{
    return first_of(s, true) && (s->owed_seconds > 0 || !(s->has_paused || first_of(s, false)));
}

/* 0 if it is time for `job` to run, or if that is NULL for the paused one to go on. */
static double seconds_to_wait(const weir_scheduler *s, const weir_job *job)
{
    const weir_job *next = favours_quick(s) ? first_of(s, true)
                           : s->has_paused  ? NULL
                                            : first_of(s, false);
    if (s->locked || job != next) return POLL_SECONDS;
    return WEIR_MAX(patience(s, job ? job->queued_at : 0), 0);
}

static void start_clock(weir_scheduler *s, bool is_long)
{
    s->locked = true;
    s->runs_long = is_long;
    s->started_at = weir_seconds();
}

/* Time is owed only to those who were waiting, or are about to. */
static void stop_clock(weir_scheduler *s)
{
    s->ended_at = weir_seconds();
    const double seconds = s->ended_at - s->started_at;
    if (s->runs_long) {
        const bool waited = first_of(s, true) || s->n_expected > 0;
        s->owed_seconds = waited ? WEIR_MIN(s->owed_seconds, 0) + seconds : 0;
    } else {
        const bool waited = s->has_paused || first_of(s, false);
        s->owed_seconds = waited ? WEIR_MAX(s->owed_seconds, 0) - seconds : 0;
        s->quick_seconds = seconds;
    }
    s->locked = false;
}

static weir_job **link_to(weir_scheduler *s, const weir_job *job)
{
    weir_job **link = &s->queue;
    while (*link != job) link = &(*link)->next;
    return link;
}

/* Moves `first`, and every job that can share its step, from the queue to a list of their own. */
static void take_jobs(weir_scheduler *s, weir_job *first)
{
    const bool quick = is_quick(s, first);
    uint32_t n_rows = room_for(s, quick), n_chunks = WEIR_MAX_CHUNKS;
    weir_job **link = link_to(s, first), *taken, **end = &taken;
    for (weir_job *job; (job = *link);) {
        if (job != first && (first->alone || job->alone || is_quick(s, job) != quick ||
                             job->n_rows > n_rows || job->n_chunks > n_chunks)) {
            link = &job->next;
            continue;
        }
        n_rows -= job->n_rows;
        n_chunks -= job->n_chunks;
        job->state = WEIR_JOB_RUNNING;
        *link = job->next;
        *end = job;
        end = &job->next;
    }
    *end = NULL;
    if (!quick) s->paused_rows = s->max_rows - n_rows;
    start_clock(s, !quick);
}

/* Asks a queued job's caller. Meanwhile the job is out of reach, so that no step asks it too. */
static bool still_wanted(weir_scheduler *s, weir_job *job)
{
    weir_job **link = link_to(s, job);
    *link = job->next;
    s->n_expected++;
    pthread_mutex_unlock(&s->mutex);
    const bool wanted =
        !weir_report(&job->progress.callback, job->progress.done, job->progress.total, NULL);
    pthread_mutex_lock(&s->mutex);
    if (wanted) {
        for (link = &s->queue; *link && (*link)->queued_at <= job->queued_at;)
            link = &(*link)->next;
        job->next = *link;
        *link = job;
        s->n_expected--;
    }
    pthread_cond_broadcast(&s->changed);
    return wanted;
}

weir_wait_outcome weir_scheduler_wait(weir_scheduler *s, weir_job *job)
{
    pthread_mutex_lock(&s->mutex);
    job->alone |= !job->n_rows;
    job->state = WEIR_JOB_QUEUED;
    job->next = NULL;
    *link_to(s, NULL) = job;
    s->n_expected--;
    pthread_cond_broadcast(&s->changed);
    weir_wait_outcome outcome = WEIR_RUN_BY_OTHER;
    for (double asked_at = job->queued_at = weir_seconds(); job->state != WEIR_JOB_FINISHED;) {
        const bool queued = job->state == WEIR_JOB_QUEUED;
        const double seconds = queued ? seconds_to_wait(s, job) : POLL_SECONDS;
        if (seconds == 0) {
            take_jobs(s, job);
            outcome = WEIR_RUN_BY_CALLER;
            break;
        }
        if (!queued || weir_seconds() - asked_at < POLL_SECONDS) {
            weir_wait_until(&s->changed, &s->mutex, weir_deadline(seconds));
        } else if (still_wanted(s, job)) {
            asked_at = weir_seconds();
        } else {
            outcome = WEIR_WITHDRAWN;
            break;
        }
    }
    pthread_mutex_unlock(&s->mutex);
    return outcome;
}

void weir_scheduler_give_way(weir_scheduler *s, uint32_t gap_rows)
{
    pthread_mutex_lock(&s->mutex);
    s->has_paused = true;
    s->gap_rows = gap_rows;
    stop_clock(s);
    pthread_cond_broadcast(&s->changed);
    for (double seconds; (seconds = seconds_to_wait(s, NULL)) > 0;)
        weir_wait_until(&s->changed, &s->mutex, weir_deadline(seconds));
    s->has_paused = false;
    start_clock(s, true);
    pthread_mutex_unlock(&s->mutex);
}

void weir_scheduler_finish(weir_scheduler *s, weir_job *first)
{
    pthread_mutex_lock(&s->mutex);
    stop_clock(s);
    weir_job **front = &s->queue;
    for (weir_job *job = first, *next; job; job = next) {
        next = job->next;
        if (job->again && job != first) {
            job->again = false;
            job->state = WEIR_JOB_QUEUED;
            job->next = *front;
            *front = job;
            front = &job->next;
        } else {
            job->state = WEIR_JOB_FINISHED;
            s->n_expected++;
        }
    }
    announce(s);
}
