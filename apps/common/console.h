/* The standard streams, below the C library's buffers. */
#ifndef WEIR_COMMON_CONSOLE_H
#define WEIR_COMMON_CONSOLE_H

#include <stdbool.h>
#include <stddef.h>

/* Of standard error's terminal; 0 if that is not known. */
int console_columns(void);

/* Whether the system's terminal has line editing and history of its own. */
extern const bool console_edits_lines;

/* Waits for at least a byte of standard input. 0 at its end, and after Ctrl-C. */
size_t stdin_read(char *into, size_t most);

/* For a pipe. Its end counts as input here, and not in `stdin_has_bytes`. */
bool stdin_is_ready_within(int seconds);
bool stdin_has_bytes(void);

/* Whether somebody typed a pipeline that ends in this program, where the system tells. */
bool stdin_is_typed_pipeline(void);

#endif
