#include "hub/repo.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "common/messages.h"

static weir_status fetch_listing(hub_repo *repo, const char *endpoint, const char *revision,
                                 weir_error *err)
{
    char *segment = http_escape(revision, false), *url = NULL;
    if (segment)
        url = format_new("%s/api/models/%s/revision/%s?blobs=true", endpoint, repo->id, segment);
    byte_buffer body = {0};
    weir_status status =
        url ? remote_get(repo->client, url, repo->id, &body, err) : fail_memory(err);
    if (!status) status = listing_parse(&repo->list, repo->id, body.data, body.length, err);
    free(body.data);
    free(url);
    free(segment);
    return status;
}

weir_status repo_open(http_client *client, const char *id, const char *revision, hub_repo *repo,
                      weir_error *err)
{
    *repo = (hub_repo){.client = client};
    snprintf(repo->id, sizeof repo->id, "%.*s", (int)(tag_of(id) ? tag_of(id) - 1 - id : INT_MAX),
             id);
    const char *endpoint = http_settings(client)->endpoint;
    weir_status status = fetch_listing(repo, endpoint, revision, err);
    for (size_t i = 0; !status && i < repo->list.n_files; i++) {
        remote_file *file = &repo->list.files[i];
        char *path = http_escape(file->name, true);
        if (path)
            file->url =
                format_new("%s/%s/resolve/%s/%s", endpoint, repo->id, repo->list.commit, path);
        free(path);
        if (!file->url) status = fail_memory(err);
    }
    return status;
}

void repo_close(hub_repo *repo) { listing_free(&repo->list); }

weir_status repo_find(const hub_repo *repo, const char *name, remote_file **file, weir_error *err)
{
    if ((*file = listing_find(&repo->list, name))) return remote_describe(repo->client, *file, err);
    return fail(err, WEIR_E_NOT_FOUND, "%s has no file %s", repo->id, name);
}

weir_status repo_check_name(const hub_repo *repo, const char *name, weir_error *err)
{
    for (const char *part = name; *part; part += *part == '/') {
        const size_t length = strcspn(part, "/");
        if (!is_plain_name(part, length))
            return fail(err, WEIR_E_UNSUPPORTED,
                        "%s has the file '%s', and this system allows no such name; a pull without "
                        "--raw takes only the model's own files",
                        repo->id, name);
        part += length;
    }
    return WEIR_OK;
}

weir_status repo_copy(const hub_repo *repo, const char *name, const char *folder,
                      const char *saved_name, weir_error *err)
{
    remote_file *file;
    byte_buffer text = {0};
    const path_text path = path_in(folder, saved_name);
    weir_status status = repo_check_name(repo, saved_name, err);
    if (!status) status = repo_find(repo, name, &file, err);
    if (!status) status = remote_load(repo->client, file, &text, err);
    if (!status) status = make_parents(path.text, err);
    if (!status) status = save_file(path.text, text.data, text.length, 0666, err);
    free(text.data);
    return status;
}
