/* Keeps others' text from commanding a terminal, owns the status line, and asks questions. */
#ifndef WEIR_COMMON_TERMINAL_H
#define WEIR_COMMON_TERMINAL_H

#include <stdbool.h>
#include <stdio.h>

/* Writes U+FFFD for invalid bytes and for control characters other than tab and newline, and
 * leaves out carriage returns. */
void terminal_write_safely(FILE *stream, const char *text, size_t length);

/* As above on a terminal; a file or pipe gets the bytes as they are. */
void terminal_write(FILE *stream, const char *text, size_t length);

/* Whether standard error can show a line that is redrawn in place. */
bool terminal_has_status(void);
/* And dimmed text, unless NO_COLOR is set. */
bool terminal_has_colour(void);
void terminal_show_status(const char *line);
void terminal_clear_status(void);

/* Whether somebody is there to ask. */
bool can_confirm(void);
/* True only for a yes. */
bool confirm(const char *question);

#endif
