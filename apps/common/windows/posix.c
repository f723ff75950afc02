#include "common/windows/posix.h"

#include <stdarg.h>

#include "common/system.h"
#include "os/windows/win32.h"

#include <bcrypt.h>

static int result(int code)
{
    if (code) errno = code;
    return code ? -1 : 0;
}

static int result_of(BOOL has_succeeded) { return result(has_succeeded ? 0 : weir_win32_errno()); }

static HANDLE handle_of(int file) { return (HANDLE)_get_osfhandle(file); }

static bool is_private(unsigned mode) { return !(mode & 077); }

/* ---- Looking ---- */

static int describe(HANDLE file, struct stat *about)
{
    const DWORD type = GetFileType(file);
    *about = (struct stat){.st_mode = type == FILE_TYPE_PIPE ? S_IFIFO : S_IFCHR};
    if (type != FILE_TYPE_DISK) return result(type == FILE_TYPE_UNKNOWN ? EBADF : 0);
    BY_HANDLE_FILE_INFORMATION info;
    if (!GetFileInformationByHandle(file, &info)) { /* an inherited file may tell only its size */
        LARGE_INTEGER size = {0};
        const int outcome = result_of(GetFileSizeEx(file, &size));
        *about = (struct stat){.st_size = size.QuadPart, .st_mode = S_IFREG};
        return outcome;
    }
    /* Other reparse points, such as OneDrive's, are files and folders in their own right. */
    FILE_ATTRIBUTE_TAG_INFO tag;
    const bool is_link =
        info.dwFileAttributes & FILE_ATTRIBUTE_REPARSE_POINT &&
        GetFileInformationByHandleEx(file, FileAttributeTagInfo, &tag, sizeof tag) &&
        IsReparseTagNameSurrogate(tag.ReparseTag);
    const unsigned kind = info.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY ? S_IFDIR : S_IFREG;
    *about = (struct stat){
        .st_dev = info.dwVolumeSerialNumber,
        .st_ino = (uint64_t)info.nFileIndexHigh << 32 | info.nFileIndexLow,
        .st_size = (int64_t)info.nFileSizeHigh << 32 | info.nFileSizeLow,
        .st_mtime = (time_t)(weir_win32_nanoseconds(info.ftLastWriteTime) / 1000000000),
        .st_mode = is_link ? S_IFLNK : kind,
    };
    return 0;
}

static int describe_path(const char *path, bool follows_links, struct stat *about)
{
    HANDLE file;
    if (result(weir_win32_look(path, follows_links, &file))) return -1;
    const int outcome = describe(file, about);
    CloseHandle(file);
    return outcome;
}

int stat(const char *path, struct stat *about) { return describe_path(path, true, about); }
int lstat(const char *path, struct stat *about) { return describe_path(path, false, about); }
int fstat(int file, struct stat *about) { return describe(handle_of(file), about); }

int access(const char *path, int wanted)
{
    const weir_win32_opening how = {
        (wanted & R_OK ? FILE_READ_DATA : 0) | (wanted & W_OK ? FILE_WRITE_DATA : 0),
        WEIR_SHARE_ALL, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, false};
    HANDLE file;
    return result(weir_win32_open(path, how, &file)) ? -1 : result_of(CloseHandle(file));
}

char *realpath(const char *path, char *always_null)
{
    return result(weir_win32_resolve(path, &always_null)) ? NULL : always_null;
}

/* Windows' own says yes of NUL too. */
int isatty(int file) { return !!GetConsoleMode(handle_of(file), &(DWORD){0}); }

/* ---- Files ---- */

int open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    const unsigned mode = flags & O_CREAT ? va_arg(rest, unsigned) : 0666;
    va_end(rest);
    const int direction = flags & O_ACCMODE;
    weir_win32_opening how = {
        .access = (direction != O_WRONLY ? GENERIC_READ : 0) | (direction ? GENERIC_WRITE : 0),
        .share = WEIR_SHARE_ALL,
        .disposition = flags & O_TRUNC ? TRUNCATE_EXISTING : OPEN_EXISTING,
        .flags = flags & O_NOFOLLOW ? FILE_FLAG_OPEN_REPARSE_POINT : 0,
        .is_private = is_private(mode),
    };
    if (flags & O_CREAT) how.disposition = flags & O_TRUNC ? CREATE_ALWAYS : OPEN_ALWAYS;
    if (flags & O_EXCL) how.disposition = CREATE_NEW;
    HANDLE handle;
    if (result(weir_win32_open(path, how, &handle))) return -1;
    const int file = _open_osfhandle((intptr_t)handle, (flags & O_APPEND) | O_NOINHERIT);
    if (file < 0) CloseHandle(handle);
    return file;
}

FILE *fopen(const char *path, const char *mode)
{
    const bool does_both = strchr(mode, '+');
    int flags = does_both ? O_RDWR : *mode == 'r' ? O_RDONLY : O_WRONLY;
    if (*mode != 'r') flags |= O_CREAT | (*mode == 'a' ? O_APPEND : O_TRUNC);
    if (strchr(mode, 'x')) flags |= O_EXCL;
    const int file = open(path, flags, 0666);
    if (file < 0) return NULL;
    FILE *stream = fdopen(file, (const char[]){*mode, 'b', does_both ? '+' : 0, 0});
    if (!stream) close(file);
    return stream;
}

/* Puts random letters for the pattern's last six. */
static bool draw_name(char *pattern)
{
    unsigned char drawn[6];
    const size_t length = strlen(pattern);
    if (length < sizeof drawn) return !result(EINVAL);
    if (!draw_random(drawn, sizeof drawn)) return !result(EIO);
    for (size_t i = 0; i < sizeof drawn; i++) pattern[length - 1 - i] = (char)('a' + drawn[i] % 26);
    return true;
}

int mkstemp(char *pattern)
{
    int file = -1;
    while (draw_name(pattern) && (file = open(pattern, O_RDWR | O_CREAT | O_EXCL, 0600)) < 0 &&
           errno == EEXIST)
        continue;
    return file;
}

/* Windows' locks keep others from reading, so this one is on a byte that no file has. */
int flock(int file, int always_exclusive_at_once)
{
    (void)always_exclusive_at_once;
    if (LockFileEx(handle_of(file), LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0,
                   &(OVERLAPPED){.OffsetHigh = 1 << 30}))
        return 0;
    return result(GetLastError() == ERROR_LOCK_VIOLATION ? EWOULDBLOCK : weir_win32_errno());
}

int ftruncate(int file, int64_t bytes)
{
    FILE_END_OF_FILE_INFO end = {.EndOfFile.QuadPart = bytes};
    return result_of(
        SetFileInformationByHandle(handle_of(file), FileEndOfFileInfo, &end, sizeof end));
}

static ssize_t transfer(int file, bool writes, char *data, size_t bytes, uint64_t offset)
{
    size_t done = 0;
    for (size_t moved = 1; moved && done < bytes; done += moved)
        if (result(weir_win32_transfer(handle_of(file), writes, offset + done, data + done,
                                       bytes - done, &moved)))
            return -1;
    return (ssize_t)done;
}

ssize_t pread(int file, void *into, size_t bytes, int64_t offset)
{
    return transfer(file, false, into, bytes, (uint64_t)offset);
}

ssize_t pwrite(int file, const void *from, size_t bytes, int64_t offset)
{
    return transfer(file, true, (void *)from, bytes, (uint64_t)offset);
}

/* Leaves room for `bytes`. */
static bool reserve(char **data, size_t *capacity, size_t bytes)
{
    if (bytes <= *capacity) return true;
    char *larger = realloc(*data, 2 * bytes);
    if (!larger) return !result(ENOMEM);
    *data = larger;
    *capacity = 2 * bytes;
    return true;
}

ssize_t getline(char **line, size_t *capacity, FILE *stream)
{
    size_t length = 0;
    for (int c = 0; c != '\n' && (c = getc(stream)) != EOF;) {
        if (!reserve(line, capacity, length + 2)) return -1;
        (*line)[length++] = (char)c;
        (*line)[length] = '\0';
    }
    return length ? (ssize_t)length : -1;
}

size_t posix_written(FILE *stream, size_t outcome)
{
    static _Atomic int is_console = -1;
    if (is_console < 0) is_console = isatty(STDOUT_FILENO);
    if (stream == stderr || (stream == stdout && is_console)) fflush(stream);
    return outcome;
}

/* ---- Names and folders ---- */

int rename(const char *from, const char *to) { return result(weir_win32_rename(from, to)); }

int remove(const char *path) { return result(weir_win32_remove(path)); }

static int remove_kind(const char *path, bool is_folder)
{
    struct stat about;
    if (lstat(path, &about)) return -1;
    return S_ISDIR(about.st_mode) == is_folder ? remove(path)
                                               : result(is_folder ? ENOTDIR : EISDIR);
}

int unlink(const char *path) { return remove_kind(path, false); }
int rmdir(const char *path) { return remove_kind(path, true); }

int mkdir(const char *path, mode_t mode)
{
    return result(weir_win32_make_folder(path, is_private(mode)));
}

char *mkdtemp(char *pattern)
{
    while (draw_name(pattern)) {
        if (!mkdir(pattern, 0700)) return pattern;
        if (errno != EEXIST) break;
    }
    return NULL;
}

/* The folder is read whole, so nothing holds it open while its files are removed. */
struct DIR {
    char *names; /* each with its NUL */
    size_t length, capacity, n_taken;
    bool has_failed;
    struct dirent entry;
};

static void add_name(void *user, const char *name)
{
    DIR *listing = user;
    const size_t bytes = strlen(name) + 1;
    listing->has_failed |= !reserve(&listing->names, &listing->capacity, listing->length + bytes);
    if (listing->has_failed) return;
    memcpy(listing->names + listing->length, name, bytes);
    listing->length += bytes;
}

DIR *opendir(const char *path)
{
    DIR *listing = calloc(1, sizeof *listing);
    if (!listing) return NULL;
    if (!result(weir_win32_list(path, add_name, listing)) && !listing->has_failed) return listing;
    closedir(listing);
    return NULL;
}

struct dirent *readdir(DIR *listing)
{
    if (listing->n_taken == listing->length) return NULL;
    listing->entry.d_name = listing->names + listing->n_taken;
    listing->n_taken += strlen(listing->entry.d_name) + 1;
    return &listing->entry;
}

int closedir(DIR *listing)
{
    free(listing->names);
    free(listing);
    return 0;
}

/* ---- The rest ---- */

bool draw_random(void *into, size_t bytes)
{
    return !BCryptGenRandom(NULL, into, (ULONG)bytes, BCRYPT_USE_SYSTEM_PREFERRED_RNG);
}

int setenv(const char *name, const char *value, int replaces)
{
    return !replaces && getenv(name) ? 0 : result(_putenv_s(name, value));
}

char *stpcpy(char *to, const char *from)
{
    const size_t length = strlen(from);
    return (char *)memcpy(to, from, length + 1) + length;
}

char *strndup(const char *text, size_t most)
{
    const size_t length = strnlen(text, most);
    char *copy = malloc(length + 1);
    if (!copy) return NULL;
    copy[length] = '\0';
    return memcpy(copy, text, length);
}
