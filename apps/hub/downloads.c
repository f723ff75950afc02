#include "hub/downloads.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/bytes.h"
#include "common/folders.h"
#include "common/messages.h"
#include "hub/places.h"
#include "hub/tags.h"

static bool holds_gguf(const char *folder)
{
    bool found = false;
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; !found && listing && (entry = readdir(listing));)
        found = starts_gguf_model(entry->d_name);
    if (listing) closedir(listing);
    return found;
}

static void change_mark(char *text, char from, char to)
{
    char *mark = text ? strrchr(text, from) : NULL;
    if (mark) *mark = to;
}

bool is_finished(const char *folder)
{
    if (folder_holds(folder, UNFINISHED_NAME)) return false;
    return folder_holds(folder, MANIFEST_NAME) ||
           ((folder_holds(folder, "config.json") || holds_gguf(folder)) &&
            !folder_holds(folder, JOURNAL_NAME));
}

/* The length of `name` less CONTAINER_SUFFIX, if it ends so. */
static size_t stem_length(const char *name)
{
    const size_t length = strlen(name), suffix = strlen(CONTAINER_SUFFIX);
    const bool ends = length > suffix && !strcmp(name + length - suffix, CONTAINER_SUFFIX);
    return ends ? length - suffix : length;
}

/* Takes over `repo`, which is NULL for lack of memory. */
static weir_status add_entry(download_list *all, char *repo, const char *path, bool is_raw,
                             weir_error *err)
{
    download *entries = realloc(all->entries, (all->count + 1) * sizeof *entries);
    if (!entries) {
        free(repo);
        return fail_memory(err);
    }
    all->entries = entries;
    download *entry = &entries[all->count++];
    *entry = (download){.repo = repo, .path = format_new("%s", path), .is_raw = is_raw};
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
        const size_t stem = stem_length(name);
        const bool is_tagged = !name[stem] && strchr(name, FOLDER_TAG_MARK);
        if (name[stem] || holds_model(path.text) || (is_tagged && holds_gguf(path.text))) {
            char *repo = format_new("%s%s%.*s", owner, *owner ? "/" : "", (int)stem, name);
            if (is_tagged) change_mark(repo, FOLDER_TAG_MARK, TAG_MARK);
            status = add_entry(all, repo, path.text, !name[stem], err);
        } else if (!*owner) {
            status = read_folder(all, path.text, name, err);
        }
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

/* A repository's folder is models--OWNER--NAME, and neither part can hold two dashes in a row. */
weir_status downloads_read_cache(download_list *all, weir_error *err)
{
    static const char prefix[] = "models--";
    const path_text cache = hub_cache_folder();
    weir_status status = WEIR_OK;
    *all = (download_list){0};
    DIR *folder = opendir(cache.text);
    for (const struct dirent *entry; !status && folder && (entry = readdir(folder));) {
        if (strncmp(entry->d_name, prefix, strlen(prefix))) continue;
        const path_text snapshot = hub_cache_snapshot(path_in(cache.text, entry->d_name).text);
        if (!*snapshot.text) continue;
        const char *id = entry->d_name + strlen(prefix), *dashes = strstr(id, "--");
        char *repo = dashes ? format_new("%.*s/%s", (int)(dashes - id), id, dashes + 2)
                            : format_new("%s", id);
        status = add_entry(all, repo, snapshot.text, true, err);
    }
    if (folder) closedir(folder);
    return status;
}

/* Appends the names, malloc'd, of the GGUF models in a snapshot and in the folders at its top. */
static weir_status list_models(const char *snapshot, const char *under, byte_buffer *names,
                               weir_error *err)
{
    weir_status status = WEIR_OK;
    DIR *listing = opendir(path_in(snapshot, under).text);
    for (const struct dirent *entry; !status && listing && (entry = readdir(listing));) {
        const char *own = entry->d_name;
        if (!starts_gguf_model(own)) {
            if (!*under && *own != '.') status = list_models(snapshot, own, names, err);
            continue;
        }
        char *name = format_new("%s%s%s", under, *under ? "/" : "", own);
        status =
            name ? text_append(names, (const char *)&name, sizeof name, err) : fail_memory(err);
        if (status) free(name);
    }
    if (listing) closedir(listing);
    return status;
}

weir_status snapshot_find_gguf(const char *snapshot, const char *tag, path_text *path,
                               weir_error *err)
{
    byte_buffer list = {0};
    const weir_status status = list_models(snapshot, "", &list, err);
    char **names = (void *)list.data;
    const size_t count = list.length / sizeof *names;
    size_t nth;
    weir_error absent;
    const bool found =
        count && !tag_choose("", tag, (const char *const *)names, count, &nth, &absent);
    *path = found ? path_in(snapshot, names[nth]) : (path_text){0};
    for (size_t i = 0; i < count; i++) free(names[i]);
    free(list.data);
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
    raw = raw || tag_of(repo);
    for (size_t i = 0; i < all->count; i++)
        if (all->entries[i].is_raw == raw && !strcasecmp(all->entries[i].repo, repo))
            return &all->entries[i];
    return NULL;
}

weir_status downloads_add_owner(const download_list *all, model_name *name, weir_error *err)
{
    const char *found = NULL;
    if (downloads_find(all, name->repo, false) || downloads_find(all, name->repo, true))
        return WEIR_OK;
    for (size_t i = 0; i < all->count; i++) {
        const char *repo = all->entries[i].repo, *slash = strchr(repo, '/');
        if (!slash || strcasecmp(slash + 1, name->repo)) continue;
        if (found && strcasecmp(found, repo))
            return fail(err, WEIR_E_NOT_FOUND, "%s could be %s or %s; give its owner too",
                        name->repo, found, repo);
        found = repo;
    }
    if (found) snprintf(name->repo, sizeof name->repo, "%s", found);
    return WEIR_OK;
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
                      : format_new("%s/%s%s", folder, repo,
                                   raw || tag_of(repo) ? "" : CONTAINER_SUFFIX);
        if (!found && tag_of(repo)) change_mark(*path, TAG_MARK, FOLDER_TAG_MARK);
        if (!*path) status = fail_memory(err);
    }
    downloads_free(&all);
    free(folder);
    return status;
}
