/* Win32's files, with POSIX's meanings and UTF-8 paths of up to PATH_MAX bytes. Each function
 * returns 0 or an errno value. The programs' layer for Windows is made from these too, so that both
 * lock, replace and protect files alike. */
#ifndef WEIR_OS_WINDOWS_WIN32_H
#define WEIR_OS_WINDOWS_WIN32_H

#include <stdbool.h>
#include <stdint.h>
#include <windows.h>

/* A file that is open with this may be renamed and removed, as on POSIX. */
#define WEIR_SHARE_ALL (FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE)

/* For the calling thread's last error. */
int weir_win32_errno(void);

/* From the root, in the form that has no limit of 260 characters. */
typedef struct {
    wchar_t text[PATH_MAX + 16];
} weir_wide_path;
int weir_win32_widen(const char *path, weir_wide_path *wide);

/* CreateFile's arguments. */
typedef struct {
    DWORD access, share, disposition, flags;
    bool is_private; /* if it is created, only this user may use it */
} weir_win32_opening;
int weir_win32_open(const char *path, weir_win32_opening how, HANDLE *file);
/* Opens a file or folder only to learn about it. */
int weir_win32_look(const char *path, bool follows_links, HANDLE *file);

/* At an offset. Threads may share a file, and their transfers overlap if it was opened so. */
int weir_win32_transfer(HANDLE file, bool writes, uint64_t offset, void *data, size_t bytes,
                        size_t *moved);

int weir_win32_rename(const char *from, const char *to);
/* A file, an empty folder or a link. */
int weir_win32_remove(const char *path);
int weir_win32_make_folder(const char *path, bool is_private);
int weir_win32_list(const char *folder, void (*visit)(void *user, const char *name), void *user);
int weir_win32_free_space(const char *folder, uint64_t *bytes);
/* Without links, and with '/' between its parts. The caller frees it. */
int weir_win32_resolve(const char *path, char **full);

/* Holds a folder against this machine's other processes until `lock` is closed; EWOULDBLOCK if one
 * of them has it. */
int weir_win32_lock(const char *folder, HANDLE *lock);

/* Whether this user owns a file that is open with READ_CONTROL. */
bool weir_win32_is_own(HANDLE file);

/* A FILETIME counts tenths of a microsecond since 1601. */
#define WEIR_TICKS_BEFORE_1970 UINT64_C(116444736000000000)
static inline uint64_t weir_win32_nanoseconds(FILETIME time)
{
    const uint64_t ticks = (uint64_t)time.dwHighDateTime << 32 | time.dwLowDateTime;
    return ticks > WEIR_TICKS_BEFORE_1970 ? (ticks - WEIR_TICKS_BEFORE_1970) * 100 : 0;
}

#endif
