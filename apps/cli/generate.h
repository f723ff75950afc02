/* One reply from a model: sampling flags, the prompt's progress, and the closing figures. */
#ifndef WEIR_CLI_GENERATE_H
#define WEIR_CLI_GENERATE_H

#include "load.h"
#include "progress.h"

/* Taken wherever text is generated. */
extern const cli_flag generate_flags[];

typedef struct {
    /* The caller sets these. */
    const int32_t *prompt, *stop_ids;
    size_t n_prompt, n_stop_ids;
    int (*on_token)(void *user, int32_t id); /* non-zero stops */
    void *user;

    weir_finish finish;
    uint64_t seed;
    size_t n_prefilled, n_decoded;
    double started, prefilled, ended; /* seconds_now; `prefilled` is 0 before the first token */
    progress_bar bar;
} generation;

weir_status generate(const loaded_model *loaded, const cli_args *args, generation *job,
                     weir_error *err);

/* Says on standard error how fast it went, and fails if the context filled up. */
weir_status generation_report(const loaded_model *loaded, const cli_args *args,
                              const generation *job, weir_error *err);

#endif
