#include "common/interrupt.h"

#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>

static atomic_bool requested;
static atomic_int terminated_by;

static void on_interrupt(int number)
{
    if (number != SIGINT) terminated_by = number;
    requested = true;
}

void interrupt_catch(void)
{
    struct sigaction action;
    /* A shell starts background jobs with the signal ignored, and means it. */
    if (requested || sigaction(SIGINT, NULL, &action) || action.sa_handler != SIG_DFL) return;
    action.sa_handler = on_interrupt;
    action.sa_flags = SA_RESETHAND | SA_RESTART;
    sigaction(SIGINT, &action, NULL);
}

/* A second signal is no more urgent than the first: timeout(1) sends two. */
void interrupt_catch_termination(void)
{
    for (const int *number = (const int[]){SIGTERM, SIGHUP, 0}; *number; number++) {
        struct sigaction action;
        if (sigaction(*number, NULL, &action) || action.sa_handler != SIG_DFL) continue;
        action.sa_handler = on_interrupt;
        action.sa_flags = 0; /* so that a write to a stalled pipe returns */
        sigaction(*number, &action, NULL);
    }
}

void interrupt_pass_on(void)
{
    if (terminated_by && signal(terminated_by, SIG_DFL) != SIG_ERR) raise(terminated_by);
}

/* A shell starts background jobs with SIGINT ignored, and means it. */
static sigset_t stop_signals(void)
{
    sigset_t signals;
    struct sigaction interrupt;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    if (!sigaction(SIGINT, NULL, &interrupt) && interrupt.sa_handler != SIG_IGN)
        sigaddset(&signals, SIGINT);
    return signals;
}

void interrupt_hold(bool is_held)
{
    const sigset_t signals = stop_signals();
    pthread_sigmask(is_held ? SIG_BLOCK : SIG_UNBLOCK, &signals, NULL);
}

void interrupt_await(void)
{
    const sigset_t signals = stop_signals();
    sigwait(&signals, &(int){0});
    requested = true;
}

bool interrupted(void) { return requested; }

void interrupt_forget(void)
{
    requested = false;
    interrupt_catch();
}
