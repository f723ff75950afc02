/* Asks before something costly. */
#ifndef WEIR_CLI_CONFIRM_H
#define WEIR_CLI_CONFIRM_H

#include <stdbool.h>

/* Whether somebody is there to ask. */
bool can_confirm(void);

/* True only for a yes. */
bool confirm(const char *question);

#endif
