/* Asks a model every item that has no answer yet, and shows how far that has come. */
#ifndef WEIR_CLI_BATCH_RUNNER_H
#define WEIR_CLI_BATCH_RUNNER_H

#include "batch/answers.h"
#include "server/offline.h"

typedef struct {
    size_t n_answered, n_failed;
    size_t n_broken; /* of those that failed: through no fault of their own */
    offline_tally tally;
} batch_outcome;

/* Whether an item is still to be asked. One that failed is asked again. */
bool is_pending(const answer_file *answers, size_t item);

/* `csv_path` may be NULL; that file is kept roughly up to date. Ctrl-C is WEIR_E_CANCELLED. */
weir_status batch_run(const cli_args *args, offline *asker, uint32_t n_parallel,
                      answer_file *answers, const char *csv_path, batch_outcome *outcome,
                      weir_error *err);

#endif
