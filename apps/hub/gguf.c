/* A repository that holds GGUF models, at its top or in folders. */
#include "hub/repo.h"

#include <stdlib.h>
#include <string.h>

#include "common/messages.h"
#include "hub/checkpoint.h"
#include "hub/tags.h"

/* A header does not state its length, so what is kept of a file's start doubles as it is read. */
#define FIRST_HEAD_BYTES ((size_t)256 << 10)
#define MAX_HEAD_BYTES ((size_t)64 << 20)

static weir_status choose(const hub_repo *repo, const char *tag, const char **name, weir_error *err)
{
    const char **names = calloc(repo->list.n_files + 1, sizeof *names);
    if (!names) return fail_memory(err);
    size_t count = 0, nth;
    for (size_t i = 0; i < repo->list.n_files; i++)
        if (starts_gguf_model(repo->list.files[i].name)) names[count++] = repo->list.files[i].name;
    const weir_status status = tag_choose(repo->id, tag, names, count, &nth, err);
    *name = names[nth];
    free((void *)names);
    return status;
}

weir_status gguf_refuse_untagged(const hub_repo *repo, weir_error *err)
{
    const char *model = NULL;
    for (size_t i = 0; i < repo->list.n_files; i++) {
        const char *name = repo->list.files[i].name;
        if (is_shard(name)) return WEIR_OK;
        if (starts_gguf_model(name)) model = name;
    }
    return model ? choose(repo, NULL, &model, err) : WEIR_OK;
}

weir_status gguf_find(const hub_repo *repo, const char *tag, remote_file **files, size_t *n_files,
                      size_t *prefix_length, weir_error *err)
{
    const char *first;
    const weir_status status = choose(repo, tag, &first, err);
    if (status) return status;
    const char *slash = strrchr(first, '/');
    *prefix_length = slash ? (size_t)(slash + 1 - first) : 0;
    files[(*n_files)++] = listing_find(&repo->list, first);
    const size_t stem = gguf_stem_length(first);
    for (unsigned part = 2; part <= gguf_part_count(first); part++) {
        char *name =
            format_new("%.*s-%05u%s", (int)stem, first, part, first + stem + strlen("-00001"));
        if (!name) return fail_memory(err);
        remote_file *file = listing_find(&repo->list, name);
        if (!file)
            error_set(err, WEIR_E_CORRUPT, "%s lacks %s; its upload may not have ended", repo->id,
                      name);
        free(name);
        if (!file) return WEIR_E_CORRUPT;
        files[(*n_files)++] = file;
    }
    return WEIR_OK;
}

/* The library reads headers from one thread. */
typedef struct {
    const hub_repo *repo;
    remote_file *const *files;
    byte_buffer *heads; /* [n_files] */
    size_t n_files, prefix_length;
} header_source;

static weir_status find_part(const header_source *s, const char *name, size_t *nth, weir_error *err)
{
    for (*nth = 0; *nth < s->n_files; ++*nth)
        if (!strcmp(s->files[*nth]->name + s->prefix_length, name)) return WEIR_OK;
    return fail(err, WEIR_E_NOT_FOUND, "%s has no file %s", s->repo->id, name);
}

static weir_status part_size(void *user, const char *name, uint64_t *bytes, weir_error *err)
{
    const header_source *s = user;
    size_t nth;
    const weir_status status = find_part(s, name, &nth, err);
    if (!status) *bytes = s->files[nth]->size;
    return status;
}

static weir_status read_part(void *user, const char *name, uint64_t offset, void *into,
                             size_t bytes, weir_error *err)
{
    const header_source *s = user;
    size_t nth;
    weir_status status = find_part(s, name, &nth, err);
    if (status) return status;
    remote_file *file = s->files[nth];
    byte_buffer *head = &s->heads[nth];
    size_t length = head->length ? 2 * head->length : FIRST_HEAD_BYTES;
    if (length > file->size) length = file->size;
    if (offset + bytes > length || (offset + bytes > head->length && length > MAX_HEAD_BYTES))
        return remote_read(s->repo->client, file, offset, into, bytes, err);
    if (offset + bytes > head->length) {
        char *longer = realloc(head->data, length);
        if (!longer) return fail_memory(err);
        head->data = longer;
        if ((status = remote_read(s->repo->client, file, head->length, longer + head->length,
                                  length - head->length, err)))
            return status;
        head->length = length;
    }
    memcpy(into, head->data + offset, bytes);
    return WEIR_OK;
}

weir_status gguf_check(const hub_repo *repo, remote_file *const *files, size_t n_files,
                       size_t prefix_length, weir_error *err)
{
    header_source headers = {repo, files, calloc(n_files, sizeof(byte_buffer)), n_files,
                             prefix_length};
    char *name = format_new("%s/%s", repo->id, files[0]->name);
    const weir_source source = {.size = sizeof source,
                                .user = &headers,
                                .name = name,
                                .file_size = part_size,
                                .read = read_part};
    const weir_status status = name && headers.heads
                                   ? weir_check_source(&source, NULL, NULL, NULL, err)
                                   : fail_memory(err);
    for (size_t i = 0; headers.heads && i < n_files; i++) free(headers.heads[i].data);
    free(headers.heads);
    free(name);
    return status;
}
