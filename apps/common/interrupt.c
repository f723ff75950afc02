#include "common/interrupt.h"

#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>

static atomic_bool requested;

static void on_interrupt(int number)
{
    (void)number;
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

bool interrupted(void) { return requested; }

void interrupt_forget(void)
{
    requested = false;
    interrupt_catch();
}
