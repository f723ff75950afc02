#include "common/awake.h"

#include <windows.h>

sleep_inhibitor awake_begin(void)
{
    return (sleep_inhibitor){.holder =
                                 !!SetThreadExecutionState(ES_CONTINUOUS | ES_SYSTEM_REQUIRED)};
}

void awake_end(sleep_inhibitor awake)
{
    if (awake.holder) SetThreadExecutionState(ES_CONTINUOUS);
}
