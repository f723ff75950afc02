/* One reply from a model: sampling flags, the prompt's progress, and the closing figures. */
#ifndef WEIR_CLI_GENERATE_H
#define WEIR_CLI_GENERATE_H

#include "input.h"
#include "load.h"
#include "progress.h"

/* Taken wherever text is generated. */
extern const cli_flag generate_flags[];

typedef struct {
    /* The caller sets these. */
    id_list ids; /* the prompt, and then each token of the reply; the caller frees it */
    weir_image *const *images;
    const int32_t *stop_ids;
    const size_t *marks;
    weir_constraint *constraint; /* may be NULL */
    size_t n_images, n_stop_ids, n_marks;
    int (*on_token)(void *user, int32_t id); /* non-zero stops */
    void *user;
    uint64_t seed;

    weir_finish finish;
    size_t n_written; /* tokens that count towards -n */
    size_t n_reused, n_prefilled, n_decoded;
    double prefill_seconds, decode_seconds;

    /* Within a call: */
    double first_token_time; /* 0 before it */
    bool is_out_of_memory;
    progress_bar bar;
} generation;

/* --seed, or a new one. */
uint64_t choose_seed(const cli_args *args);

/* A later call goes on with the same reply, after any ids that the caller has added. */
weir_status generate(const loaded_model *loaded, const cli_args *args, generation *job,
                     weir_error *err);

/* Says on standard error how fast it went since `before`, which may be NULL, and fails if the
 * context filled up. `more` ends the line. */
weir_status generation_report(const loaded_model *loaded, const cli_args *args,
                              const generation *job, const weir_stats *before, const char *more,
                              weir_error *err);

#endif
