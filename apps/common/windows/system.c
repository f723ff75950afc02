#include "common/system.h"

#include "os/path.h"
#include "os/windows/win32.h"

const usual_folder usual_data_folder = {"LOCALAPPDATA", ""},
                   usual_cache_folder = {"LOCALAPPDATA", ""};
const char null_device[] = "NUL";

bool is_separator(char c) { return weir_is_separator(c); }

size_t path_root(const char *path) { return weir_path_root(path); }

bool is_plain_name(const char *name, size_t length) { return weir_is_plain_name(name, length); }

const char *temporary_folder(void)
{
    const char *chosen = getenv("TMPDIR");
    if (!chosen || !path_root(chosen)) chosen = getenv("TEMP");
    return chosen && *chosen ? chosen : ".";
}

bool folder_free_bytes(const char *folder, uint64_t *bytes)
{
    return !weir_win32_free_space(folder, bytes);
}

bool sync_file(FILE *file)
{
    if (fflush(file)) return false;
    if (FlushFileBuffers((HANDLE)_get_osfhandle(fileno(file)))) return true;
    errno = weir_win32_errno();
    return false;
}

void sync_folder(const char *folder)
{
    const weir_win32_opening how = {FILE_ADD_FILE, WEIR_SHARE_ALL, OPEN_EXISTING,
                                    FILE_FLAG_BACKUP_SEMANTICS, false};
    HANDLE handle;
    if (weir_win32_open(folder, how, &handle)) return;
    FlushFileBuffers(handle);
    CloseHandle(handle);
}

bool lock_folder(const char *folder, int *lock)
{
    HANDLE handle;
    const int code = weir_win32_lock(folder, &handle);
    *lock = code ? -1 : HandleToLong(handle);
    return code != EWOULDBLOCK;
}

void unlock_folder(int lock)
{
    if (lock >= 0) CloseHandle(LongToHandle(lock));
}

void raise_file_limit(void) {} /* a process may have millions of handles */

/* It is looked for beside the program and in Windows' own folder, never in the current one. */
void *load_symbol(const char *library, const char *symbol, const char **cause)
{
    const HMODULE loaded = LoadLibraryExA(library, NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
    void *found = loaded ? (void *)GetProcAddress(loaded, symbol) : NULL;
    if (!found)
        *cause = GetLastError() == ERROR_MOD_NOT_FOUND
                     ? "it, or a library that it needs, is missing"
                     : "it is not of this program's version";
    return found;
}
