/* Linked into the static program, which must never load a shared library: one from the system would
 * bring a second, different C library with it. */
#include <nss.h>
#include <stddef.h>

/* These two sources of names are built in. Those that nsswitch.conf lists may not be. */
__attribute__((constructor)) static void use_built_in_names(void)
{
    __nss_configure_lookup("hosts", "files dns");
    __nss_configure_lookup("services", "files");
    __nss_configure_lookup("passwd", "files");
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names */
void *__wrap_dlopen(const char *name, int flags);
const char *__wrap_dlerror(void);

void *__wrap_dlopen(const char *name, int flags)
{
    (void)name, (void)flags;
    return NULL;
}

const char *__wrap_dlerror(void) { return "it needs a system with glibc 2.34 or later"; }
/* NOLINTEND(bugprone-reserved-identifier) */
