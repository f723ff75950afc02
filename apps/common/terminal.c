#include "common/terminal.h"

#include <ctype.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/console.h"
#include "common/encoding.h"
#include "common/output.h"

/* Guarded by the lock of stderr, which ThreadSanitizer cannot see. */
static atomic_bool status_shown;

void terminal_write_safely(FILE *stream, const char *text, size_t length)
{
    size_t written = 0;
    for (size_t at = 0, width; at < length; at += width) {
        const uint32_t c = utf8_next(text + at, length - at, &width);
        const bool control = (c < 0x20 && c != '\n' && c != '\t') || (c >= 0x7f && c < 0xa0);
        if (!control && c != NOT_UTF8) continue;
        fwrite(text + written, 1, at - written, stream);
        if (c != '\r') fputs(REPLACEMENT_CHARACTER, stream);
        written = at + width;
    }
    fwrite(text + written, 1, length - written, stream);
}

void terminal_write(FILE *stream, const char *text, size_t length)
{
    if (isatty(fileno(stream)))
        terminal_write_safely(stream, text, length);
    else
        fwrite(text, 1, length, stream);
    if (stream == stdout) flush_stdout(); /* a long text that failed leaves nothing to fail later */
}

bool terminal_has_status(void)
{
    const char *kind = getenv("TERM");
    return isatty(STDERR_FILENO) && !(kind && !strcmp(kind, "dumb"));
}

bool terminal_has_colour(void)
{
    const char *refusal = getenv("NO_COLOR");
    return terminal_has_status() && !(refusal && *refusal);
}

void terminal_show_status(const char *line)
{
    /* A line that wrapped could not be redrawn. */
    const int known = console_columns(), columns = known ? known : 80;
    flockfile(stderr);
    fprintf(stderr, "\r%.*s\033[K", columns - 1, line);
    status_shown = true;
    funlockfile(stderr);
}

void terminal_clear_status(void)
{
    flockfile(stderr);
    if (status_shown) fputs("\r\033[K", stderr);
    status_shown = false;
    funlockfile(stderr);
}

bool can_confirm(void) { return isatty(STDIN_FILENO) && isatty(STDERR_FILENO); }

bool confirm(const char *question)
{
    terminal_clear_status();
    terminal_write_safely(stderr, question, strlen(question));
    fputs(" [y/N] ", stderr);
    /* A byte at a time, so that what was typed ahead stays for the command. */
    char answer[8] = "", c = 0;
    size_t length = 0;
    while (stdin_read(&c, 1) && c != '\n')
        if (!isspace((unsigned char)c) && length + 1 < sizeof answer)
            answer[length++] = (char)tolower((unsigned char)c);
    if (c != '\n') fputc('\n', stderr);
    return !strcmp(answer, "y") || !strcmp(answer, "yes");
}
