#include "common/system.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <unistd.h>
#ifdef __APPLE__
#include <sys/mount.h>
#define CACHE_IN_HOME "/Library/Caches"
#else
#include <sys/statvfs.h>
#define CACHE_IN_HOME "/.cache"
#endif

const usual_folder usual_data_folder = {"HOME", "/.local/share"},
                   usual_cache_folder = {"HOME", CACHE_IN_HOME};
const char null_device[] = "/dev/null";

bool is_separator(char c) { return c == '/'; }

size_t path_root(const char *path) { return *path == '/'; }

bool is_plain_name(const char *name, size_t length)
{
    (void)name, (void)length;
    return true;
}

const char *temporary_folder(void)
{
    const char *chosen = getenv("TMPDIR");
    return chosen && *chosen ? chosen : "/tmp";
}

bool folder_free_bytes(const char *folder, uint64_t *bytes)
{
#ifdef __APPLE__ /* whose statvfs counts blocks in 32 bits */
    struct statfs about;
    if (statfs(folder, &about) || !about.f_blocks) return false;
    *bytes = about.f_bavail * about.f_bsize;
#else
    struct statvfs about;
    if (statvfs(folder, &about) || !about.f_blocks) return false;
    *bytes = (uint64_t)about.f_bavail * about.f_frsize;
#endif
    return true;
}

static bool sync_handle(int handle)
{
#ifdef F_FULLFSYNC /* macOS's fsync stops at the drive's cache */
    if (!fcntl(handle, F_FULLFSYNC)) return true;
#endif
    return !fsync(handle);
}

bool sync_file(FILE *file) { return !fflush(file) && sync_handle(fileno(file)); }

void sync_folder(const char *folder)
{
    const int handle = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (handle < 0) return;
    sync_handle(handle);
    close(handle);
}

/* A file system that has no locks is used without one. */
bool lock_folder(const char *folder, int *lock)
{
    *lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*lock < 0 || !flock(*lock, LOCK_EX | LOCK_NB) || errno != EWOULDBLOCK) return true;
    close(*lock);
    *lock = -1;
    return false;
}

void unlock_folder(int lock)
{
    if (lock >= 0) close(lock);
}

/* Some systems refuse their own maximum. */
void raise_file_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit)) return;
    for (rlim_t wanted = 1 << 16; wanted > limit.rlim_cur; wanted /= 2) {
        const struct rlimit raised = {wanted < limit.rlim_max ? wanted : limit.rlim_max,
                                      limit.rlim_max};
        if (!setrlimit(RLIMIT_NOFILE, &raised)) return;
    }
}

bool draw_random(void *into, size_t bytes) { return !getentropy(into, bytes); }

void *load_symbol(const char *library, const char *symbol, const char **cause)
{
    void *loaded = dlopen(library, RTLD_NOW | RTLD_LOCAL);
    void *found = loaded ? dlsym(loaded, symbol) : NULL;
    if (!found) *cause = dlerror();
    return found;
}
