#include "hub/repo.h"

#include <ctype.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "messages.h"

#define DEFAULT_ENDPOINT "https://huggingface.co"

static bool is_commit(const char *text, size_t capacity)
{
    size_t length = 0;
    while (text && isalnum((unsigned char)text[length])) length++;
    return length && length < capacity && !text[length];
}

static bool stays_inside(const char *name)
{
    for (const char *c = name; *c; c++)
        if (iscntrl((unsigned char)*c) || *c == '\\') return false;
    for (;; name++) {
        const size_t length = strcspn(name, "/");
        if (length <= 2 && strspn(name, ".") == length) return false; /* "", "." or ".." */
        name += length;
        if (!*name) return true;
    }
}

static weir_status add_file(hub_repo *repo, const char *endpoint, const json_t *entry,
                            weir_error *err)
{
    const char *name = json_string_value(json_object_get(entry, "rfilename"));
    if (!name || !stays_inside(name))
        return fail(err, WEIR_E_CORRUPT,
                    "%s lists the file '%s', a name that could leave its folder; refusing it",
                    repo->id, name ? name : "");
    const json_t *size = json_object_get(entry, "size");
    const bool sized = json_is_integer(size) && json_integer_value(size) >= 0;
    char *path = http_escape(name, true);
    remote_file *file = &repo->files[repo->n_files++];
    *file = (remote_file){
        .name = format_new("%s", name),
        .url =
            path ? format_new("%s/%s/resolve/%s/%s", endpoint, repo->id, repo->commit, path) : NULL,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .size = sized ? (uint64_t)json_integer_value(size) : UNKNOWN_SIZE,
    };
    free(path);
    return file->name && file->url ? WEIR_OK : fail_memory(err);
}

static int compare_files(const void *a, const void *b)
{
    return strcmp(((const remote_file *)a)->name, ((const remote_file *)b)->name);
}

static weir_status read_listing(hub_repo *repo, const char *endpoint, const json_t *listing,
                                weir_error *err)
{
    const char *commit = json_string_value(json_object_get(listing, "sha"));
    const json_t *entries = json_object_get(listing, "siblings");
    if (!is_commit(commit, sizeof repo->commit) || !json_is_array(entries))
        return fail(
            err, WEIR_E_CORRUPT,
            "the answer about %s is not a listing of files; check HF_ENDPOINT and any proxy",
            repo->id);
    snprintf(repo->commit, sizeof repo->commit, "%s", commit);
    repo->files = calloc(json_array_size(entries) + 1, sizeof *repo->files);
    if (!repo->files) return fail_memory(err);
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const weir_status status = add_file(repo, endpoint, json_array_get(entries, i), err);
        if (status) return status;
    }
    qsort(repo->files, repo->n_files, sizeof *repo->files, compare_files);
    return WEIR_OK;
}

static weir_status fetch_listing(hub_repo *repo, const char *endpoint, const char *revision,
                                 weir_error *err)
{
    char *segment = http_escape(revision, false), *url = NULL;
    if (segment)
        url = format_new("%s/api/models/%s/revision/%s?blobs=true", endpoint, repo->id, segment);
    owned_text body = {0};
    weir_status status =
        url ? remote_get(repo->client, url, repo->id, &body, err) : fail_memory(err);
    if (!status) {
        json_t *listing = json_loadb(body.data, body.length, 0, NULL);
        status = read_listing(repo, endpoint, listing, err);
        json_decref(listing);
    }
    free(body.data);
    free(url);
    free(segment);
    return status;
}

weir_status repo_open(const char *id, const char *revision, hub_repo *repo, weir_error *err)
{
    *repo = (hub_repo){.id = id};
    const char *given = getenv("HF_ENDPOINT");
    char *endpoint = format_new("%s", given && *given ? given : DEFAULT_ENDPOINT);
    if (!endpoint) return fail_memory(err);
    for (size_t end = strlen(endpoint); end && endpoint[end - 1] == '/';) endpoint[--end] = '\0';
    weir_status status = http_open(endpoint, getenv("HF_TOKEN"), &repo->client, err);
    if (!status) status = fetch_listing(repo, endpoint, revision, err);
    free(endpoint);
    return status;
}

void repo_close(hub_repo *repo)
{
    for (size_t i = 0; i < repo->n_files; i++) {
        remote_file *file = &repo->files[i];
        pthread_mutex_destroy(&file->lock);
        free(file->name);
        free(file->url);
        free(file->location);
    }
    free(repo->files);
    http_close(repo->client);
}

static int compare_name(const void *name, const void *file)
{
    return strcmp(name, ((const remote_file *)file)->name);
}

weir_status repo_find(const hub_repo *repo, const char *name, remote_file **file, weir_error *err)
{
    *file = bsearch(name, repo->files, repo->n_files, sizeof *repo->files, compare_name);
    return *file ? WEIR_OK : fail(err, WEIR_E_NOT_FOUND, "%s has no file %s", repo->id, name);
}
