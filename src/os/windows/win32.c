#include "os/windows/win32.h"

#include <aclapi.h>
#include <stdio.h>
#include <wchar.h>

#include "base/numbers.h"

/* Windows pins all of a transfer's pages at once, and refuses if they are too many. */
enum { MOST_TRANSFER_BYTES = 16 << 20 };
/* Virus scanners and indexers open a new file for a moment, and do not let it be replaced. */
enum { N_ATTEMPTS = 8, FIRST_PAUSE_MS = 4 };

/* MinGW's headers lack these two errors, FileDispositionInfoEx and FileRenameInfoEx. */
enum { FILE_SYSTEM_LIMITATION = 665, DISK_QUOTA_EXCEEDED = 1295 };
#define DISPOSE_WITH_FLAGS ((FILE_INFO_BY_HANDLE_CLASS)21)
#define RENAME_WITH_FLAGS ((FILE_INFO_BY_HANDLE_CLASS)22)

int weir_win32_errno(void)
{
    switch (GetLastError()) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_NAME:
    case ERROR_INVALID_DRIVE:
    case ERROR_BAD_PATHNAME:
    case ERROR_BAD_NETPATH:
    case ERROR_BAD_NET_NAME:
    case ERROR_DELETE_PENDING: return ENOENT;
    case ERROR_DIRECTORY: return ENOTDIR;
    case ERROR_FILE_EXISTS:
    case ERROR_ALREADY_EXISTS: return EEXIST;
    case ERROR_DIR_NOT_EMPTY: return ENOTEMPTY;
    case ERROR_ACCESS_DENIED: return EACCES;
    case ERROR_WRITE_PROTECT: return EROFS;
    case ERROR_SHARING_VIOLATION:
    case ERROR_LOCK_VIOLATION: return EBUSY;
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL:
    case DISK_QUOTA_EXCEEDED: return ENOSPC;
    case ERROR_FILE_TOO_LARGE:
    case FILE_SYSTEM_LIMITATION: return EFBIG;
    case ERROR_NOT_SAME_DEVICE: return EXDEV;
    case ERROR_FILENAME_EXCED_RANGE: return ENAMETOOLONG;
    case ERROR_NO_UNICODE_TRANSLATION: return EILSEQ;
    case ERROR_INVALID_PARAMETER:
    case ERROR_INVALID_FUNCTION:
    case ERROR_NOT_SUPPORTED: return EINVAL;
    case ERROR_INVALID_HANDLE: return EBADF;
    case ERROR_BROKEN_PIPE:
    case ERROR_NO_DATA: return EPIPE;
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_OUTOFMEMORY:
    case ERROR_NOT_ENOUGH_QUOTA:
    case ERROR_WORKING_SET_QUOTA:
    case ERROR_NO_SYSTEM_RESOURCES: return ENOMEM;
    default: return EIO;
    }
}

static int result(BOOL has_succeeded) { return has_succeeded ? 0 : weir_win32_errno(); }

/* ---- Paths ---- */

int weir_win32_widen(const char *path, weir_wide_path *wide)
{
    wchar_t given[PATH_MAX], full[PATH_MAX];
    if (!*path) return ENOENT;
    if (strlen(path) >= PATH_MAX) return ENAMETOOLONG;
    if (!MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, given, PATH_MAX))
        return weir_win32_errno();
    /* After the prefix, Windows no longer makes sense of '/', "." and "..". */
    const DWORD length = GetFullPathNameW(given, PATH_MAX, full, NULL);
    if (!length || length >= PATH_MAX) return length ? ENAMETOOLONG : weir_win32_errno();
    const bool has_prefix = !wcsncmp(full, L"\\\\?\\", 4) || !wcsncmp(full, L"\\\\.\\", 4),
               is_shared = !has_prefix && !wcsncmp(full, L"\\\\", 2);
    wcscpy(wide->text, has_prefix ? L"" : is_shared ? L"\\\\?\\UNC" : L"\\\\?\\");
    wcscat(wide->text, full + is_shared);
    return 0;
}

/* A folder's path, with a separator and then `name`. */
static int widen_in(const char *folder, const wchar_t *name, weir_wide_path *wide)
{
    const int code = weir_win32_widen(folder, wide);
    if (code) return code;
    if (wide->text[wcslen(wide->text) - 1] != L'\\') wcscat(wide->text, L"\\");
    wcscat(wide->text, name);
    return 0;
}

static int final_path(const char *path, weir_wide_path *wide)
{
    HANDLE file;
    const int code = weir_win32_look(path, true, &file);
    if (code) return code;
    const DWORD length = GetFinalPathNameByHandleW(file, wide->text, PATH_MAX, VOLUME_NAME_DOS);
    CloseHandle(file);
    /* Some drivers, such as those of RAM disks, cannot tell it. */
    return length && length < PATH_MAX ? 0 : weir_win32_widen(path, wide);
}

int weir_win32_resolve(const char *path, char **full)
{
    weir_wide_path wide;
    char text[PATH_MAX];
    *full = NULL;
    const int code = final_path(path, &wide);
    if (code) return code;
    wchar_t *start = wide.text;
    if (!wcsncmp(start, L"\\\\?\\UNC\\", 8))
        *(start += 6) = L'\\';
    else if (!wcsncmp(start, L"\\\\?\\", 4) && start[4] && start[5] == L':')
        start += 4;
    if (!WideCharToMultiByte(CP_UTF8, 0, start, -1, text, sizeof text, NULL, NULL))
        return ENAMETOOLONG;
    for (char *c = text; (c = strchr(c, '\\'));) *c = '/';
    return (*full = _strdup(text)) ? 0 : ENOMEM;
}

/* ---- Owners ---- */

typedef union {
    PSID sid; /* where TOKEN_USER and TOKEN_OWNER both keep it */
    char room[sizeof(TOKEN_USER) + SECURITY_MAX_SID_SIZE];
} identity;

static bool own_identity(TOKEN_INFORMATION_CLASS kind, identity *who)
{
    HANDLE token;
    if (!OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token)) return false;
    const bool is_known = GetTokenInformation(token, kind, who, sizeof *who, &(DWORD){0});
    CloseHandle(token);
    return is_known;
}

/* Its parts point at each other. */
typedef struct {
    SECURITY_ATTRIBUTES attributes;
    SECURITY_DESCRIPTOR descriptor;
    identity user;
    union {
        ACL acl;
        DWORD room[(sizeof(ACL) + sizeof(ACCESS_ALLOWED_ACE) + SECURITY_MAX_SID_SIZE) / 4];
    };
} privacy;

/* One entry, for this user, and nothing inherited from the folder above. */
static bool privacy_init(privacy *p, bool is_folder)
{
    const DWORD rights = is_folder ? FILE_ALL_ACCESS : FILE_ALL_ACCESS & ~FILE_EXECUTE,
                heirs = is_folder ? OBJECT_INHERIT_ACE | CONTAINER_INHERIT_ACE : 0;
    p->attributes = (SECURITY_ATTRIBUTES){sizeof p->attributes, &p->descriptor, FALSE};
    return own_identity(TokenUser, &p->user) &&
           InitializeAcl(&p->acl, sizeof p->room, ACL_REVISION) &&
           AddAccessAllowedAceEx(&p->acl, ACL_REVISION, heirs, rights, p->user.sid) &&
           InitializeSecurityDescriptor(&p->descriptor, SECURITY_DESCRIPTOR_REVISION) &&
           SetSecurityDescriptorOwner(&p->descriptor, p->user.sid, FALSE) &&
           SetSecurityDescriptorDacl(&p->descriptor, TRUE, &p->acl, FALSE) &&
           SetSecurityDescriptorControl(&p->descriptor, SE_DACL_PROTECTED, SE_DACL_PROTECTED);
}

bool weir_win32_is_own(HANDLE file)
{
    DWORD abilities;
    if (GetVolumeInformationByHandleW(file, NULL, 0, NULL, NULL, &abilities, NULL, 0) &&
        !(abilities & FILE_PERSISTENT_ACLS))
        return true; /* on exFAT nothing has an owner */
    PSID owner;
    PSECURITY_DESCRIPTOR descriptor;
    if (GetSecurityInfo(file, SE_FILE_OBJECT, OWNER_SECURITY_INFORMATION, &owner, NULL, NULL, NULL,
                        &descriptor))
        return false;
    identity own; /* an administrator's files belong to the group */
    const bool is_own = owner && ((own_identity(TokenUser, &own) && EqualSid(owner, own.sid)) ||
                                  (own_identity(TokenOwner, &own) && EqualSid(owner, own.sid)));
    LocalFree(descriptor);
    return is_own;
}

/* ---- Files ---- */

static bool is_folder(const weir_wide_path *path)
{
    const DWORD attributes = GetFileAttributesW(path->text);
    return attributes != INVALID_FILE_ATTRIBUTES && attributes & FILE_ATTRIBUTE_DIRECTORY;
}

int weir_win32_open(const char *path, weir_win32_opening how, HANDLE *file)
{
    weir_wide_path wide;
    privacy own;
    int code = weir_win32_widen(path, &wide);
    if (code) return code;
    if (how.is_private && !privacy_init(&own, false)) return weir_win32_errno();
    *file = CreateFileW(wide.text, how.access, how.share, how.is_private ? &own.attributes : NULL,
                        how.disposition, how.flags, NULL);
    code = result(*file != INVALID_HANDLE_VALUE);
    const bool wants_file = !(how.flags & FILE_FLAG_BACKUP_SEMANTICS);
    return code && wants_file && is_folder(&wide) ? EISDIR : code;
}

static int open_any(const char *path, DWORD access, bool follows_links, HANDLE *file)
{
    const DWORD flags =
        FILE_FLAG_BACKUP_SEMANTICS | (follows_links ? 0 : FILE_FLAG_OPEN_REPARSE_POINT);
    return weir_win32_open(
        path, (weir_win32_opening){access, WEIR_SHARE_ALL, OPEN_EXISTING, flags, false}, file);
}

int weir_win32_look(const char *path, bool follows_links, HANDLE *file)
{
    const int code = open_any(path, FILE_READ_ATTRIBUTES | READ_CONTROL, follows_links, file);
    return code == EACCES ? open_any(path, FILE_READ_ATTRIBUTES, follows_links, file) : code;
}

int weir_win32_transfer(HANDLE file, bool writes, uint64_t offset, void *data, size_t bytes,
                        size_t *moved)
{
    /* Without an event of its own, a transfer would be woken by the end of another thread's. */
    OVERLAPPED place = {.Offset = (DWORD)offset,
                        .OffsetHigh = (DWORD)(offset >> 32),
                        .hEvent = CreateEventW(NULL, TRUE, FALSE, NULL)};
    *moved = 0;
    if (!place.hEvent) return weir_win32_errno();
    const DWORD asked = (DWORD)WEIR_MIN(bytes, MOST_TRANSFER_BYTES);
    const bool has_begun = (writes ? WriteFile(file, data, asked, NULL, &place)
                                   : ReadFile(file, data, asked, NULL, &place)) ||
                           GetLastError() == ERROR_IO_PENDING;
    DWORD n = 0;
    const bool has_ended = has_begun && GetOverlappedResult(file, &place, &n, TRUE);
    const int code = result(has_ended || GetLastError() == ERROR_HANDLE_EOF);
    CloseHandle(place.hEvent);
    if (has_ended) *moved = n;
    return code;
}

static bool is_worth_waiting(int code, int attempt)
{
    if ((code != EBUSY && code != EACCES) || attempt + 1 == N_ATTEMPTS) return false;
    Sleep(FIRST_PAUSE_MS << attempt);
    return true;
}

/* NTFS can replace a file that is open; the other file systems know only the older way. */
static BOOL rename_to(HANDLE file, const weir_wide_path *to)
{
    union {
        FILE_RENAME_INFO info;
        char room[sizeof(FILE_RENAME_INFO) + sizeof *to];
    } order = {.room = {0}};
    order.info.FileNameLength = (DWORD)(wcslen(to->text) * sizeof(wchar_t));
    memcpy(order.room + offsetof(FILE_RENAME_INFO, FileName), to->text, order.info.FileNameLength);
    order.info.Flags = FILE_RENAME_FLAG_REPLACE_IF_EXISTS | FILE_RENAME_FLAG_POSIX_SEMANTICS;
    if (SetFileInformationByHandle(file, RENAME_WITH_FLAGS, &order, sizeof order)) return TRUE;
    order.info.Flags = 0;
    order.info.ReplaceIfExists = TRUE;
    return SetFileInformationByHandle(file, FileRenameInfo, &order, sizeof order);
}

/* Likewise, only on NTFS does the name of an open file go at once. */
static BOOL remove_name(HANDLE file)
{
    FILE_DISPOSITION_INFO_EX order = {FILE_DISPOSITION_FLAG_DELETE |
                                      FILE_DISPOSITION_FLAG_POSIX_SEMANTICS |
                                      FILE_DISPOSITION_FLAG_IGNORE_READONLY_ATTRIBUTE};
    return SetFileInformationByHandle(file, DISPOSE_WITH_FLAGS, &order, sizeof order) ||
           SetFileInformationByHandle(file, FileDispositionInfo, &(FILE_DISPOSITION_INFO){TRUE},
                                      sizeof(FILE_DISPOSITION_INFO));
}

/* Gives a file another name, or with NULL none. */
static int unname(const char *path, const weir_wide_path *new_name)
{
    for (int attempt = 0;; attempt++) {
        HANDLE file;
        int code = open_any(path, DELETE, false, &file);
        if (!code) {
            code = result(new_name ? rename_to(file, new_name) : remove_name(file));
            CloseHandle(file);
        }
        if (!is_worth_waiting(code, attempt)) return code;
    }
}

/* Off NTFS an open file cannot be replaced, but it can be moved. That takes two steps, between
 * which both files are whole under other names. */
static int replace_in_steps(const char *from, const char *to, const weir_wide_path *wide)
{
    char aside[PATH_MAX + 32];
    weir_wide_path wide_aside;
    snprintf(aside, sizeof aside, "%s.replaced-%llx", to, GetTickCount64());
    if (weir_win32_widen(aside, &wide_aside) || unname(to, &wide_aside)) return EACCES;
    const int code = unname(from, wide);
    unname(aside, code ? wide : NULL);
    return code;
}

int weir_win32_rename(const char *from, const char *to)
{
    weir_wide_path wide;
    int code = weir_win32_widen(to, &wide);
    if (!code) code = unname(from, &wide);
    if (code != EACCES) return code;
    return is_folder(&wide) ? EISDIR : replace_in_steps(from, to, &wide);
}

int weir_win32_remove(const char *path) { return unname(path, NULL); }

/* ---- Folders ---- */

int weir_win32_make_folder(const char *path, bool is_private)
{
    weir_wide_path wide;
    privacy own;
    const int code = weir_win32_widen(path, &wide);
    if (code) return code;
    if (is_folder(&wide)) return EEXIST; /* a drive's root would be "denied" */
    return result((!is_private || privacy_init(&own, true)) &&
                  CreateDirectoryW(wide.text, is_private ? &own.attributes : NULL));
}

int weir_win32_list(const char *folder, void (*visit)(void *user, const char *name), void *user)
{
    weir_wide_path pattern;
    WIN32_FIND_DATAW entry;
    int code = widen_in(folder, L"*", &pattern);
    if (code) return code;
    const HANDLE listing = FindFirstFileW(pattern.text, &entry);
    if (listing == INVALID_HANDLE_VALUE) /* an empty drive has not even "." */
        return result(GetLastError() == ERROR_FILE_NOT_FOUND);
    do {
        char name[3 * MAX_PATH];
        if (WideCharToMultiByte(CP_UTF8, 0, entry.cFileName, -1, name, sizeof name, NULL, NULL))
            visit(user, name);
    } while (FindNextFileW(listing, &entry));
    code = result(GetLastError() == ERROR_NO_MORE_FILES);
    FindClose(listing);
    return code;
}

int weir_win32_free_space(const char *folder, uint64_t *bytes)
{
    weir_wide_path wide;
    ULARGE_INTEGER room;
    int code = widen_in(folder, L"", &wide);
    if (!code) code = result(GetDiskFreeSpaceExW(wide.text, &room, NULL, NULL));
    if (!code) *bytes = room.QuadPart;
    return code;
}

/* A folder cannot be locked, and holding it unshared would stop files from being renamed into it.
 * So the lock is an object that is named after it, and that goes with its last handle. */
int weir_win32_lock(const char *folder, HANDLE *lock)
{
    weir_wide_path path;
    const int code = final_path(folder, &path);
    if (code || !is_folder(&path)) return code ? code : ENOTDIR;
    uint64_t hash = 0;
    for (const wchar_t *c = path.text; *c; c++) hash = weir_random(&(uint64_t){hash ^ *c});
    char name[48];
    snprintf(name, sizeof name, "Global\\weir-folder-%016llx", (unsigned long long)hash);
    SetLastError(ERROR_SUCCESS);
    *lock = CreateEventA(NULL, TRUE, FALSE, name);
    const DWORD outcome = GetLastError();
    if (outcome != ERROR_ALREADY_EXISTS && outcome != ERROR_ACCESS_DENIED) return result(!!*lock);
    if (*lock) CloseHandle(*lock);
    return EWOULDBLOCK;
}
