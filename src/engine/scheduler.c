/* Two locks. The model's lock is the flag `locked`, which may be held for minutes. `mutex` guards
 * that flag and every other field, and is never held while a job or a callback runs.
 *
 * A job is QUEUED, RUNNING or FINISHED. The caller of the job that is next takes the model's lock,
 * and makes that job and all that can share its step RUNNING: together they are a run. At its end
 * each is FINISHED, or QUEUED again at the front. Only a QUEUED job can be withdrawn.
 *
 * A job is quick (a reply's tokens, a short prompt) or long (a piece of a long prompt, an image),
 * and a run is all of one kind. A long run pauses between its blocks: it lets go of the model's
 * lock, and only quick runs and weir_lock can take it. So at most one run is ever paused, and long
 * pieces can be as large as memory allows, which keeps a prompt from reading the experts again and
 * again.
 *
 * While both kinds wait, each gets half the time: `owed_seconds` is the balance. Within a kind the
 * oldest job that fits goes first.
 *
 * A scheduler that packs wants few steps, since each reads most of the experts, and nobody waits
 * for a single reply. Every job then counts as long, and a step starts only once all callers have
 * settled. It takes every reply's rows, and fills up with prompts, cutting the last to fit.
 *
 * There may be hundreds of callers, so a change wakes only those who could act on it. */
#include "engine/scheduler.h"

#include <assert.h>

#include "base/numbers.h"
#include "os/clock.h"
#include "os/wait.h"

enum {
    QUICK_ROWS = 32,       /* the most that a quick job has */
    QUICK_STEP_ROWS = 256, /* and a step that cannot give way */
};

#define POLL_SECONDS 0.1
/* Of a packed step: how long it waits for a call that is under way, and for one that may come. */
#define PACKED_PATIENCE_SECONDS 1.0
#define LEAST_LULL_SECONDS 0.0005
#define MOST_LULL_SECONDS 0.03

void weir_scheduler_init(weir_scheduler *s)
{
    *s = (weir_scheduler){.run_seconds = PACKED_PATIENCE_SECONDS};
    pthread_mutex_init(&s->mutex, NULL);
    pthread_cond_init(&s->unlocked, NULL);
    pthread_cond_init(&s->resumable, NULL);
}

void weir_scheduler_destroy(weir_scheduler *s)
{
    pthread_cond_destroy(&s->unlocked);
    pthread_cond_destroy(&s->resumable);
    pthread_mutex_destroy(&s->mutex);
}

/* ---- The model's lock ---- */

static weir_job *first_of(const weir_scheduler *s, bool quick);

static void wake_next(weir_scheduler *s)
{
    if (s->locked) return;
    pthread_cond_signal(&s->unlocked);
    pthread_cond_signal(&s->resumable);
    for (int quick = 0; quick < 2; quick++) {
        weir_job *job = first_of(s, quick);
        if (job) pthread_cond_signal(&job->wake);
    }
}

static void announce(weir_scheduler *s)
{
    if (s->packs) s->stirred_at = weir_seconds();
    wake_next(s);
    pthread_mutex_unlock(&s->mutex);
}

static bool is_holder(const weir_scheduler *s)
{
    return s->locked && pthread_equal(s->holder, pthread_self());
}

bool weir_holds_lock(weir_scheduler *s)
{
    pthread_mutex_lock(&s->mutex);
    const bool holds = is_holder(s);
    pthread_mutex_unlock(&s->mutex);
    return holds;
}

void weir_lock(weir_scheduler *s)
{
    pthread_mutex_lock(&s->mutex);
    assert(!is_holder(s));
    s->n_locking++;
    while (s->locked) pthread_cond_wait(&s->unlocked, &s->mutex);
    s->n_locking--;
    s->locked = true;
    s->holder = pthread_self();
    pthread_mutex_unlock(&s->mutex);
}

void weir_unlock(weir_scheduler *s)
{
    pthread_mutex_lock(&s->mutex);
    assert(is_holder(s));
    s->locked = false;
    announce(s);
}

void weir_scheduler_join(weir_scheduler *s)
{
    pthread_mutex_lock(&s->mutex);
    s->n_expected++;
    announce(s);
}

void weir_scheduler_leave(weir_scheduler *s)
{
    pthread_mutex_lock(&s->mutex);
    s->n_expected--;
    announce(s);
}

/* ---- Who is next ---- */

/* A prompt that is small beside the one that has paused does not wait for that one's end either. */
static bool is_quick(const weir_scheduler *s, const weir_job *job)
{
    const bool ends_its_call = job->progress.done + job->n_rows >= job->progress.total;
    const bool is_small =
        job->n_rows <= QUICK_ROWS ||
        (s->has_paused && job->n_rows <= WEIR_MIN(s->long_rows / 4, QUICK_STEP_ROWS));
    return !s->packs && job->n_rows && !job->has_scratch && is_small && ends_its_call;
}

static uint32_t room_for(const weir_scheduler *s, bool quick)
{
    if (!quick) return s->max_rows;
    return WEIR_MIN(s->has_paused ? s->gap_rows : s->max_rows, QUICK_STEP_ROWS);
}

static weir_job *first_of(const weir_scheduler *s, bool quick)
{
    weir_job *job = s->queue;
    while (job &&
           (is_quick(s, job) != quick || (job->n_rows > room_for(s, quick) && !job->has_scratch)))
        job = job->next;
    return job;
}

/* A call that ends is soon followed by another, which is unknown here until it joins. */
static double seconds_to_settle(const weir_scheduler *s)
{
    const double lull =
                     WEIR_MIN(WEIR_MAX(s->run_seconds / 32, LEAST_LULL_SECONDS), MOST_LULL_SECONDS),
                 patience = s->n_expected > 0 || s->n_locking ? PACKED_PATIENCE_SECONDS : lull;
    return WEIR_MAX(s->stirred_at + patience - weir_seconds(), 0);
}

/* 0 if it is time for `job` to run, or if that is NULL for the paused run to go on. */
static double seconds_to_wait(const weir_scheduler *s, const weir_job *job)
{
    const weir_job *quick = first_of(s, true), *next = s->has_paused ? NULL : first_of(s, false);
    const bool long_waits = s->has_paused || next;
    if (quick && (s->owed_seconds > 0 || !long_waits)) next = quick;
    if (s->locked || job != next) return POLL_SECONDS;
    if (s->packs && job) return seconds_to_settle(s);
    if (s->n_expected <= 0 && !s->n_locking) return 0;

    /* Other calls are about to lock or to queue. One that misses a step loses all of it, and one
     * that never comes costs each step an eighth. */
    const double patience = WEIR_MIN(WEIR_MAX(s->quick_seconds / 8, 0.001), POLL_SECONDS);
    const double ready_at = job ? WEIR_MAX(job->queued_at, s->ended_at) : s->ended_at;
    return WEIR_MAX(ready_at + patience - weir_seconds(), 0);
}

/* ---- Runs ---- */

static void start_run(weir_scheduler *s, bool is_long)
{
    s->locked = true;
    s->holder = pthread_self();
    s->runs_long = is_long;
    s->started_at = weir_seconds();
}

/* At a run's end or pause. Its time is owed only to those who were waiting, or are about to. */
static void stop_run(weir_scheduler *s)
{
    assert(is_holder(s));
    s->ended_at = weir_seconds();
    const double seconds = s->ended_at - s->started_at;
    if (s->runs_long) {
        const bool quick_waited = first_of(s, true) || s->n_expected > 0;
        s->owed_seconds = quick_waited ? WEIR_MIN(s->owed_seconds, 0) + seconds : 0;
    } else {
        const bool long_waited = s->has_paused || first_of(s, false);
        s->owed_seconds = long_waited ? WEIR_MAX(s->owed_seconds, 0) - seconds : 0;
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

static bool goes_with(const weir_scheduler *s, const weir_job *first, const weir_job *job)
{
    return !first->alone && !job->alone && is_quick(s, job) == is_quick(s, first) &&
           job->first_block == first->first_block;
}

/* What the replies leave of a packed step; never so little that prompts starve. */
static uint32_t room_for_prompts(const weir_scheduler *s, const weir_job *first)
{
    uint64_t n_rows = 0;
    for (const weir_job *job = first; job; job = job->next)
        if (!job->is_elastic && goes_with(s, first, job)) n_rows += job->n_rows;
    return (uint32_t)WEIR_MAX(weir_saturating_sub(s->max_rows, n_rows), s->max_rows / 8);
}

/* Moves `first`, and every job that can share its step, from the queue to a list of their own. */
static void take_jobs(weir_scheduler *s, weir_job *first)
{
    const bool quick = is_quick(s, first);
    uint32_t n_rows = room_for(s, quick), n_chunks = WEIR_MAX_CHUNKS,
             n_prompt_rows = room_for_prompts(s, first);
    weir_job **link = link_to(s, first), *taken, **end = &taken;
    for (weir_job *job; (job = *link);) {
        const uint32_t n_taken =
            job->is_elastic ? WEIR_MIN(job->n_rows, WEIR_MIN(n_rows, n_prompt_rows)) : job->n_rows;
        const bool can_share =
            goes_with(s, first, job) && n_taken && n_taken <= n_rows && job->n_chunks <= n_chunks;
        if (job != first && !can_share) {
            link = &job->next;
            continue;
        }
        job->n_rows = n_taken;
        if (job->is_elastic) n_prompt_rows -= n_taken;
        n_rows -= job->n_rows;
        n_chunks -= job->n_chunks;
        job->state = WEIR_JOB_RUNNING;
        *link = job->next;
        *end = job;
        end = &job->next;
    }
    *end = NULL;
    if (!quick) s->long_rows = s->max_rows - n_rows;
    start_run(s, !quick);
    s->run_began_at = s->started_at;
}

uint64_t weir_scheduler_waiting_rows(weir_scheduler *s, const weir_job *first)
{
    uint64_t n_rows = 0;
    if (!s->packs) return 0;
    pthread_mutex_lock(&s->mutex);
    for (const weir_job *job = s->queue; job; job = job->next)
        if (job->is_elastic && goes_with(s, first, job)) n_rows += job->n_rows;
    pthread_mutex_unlock(&s->mutex);
    return n_rows;
}

void weir_scheduler_take_prompts(weir_scheduler *s, weir_job *first, uint32_t n_rows)
{
    pthread_mutex_lock(&s->mutex);
    uint32_t n_chunks = first->n_chunks;
    weir_job **end = &first->next;
    for (; *end; end = &(*end)->next) n_chunks += (*end)->n_chunks;
    for (weir_job **link = &s->queue, *job;
         n_rows && n_chunks < WEIR_MAX_CHUNKS && (job = *link);) {
        if (!job->is_elastic || !goes_with(s, first, job)) {
            link = &job->next;
            continue;
        }
        job->n_rows = WEIR_MIN(job->n_rows, n_rows);
        n_rows -= job->n_rows;
        s->long_rows += job->n_rows;
        n_chunks++;
        job->state = WEIR_JOB_RUNNING;
        *link = job->next;
        *end = job;
        *(end = &job->next) = NULL;
    }
    pthread_mutex_unlock(&s->mutex);
}

static void enqueue(weir_scheduler *s, weir_job *job)
{
    weir_job **link = &s->queue;
    while (*link && (*link)->queued_at <= job->queued_at) link = &(*link)->next;
    job->next = *link;
    *link = job;
    s->n_expected--;
}

/* Asks a queued job's caller. Meanwhile the job is out of reach, so that no step asks it too. */
static bool still_wanted(weir_scheduler *s, weir_job *job)
{
    weir_job **link = link_to(s, job);
    *link = job->next;
    s->n_expected++;
    wake_next(s);
    pthread_mutex_unlock(&s->mutex);
    const bool wanted = !weir_report(&job->progress.callback, job->progress.done + job->n_rows_done,
                                     job->progress.total, NULL);
    pthread_mutex_lock(&s->mutex);
    if (wanted) enqueue(s, job);
    wake_next(s);
    return wanted;
}

weir_wait_outcome weir_scheduler_wait(weir_scheduler *s, weir_job *job)
{
    pthread_mutex_lock(&s->mutex);
    job->alone |= !job->n_rows || job->has_scratch;
    job->state = WEIR_JOB_QUEUED;
    pthread_cond_init(&job->wake, NULL);
    double asked_at = s->stirred_at = weir_seconds();
    /* Prompts that end one after another give results sooner than prompts that take turns. */
    job->queued_at = job->is_continued ? 0 : asked_at;
    enqueue(s, job);
    wake_next(s);
    weir_wait_outcome outcome = WEIR_RUN_BY_OTHER;
    while (job->state != WEIR_JOB_FINISHED) {
        if (job->state == WEIR_JOB_RUNNING) {
            pthread_cond_wait(&job->wake, &s->mutex);
            continue;
        }
        const double seconds = seconds_to_wait(s, job);
        if (seconds == 0) {
            take_jobs(s, job);
            outcome = WEIR_RUN_BY_CALLER;
            break;
        }
        if (weir_seconds() - asked_at < POLL_SECONDS) {
            weir_wait_until(&job->wake, &s->mutex, weir_deadline(WEIR_MIN(seconds, POLL_SECONDS)));
        } else if (still_wanted(s, job)) {
            asked_at = weir_seconds();
        } else {
            outcome = WEIR_WITHDRAWN;
            break;
        }
    }
    pthread_cond_destroy(&job->wake);
    pthread_mutex_unlock(&s->mutex);
    return outcome;
}

void weir_scheduler_give_way(weir_scheduler *s, uint32_t gap_rows)
{
    pthread_mutex_lock(&s->mutex);
    assert(s->runs_long && !s->has_paused);
    s->has_paused = true;
    s->gap_rows = gap_rows;
    stop_run(s);
    wake_next(s);
    for (double seconds; (seconds = seconds_to_wait(s, NULL)) > 0;)
        weir_wait_until(&s->resumable, &s->mutex, weir_deadline(seconds));
    s->has_paused = false;
    start_run(s, true);
    pthread_mutex_unlock(&s->mutex);
}

void weir_scheduler_finish(weir_scheduler *s, weir_job *first)
{
    pthread_mutex_lock(&s->mutex);
    stop_run(s);
    s->run_seconds = s->ended_at - s->run_began_at;
    weir_job **front = &s->queue;
    for (weir_job *job = first, *next; job; job = next) {
        next = job->next;
        if (job != first) pthread_cond_signal(&job->wake);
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
