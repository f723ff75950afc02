/* Ctrl-C. The first asks the work to stop; a second ends the program at once. */
#ifndef WEIR_COMMON_INTERRUPT_H
#define WEIR_COMMON_INTERRUPT_H

#include <stdbool.h>

/* Call before work that asks `interrupted`. Until then Ctrl-C ends the program as usual. */
void interrupt_catch(void);
bool interrupted(void);
/* The work has stopped, and the next Ctrl-C is a first one again. */
void interrupt_forget(void);

#endif
