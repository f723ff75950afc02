/* Progress on standard error: a bar on a terminal, a line now and then in a pipe. Work that ends
 * quickly shows nothing. */
#ifndef WEIR_CLI_PROGRESS_H
#define WEIR_CLI_PROGRESS_H

#include "args.h"
#include "common/messages.h"

typedef enum { PROGRESS_BYTES, PROGRESS_TOKENS, PROGRESS_TEXTS } progress_unit;

typedef struct {
    const char *label;
    progress_unit unit;
    bool silent, on_terminal, started;
    uint64_t first_done; /* what was resumed does not count towards the rate */
    double first_time, next_time;
    /* For a job made of several calls: what came before this one, and the whole. */
    uint64_t base, whole;
} progress_bar;

/* Returns the callback that feeds `bar`. It cancels the work after Ctrl-C. */
weir_progress progress_start(progress_bar *bar, const char *label, progress_unit unit,
                             const cli_args *args);
/* Takes the bar off the screen for good; the callback still cancels. */
void progress_end(progress_bar *bar);

#endif
