#include "common/console.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/select.h>
#include <unistd.h>

#include "common/interrupt.h"

const bool console_edits_lines = false;

int console_columns(void)
{
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) ? 0 : size.ws_col;
}

/* The signal is held back between the check and the wait, so that it cannot slip past both. */
static bool wait_for_input(void)
{
    sigset_t held, before;
    sigemptyset(&held);
    sigaddset(&held, SIGINT);
    pthread_sigmask(SIG_BLOCK, &held, &before);
    for (fd_set input; !interrupted();) {
        FD_ZERO(&input);
        FD_SET(STDIN_FILENO, &input);
        if (pselect(STDIN_FILENO + 1, &input, NULL, NULL, NULL, &before) >= 0 || errno != EINTR)
            break;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return !interrupted();
}

size_t stdin_read(char *into, size_t most)
{
    const ssize_t n = wait_for_input() ? read(STDIN_FILENO, into, most) : 0;
    return n > 0 ? (size_t)n : 0;
}

bool stdin_is_ready_within(int seconds)
{
    return poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 1000 * seconds) > 0;
}

bool stdin_has_bytes(void)
{
    int n_bytes = 0;
    return !ioctl(STDIN_FILENO, FIONREAD, &n_bytes) && n_bytes;
}

/* A shell at a terminal puts a pipeline in the process group of its first command. */
bool stdin_is_typed_pipeline(void)
{
    const pid_t group = getpgrp();
    return group != getpid() && group != getpgid(getppid()) && group == tcgetpgrp(STDERR_FILENO);
}
