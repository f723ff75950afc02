#include "threads.h"

#include <time.h>

#include "service.h"

bool thread_start(pthread_t *thread, void *(*run)(void *user), void *user)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, SERVICE_STACK_BYTES);
    const bool has_started = !pthread_create(thread, &attributes, run, user);
    pthread_attr_destroy(&attributes);
    return has_started;
}

void wait_for_signal(pthread_cond_t *condition, pthread_mutex_t *lock, double seconds)
{
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    const long long nanoseconds = until.tv_nsec + (long long)((seconds < 60 ? seconds : 60) * 1e9);
    until.tv_sec += (time_t)(nanoseconds / 1000000000);
    until.tv_nsec = (long)(nanoseconds % 1000000000);
    pthread_cond_timedwait(condition, lock, &until);
}
