/* Gives `main` what it would have on POSIX: arguments in UTF-8, streams that pass bytes as they
 * are, a terminal that knows escape sequences, and HOME. weir.manifest puts the environment in
 * UTF-8. */
#include <windows.h>

enum { BUFFER_BYTES = 4096 };

int main(int argc, char **argv);
int wmain(int argc, wchar_t **wide);

/* A prompt with * or ? in it is not a pattern of files. */
int _dowildcard = 0;

/* The console outlives the program, so its settings are put back. 0: not a console. */
static UINT code_page_before;
static DWORD modes_before[2];
static const DWORD outputs[2] = {STD_OUTPUT_HANDLE, STD_ERROR_HANDLE};

static void restore_console(void)
{
    for (int i = 2; i--;)
        if (modes_before[i]) SetConsoleMode(GetStdHandle(outputs[i]), modes_before[i]);
    if (code_page_before) SetConsoleOutputCP(code_page_before);
}

/* It runs after the program's own handler, only if that lets the program end. */
static BOOL WINAPI on_ending(DWORD event)
{
    if (event != CTRL_LOGOFF_EVENT) SetConsoleOutputCP(code_page_before);
    return FALSE;
}

static void prepare_streams(void)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) _setmode(stream, _O_BINARY);
    setvbuf(stdout, NULL, _IOFBF, BUFFER_BYTES);
    setvbuf(stderr, NULL, _IOFBF, BUFFER_BYTES);
    for (int i = 0; i < 2; i++) {
        const HANDLE output = GetStdHandle(outputs[i]);
        if (!GetConsoleMode(output, &modes_before[i])) continue;
        SetConsoleMode(output, modes_before[i] | ENABLE_PROCESSED_OUTPUT |
                                   ENABLE_VIRTUAL_TERMINAL_PROCESSING);
        code_page_before = GetConsoleOutputCP();
    }
    if (!code_page_before) return;
    SetConsoleOutputCP(CP_UTF8);
    SetConsoleCtrlHandler(on_ending, TRUE);
    atexit(restore_console);
}

static char *to_utf8(const wchar_t *wide)
{
    const int bytes = WideCharToMultiByte(CP_UTF8, 0, wide, -1, NULL, 0, NULL, NULL);
    char *text = malloc((size_t)bytes);
    if (!text) exit(EXIT_FAILURE);
    WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, bytes, NULL, NULL);
    return text;
}

int wmain(int argc, wchar_t **wide)
{
    char **argv = calloc((size_t)argc + 1, sizeof *argv);
    if (!argv) return EXIT_FAILURE;
    for (int i = 0; i < argc; i++) argv[i] = to_utf8(wide[i]);
    prepare_streams();
    const wchar_t *profile = _wgetenv(L"USERPROFILE");
    if (profile && !_wgetenv(L"HOME")) _wputenv_s(L"HOME", profile);
    SetErrorMode(SEM_FAILCRITICALERRORS); /* a drive that has gone is an error, not a dialog */
    /* Or Windows moves the work to the slow cores while the console is not in front. */
    PROCESS_POWER_THROTTLING_STATE never = {PROCESS_POWER_THROTTLING_CURRENT_VERSION,
                                            PROCESS_POWER_THROTTLING_EXECUTION_SPEED, 0};
    SetProcessInformation(GetCurrentProcess(), ProcessPowerThrottling, &never, sizeof never);
    return main(argc, argv);
}
