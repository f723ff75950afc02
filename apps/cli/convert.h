/* What the commands that write a container share. */
#ifndef WEIR_CLI_CONVERT_H
#define WEIR_CLI_CONVERT_H

#include "args.h"
#include "progress.h"

extern const cli_flag convert_flags[];

/* Ends `bar`, says what became of the container at `out`, and returns `status`. */
weir_status convert_end(const cli_args *args, const char *out, progress_bar *bar,
                        weir_status status);

#endif
