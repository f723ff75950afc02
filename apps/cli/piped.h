/* Standard input beside a prompt on the command line. It may be a document, perhaps from a slow
 * program, or only something that a caller has left open; nothing tells a silent pipe of one kind
 * from the other. */
#ifndef WEIR_CLI_PIPED_H
#define WEIR_CLI_PIPED_H

#include "args.h"

typedef enum {
    PIPED_NOTHING,
    PIPED_TEXT,   /* to be read to its end */
    PIPED_SILENT, /* it was given up on, with a notice */
} piped_input;

/* May wait for the first byte. PIPED_NOTHING if an argument names standard input itself. */
piped_input piped_await(const cli_args *args);

/* After the reply: fails if a pipe that was given up on has sent text since. */
weir_status piped_check_late(piped_input piped, weir_error *err);

#endif
