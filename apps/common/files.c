#include "common/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/messages.h"

static path_text joined(const char *first, const char *between, const char *last)
{
    path_text path;
    const int length = snprintf(path.text, sizeof path.text, "%s%s%s", first, between, last);
    if (!*first || length < 0 || (size_t)length >= sizeof path.text) *path.text = '\0';
    return path;
}

path_text path_in(const char *folder, const char *name) { return joined(folder, "/", name); }

path_text path_with(const char *path, const char *suffix) { return joined(path, "", suffix); }

path_text partial_path(const char *path) { return path_with(path, PARTIAL_SUFFIX); }

const char *path_name(const char *path)
{
    const char *end = path + strlen(path);
    while (end > path + path_root(path) && !is_separator(end[-1])) end--;
    return end;
}

path_text link_target(const char *path)
{
    char *real = realpath(path, NULL);
    const path_text target = path_with(real ? real : path, "");
    free(real);
    return target;
}

bool is_open_file(int handle, const char *path)
{
    struct stat a, b;
    return !fstat(handle, &a) && !stat(path, &b) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

bool is_folder(const char *path)
{
    struct stat about;
    return !stat(path, &about) && S_ISDIR(about.st_mode);
}

bool folder_holds(const char *folder, const char *name)
{
    return !access(path_in(folder, name).text, F_OK);
}

uint64_t size_on_disk(const char *path)
{
    struct stat about;
    return stat(path, &about) ? UNKNOWN_SIZE : (uint64_t)about.st_size;
}

uint64_t bytes_left(FILE *stream)
{
    struct stat about;
    const off_t at = ftello(stream);
    const bool is_known = at >= 0 && !fstat(fileno(stream), &about) && S_ISREG(about.st_mode);
    return is_known && about.st_size > at ? (uint64_t)(about.st_size - at) : 0;
}

/* Skips "." and "..". */
static const char *next_entry(DIR *listing)
{
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (strcmp(entry->d_name, ".") && strcmp(entry->d_name, "..")) return entry->d_name;
    return NULL;
}

uint64_t folder_bytes(const char *folder)
{
    uint64_t total = 0;
    DIR *listing = opendir(folder);
    for (const char *name; (name = next_entry(listing));) {
        const path_text path = path_in(folder, name);
        struct stat about;
        if (!lstat(path.text, &about) && S_ISDIR(about.st_mode))
            total += folder_bytes(path.text);
        else if (!stat(path.text, &about) && S_ISREG(about.st_mode))
            total += (uint64_t)about.st_size;
    }
    if (listing) closedir(listing);
    return total;
}

path_text nearest_folder(const char *path)
{
    path_text folder = path_root(path) ? path_with(path, "") : path_in(".", path);
    while (!is_folder(folder.text)) {
        const size_t length = (size_t)(path_name(folder.text) - folder.text),
                     root = path_root(folder.text);
        if (!length || !folder.text[root]) break;
        folder.text[length - (length > root)] = '\0';
    }
    return folder;
}

uint64_t free_bytes(const char *path)
{
    uint64_t bytes;
    return folder_free_bytes(nearest_folder(path).text, &bytes) ? bytes : UNKNOWN_SIZE;
}

weir_status make_parents(const char *path, weir_error *err)
{
    path_text parent = joined(path, "", "");
    if (!*parent.text) return fail(err, WEIR_E_LIMIT, "a path is too long; choose a shorter one");
    int cause = 0; /* on the way to a network's share there are names that are not folders */
    size_t failed_at = 0;
    for (char *c = parent.text + path_root(path); *c; c++) {
        if (!is_separator(*c)) continue;
        *c = '\0';
        if (is_folder(parent.text) || !mkdir(parent.text, 0777) || errno == EEXIST)
            cause = 0;
        else if (!cause)
            cause = errno, failed_at = (size_t)(c - parent.text);
        *c = '/';
    }
    parent.text[failed_at] = '\0';
    errno = cause;
    if (cause) return fail_errno(err, "create", parent.text);
    return WEIR_OK;
}

weir_status save_file(const char *path, const void *data, size_t length, mode_t mode,
                      weir_error *err)
{
    const path_text partial = partial_path(path);
    unlink(partial.text); /* an old one may have another mode, or be a link */
    const int handle = open(partial.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (handle < 0) return fail_errno(err, "create", path);
    FILE *file = fdopen(handle, "wb");
    const bool is_written =
        file && (!length || fwrite(data, length, 1, file)) && (sync_file(file) || errno == EINVAL);
    weir_status status = is_written ? WEIR_OK : fail_errno(err, "write", path);
    if ((file ? fclose(file) : close(handle)) && !status) status = fail_errno(err, "write", path);
    if (!status && rename(partial.text, path)) status = fail_errno(err, "write", path);
    if (status) unlink(partial.text);
    return status;
}

weir_status remove_tree(const char *path, weir_error *err)
{
    struct stat about;
    if (lstat(path, &about)) return errno == ENOENT ? WEIR_OK : fail_errno(err, "remove", path);
    weir_status status = WEIR_OK;
    DIR *listing = S_ISDIR(about.st_mode) ? opendir(path) : NULL;
    for (const char *name; !status && (name = next_entry(listing));)
        status = remove_tree(path_in(path, name).text, err);
    if (listing) closedir(listing);
    return !status && remove(path) ? fail_errno(err, "remove", path) : status;
}

weir_status make_scratch_folder(path_text *folder, weir_error *err)
{
    path_text made = path_in(temporary_folder(), "weir-XXXXXX");
    if (!mkdtemp(made.text)) return fail_errno(err, "create", made.text);
    *folder = made;
    return WEIR_OK;
}

void remove_scratch_folder(const path_text *folder)
{
    weir_error ignored;
    if (*folder->text) remove_tree(folder->text, &ignored);
}
