#include "common/tree.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "common/bytes.h"
#include "common/files.h"
#include "common/messages.h"

static bool is_litter(const char *name)
{
    static const char *const names[] = {"Thumbs.db", "desktop.ini", "__MACOSX", "Icon\r"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (!strcasecmp(names[i], name)) return true;
    const char *stream = strrchr(name, ':');
    return *name == '.' || !strncmp(name, "~$", 2) || name[strlen(name) - 1] == '~' ||
           (stream && !strcasecmp(stream, ":Zone.Identifier"));
}

/* Adds a char pointer to `names` for each file. False if the folder cannot be opened. */
static bool walk(const char *folder, size_t n_skipped, byte_buffer *names)
{
    DIR *listing = opendir(folder);
    if (!listing) return false;
    for (const struct dirent *entry; !names->failed && (entry = readdir(listing));) {
        if (is_litter(entry->d_name)) continue;
        const path_text path = path_in(folder, entry->d_name);
        struct stat about;
        if (!lstat(path.text, &about) && S_ISDIR(about.st_mode)) {
            if (walk(path.text, n_skipped, names)) continue;
        } else if (!*path.text || (!stat(path.text, &about) && !S_ISREG(about.st_mode))) {
            continue;
        }
        char *name = strdup(path.text + n_skipped);
        names->failed = !name;
        bytes_add(names, &name, sizeof name);
        if (names->failed) free(name);
    }
    closedir(listing);
    return true;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

weir_status file_tree_list(const char *folder, file_tree *tree, weir_error *err)
{
    byte_buffer names = {0};
    const bool is_open = walk(folder, strlen(folder) + 1, &names);
    *tree = (file_tree){(void *)names.data, names.length / sizeof *tree->names};
    if (!is_open) return fail_errno(err, "open", folder);
    if (tree->count) qsort(tree->names, tree->count, sizeof *tree->names, by_name);
    return names.failed ? fail_memory(err) : WEIR_OK;
}

void file_tree_free(file_tree *tree)
{
    for (size_t i = 0; i < tree->count; i++) free(tree->names[i]);
    free(tree->names);
    *tree = (file_tree){0};
}
