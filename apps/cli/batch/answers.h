/* The file of answers, in the shape of OpenAI's batch output. It is also all that a batch resumes
 * from: a line is added, and synced, as each item ends. */
#ifndef WEIR_CLI_BATCH_ANSWERS_H
#define WEIR_CLI_BATCH_ANSWERS_H

#include <stdio.h>

#include "batch/items.h"

typedef struct {
    uint64_t start; /* in the file */
    size_t length;  /* with its newline */
    size_t item;    /* SIZE_MAX: of none that the batch has now */
    bool is_error;
    bool is_stale; /* a later line stands for it, or its item has changed or gone */
} answer_line;

/* Zero-initialise it, and close it whatever happens. */
typedef struct {
    const char *path;
    const item_list *list;
    FILE *file;
    uint64_t length;
    byte_buffer lines; /* answer_line, in the file's order */
    size_t *latest;    /* [item] its line's index, plus 1; or 0 */
} answer_file;

/* Refuses a file that is not such output, or that answers other questions. */
weir_status answers_open(answer_file *a, const char *path, const item_list *list, weir_error *err);
void answers_close(answer_file *a);

/* The item's line, or NULL. */
const answer_line *answers_line(const answer_file *a, size_t item);
/* A new object, or NULL. */
json_t *answers_read(answer_file *a, const answer_line *line);

/* A new line for the file: with `reply` and `answer`, which it borrows, or else with the fault. */
json_t *answer_of(const batch_item *item, uint64_t content, json_t *reply, json_t *answer,
                  const api_fault *fault);
/* An error that the file has already is not added again. */
weir_status answers_add(answer_file *a, size_t item, const json_t *answer, weir_error *err);
/* Writes the file again without its stale lines, if it has any. Only closing may follow. */
weir_status answers_tidy(answer_file *a, weir_error *err);

#endif
