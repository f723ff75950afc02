/* Reads what users hand a command: text and token ids, from files, standard input or operands. */
#ifndef WEIR_CLI_INPUT_H
#define WEIR_CLI_INPUT_H

#include <stdbool.h>

#include "args.h"
#include "common/read.h"

typedef struct {
    int32_t *items; /* malloc'd */
    size_t count;
} id_list;

/* Free the result whatever the status. */
weir_status read_ids(const char *path, id_list *ids, weir_error *err);

/* Appends the ids in `text`, which white space or commas separate. Brackets may enclose them, and
 * so may the JSON that `tokenize` prints. */
weir_status parse_ids(const char *text, size_t length, const char *name, id_list *ids,
                      weir_error *err);

/* Refuses an empty list, and an id outside the model's vocabulary. */
weir_status check_ids(const id_list *ids, const char *path, uint32_t vocab_size, weir_error *err);

weir_status ids_append(id_list *ids, const int32_t *more, size_t count, weir_error *err);

/* A command's second operand: "-" if it is absent, as --file is, and standard input is not a
 * terminal. */
const char *input_operand(const cli_args *args);

#endif
