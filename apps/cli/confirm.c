#include "confirm.h"

#include <ctype.h>
#include <string.h>
#include <unistd.h>

#include "common/terminal.h"

bool can_confirm(void) { return isatty(STDIN_FILENO) && isatty(STDERR_FILENO); }

bool confirm(const char *question)
{
    terminal_clear_status();
    terminal_write_safely(stderr, question, strlen(question));
    fputs(" [y/N] ", stderr);
    /* A byte at a time, so that what was typed ahead stays for the command. */
    char answer[8] = "", c = 0;
    size_t length = 0;
    while (read(STDIN_FILENO, &c, 1) == 1 && c != '\n')
        if (!isspace((unsigned char)c) && length + 1 < sizeof answer)
            answer[length++] = (char)tolower((unsigned char)c);
    if (c != '\n') fputc('\n', stderr);
    return !strcmp(answer, "y") || !strcmp(answer, "yes");
}
