/* Ctrl-C. The first asks the work to stop; a second ends the program at once. */
#ifndef WEIR_COMMON_INTERRUPT_H
#define WEIR_COMMON_INTERRUPT_H

#include <stdbool.h>

/* Call before work that asks `interrupted`. Until then Ctrl-C ends the program as usual. */
void interrupt_catch(void);
/* Has SIGTERM and SIGHUP ask the same, for work that has something to save. Once it has, call
 * `interrupt_pass_on`, which ends the program by that signal if one came. */
void interrupt_catch_termination(void);
void interrupt_pass_on(void);
/* For a server. While they are held, Ctrl-C and SIGTERM only end `interrupt_await`, after which the
 * work is `interrupted`. Hold them to start a thread that must never take them. */
void interrupt_hold(bool is_held);
void interrupt_await(void);
bool interrupted(void);
/* The work has stopped, and the next Ctrl-C is a first one again. */
void interrupt_forget(void);

#endif
