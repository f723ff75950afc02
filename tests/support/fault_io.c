#include "support/fault_io.h"

#include <errno.h>
#include <time.h>

#include "base/numbers.h"

enum { DIRECT = 1 << 20 }; /* marks a handle */

static fault_io *faults_of(const weir_io *io) { return (fault_io *)io; }
static const weir_io *inner(const weir_io *io) { return faults_of(io)->inner; }
static bool has_quirk(const weir_io *io, unsigned quirk) { return faults_of(io)->quirks & quirk; }

static uint64_t draw(const weir_io *io)
{
    uint64_t state = faults_of(io)->n_draws++;
    return weir_random(&state);
}

static bool interrupts(const weir_io *io)
{
    return has_quirk(io, QUIRK_INTERRUPTS) && draw(io) % 2;
}

static int fault(const weir_io *io, unsigned kind)
{
    fault_io *f = faults_of(io);
    return f->failing & kind && f->code && fault_fires(&f->trigger) ? f->code : 0;
}

static int faulty_open(const weir_io *io, const char *path, weir_open_mode mode, int *file)
{
    if (interrupts(io)) return EINTR;
    if (mode == WEIR_OPEN_DIRECT && has_quirk(io, QUIRK_NO_DIRECT_OPEN)) return EINVAL;
    int code = fault(io, FAULT_OPEN);
    if (!code) code = inner(io)->open(inner(io), path, mode, file);
    if (!code && mode == WEIR_OPEN_DIRECT) *file += DIRECT;
    return code;
}

static void faulty_close(const weir_io *io, int file)
{
    inner(io)->close(inner(io), file % DIRECT);
}

static int faulty_size(const weir_io *io, int file, uint64_t *bytes)
{
    const int code = fault(io, FAULT_OPEN);
    return code ? code : inner(io)->size(inner(io), file % DIRECT, bytes);
}

static int faulty_read(const weir_io *io, int file, uint64_t offset, void *into, size_t bytes,
                       size_t *moved)
{
    fault_io *f = faults_of(io);
    if (interrupts(io)) return EINTR;
    if (file >= DIRECT && has_quirk(io, QUIRK_NO_DIRECT_READ)) return EINVAL;
    if (has_quirk(io, QUIRK_DELAYS))
        nanosleep(&(struct timespec){.tv_nsec = (long)(draw(io) % 300000)}, NULL);
    int code = fault(io, FAULT_READ);
    if (!code) code = inner(io)->read(inner(io), file % DIRECT, offset, into, bytes, moved);
    if (code || !*moved) return code;
    if (has_quirk(io, QUIRK_HALVES)) *moved -= *moved / 2;
    if (!f->code && file >= DIRECT && fault_fires(&f->trigger))
        ((uint8_t *)into)[draw(io) % *moved] ^= 4;
    return 0;
}

static int faulty_write(const weir_io *io, int file, uint64_t offset, const void *from,
                        size_t bytes, size_t *moved)
{
    if (interrupts(io)) return EINTR;
    const int code = fault(io, FAULT_WRITE);
    if (code || has_quirk(io, QUIRK_HALVES)) bytes -= bytes / 2;
    const int own = inner(io)->write(inner(io), file, offset, from, bytes, moved);
    return code ? code : own;
}

static int faulty_sync(const weir_io *io, int file)
{
    const int code = fault(io, FAULT_WRITE);
    return code ? code : inner(io)->sync(inner(io), file);
}

static int faulty_rename(const weir_io *io, const char *from, const char *to)
{
    const int code = fault(io, FAULT_FOLDER);
    return code ? code : inner(io)->rename(inner(io), from, to);
}

static int faulty_remove(const weir_io *io, const char *path)
{
    const int code = fault(io, FAULT_FOLDER);
    return code ? code : inner(io)->remove(inner(io), path);
}

static int faulty_make_folder(const weir_io *io, const char *path, bool is_private)
{
    const int code = fault(io, FAULT_FOLDER);
    return code ? code : inner(io)->make_folder(inner(io), path, is_private);
}

static int faulty_free_space(const weir_io *io, const char *folder, uint64_t *bytes)
{
    return inner(io)->free_space(inner(io), folder, bytes);
}

static int faulty_list(const weir_io *io, const char *folder, weir_io_visitor *visit, void *user)
{
    const int code = fault(io, FAULT_FOLDER);
    return code ? code : inner(io)->list(inner(io), folder, visit, user);
}

static int faulty_info(const weir_io *io, const char *path, weir_io_info *info)
{
    const int code = fault(io, FAULT_FOLDER);
    return code ? code : inner(io)->info(inner(io), path, info);
}

static int faulty_touch(const weir_io *io, const char *path)
{
    const int code = fault(io, FAULT_FOLDER);
    return code ? code : inner(io)->touch(inner(io), path);
}

static int faulty_resolve(const weir_io *io, const char *path, char **full)
{
    const int code = fault(io, FAULT_FOLDER);
    return code ? code : inner(io)->resolve(inner(io), path, full);
}

void fault_io_init(fault_io *faults, const weir_io *wrapped)
{
    *faults = (fault_io){.io = {faulty_open, faulty_close, faulty_size, faulty_read, faulty_write,
                                faulty_sync, faulty_rename, faulty_remove, faulty_make_folder,
                                faulty_free_space, faulty_list, faulty_info, faulty_touch,
                                faulty_resolve},
                         .inner = wrapped};
}
