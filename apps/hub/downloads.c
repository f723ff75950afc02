#include "hub/downloads.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/folders.h"
#include "common/messages.h"

bool is_finished(const char *folder)
{
    if (folder_holds(folder, UNFINISHED_NAME)) return false;
    return folder_holds(folder, MANIFEST_NAME) ||
           (folder_holds(folder, "config.json") && !folder_holds(folder, JOURNAL_NAME));
}

/* The length of `name` less CONTAINER_SUFFIX, if it ends so. */
static size_t stem_length(const char *name)
{
    const size_t length = strlen(name), suffix = strlen(CONTAINER_SUFFIX);
    const bool ends = length > suffix && !strcmp(name + length - suffix, CONTAINER_SUFFIX);
    return ends ? length - suffix : length;
}

static weir_status add_entry(download_list *all, const char *owner, const char *name,
                             const char *path, weir_error *err)
{
    download *entries = realloc(all->entries, (all->count + 1) * sizeof *entries);
    if (!entries) return fail_memory(err);
    all->entries = entries;
    const size_t stem = stem_length(name);
    download *entry = &entries[all->count++];
    *entry = (download){
        .repo = format_new("%s%s%.*s", owner, *owner ? "/" : "", (int)stem, name),
        .path = format_new("%s", path),
        .is_raw = !name[stem],
    };
    return entry->repo && entry->path ? WEIR_OK : fail_memory(err);
}

static bool holds_model(const char *folder)
{
    return folder_holds(folder, MANIFEST_NAME) || folder_holds(folder, "config.json") ||
           folder_holds(folder, UNFINISHED_NAME) || folder_holds(folder, JOURNAL_NAME);
}

/* WEIR_MODELS may hold other things too, and they must never be offered to `rm`. */
static weir_status read_folder(download_list *all, const char *folder, const char *owner,
                               weir_error *err)
{
    DIR *listing = opendir(folder);
    if (!listing) return *owner || errno == ENOENT ? WEIR_OK : fail_errno(err, "read", folder);
    weir_status status = WEIR_OK;
    for (const struct dirent *entry; !status && (entry = readdir(listing));) {
        const char *name = entry->d_name;
        const path_text path = path_in(folder, name);
        if (*name == '.' || !is_folder(path.text)) continue;
        if (name[stem_length(name)] || holds_model(path.text))
            status = add_entry(all, owner, name, path.text, err);
        else if (!*owner)
            status = read_folder(all, path.text, name, err);
    }
    closedir(listing);
    return status;
}

static int compare_entries(const void *left, const void *right)
{
    const download *a = left, *b = right;
    const int order = strcasecmp(a->repo, b->repo);
    return order ? order : a->is_raw - b->is_raw;
}

weir_status downloads_read(download_list *all, weir_error *err)
{
    *all = (download_list){0};
    char *folder = models_folder();
    const weir_status status = folder ? read_folder(all, folder, "", err) : WEIR_OK;
    free(folder);
    if (!status && all->count)
        qsort(all->entries, all->count, sizeof *all->entries, compare_entries);
    return status;
}

void downloads_free(download_list *all)
{
    for (size_t i = 0; i < all->count; i++) {
        free(all->entries[i].repo);
        free(all->entries[i].path);
    }
    free(all->entries);
}

const download *downloads_find(const download_list *all, const char *repo, bool raw)
{
    for (size_t i = 0; i < all->count; i++)
        if (all->entries[i].is_raw == raw && !strcasecmp(all->entries[i].repo, repo))
            return &all->entries[i];
    return NULL;
}

weir_status download_path(const char *repo, bool raw, char **path, weir_error *err)
{
    *path = NULL;
    char *folder = models_folder();
    if (!folder)
        return fail_usage(err, "HOME is not set, so name a folder: weir pull %s OUT", repo);
    download_list all;
    weir_status status = downloads_read(&all, err);
    if (!status) {
        const download *found = downloads_find(&all, repo, raw);
        *path = found ? format_new("%s", found->path)
                      : format_new("%s/%s%s", folder, repo, raw ? "" : CONTAINER_SUFFIX);
        if (!*path) status = fail_memory(err);
    }
    downloads_free(&all);
    free(folder);
    return status;
}
