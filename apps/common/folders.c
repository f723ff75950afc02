#include "common/folders.h"

#include <stdlib.h>

#include "common/messages.h"

#ifdef __APPLE__
#define CACHE_IN_HOME "Library/Caches"
#else
#define CACHE_IN_HOME ".cache"
#endif

/* The XDG specification has a relative path ignored. */
static char *user_folder(const char *variable, const char *in_home, const char *name)
{
    const char *base = getenv(variable), *home = getenv("HOME");
    if (base && base[0] == '/') return format_new("%s/weir/%s", base, name);
    return home && *home ? format_new("%s/%s/weir/%s", home, in_home, name) : NULL;
}

char *models_folder(void)
{
    const char *chosen = getenv("WEIR_MODELS");
    if (chosen && *chosen) return format_new("%s", chosen);
    return user_folder("XDG_DATA_HOME", ".local/share", "models");
}

char *usage_folder(void) { return user_folder("XDG_CACHE_HOME", CACHE_IN_HOME, "usage"); }
