#include "os/private.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#ifdef __APPLE__
#define st_mtim st_mtimespec
#endif

static int make_private_folder(const weir_io *io, const char *path)
{
    (void)io;
    return mkdir(path, 0700) ? errno : 0;
}

weir_status weir_private_folder(const char *path, weir_error *err)
{
    const weir_io io = {.make_folder = make_private_folder};
    weir_status st = weir_make_folders(&io, path, err);
    struct stat status;
    if (!st && (stat(path, &status) || !S_ISDIR(status.st_mode)))
        st = weir_fail(err, WEIR_E_IO, "%s is not a folder; name another", path);
    return st;
}

/* Whatever had the name goes first: it may be a link, or open to others. */
static int create_privately(const weir_io *io, const char *path, weir_open_mode mode, int *file)
{
    (void)io, (void)mode;
    unlink(path);
    return (*file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)) < 0 ? errno : 0;
}

weir_status weir_private_begin(weir_file *file, const char *folder, const char *name,
                               weir_error *err)
{
    weir_io io = weir_io_system;
    io.open = create_privately;
    const weir_status st = weir_file_begin(file, &io, folder, name, err);
    if (!st) file->io = &weir_io_system;
    return st;
}

weir_status weir_private_list(const char *folder, weir_buffer *files, weir_error *err)
{
    DIR *listing = opendir(folder);
    if (!listing && errno == ENOENT) return WEIR_OK;
    if (!listing) return weir_fail(err, WEIR_E_IO, "cannot list the folder %s", folder);
    /* NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has this listing */
    for (const struct dirent *entry; (entry = readdir(listing));) {
        weir_private_file file = {0};
        struct stat status;
        const size_t length = strlen(entry->d_name);
        if (length >= sizeof file.name ||
            fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) ||
            !S_ISREG(status.st_mode) || status.st_uid != geteuid())
            continue;
        memcpy(file.name, entry->d_name, length);
        file.bytes = (uint64_t)status.st_size;
        file.touched =
            (uint64_t)status.st_mtim.tv_sec * 1000000000 + (uint64_t)status.st_mtim.tv_nsec;
        weir_buffer_append(files, &file, sizeof file);
    }
    closedir(listing);
    return weir_buffer_status(files, err);
}

/* The kernel's own stamps are too coarse to order files that were used moments apart. */
void weir_private_touch(const char *folder, const char *name)
{
    char *path = weir_path_join(folder, name);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (path) utimensat(AT_FDCWD, path, (struct timespec[]){now, now}, 0);
    free(path);
}

void weir_private_remove(const char *folder, const char *name)
{
    char *path = weir_path_join(folder, name);
    if (path) unlink(path);
    free(path);
}
