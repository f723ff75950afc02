/* Starting the server's own threads, and waiting with a limit. */
#ifndef WEIR_SERVER_THREADS_H
#define WEIR_SERVER_THREADS_H

#include <pthread.h>
#include <stdbool.h>

/* How long a connection's thread waits before it looks whether its client is still there. */
#define LOOK_SECONDS 0.05

bool thread_start(pthread_t *thread, void *(*run)(void *user), void *user);

/* With the lock held. It may end early; a jump of the wall clock only moves this one wait's end. */
void wait_for_signal(pthread_cond_t *condition, pthread_mutex_t *lock, double seconds);

#endif
