/* The public functions that belong to no object. */
#include <stdlib.h>

#include "base/numbers.h"
#include "kernels/kernels.h"

const char *weir_version(void) { return WEIR_VERSION; }

uint32_t weir_version_number(void) { return WEIR_VERSION_NUMBER; }

const char *weir_status_name(weir_status status)
{
#define NAMED(name) [name] = #name
    static const char *const names[] = {NAMED(WEIR_OK),          NAMED(WEIR_E_ARGUMENT),
                                        NAMED(WEIR_E_NOT_FOUND), NAMED(WEIR_E_IO),
                                        NAMED(WEIR_E_CORRUPT),   NAMED(WEIR_E_UNSUPPORTED),
                                        NAMED(WEIR_E_LIMIT),     NAMED(WEIR_E_MEMORY),
                                        NAMED(WEIR_E_BUDGET),    NAMED(WEIR_E_CONTEXT_FULL),
                                        NAMED(WEIR_E_CANCELLED)};
    return (size_t)status < WEIR_COUNT(names) ? names[status] : "unknown";
}

const char *weir_best_kernels(void) { return weir_kernels_at(0)->name; }

void weir_free(void *memory) { free(memory); }
