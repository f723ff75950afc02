/* Keeps the machine from going to sleep by itself, through the system's own program for that. Where
 * there is none, or it refuses, nothing happens. */
#ifndef WEIR_CLI_AWAKE_H
#define WEIR_CLI_AWAKE_H

#include <sys/types.h>

typedef struct {
    pid_t pid; /* 0: none */
    int input; /* the inhibitor ends when this closes, so also when we are killed */
} sleep_inhibitor;

sleep_inhibitor awake_begin(void);
void awake_end(sleep_inhibitor awake);

#endif
