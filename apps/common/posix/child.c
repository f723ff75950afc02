#include "common/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __APPLE__
#include <mach-o/dyld.h>
extern char **environ;
#endif

#include "common/clock.h"
#include "common/files.h"
#include "common/interrupt.h"
#include "common/messages.h"

enum { N_STREAMS = 3, PIECE_BYTES = 16 << 10, POLL_MILLISECONDS = 100 };

typedef struct {
    pid_t pid;
    int ours[N_STREAMS], theirs[N_STREAMS]; /* the pipes' ends, by standard stream; -1: closed */
} child;

static path_text own_program(void)
{
    path_text path = {"/proc/self/exe"};
#ifdef __APPLE__
    uint32_t size = sizeof path.text;
    _NSGetExecutablePath(path.text, &size);
#endif
    return path;
}

static void close_end(int *end)
{
    if (*end >= 0) close(*end);
    *end = -1;
}

static int open_pipes(child *c)
{
    for (int i = 0; i < N_STREAMS; i++) {
        int ends[2];
        if (pipe(ends)) return errno;
        c->ours[i] = ends[i == STDIN_FILENO];
        c->theirs[i] = ends[i != STDIN_FILENO];
        fcntl(ends[0], F_SETFD, FD_CLOEXEC);
        fcntl(ends[1], F_SETFD, FD_CLOEXEC);
        fcntl(c->ours[i], F_SETFL, O_NONBLOCK);
    }
    return 0;
}

/* Returns an errno value. In a group of its own, the child cannot mistake Ctrl-C for a crash. */
static int spawn(child *c, char *const *words)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    signal(SIGCHLD, SIG_DFL); /* if it was ignored, no ending could be learnt */
    int cause = open_pipes(c);
    if (cause || (cause = posix_spawn_file_actions_init(&files))) return cause;
    if (!(cause = posix_spawnattr_init(&attributes))) {
        cause = posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
        for (int i = 0; !cause && i < N_STREAMS; i++)
            cause = posix_spawn_file_actions_adddup2(&files, c->theirs[i], i);
        if (!cause)
            cause = posix_spawn(&c->pid, own_program().text, &files, &attributes, words, environ);
        posix_spawnattr_destroy(&attributes);
    }
    posix_spawn_file_actions_destroy(&files);
    return cause;
}

static void take_piece(int *end, byte_buffer *into)
{
    char piece[PIECE_BYTES];
    const ssize_t n = read(*end, piece, sizeof piece);
    if (n > 0) bytes_add(into, piece, (size_t)n);
    if (!n || (n < 0 && errno != EAGAIN && errno != EINTR)) close_end(end);
}

/* False if the child has to be stopped. */
static bool converse_with(child *c, const byte_buffer *input, child_job *job)
{
    const double started_at = seconds_now();
    for (size_t n_sent = 0; c->ours[STDOUT_FILENO] >= 0 || c->ours[STDERR_FILENO] >= 0;) {
        if (n_sent == input->length) close_end(&c->ours[STDIN_FILENO]);
        struct pollfd ends[N_STREAMS];
        for (int i = 0; i < N_STREAMS; i++)
            ends[i] = (struct pollfd){.fd = c->ours[i], .events = i ? POLLIN : POLLOUT};
        poll(ends, N_STREAMS, POLL_MILLISECONDS);
        if (ends[STDIN_FILENO].revents) {
            const ssize_t n = write(ends[0].fd, input->data + n_sent, input->length - n_sent);
            if (n > 0) n_sent += (size_t)n;
        }
        if (ends[STDOUT_FILENO].revents) take_piece(&c->ours[STDOUT_FILENO], &job->output);
        if (ends[STDERR_FILENO].revents) take_piece(&c->ours[STDERR_FILENO], &job->errors);
        if (!child_may_go_on(job, started_at)) return false;
    }
    return true;
}

weir_status child_run_self(char *const *words, const byte_buffer *input, child_job *job,
                           weir_error *err)
{
    /* Or one child could inherit another's pipes, before they are marked to be closed. */
    static pthread_mutex_t spawning = PTHREAD_MUTEX_INITIALIZER;
    child c = {.ours = {-1, -1, -1}, .theirs = {-1, -1, -1}};
    pthread_mutex_lock(&spawning);
    const int cause = spawn(&c, words);
    pthread_mutex_unlock(&spawning);
    /* Its end of the input stays open here too, so that writing never raises SIGPIPE. */
    close_end(&c.theirs[STDOUT_FILENO]);
    close_end(&c.theirs[STDERR_FILENO]);
    if (!cause && !converse_with(&c, input, job)) kill(-c.pid, SIGKILL);
    for (int i = 0; i < N_STREAMS; i++) close_end(&c.ours[i]);
    close_end(&c.theirs[STDIN_FILENO]);
    if (cause) return fail(err, WEIR_E_MEMORY, "cannot start a process: %s", strerror(cause));

    int how = 0;
    while (waitpid(c.pid, &how, 0) < 0 && errno == EINTR) continue;
    job->exit_status = WIFEXITED(how) ? WEXITSTATUS(how) : -1;
    if (job->ending == CHILD_EXITED && WIFSIGNALED(how))
        job->ending = WTERMSIG(how) == SIGXCPU ? CHILD_TOO_SLOW : CHILD_CRASHED;
    if (interrupted()) return fail(err, WEIR_E_CANCELLED, "interrupted");
    return job->output.failed ? fail_memory(err) : WEIR_OK;
}

static void lower_limit(int resource, rlim_t value)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) || limit.rlim_cur < value) return;
    limit.rlim_cur = value;
    setrlimit(resource, &limit);
}

/* A sanitizer has reserved terabytes of addresses before main starts. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define IS_SANITIZED 1
#elif defined(__has_feature)
#define IS_SANITIZED (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define IS_SANITIZED 0
#endif

void child_limit(uint64_t bytes, unsigned seconds)
{
#if IS_SANITIZED
    bytes = RLIM_INFINITY;
#endif
    lower_limit(RLIMIT_AS, bytes);
    lower_limit(RLIMIT_CPU, seconds);
    lower_limit(RLIMIT_CORE, 0);
    lower_limit(RLIMIT_FSIZE, 0);
}

void child_become(char *const *words) { execvp(words[0], words); }
