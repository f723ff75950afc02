#include "common/folders.h"

#include <stdlib.h>

#include "common/messages.h"
#include "common/system.h"

/* The XDG specification has a relative path ignored. */
static char *user_folder(const char *variable, usual_folder usual, const char *name)
{
    const char *base = getenv(variable), *home = getenv(usual.variable);
    if (base && path_root(base)) return format_new("%s/weir/%s", base, name);
    return home && *home ? format_new("%s%s/weir/%s", home, usual.rest, name) : NULL;
}

char *models_folder(void)
{
    const char *chosen = getenv("WEIR_MODELS");
    if (chosen && *chosen) return format_new("%s", chosen);
    return user_folder("XDG_DATA_HOME", usual_data_folder, "models");
}

char *usage_folder(void) { return user_folder("XDG_CACHE_HOME", usual_cache_folder, "usage"); }
