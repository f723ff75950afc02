/* Chooses a command, runs it, and turns its status into a message and an exit status. */
#ifndef WEIR_CLI_DISPATCH_H
#define WEIR_CLI_DISPATCH_H

#include "args.h"

typedef struct {
    const char *name;
    const char *summary;                /* follows the name, on the first help page */
    const cli_command *const *commands; /* ends with NULL */
    void (*adjust)(cli_args *args);     /* may be NULL; called before a command runs */
} cli_program;

/* Only reads the command line. `*command` is NULL if that names none, or asks for help. Call
 * args_free whatever the result. */
weir_status cli_parse(const cli_program *program, int argc, char **argv,
                      const cli_command **command, cli_args *args, weir_error *err);

/* Returns the exit status. */
int cli_main(const cli_program *program, int argc, char **argv);

#endif
