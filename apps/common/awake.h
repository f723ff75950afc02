/* Keeps the machine from going to sleep by itself. Where the system has no way, or refuses,
 * nothing happens. */
#ifndef WEIR_COMMON_AWAKE_H
#define WEIR_COMMON_AWAKE_H

typedef struct {
    int holder; /* 0: none. On POSIX, the process of the system's own program for this */
    int input;  /* that program ends when this closes, so also when we are killed */
} sleep_inhibitor;

/* Call both on one thread. */
sleep_inhibitor awake_begin(void);
void awake_end(sleep_inhibitor awake);

#endif
