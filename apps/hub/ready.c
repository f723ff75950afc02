/* A repository that holds a finished container, at its top or in one folder. */
#include "hub/repo.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "common/messages.h"
#include "hub/checkpoint.h"
#include "hub/downloads.h"

typedef struct {
    remote_file *file;
    size_t prefix_length;
    json_t *root;
} manifest;

/* Leaves `root` NULL unless the file is a container's manifest. */
static weir_status read_manifest(const hub_repo *repo, remote_file *file, manifest *found,
                                 weir_error *err)
{
    const char *slash = strrchr(file->name, '/'), *own_name = slash ? slash + 1 : file->name;
    *found = (manifest){.file = file, .prefix_length = (size_t)(own_name - file->name)};
    if (strcmp(own_name, MANIFEST_NAME) || (slash && listing_find(&repo->list, "config.json")))
        return WEIR_OK;
    byte_buffer text = {0};
    weir_status status = remote_describe(repo->client, file, err);
    if (!status) status = remote_load(repo->client, file, &text, err);
    json_t *root = status ? NULL : json_loadb(text.data, text.length, 0, NULL);
    const char *format = json_string_value(json_object_get(root, "format"));
    if (format && !strcmp(format, "weir")) found->root = json_incref(root);
    json_decref(root);
    free(text.data);
    return status;
}

static weir_status find_manifest(const hub_repo *repo, manifest *found, weir_error *err)
{
    weir_status status = WEIR_OK;
    for (size_t i = 0; !status && i < repo->list.n_files; i++) {
        manifest next;
        if ((status = read_manifest(repo, &repo->list.files[i], &next, err)) || !next.root)
            continue;
        if (!found->root) {
            *found = next;
            continue;
        }
        json_decref(next.root);
        status = fail(err, WEIR_E_UNSUPPORTED,
                      "%s holds several containers (%s, %s); --raw downloads them all", repo->id,
                      found->file->name, next.file->name);
    }
    return status;
}

static weir_status list_files(const hub_repo *repo, const manifest *m, remote_file **files,
                              size_t *n_files, weir_error *err)
{
    json_t *entries = json_object_get(m->root, "files");
    for (void *at = json_object_iter(entries); at; at = json_object_iter_next(entries, at)) {
        const json_t *entry = json_object_iter_value(at);
        const char *own_name = json_object_iter_key(at);
        if (json_object_get(entry, "stored_as") || !strcmp(own_name, MANIFEST_NAME)) continue;
        char *name = format_new("%.*s%s", (int)m->prefix_length, m->file->name, own_name);
        remote_file *file;
        const weir_status status = name ? repo_find(repo, name, &file, err) : fail_memory(err);
        free(name);
        if (status) return status;
        if (file->size != (uint64_t)json_integer_value(json_object_get(entry, "bytes")))
            return fail(err, WEIR_E_CORRUPT,
                        "%s: %s has another size than its manifest states; ask its publisher to "
                        "upload it again",
                        repo->id, file->name);
        files[(*n_files)++] = file;
    }
    files[(*n_files)++] = m->file;
    return WEIR_OK;
}

/* The loader checks the manifest on its way to the tokenizer. */
static weir_status try_small_files(const char *folder, weir_error *err)
{
    weir_tokenizer *tokenizer = NULL;
    const weir_status status = weir_tokenizer_open(folder, &tokenizer, err);
    weir_tokenizer_close(tokenizer);
    if (status && status != WEIR_E_NOT_FOUND) return status;
    weir_info info = {.size = sizeof info};
    return weir_describe(path_in(folder, "config.json").text, &info, err);
}

static weir_status check_small_files(const hub_repo *repo, remote_file *const *files,
                                     size_t n_files, size_t prefix_length, weir_error *err)
{
    path_text scratch = {0};
    weir_status status = make_scratch_folder(&scratch, err);
    for (size_t i = 0; !status && i < n_files; i++)
        if (!is_shard(files[i]->name))
            status =
                repo_copy(repo, files[i]->name, scratch.text, files[i]->name + prefix_length, err);
    if (!status && (status = try_small_files(scratch.text, err)))
        error_rename(err, scratch.text, repo->id);
    remove_scratch_folder(&scratch);
    return status;
}

weir_status ready_find(const hub_repo *repo, remote_file **files, size_t *n_files,
                       size_t *prefix_length, weir_error *err)
{
    manifest m = {0};
    weir_status status = find_manifest(repo, &m, err);
    *prefix_length = m.prefix_length;
    if (!status && m.root) status = list_files(repo, &m, files, n_files, err);
    if (!status && m.root) status = check_small_files(repo, files, *n_files, m.prefix_length, err);
    json_decref(m.root);
    return status;
}
