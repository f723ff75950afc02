/* Runs work that may crash or run away in another process, which it feeds through pipes. */
#ifndef WEIR_COMMON_CHILD_H
#define WEIR_COMMON_CHILD_H

#include "common/bytes.h"

typedef enum { CHILD_EXITED, CHILD_CRASHED, CHILD_TOO_SLOW, CHILD_TOO_WORDY } child_ending;

typedef struct {
    double most_seconds;
    size_t most_bytes; /* of `output` */

    child_ending ending;
    int exit_status;
    byte_buffer output, errors; /* the caller frees them; `errors` has only the last few KiB */
} child_job;

/* Runs this program again with the words, which end in NULL. Ctrl-C is WEIR_E_CANCELLED. */
weir_status child_run_self(char *const *words, const byte_buffer *input, child_job *job,
                           weir_error *err);

/* For each system's side of that: sets `ending` if a limit is passed, and trims `errors`. */
bool child_may_go_on(child_job *job, double started_at);

/* In the child: bounds its memory and processor time, and keeps it from writing any file. */
void child_limit(uint64_t bytes, unsigned seconds);
/* In the child: becomes a program on the PATH. It returns only if there is none. */
void child_become(char *const *words);

#endif
