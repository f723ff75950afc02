/* Help pages.
 * The man page and the shells' completions (packaging/) are read off these pages: a row starts with
 * two spaces, and at least two more stand before its description. */
#ifndef WEIR_CLI_HELP_H
#define WEIR_CLI_HELP_H

#include <stdio.h>

#include "args.h"

/* `commands` ends with NULL. */
void help_overview(FILE *stream, const cli_command *const *commands);
void help_command(const cli_command *command);

#endif
