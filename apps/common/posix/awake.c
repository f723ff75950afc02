#include "common/awake.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __APPLE__
extern char **environ;
#define INHIBITOR "exec caffeinate -i cat"
#else
/* Desktops heed only "sleep", which a remote login may not ask for. */
#define INHIBITOR                                                                                  \
    "for what in idle:sleep idle; do "                                                             \
    "systemd-inhibit --what=$what --who=weir '--why=A long job is running' cat && break; done"
#endif

static bool spawn_inhibitor(int input, pid_t *pid)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t group;
    if (posix_spawn_file_actions_init(&files)) return false;
    bool started = false;
    if (!posix_spawnattr_init(&group)) {
        char *words[] = {"sh", "-c", INHIBITOR, NULL};
        started =
            !posix_spawnattr_setflags(&group, POSIX_SPAWN_SETPGROUP) &&
            !posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO) &&
            !posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0) &&
            !posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO) &&
            !posix_spawn(pid, "/bin/sh", &files, &group, words, environ);
        posix_spawnattr_destroy(&group);
    }
    posix_spawn_file_actions_destroy(&files);
    return started;
}

sleep_inhibitor awake_begin(void)
{
    int ends[2];
    if (pipe(ends)) return (sleep_inhibitor){0};
    sleep_inhibitor awake = {.input = ends[1]};
    if (fcntl(ends[1], F_SETFD, FD_CLOEXEC) || !spawn_inhibitor(ends[0], &awake.holder)) {
        close(ends[1]);
        awake.holder = 0;
    }
    close(ends[0]);
    return awake;
}

void awake_end(sleep_inhibitor awake)
{
    if (!awake.holder) return;
    close(awake.input);
    kill(-awake.holder, SIGKILL); /* it may still be waiting for the system's answer */
    waitpid(awake.holder, NULL, 0);
}
