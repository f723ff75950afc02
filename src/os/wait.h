/* Waiting for a condition, for a limited time. */
#ifndef WEIR_OS_WAIT_H
#define WEIR_OS_WAIT_H

#include <pthread.h>
#include <stdbool.h>
#include <time.h>

/* macOS has condition variables on this clock alone. If it is set, one wait is too short or long.
 */
static inline struct timespec weir_deadline(double seconds)
{
    struct timespec at;
    clock_gettime(CLOCK_REALTIME, &at);
    const long long nanoseconds = at.tv_nsec + (long long)(seconds * 1e9);
    at.tv_sec += nanoseconds / 1000000000;
    at.tv_nsec = nanoseconds % 1000000000;
    return at;
}

/* False once the deadline has passed. */
static inline bool weir_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock,
                                   struct timespec deadline)
{
    return !pthread_cond_timedwait(condition, lock, &deadline);
}

#endif
