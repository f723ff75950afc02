/* What the commands that write a container share. */
#ifndef WEIR_CLI_CONVERT_H
#define WEIR_CLI_CONVERT_H

#include "args.h"
#include "common/bytes.h"
#include "progress.h"

extern const cli_flag convert_flags[], calibration_flags[];

/* Sets the options that --calibration stands for. They borrow `text`; free it whatever the result.
 */
weir_status read_calibration(const cli_args *args, weir_convert_options *options, byte_buffer *text,
                             weir_error *err);

/* Ends `bar`, says what became of the container at `out`, and returns `status`. */
weir_status convert_end(const cli_args *args, const char *out, progress_bar *bar,
                        weir_status status);

#endif
