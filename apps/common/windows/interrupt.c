/* Ctrl-C stands for SIGINT. Ctrl-Break, closing the console and a shutdown stand for SIGTERM. Each
 * comes on a new thread, and ends the program unless `on_event` returns TRUE. */
#include "common/interrupt.h"

#include <stdatomic.h>
#include <windows.h>

enum { POLL_MILLISECONDS = 50 };

static atomic_bool requested, terminated, is_stop_asked;
static atomic_bool catches_interrupt, catches_termination, holds;

static BOOL WINAPI on_event(DWORD event)
{
    if (event == CTRL_LOGOFF_EVENT) return FALSE; /* of some other user; only services hear it */
    if (holds) {
        is_stop_asked = true;
    } else if (event == CTRL_C_EVENT ? atomic_exchange(&catches_interrupt, false)
                                     : atomic_load(&catches_termination)) {
        if (event != CTRL_C_EVENT) terminated = true;
        requested = true;
    } else {
        return FALSE;
    }
    /* After these the program lives only until this returns, and for five seconds at most. */
    if (event == CTRL_CLOSE_EVENT || event == CTRL_SHUTDOWN_EVENT) Sleep(INFINITE);
    return TRUE;
}

static void set_flag(atomic_bool *flag, bool value)
{
    static atomic_bool has_handler;
    *flag = value;
    if (!atomic_exchange(&has_handler, true)) SetConsoleCtrlHandler(on_event, TRUE);
}

void interrupt_catch(void)
{
    if (!requested) set_flag(&catches_interrupt, true);
}

void interrupt_catch_termination(void) { set_flag(&catches_termination, true); }

void interrupt_pass_on(void)
{
    if (terminated) ExitProcess(CONTROL_C_EXIT);
}

void interrupt_hold(bool is_held) { set_flag(&holds, is_held); }

void interrupt_await(void)
{
    while (!is_stop_asked) Sleep(POLL_MILLISECONDS);
    requested = true;
}

bool interrupted(void) { return requested; }

void interrupt_forget(void)
{
    requested = false;
    interrupt_catch();
}
