/* Streams one reply as text: its content to standard output, and its thinking to standard error. */
#ifndef WEIR_CLI_ANSWER_H
#define WEIR_CLI_ANSWER_H

#include <stdio.h>

#include "generate.h"

typedef struct {
    /* The caller may set these before answer_start. */
    bool is_for_people;          /* control characters never pass, and thinking may be dimmed */
    optional_count think_budget; /* tokens */

    generation job;
    weir_reply *reply;
    weir_reply_result result; /* once it has run; `content` is NULL if that failed */
    bool is_complete;         /* the model or a stop string ended it */
    bool was_thinking;        /* when it ended */

    size_t n_thought;
    bool is_muted;
    FILE *open_line; /* the stream whose last line has not ended, or NULL */
    weir_status status;
    weir_error error;
} answer;

/* It borrows the prompt. Free the answer in any case. */
weir_status answer_start(answer *a, const cli_args *args, const weir_tokenizer *tokenizer,
                         const weir_prompt *prompt, weir_error *err);
void answer_free(answer *a);

/* Adds tokens that the model is not asked for, such as those of an earlier run, and shows none. */
weir_status answer_assume(answer *a, const int32_t *ids, size_t n_ids, weir_error *err);

weir_status answer_run(answer *a, const loaded_model *loaded, const cli_args *args,
                       weir_error *err);

#endif
