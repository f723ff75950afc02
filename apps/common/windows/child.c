/* A child runs in a job, which ends it and its own children when this process lets go, and without
 * a console, so that Ctrl-C does not reach it. */
#include "common/child.h"

#include <pthread.h>
#include <wchar.h>

#include "common/clock.h"
#include "common/interrupt.h"
#include "common/messages.h"
#include "os/windows/win32.h"

enum { N_STREAMS = 3, PIPE_BYTES = 1 << 20, PIECE_BYTES = 16 << 10, POLL_MILLISECONDS = 5 };
enum { MOST_LINE = 1024, FIRST_EXCEPTION = 0xc0, TICKS_A_SECOND = 10000000 };

typedef struct {
    HANDLE job, process;
    HANDLE ours[N_STREAMS], theirs[N_STREAMS]; /* the pipes' ends, by standard stream */
    const byte_buffer *input;
} child;

static void close_end(HANDLE *end)
{
    if (*end) CloseHandle(*end);
    *end = NULL;
}

static HANDLE new_job(JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits)
{
    HANDLE job = CreateJobObjectW(NULL, NULL);
    if (job &&
        !SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits))
        close_end(&job);
    return job;
}

/* It inherits the three streams and nothing else, such as another child's pipes. The words are the
 * program's own, and have no blanks or quotes. */
static bool spawn(const wchar_t *program, char *const *words, HANDLE streams[N_STREAMS],
                  DWORD flags, PROCESS_INFORMATION *started)
{
    wchar_t line[MOST_LINE];
    size_t length = 0;
    for (; *words; words++)
        for (const char *c = *words; c == *words || c[-1]; c++)
            if (length + 1 < MOST_LINE) line[length++] = *c ? (wchar_t)*c : L' ';
    line[length] = 0;
    for (int i = 0; i < N_STREAMS; i++)
        SetHandleInformation(streams[i], HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);

    SIZE_T bytes = 0;
    InitializeProcThreadAttributeList(NULL, 1, 0, &bytes);
    STARTUPINFOEXW how = {.StartupInfo = {.cb = sizeof how,
                                          .dwFlags = STARTF_USESTDHANDLES,
                                          .hStdInput = streams[STDIN_FILENO],
                                          .hStdOutput = streams[STDOUT_FILENO],
                                          .hStdError = streams[STDERR_FILENO]},
                          .lpAttributeList = malloc(bytes)};
    bool has_started = false;
    if (how.lpAttributeList &&
        InitializeProcThreadAttributeList(how.lpAttributeList, 1, 0, &bytes)) {
        has_started =
            UpdateProcThreadAttribute(how.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST,
                                      streams, N_STREAMS * sizeof *streams, NULL, NULL) &&
            CreateProcessW(program, line, NULL, NULL, TRUE,
                           flags | DETACHED_PROCESS | EXTENDED_STARTUPINFO_PRESENT, NULL, NULL,
                           &how.StartupInfo, started);
        DeleteProcThreadAttributeList(how.lpAttributeList);
    }
    free(how.lpAttributeList);
    return has_started;
}

/* Returns an errno value. */
static int start(child *c, char *const *words)
{
    wchar_t program[PATH_MAX];
    PROCESS_INFORMATION started;
    c->job = new_job((JOBOBJECT_EXTENDED_LIMIT_INFORMATION){
        .BasicLimitInformation.LimitFlags =
            JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION});
    if (!c->job || !GetModuleFileNameW(NULL, program, PATH_MAX) ||
        !CreatePipe(&c->theirs[STDIN_FILENO], &c->ours[STDIN_FILENO], NULL, PIPE_BYTES) ||
        !CreatePipe(&c->ours[STDOUT_FILENO], &c->theirs[STDOUT_FILENO], NULL, PIPE_BYTES) ||
        !CreatePipe(&c->ours[STDERR_FILENO], &c->theirs[STDERR_FILENO], NULL, PIPE_BYTES) ||
        !spawn(program, words, c->theirs, CREATE_SUSPENDED, &started))
        return weir_win32_errno();
    c->process = started.hProcess;
    const int cause = AssignProcessToJobObject(c->job, c->process) ? 0 : weir_win32_errno();
    if (cause)
        TerminateProcess(c->process, EXIT_FAILURE);
    else
        ResumeThread(started.hThread);
    CloseHandle(started.hThread);
    return cause;
}

/* A thread's function. A write to a pipe waits until it is read, or its reader has ended. */
static void *feed(void *user)
{
    child *c = user;
    DWORD n;
    for (size_t n_sent = 0; n_sent < c->input->length; n_sent += n)
        if (!WriteFile(c->ours[STDIN_FILENO], c->input->data + n_sent,
                       (DWORD)min(c->input->length - n_sent, PIPE_BYTES), &n, NULL))
            break;
    close_end(&c->ours[STDIN_FILENO]);
    return NULL;
}

/* False if nothing was waiting. */
static bool take_piece(HANDLE *end, byte_buffer *into)
{
    char piece[PIECE_BYTES];
    DWORD n = 0;
    if (!*end) return false;
    if (!PeekNamedPipe(*end, NULL, 0, NULL, &n, NULL) ||
        (n && !ReadFile(*end, piece, min(n, sizeof piece), &n, NULL))) {
        close_end(end);
        return false;
    }
    if (n) bytes_add(into, piece, n);
    return n;
}

/* False if the child has to be stopped. */
static bool listen_to(child *c, child_job *job)
{
    for (const double started_at = seconds_now(); child_may_go_on(job, started_at);) {
        const bool has_output = take_piece(&c->ours[STDOUT_FILENO], &job->output),
                   has_errors = take_piece(&c->ours[STDERR_FILENO], &job->errors);
        if (has_output || has_errors) continue;
        const bool has_ended = WaitForSingleObject(c->process, POLL_MILLISECONDS) == WAIT_OBJECT_0;
        if (has_ended && !c->ours[STDOUT_FILENO] && !c->ours[STDERR_FILENO]) return true;
    }
    return false;
}

weir_status child_run_self(char *const *words, const byte_buffer *input, child_job *job,
                           weir_error *err)
{
    child c = {.input = input};
    pthread_t feeder;
    int cause = start(&c, words);
    for (int i = 0; i < N_STREAMS; i++) close_end(&c.theirs[i]);
    if (!cause) cause = pthread_create(&feeder, NULL, feed, &c);
    DWORD code = EXIT_FAILURE;
    if (!cause && listen_to(&c, job)) GetExitCodeProcess(c.process, &code);
    close_end(&c.job);
    if (!cause) pthread_join(feeder, NULL);
    for (int i = 0; i < N_STREAMS; i++) close_end(&c.ours[i]);
    close_end(&c.process);
    if (cause) return fail(err, WEIR_E_MEMORY, "cannot start a process: %s", strerror(cause));

    job->exit_status = (int)code;
    if (code >> 24 >= FIRST_EXCEPTION) job->ending = CHILD_CRASHED;
    if (interrupted()) return fail(err, WEIR_E_CANCELLED, "interrupted");
    return job->output.failed ? fail_memory(err) : WEIR_OK;
}

/* A process of low integrity may not write to the user's files. */
static void lower_integrity(void)
{
    SID low = {SID_REVISION, 1, {SECURITY_MANDATORY_LABEL_AUTHORITY}, {SECURITY_MANDATORY_LOW_RID}};
    TOKEN_MANDATORY_LABEL label = {{&low, SE_GROUP_INTEGRITY}};
    HANDLE token;
    if (!OpenProcessToken(GetCurrentProcess(), TOKEN_ADJUST_DEFAULT, &token)) return;
    SetTokenInformation(token, TokenIntegrityLevel, &label, sizeof label + sizeof low);
    CloseHandle(token);
}

void child_limit(uint64_t bytes, unsigned seconds)
{
    HANDLE job = new_job((JOBOBJECT_EXTENDED_LIMIT_INFORMATION){
        .BasicLimitInformation = {.PerProcessUserTimeLimit.QuadPart =
                                      (int64_t)seconds * TICKS_A_SECOND,
                                  .LimitFlags = JOB_OBJECT_LIMIT_PROCESS_MEMORY |
                                                JOB_OBJECT_LIMIT_PROCESS_TIME},
        .ProcessMemoryLimit = bytes});
    if (job) AssignProcessToJobObject(job, GetCurrentProcess());
    close_end(&job);
    lower_integrity();
}

/* Left to itself, Windows would look in the current folder first. */
void child_become(char *const *words)
{
    wchar_t name[MAX_PATH], program[PATH_MAX];
    const wchar_t *folders = _wgetenv(L"PATH");
    HANDLE streams[] = {GetStdHandle(STD_INPUT_HANDLE), GetStdHandle(STD_OUTPUT_HANDLE),
                        GetStdHandle(STD_ERROR_HANDLE)};
    PROCESS_INFORMATION started;
    if (!folders || !MultiByteToWideChar(CP_UTF8, 0, words[0], -1, name, MAX_PATH)) return;
    const DWORD length = SearchPathW(folders, name, L".exe", PATH_MAX, program, NULL);
    if (!length || length >= PATH_MAX || !spawn(program, words, streams, 0, &started)) return;
    DWORD code = EXIT_FAILURE;
    WaitForSingleObject(started.hProcess, INFINITE);
    GetExitCodeProcess(started.hProcess, &code);
    ExitProcess(code);
}
