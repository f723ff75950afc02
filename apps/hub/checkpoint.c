#include "hub/checkpoint.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "common/messages.h"

#define LENGTH_BYTES 8             /* a shard starts with its header's length, little-endian */
#define MAX_HEADER_BYTES 100000000 /* the safetensors format's own limit */

weir_status checkpoint_init(hub_checkpoint *c, const hub_repo *repo, weir_error *err)
{
    *c = (hub_checkpoint){.repo = repo,
                          .files = calloc(repo->list.n_files + 1, sizeof *c->files),
                          .lock = PTHREAD_MUTEX_INITIALIZER};
    return c->files ? WEIR_OK : fail_memory(err);
}

void checkpoint_free(hub_checkpoint *c)
{
    for (size_t i = 0; c->files && i < c->repo->list.n_files; i++) {
        free(c->files[i].head.data);
        free(c->files[i].failure);
    }
    free(c->files);
}

bool is_shard(const char *name)
{
    const char *extension = strrchr(name, '.');
    return extension && !strcmp(extension, ".safetensors");
}

uint64_t checkpoint_bytes(const hub_checkpoint *c)
{
    uint64_t total = 0;
    for (size_t i = 0; i < c->repo->list.n_files; i++)
        if (c->files[i].is_used) total += c->repo->list.files[i].size;
    return total;
}

/* A length that makes no sense is left for the library to explain. */
static weir_status fetch_header(http_client *client, remote_file *file, byte_buffer *head,
                                weir_error *err)
{
    unsigned char prefix[LENGTH_BYTES] = {0};
    size_t length = file->size < sizeof prefix ? file->size : sizeof prefix;
    const weir_status status = remote_read(client, file, 0, (char *)prefix, length, err);
    if (status) return status;
    uint64_t stated = 0;
    for (size_t i = sizeof prefix; i-- > 0;) stated = stated << 8 | prefix[i];
    if (stated <= MAX_HEADER_BYTES && stated <= file->size - length) length += stated;
    if (!(head->data = malloc(length + 1))) return fail_memory(err);
    head->length = length;
    return remote_read(client, file, 0, head->data, length, err);
}

static weir_status fetch_head(hub_checkpoint *c, size_t nth, weir_error *err)
{
    remote_file *file = &c->repo->list.files[nth];
    byte_buffer head = {0};
    weir_status status = remote_describe(c->repo->client, file, err);
    if (!status)
        status =
            (is_shard(file->name) ? fetch_header : remote_load)(c->repo->client, file, &head, err);
    if (status)
        free(head.data);
    else
        c->files[nth].head = head;
    return status;
}

typedef struct {
    hub_checkpoint *checkpoint;
    atomic_size_t next;
    atomic_bool failed;
} header_job;

/* A guess at the shards' names, so a failure counts only if the library asks for that file. */
static void *fetch_some_headers(void *user)
{
    header_job *job = user;
    hub_checkpoint *c = job->checkpoint;
    for (size_t i; !job->failed && (i = job->next++) < c->repo->list.n_files;) {
        const char *name = c->repo->list.files[i].name;
        weir_error err;
        if (!is_shard(name) || strncmp(name, "model", 5) || strchr(name, '/') ||
            !fetch_head(c, i, &err))
            continue;
        job->failed = true;
        if ((c->files[i].failure = malloc(sizeof err))) *c->files[i].failure = err;
    }
    return NULL;
}

static void fetch_headers(hub_checkpoint *c)
{
    header_job job = {.checkpoint = c};
    pthread_t threads[N_CONNECTIONS];
    size_t n = 0;
    while (n < N_CONNECTIONS && !pthread_create(&threads[n], NULL, fetch_some_headers, &job)) n++;
    while (n) pthread_join(threads[--n], NULL);
    c->has_headers = true;
}

static weir_status use_file(hub_checkpoint *c, const char *name, remote_file **file,
                            checkpoint_file **kept, weir_error *err)
{
    weir_status status = repo_find(c->repo, name, file, err);
    if (status) return status;
    const size_t nth = (size_t)(*file - c->repo->list.files);
    checkpoint_file *f = *kept = &c->files[nth];
    pthread_mutex_lock(&c->lock);
    if (is_shard(name) && !c->has_headers) fetch_headers(c);
    if (f->failure) {
        *err = *f->failure;
        status = err->status;
    } else if (!f->head.data) {
        status = fetch_head(c, nth, err);
    }
    f->is_used = true;
    pthread_mutex_unlock(&c->lock);
    return status;
}

static weir_status source_file_size(void *user, const char *name, uint64_t *bytes, weir_error *err)
{
    const hub_checkpoint *c = user;
    weir_error unwanted;
    remote_file *file;
    const weir_status status = repo_find(c->repo, name, &file, err ? err : &unwanted);
    if (!status) *bytes = file->size;
    return status;
}

static weir_status source_read(void *user, const char *name, uint64_t offset, void *into,
                               size_t bytes, weir_error *err)
{
    hub_checkpoint *c = user;
    weir_error unwanted;
    if (!err) err = &unwanted;
    remote_file *file;
    checkpoint_file *kept;
    const weir_status status = use_file(c, name, &file, &kept, err);
    if (status) return status;
    if (offset <= kept->head.length && bytes <= kept->head.length - offset) {
        memcpy(into, kept->head.data + offset, bytes);
        return WEIR_OK;
    }
    if (kept->weights) return prefetcher_read(c->reader, kept->weights, offset, into, bytes, err);
    if (!c->reader) return remote_read(c->repo->client, file, offset, into, bytes, err);
    return fail(err, WEIR_E_IO, "%s was not among the files that were checked", name);
}

weir_source checkpoint_source(hub_checkpoint *c)
{
    return (weir_source){.size = sizeof(weir_source),
                         .user = c,
                         .name = c->repo->id,
                         .revision = c->repo->list.commit,
                         .file_size = source_file_size,
                         .read = source_read};
}
