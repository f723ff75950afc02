#include "hub/places.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

const char *environment(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* A path from a service's or a container's settings has met no shell that would expand its "~". */
static path_text expanded(const char *path)
{
    const char *home = environment("HOME"), *rest = NULL;
    if (*path == '~' && is_separator(path[1])) rest = path + 2;
    if (!strncmp(path, "$HOME/", 6)) rest = path + 6;
    if (rest) return path_in(home ? home : "", rest);
    path_text same;
    snprintf(same.text, sizeof same.text, "%s", path);
    return same;
}

/* `chosen`, or else `name` in the client's home. */
static path_text place(const char *chosen, const char *name)
{
    const char *home = environment("HF_HOME"), *cache = environment("XDG_CACHE_HOME");
    if (chosen) return expanded(chosen);
    if (home) return path_in(expanded(home).text, name);
    return path_in(path_in(expanded(cache ? cache : "~/.cache").text, "huggingface").text, name);
}

path_text hub_token_file(void) { return place(environment("HF_TOKEN_PATH"), "token"); }

path_text hub_cache_folder(void)
{
    const char *chosen = environment("HF_HUB_CACHE");
    return place(chosen ? chosen : environment("HUGGINGFACE_HUB_CACHE"), "hub");
}

path_text hub_cache_snapshot(const char *repo_folder)
{
    const path_text snapshots = path_in(repo_folder, "snapshots");
    char commit[72];
    FILE *ref = fopen(path_in(repo_folder, "refs/main").text, "r");
    const bool has_main = ref && fscanf(ref, "%71[0-9a-f]", commit) == 1;
    if (ref) fclose(ref);
    if (has_main) return path_in(snapshots.text, commit);

    path_text only = {0};
    size_t n_found = 0;
    DIR *revisions = opendir(snapshots.text);
    for (const struct dirent *entry; revisions && (entry = readdir(revisions));)
        if (*entry->d_name != '.' && !n_found++) only = path_in(snapshots.text, entry->d_name);
    if (revisions) closedir(revisions);
    return n_found == 1 ? only : (path_text){0};
}
