/* One reply from a model, streamed: its content to standard output, its thinking to standard error,
 * and then its figures. */
#ifndef WEIR_CLI_ANSWER_H
#define WEIR_CLI_ANSWER_H

#include <stdio.h>

#include "load.h"

/* Taken wherever text is generated. */
extern const cli_flag generate_flags[];

typedef struct {
    /* The caller sets these. */
    const cli_args *args;
    const loaded_model *loaded;
    const weir_tokenizer *tokenizer; /* NULL: the reply is printed as ids */
    bool is_for_people;              /* control characters never pass, and thinking may be dimmed */
    optional_count think_budget;     /* tokens */
    uint64_t seed;
    weir_turn_options turn; /* only its ids, images and constraint */

    weir_conversation *conversation;
    const weir_turn_result *result; /* NULL unless the reply began */
    FILE *open_line;                /* the stream whose last line has not ended, or NULL */
} answer;

/* --seed, or a new one. */
uint64_t choose_seed(const cli_args *args);

/* For --json-schema. A keyword that is not enforced gets a notice. */
weir_status constraint_from_file(const char *path, const weir_tokenizer *tokenizer,
                                 const weir_prompt *prompt, weir_constraint **constraint,
                                 weir_error *err);

/* `prompt` is as in weir_conversation_start. Close the answer's conversation in any case. */
weir_status answer_run(answer *a, const weir_prompt *prompt, weir_error *err);

/* With --json, answer_run prints nothing, and this prints it all. */
void answer_print_json(const answer *a);

/* Says on standard error how fast it went since `before`, which may be NULL, and fails if the
 * context filled up. `more` ends the line. */
weir_status answer_report(const answer *a, const weir_stats *before, const char *more,
                          weir_error *err);

#endif
