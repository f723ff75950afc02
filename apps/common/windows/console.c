#include "common/console.h"

#include <windows.h>

#include "common/clock.h"
#include "common/interrupt.h"

enum { LINE_CHARACTERS = 1 << 15, POLL_MILLISECONDS = 10, HANDLER_MILLISECONDS = 200 };
enum { CTRL_D = 4, CTRL_Z = 26 };

const bool console_edits_lines = true;

int console_columns(void)
{
    CONSOLE_SCREEN_BUFFER_INFO screen;
    return GetConsoleScreenBufferInfo(GetStdHandle(STD_ERROR_HANDLE), &screen)
               ? screen.srWindow.Right - screen.srWindow.Left + 1
               : 0;
}

/* The console gives UTF-16, a line at a time. Only one thread reads it. */
static struct {
    char text[3 * LINE_CHARACTERS];
    size_t length, n_taken;
} typed;

/* As on a POSIX terminal, Ctrl-D hands over what has been typed, and alone ends the input. So does
 * Ctrl-Z, which is Windows' custom. */
static void read_typed_line(HANDLE console)
{
    static wchar_t line[LINE_CHARACTERS];
    CONSOLE_READCONSOLE_CONTROL control = {.nLength = sizeof control,
                                           .dwCtrlWakeupMask = 1 << CTRL_D};
    DWORD n = 0;
    if (!ReadConsoleW(console, line, LINE_CHARACTERS, &n, &control)) n = 0;
    /* Ctrl-C ends the read before the thread that tells of it has run. */
    for (int waited = 0; !n && !interrupted() && waited < HANDLER_MILLISECONDS;
         waited += POLL_MILLISECONDS)
        Sleep(POLL_MILLISECONDS);
    int length = 0;
    for (DWORD i = 0; i < n && line[i] != CTRL_D && line[i] != CTRL_Z; i++)
        if (line[i] != '\r') line[length++] = line[i];
    typed.n_taken = 0;
    typed.length = (size_t)WideCharToMultiByte(CP_UTF8, 0, line, length, typed.text,
                                               sizeof typed.text, NULL, NULL);
}

/* False if it is no pipe, or has ended. */
static bool count_waiting(DWORD *n_bytes)
{
    return PeekNamedPipe(GetStdHandle(STD_INPUT_HANDLE), NULL, 0, NULL, n_bytes, NULL);
}

static bool would_wait(void)
{
    DWORD n_bytes;
    return count_waiting(&n_bytes) && !n_bytes;
}

size_t stdin_read(char *into, size_t most)
{
    const HANDLE input = GetStdHandle(STD_INPUT_HANDLE);
    DWORD n = 0;
    if (!isatty(STDIN_FILENO)) {
        while (!interrupted() && would_wait()) Sleep(POLL_MILLISECONDS);
        return !interrupted() && ReadFile(input, into, (DWORD)min(most, INT_MAX), &n, NULL) ? n : 0;
    }
    if (!interrupted() && typed.n_taken == typed.length) read_typed_line(input);
    if (interrupted()) return 0;
    n = (DWORD)min(most, typed.length - typed.n_taken);
    memcpy(into, typed.text + typed.n_taken, n);
    typed.n_taken += n;
    return n;
}

bool stdin_is_ready_within(int seconds)
{
    for (const double end = seconds_now() + seconds; would_wait(); Sleep(POLL_MILLISECONDS))
        if (seconds_now() > end) return false;
    return true;
}

bool stdin_has_bytes(void)
{
    DWORD n_bytes;
    return count_waiting(&n_bytes) && n_bytes;
}

bool stdin_is_typed_pipeline(void) { return false; }
