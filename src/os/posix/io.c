/* The I/O seam on POSIX. */
#include "os/io.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#ifdef __APPLE__
#include <sys/mount.h>
#define st_mtim st_mtimespec
#else
#include <sys/statvfs.h>
#endif

static int result(long returned) { return returned < 0 ? errno : 0; }

/* A file system that has no locks is used without one. */
static int lock(int file, weir_open_mode mode)
{
    struct stat status;
    /* Before a new file is locked, another process may remove it as abandoned. Then try again. */
    if (mode == WEIR_OPEN_PRIVATE)
        return !flock(file, LOCK_EX) && !fstat(file, &status) && !status.st_nlink ? EINTR : 0;
    if (mode != WEIR_OPEN_LOCK && mode != WEIR_OPEN_ABANDONED) return 0;
    const int kind = mode == WEIR_OPEN_LOCK ? LOCK_EX : LOCK_SH;
    return flock(file, kind | LOCK_NB) && errno == EWOULDBLOCK ? EWOULDBLOCK : 0;
}

static int system_open(const weir_io *io, const char *path, weir_open_mode mode, int *file)
{
    (void)io;
    /* Without O_NONBLOCK, a FIFO in a model's folder would hang the open. */
    int flags = O_CLOEXEC | O_NONBLOCK;
    if (mode == WEIR_OPEN_CREATE) flags |= O_WRONLY | O_CREAT | O_TRUNC;
    if (mode == WEIR_OPEN_PRIVATE) flags |= O_WRONLY | O_CREAT | O_EXCL;
    if (mode == WEIR_OPEN_LOCK) flags |= O_DIRECTORY;
#ifdef O_DIRECT
    if (mode == WEIR_OPEN_DIRECT) flags |= O_DIRECT;
#endif
    if ((*file = open(path, flags, mode == WEIR_OPEN_PRIVATE ? 0600 : 0666)) < 0) return errno;
#ifdef F_NOCACHE
    /* This also stops read-ahead. But a read still takes whatever is in the page cache, and nothing
     * drops that after a write, so what we write must stay out of it too. */
    if (mode == WEIR_OPEN_DIRECT || mode == WEIR_OPEN_CREATE) fcntl(*file, F_NOCACHE, 1);
#endif
    const int code = lock(*file, mode);
    if (code) close(*file);
    return code;
}

static void system_close(const weir_io *io, int file)
{
    (void)io;
    close(file);
}

static int system_size(const weir_io *io, int file, uint64_t *bytes)
{
    (void)io;
    struct stat status;
    if (fstat(file, &status)) return errno;
    *bytes = (uint64_t)status.st_size;
    return S_ISDIR(status.st_mode) ? EISDIR : 0;
}

/* macOS refuses a transfer of 2 GiB or more. */
static size_t one_transfer(size_t bytes) { return bytes < 1U << 30 ? bytes : 1U << 30; }

static int system_read(const weir_io *io, int file, uint64_t offset, void *into, size_t bytes,
                       size_t *moved)
{
    (void)io;
    const ssize_t n = pread(file, into, one_transfer(bytes), (off_t)offset);
    *moved = n < 0 ? 0 : (size_t)n;
    return result(n);
}

static int system_write(const weir_io *io, int file, uint64_t offset, const void *from,
                        size_t bytes, size_t *moved)
{
    (void)io;
    const ssize_t n = pwrite(file, from, one_transfer(bytes), (off_t)offset);
    *moved = n < 0 ? 0 : (size_t)n;
    return result(n);
}

static int system_sync(const weir_io *io, int file)
{
    (void)io;
#ifdef F_FULLFSYNC
    if (fcntl(file, F_FULLFSYNC) == 0) return 0;
#endif
    if (fsync(file) && errno != EINVAL) return errno;
#ifdef POSIX_FADV_DONTNEED
    /* What we write is read back directly, so a copy in the page cache only crowds out others. */
    posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
#endif
    return 0;
}

static int system_rename(const weir_io *io, const char *from, const char *to)
{
    (void)io;
    return result(rename(from, to));
}

static int system_remove(const weir_io *io, const char *path)
{
    (void)io;
    return result(unlink(path));
}

static int system_make_folder(const weir_io *io, const char *path, bool is_private)
{
    (void)io;
    return result(mkdir(path, is_private ? 0700 : 0777));
}

static int system_free_space(const weir_io *io, const char *folder, uint64_t *bytes)
{
    (void)io;
#ifdef __APPLE__ /* its statvfs counts blocks in 32 bits, which wrap at 16 TiB */
    struct statfs status;
    if (statfs(folder, &status)) return errno;
    *bytes = status.f_bavail * status.f_bsize;
#else
    struct statvfs status;
    if (statvfs(folder, &status)) return errno;
    *bytes = (uint64_t)status.f_bavail * status.f_frsize;
#endif
    return 0;
}

static int system_list(const weir_io *io, const char *folder, weir_io_visitor *visit, void *user)
{
    (void)io;
    DIR *listing = opendir(folder);
    if (!listing) return errno;
    /* NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has this listing */
    for (const struct dirent *entry; (entry = readdir(listing));) visit(user, entry->d_name);
    return result(closedir(listing));
}

static int system_info(const weir_io *io, const char *path, weir_io_info *info)
{
    (void)io;
    struct stat status;
    if (lstat(path, &status)) return errno;
    info->is_own = S_ISREG(status.st_mode) && status.st_uid == geteuid();
    if (S_ISLNK(status.st_mode) && stat(path, &status)) return errno;
    info->is_folder = S_ISDIR(status.st_mode);
    info->bytes = (uint64_t)status.st_size;
    info->modified =
        (uint64_t)status.st_mtim.tv_sec * 1000000000 + (uint64_t)status.st_mtim.tv_nsec;
    return 0;
}

/* The kernel's own stamps are too coarse to order files that were used moments apart. */
static int system_touch(const weir_io *io, const char *path)
{
    (void)io;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return result(utimensat(AT_FDCWD, path, (struct timespec[]){now, now}, 0));
}

static int system_resolve(const weir_io *io, const char *path, char **full)
{
    (void)io;
    return (*full = realpath(path, NULL)) ? 0 : errno;
}

const weir_io weir_io_system = {
    .open = system_open,
    .close = system_close,
    .size = system_size,
    .read = system_read,
    .write = system_write,
    .sync = system_sync,
    .rename = system_rename,
    .remove = system_remove,
    .make_folder = system_make_folder,
    .free_space = system_free_space,
    .list = system_list,
    .info = system_info,
    .touch = system_touch,
    .resolve = system_resolve,
};
