/* Help pages, and guesses at what a mistyped word meant.
 * The man page and the shells' completions (packaging/) are read off these pages: a row starts with
 * two spaces, and at least two more stand before its description. */
#ifndef WEIR_CLI_HELP_H
#define WEIR_CLI_HELP_H

#include <stdio.h>

#include "args.h"

/* `commands` ends with NULL. */
void help_overview(FILE *stream, const cli_command *const *commands);
void help_command(const cli_command *command);

typedef struct {
    const char *typed;
    size_t length;
    const char *best; /* NULL until a name is near enough */
    size_t best_distance;
} suggestion;

void suggestion_consider(suggestion *nearest, const char *name);

#endif
