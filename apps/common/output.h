/* A stream remembers that a write failed, but not why, and errno does not last until it is closed.
 * These keep the first cause. */
#ifndef WEIR_COMMON_OUTPUT_H
#define WEIR_COMMON_OUTPUT_H

#include <stdbool.h>
#include <stdio.h>

#include "weir.h"

typedef struct {
    FILE *file;
    const char *name;
    int cause; /* an errno value; 0 if none is known */
} output;

/* Call straight after writing. False if any write has failed. */
bool output_check(output *out);
/* Flushes, and fails if any write has. */
weir_status output_finish(output *out, weir_error *err);

/* The same two for standard output; the first flushes too. */
bool flush_stdout(void);
weir_status finish_stdout(weir_error *err);

#endif
