/* Starts the library's own threads. */
#ifndef WEIR_OS_THREAD_H
#define WEIR_OS_THREAD_H

#include <pthread.h>

#include "base/status.h"

/* What the budget allows for each thread's stack and the C library's books on it. */
enum { WEIR_THREAD_BYTES = 128 << 10 };

/* The thread takes no asynchronous signals: those belong to the program that embeds us. */
weir_status weir_thread_start(pthread_t *thread, void *(*run)(void *), void *argument,
                              weir_error *err);

#endif
