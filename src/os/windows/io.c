/* The I/O seam on Windows. A file's number is its handle, which has 32 significant bits and is a
 * multiple of four; the two lowest bits say what kind it is. */
#include "os/io.h"

#include <assert.h>

#include "os/windows/win32.h"

enum { IS_DIRECT = 1, IS_LOCK = 2 };

static HANDLE handle_of(int file) { return LongToHandle(file & ~(IS_DIRECT | IS_LOCK)); }

static int result(BOOL has_succeeded) { return has_succeeded ? 0 : weir_win32_errno(); }

static int system_open(const weir_io *io, const char *path, weir_open_mode mode, int *file)
{
    (void)io;
    /* Reads of a file that is not overlapped wait for each other. */
    weir_win32_opening how = {GENERIC_READ, WEIR_SHARE_ALL, OPEN_EXISTING, FILE_FLAG_OVERLAPPED,
                              mode == WEIR_OPEN_PRIVATE};
    if (mode == WEIR_OPEN_DIRECT) how.flags |= FILE_FLAG_NO_BUFFERING;
    if (mode == WEIR_OPEN_ABANDONED) how.share &= ~FILE_SHARE_WRITE;
    if (mode == WEIR_OPEN_CREATE || mode == WEIR_OPEN_PRIVATE) {
        how.access = GENERIC_WRITE;
        how.disposition = how.is_private ? CREATE_NEW : CREATE_ALWAYS;
    }
    HANDLE handle;
    const int code = mode == WEIR_OPEN_LOCK ? weir_win32_lock(path, &handle)
                                            : weir_win32_open(path, how, &handle);
    const int kind = (mode == WEIR_OPEN_DIRECT) * IS_DIRECT | (mode == WEIR_OPEN_LOCK) * IS_LOCK;
    if (!code) *file = HandleToLong(handle) | kind;
    return code == EBUSY && mode == WEIR_OPEN_ABANDONED ? EWOULDBLOCK : code;
}

static void system_close(const weir_io *io, int file)
{
    (void)io;
    CloseHandle(handle_of(file));
}

static int system_size(const weir_io *io, int file, uint64_t *bytes)
{
    (void)io;
    LARGE_INTEGER size;
    if (!GetFileSizeEx(handle_of(file), &size)) return weir_win32_errno();
    *bytes = (uint64_t)size.QuadPart;
    return 0;
}

static int system_read(const weir_io *io, int file, uint64_t offset, void *into, size_t bytes,
                       size_t *moved)
{
    (void)io;
    /* Windows refuses any other direct read, and Wine does not. */
    assert(!(file & IS_DIRECT) || (offset | bytes | (uintptr_t)into) % WEIR_IO_ALIGNMENT == 0);
    return weir_win32_transfer(handle_of(file), false, offset, into, bytes, moved);
}

static int system_write(const weir_io *io, int file, uint64_t offset, const void *from,
                        size_t bytes, size_t *moved)
{
    (void)io;
    return weir_win32_transfer(handle_of(file), true, offset, (void *)from, bytes, moved);
}

static int system_sync(const weir_io *io, int file)
{
    (void)io;
    if (file & IS_LOCK) return 0; /* NTFS's journal keeps a folder's changes in order */
    const int code = result(FlushFileBuffers(handle_of(file)));
    return code == EINVAL ? 0 : code;
}

static int system_rename(const weir_io *io, const char *from, const char *to)
{
    (void)io;
    return weir_win32_rename(from, to);
}

static int system_remove(const weir_io *io, const char *path)
{
    (void)io;
    return weir_win32_remove(path);
}

static int system_make_folder(const weir_io *io, const char *path, bool is_private)
{
    (void)io;
    return weir_win32_make_folder(path, is_private);
}

static int system_free_space(const weir_io *io, const char *folder, uint64_t *bytes)
{
    (void)io;
    return weir_win32_free_space(folder, bytes);
}

static int system_list(const weir_io *io, const char *folder, weir_io_visitor *visit, void *user)
{
    (void)io;
    return weir_win32_list(folder, visit, user);
}

static int describe(const char *path, bool follows_links, BY_HANDLE_FILE_INFORMATION *about,
                    bool *is_own)
{
    HANDLE file;
    int code = weir_win32_look(path, follows_links, &file);
    if (code) return code;
    code = result(GetFileInformationByHandle(file, about));
    const DWORD not_plain = FILE_ATTRIBUTE_DIRECTORY | FILE_ATTRIBUTE_REPARSE_POINT;
    *is_own = !code && !follows_links && !(about->dwFileAttributes & not_plain) &&
              weir_win32_is_own(file);
    CloseHandle(file);
    return code;
}

static int system_info(const weir_io *io, const char *path, weir_io_info *info)
{
    (void)io;
    BY_HANDLE_FILE_INFORMATION about;
    int code = describe(path, false, &about, &info->is_own);
    if (!code && about.dwFileAttributes & FILE_ATTRIBUTE_REPARSE_POINT)
        code = describe(path, true, &about, &info->is_own);
    if (code) return code;
    info->is_folder = about.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY;
    info->bytes = (uint64_t)about.nFileSizeHigh << 32 | about.nFileSizeLow;
    info->modified = weir_win32_nanoseconds(about.ftLastWriteTime);
    return 0;
}

static int system_touch(const weir_io *io, const char *path)
{
    (void)io;
    const weir_win32_opening how = {FILE_WRITE_ATTRIBUTES, WEIR_SHARE_ALL, OPEN_EXISTING, 0, false};
    HANDLE file;
    int code = weir_win32_open(path, how, &file);
    if (code) return code;
    FILETIME now;
    GetSystemTimePreciseAsFileTime(&now);
    code = result(SetFileTime(file, NULL, &now, &now));
    CloseHandle(file);
    return code;
}

static int system_resolve(const weir_io *io, const char *path, char **full)
{
    (void)io;
    return weir_win32_resolve(path, full);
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
