#include "os/file.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "os/clock.h"

#define FULL_DRIVE_REMEDY "; free some space and run the same command again"

enum { READ_ATTEMPTS = 3, MAX_REPEATS = 10000 };

static weir_status fail_errno(weir_error *err, int code, const char *action, const char *path)
{
    char room[128] = "unknown error";
#if defined(__GLIBC__) && defined(_GNU_SOURCE)
    const char *reason = strerror_r(code, room, sizeof room);
#else
    const char *reason = room;
    strerror_r(code, room, sizeof room);
#endif
    const weir_status status = code == ENOENT || code == ENOTDIR ? WEIR_E_NOT_FOUND
                               : code == EISDIR                  ? WEIR_E_ARGUMENT
                                                                 : WEIR_E_IO;
    const char *remedy = code == ENOSPC || code == EDQUOT ? FULL_DRIVE_REMEDY
                         : code == EMFILE                 ? "; raise the limit with ulimit -n"
                                                          : "";
    return weir_fail(err, status, "cannot %s %s: %s%s", action, path, reason, remedy);
}

bool weir_error_is_full_drive(const weir_error *err)
{
    return err->status == WEIR_E_IO && strstr(err->message, FULL_DRIVE_REMEDY);
}

/* Counts in `n_repeats`, so that a file system which never stops saying so cannot hang us. */
static bool worth_repeating(int code, int *n_repeats)
{
    return (code == EINTR || code == EAGAIN) && ++*n_repeats < MAX_REPEATS;
}

char *weir_path_join(const char *folder, const char *name)
{
    weir_buffer path = {0};
    weir_buffer_append_text(&path, folder ? folder : "");
    if (name && path.length && !weir_is_separator(path.data[path.length - 1]))
        weir_buffer_append(&path, "/", 1);
    weir_buffer_append_text(&path, name ? name : "");
    if (path.failed) weir_buffer_free(&path);
    return path.data;
}

bool weir_path_is_inside(const char *name)
{
    if (!*name || *name == '/' || strchr(name, '\\')) return false;
    for (const char *part = name; *part; part += *part == '/') {
        const size_t length = strcspn(part, "/");
        if (length == 2 && part[0] == '.' && part[1] == '.') return false;
        if (!weir_is_plain_name(part, length)) return false;
        part += length;
    }
    return true;
}

void weir_path_append_full(const weir_io *io, weir_buffer *out, const char *path)
{
    char *full = NULL;
    weir_buffer_append_text(out, io->resolve(io, path, &full) ? path : full);
    free(full);
}

weir_io_info weir_path_info(const weir_io *io, const char *folder, const char *name)
{
    char path[PATH_MAX];
    weir_io_info info;
    const bool fits =
        snprintf(path, sizeof path, "%s%s%s", folder, *name ? "/" : "", name) < PATH_MAX;
    return fits && !io->info(io, path, &info) ? info : (weir_io_info){0};
}

void weir_path_touch(const weir_io *io, const char *folder, const char *name)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX) io->touch(io, path);
}

weir_status weir_file_open(weir_file *file, const weir_io *io, const char *folder, const char *name,
                           weir_open_mode mode, weir_error *err)
{
    *file = (weir_file){.direct = mode == WEIR_OPEN_DIRECT, .path = weir_path_join(folder, name)};
    if (!file->path) return weir_fail_memory(err);
    const bool creates = mode == WEIR_OPEN_CREATE || mode == WEIR_OPEN_PRIVATE;
    int code, n_repeats = 0;
    do code = io->open(io, file->path, mode, &file->handle);
    while (code == EINTR && worth_repeating(code, &n_repeats));
    if (!code) file->io = io;
    if (!code && !creates && mode != WEIR_OPEN_LOCK)
        code = io->size(io, file->handle, &file->bytes);
    if (!code) return WEIR_OK;

    weir_status st;
    if (code == EINVAL && file->direct)
        st = weir_fail(err, WEIR_E_UNSUPPORTED, "%s cannot be read directly", file->path);
    else if (code == EWOULDBLOCK && mode == WEIR_OPEN_LOCK)
        st = weir_fail(err, WEIR_E_IO, "another process is writing to %s; wait for it", file->path);
    else
        st = fail_errno(err, code, creates ? "create" : "open", file->path);
    weir_file_close(file);
    return st;
}

void weir_file_close(weir_file *file)
{
    if (file->io) file->io->close(file->io, file->handle);
    free(file->path);
    *file = (weir_file){0};
}

/* One transfer, tried again after an interruption or a passing fault. */
static weir_status read_some(const weir_file *file, uint64_t offset, void *into, size_t bytes,
                             size_t *moved, weir_error *err)
{
    for (int failures = 0, n_repeats = 0;;) {
        const int code = file->io->read(file->io, file->handle, offset, into, bytes, moved);
        if (!code) return WEIR_OK;
        if (code == EINVAL && file->direct)
            return weir_fail(err, WEIR_E_UNSUPPORTED, "%s cannot be read directly", file->path);
        if (!worth_repeating(code, &n_repeats) && ++failures == READ_ATTEMPTS)
            return fail_errno(err, code, "read", file->path);
    }
}

weir_status weir_file_read(const weir_file *file, uint64_t offset, void *into, size_t bytes,
                           weir_error *err)
{
    const size_t unit = file->direct ? WEIR_IO_ALIGNMENT : 1, asked = weir_round_up(bytes, unit);
    int stalls = 0;
    for (size_t done = 0; done < bytes;) {
        const size_t start = done / unit * unit; /* a short direct read resumes on a boundary */
        size_t moved = 0;
        const weir_status st =
            read_some(file, offset + start, (char *)into + start, asked - start, &moved, err);
        if (st) return st;
        if (start + moved > done) {
            done = start + moved;
        } else if (++stalls == READ_ATTEMPTS) {
            uint64_t size = 0;
            file->io->size(file->io, file->handle, &size);
            if (file->direct && size >= offset + bytes)
                return weir_fail(err, WEIR_E_UNSUPPORTED, "%s cannot be read directly", file->path);
            return weir_fail(err, WEIR_E_CORRUPT, "%s is cut short; copy or download it again",
                             file->path);
        }
    }
    return WEIR_OK;
}

weir_status weir_file_write(const weir_file *file, uint64_t offset, const void *from, size_t bytes,
                            weir_error *err)
{
    int n_repeats = 0;
    for (size_t done = 0; done < bytes;) {
        size_t moved = 0;
        const int code = file->io->write(file->io, file->handle, offset + done,
                                         (const char *)from + done, bytes - done, &moved);
        if (worth_repeating(code, &n_repeats)) continue;
        if (code || !moved) return fail_errno(err, code ? code : ENOSPC, "write", file->path);
        done += moved;
    }
    return WEIR_OK;
}

weir_status weir_file_sync(const weir_file *file, weir_error *err)
{
    int code, n_repeats = 0;
    do code = file->io->sync(file->io, file->handle);
    while (worth_repeating(code, &n_repeats));
    return code ? fail_errno(err, code, "write", file->path) : WEIR_OK;
}

weir_status weir_file_load(const weir_io *io, const char *folder, const char *name, size_t limit,
                           weir_buffer *contents, weir_error *err)
{
    weir_file file;
    weir_status st = weir_file_open(&file, io, folder, name, WEIR_OPEN_READ, err);
    for (size_t done = 0, moved = 1; !st && moved; done += moved) {
        if (WEIR_MAX(file.bytes, done) > limit) {
            st = weir_fail(err, WEIR_E_LIMIT, "%s is past the limit of %s for such a file",
                           file.path, weir_size(limit).text);
            break;
        }
        const size_t step = done < file.bytes ? file.bytes - done : 4096;
        char probe[4096], *room = done < file.bytes ? weir_buffer_extend(contents, step) : probe;
        moved = 0;
        st = room ? read_some(&file, done, room, step, &moved, err) : weir_fail_memory(err);
        if (room == probe)
            weir_buffer_append(contents, probe, moved);
        else if (room)
            weir_buffer_truncate(contents, contents->length - step + moved);
    }
    weir_file_close(&file);
    return st ? st : weir_buffer_status(contents, err);
}

static weir_status begin(weir_file *file, const weir_io *io, const char *folder, const char *name,
                         const char *suffix, weir_open_mode mode, weir_error *err)
{
    weir_buffer partial = {0};
    weir_buffer_printf(&partial, "%s%s", name, suffix);
    *file = (weir_file){0};
    weir_status st = weir_buffer_status(&partial, err);
    if (!st) st = weir_file_open(file, io, folder, partial.data, mode, err);
    file->suffix_length = strlen(suffix);
    weir_buffer_free(&partial);
    return st;
}

weir_status weir_file_begin(weir_file *file, const weir_io *io, const char *folder,
                            const char *name, weir_error *err)
{
    return begin(file, io, folder, name, WEIR_PARTIAL_SUFFIX, WEIR_OPEN_CREATE, err);
}

weir_status weir_file_begin_private(weir_file *file, const weir_io *io, const char *folder,
                                    const char *name, weir_error *err)
{
    char suffix[32];
    uint64_t seed = (uint64_t)(weir_seconds() * 1e9) ^ (uintptr_t)suffix;
    snprintf(suffix, sizeof suffix, "-%016" PRIx64 WEIR_PARTIAL_SUFFIX, weir_random(&seed));
    return begin(file, io, folder, name, suffix, WEIR_OPEN_PRIVATE, err);
}

void weir_file_remove_abandoned(const weir_io *io, const char *folder, const char *name)
{
    weir_file file;
    if (!weir_file_open(&file, io, folder, name, WEIR_OPEN_ABANDONED, NULL))
        io->remove(io, file.path);
    weir_file_close(&file);
}

static weir_status publish(const weir_file *file, weir_error *err)
{
    weir_buffer final = {0};
    weir_buffer_append(&final, file->path, strlen(file->path) - file->suffix_length);
    weir_status st = weir_buffer_status(&final, err);
    if (!st) st = weir_file_sync(file, err);
    const int code = st ? 0 : file->io->rename(file->io, file->path, final.data);
    if (code) st = fail_errno(err, code, "create", final.data);
    weir_buffer_free(&final);
    return st;
}

weir_status weir_file_end(weir_file *file, weir_status outcome, weir_error *err)
{
    if (!file->io) return outcome;
    if (!outcome) outcome = publish(file, err);
    if (outcome) file->io->remove(file->io, file->path);
    weir_file_close(file);
    return outcome;
}

weir_status weir_file_save(const weir_io *io, const char *folder, const char *name,
                           const void *data, size_t bytes, weir_error *err)
{
    weir_file file;
    weir_status st = weir_file_begin(&file, io, folder, name, err);
    if (!st) st = weir_file_write(&file, 0, data, bytes, err);
    return weir_file_end(&file, st, err);
}

weir_status weir_file_remove(const weir_io *io, const char *folder, const char *name,
                             weir_error *err)
{
    char *path = weir_path_join(folder, name);
    if (!path) return weir_fail_memory(err);
    const int code = io->remove(io, path);
    const weir_status st = code && code != ENOENT ? fail_errno(err, code, "remove", path) : WEIR_OK;
    free(path);
    return st;
}

weir_status weir_make_folders(const weir_io *io, const char *path, bool is_private, weir_error *err)
{
    char *parents = weir_path_join(path, NULL);
    if (!parents) return weir_fail_memory(err);
    for (char *c = parents + weir_path_root(parents); *c; c++) {
        if (!weir_is_separator(*c)) continue;
        *c = '\0';
        io->make_folder(io, parents, is_private); /* a failure shows in the last one */
        *c = '/';
    }
    free(parents);
    const int code = io->make_folder(io, path, is_private);
    return code && code != EEXIST ? fail_errno(err, code, "create the folder", path) : WEIR_OK;
}

weir_status weir_list_folder(const weir_io *io, const char *path, weir_io_visitor *visit,
                             void *user, weir_error *err)
{
    const int code = io->list(io, path, visit, user);
    return code && code != ENOENT ? fail_errno(err, code, "list the folder", path) : WEIR_OK;
}
