#include "stream/store.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/crc32c.h"
#include "format/weight_file.h"

typedef struct {
    uint64_t offset;
    uint32_t checksum;
    uint32_t tensor;
} stored_record;

typedef struct {
    const weir_manifest_file *listed;
    weir_file direct;   /* closed if the file system refused it */
    weir_file buffered; /* opened, under the store's lock, once direct reads fail */
    atomic_bool is_buffered;
} stored_file;

struct weir_store {
    const weir_folder *folder;
    const weir_tensor *tensors;
    weir_log log;
    weir_buffer records;    /* stored_record */
    uint32_t *tensor_files; /* [tensor] index into `files` */
    stored_file *files;     /* one for each entry of the manifest */
    atomic_uint_fast64_t read_bytes;
    pthread_mutex_t lock;
    bool told_of_buffering; /* guarded by `lock` */
};

uint64_t weir_store_footprint(uint64_t n_records)
{
    return n_records * sizeof(stored_record) * 3 / 2;
}

uint32_t weir_store_count(const weir_store *store)
{
    return (uint32_t)(store->records.length / sizeof(stored_record));
}

uint64_t weir_store_read_bytes(const weir_store *store) { return store->read_bytes; }

static weir_status use_buffered_reads(weir_store *store, stored_file *file, weir_error *err)
{
    weir_status st = WEIR_OK;
    pthread_mutex_lock(&store->lock);
    if (!file->is_buffered)
        st = weir_file_open(&file->buffered, store->folder->io, store->folder->path,
                            file->listed->stored_as, WEIR_OPEN_READ, err);
    file->is_buffered = !st;
    if (!store->told_of_buffering)
        weir_notice(&store->log,
                    "%s does not allow direct reads; using buffered ones, which are slower and "
                    "fill the page cache",
                    store->folder->path);
    store->told_of_buffering = true;
    pthread_mutex_unlock(&store->lock);
    return st;
}

static weir_status add_records(weir_store *store, const weir_index *index, weir_tensor *tensor,
                               weir_error *err)
{
    weir_placed placed = {.spec = tensor->spec};
    const weir_status st = weir_index_find(index, &placed, err);
    if (st) return st;
    tensor->storage = placed.storage;
    tensor->first_record = weir_store_count(store);
    if (placed.storage.n_records > WEIR_MAX_RECORDS - tensor->first_record)
        return weir_fail(err, WEIR_E_LIMIT, "the model has more than 2^24 records");
    for (uint32_t r = 0; r < placed.storage.n_records; r++) {
        const stored_record record = {placed.offset + r * placed.storage.stride,
                                      weir_index_checksum(index, placed.first_checksum + r),
                                      (uint32_t)(tensor - store->tensors)};
        weir_buffer_append(&store->records, &record, sizeof record);
    }
    return weir_buffer_status(&store->records, err);
}

/* Opens file `nth` of the manifest and takes from it every tensor that lives there. */
static weir_status open_file(weir_store *store, uint32_t nth, weir_tensor *tensors,
                             size_t n_tensors, weir_error *err)
{
    const weir_folder *folder = store->folder;
    stored_file *file = &store->files[nth];
    weir_file plain;
    weir_index index;
    weir_status st =
        weir_weight_file_open(&plain, &index, folder->io, folder->path, file->listed, err);
    for (size_t t = 0; !st && t < n_tensors; t++)
        if (store->tensor_files[t] == nth && (st = add_records(store, &index, &tensors[t], err)))
            weir_error_prefix(err, "%s", plain.path);
    weir_index_free(&index);
    weir_file_close(&plain);
    if (st) return st;
    st = weir_file_open(&file->direct, folder->io, folder->path, file->listed->stored_as,
                        WEIR_OPEN_DIRECT, err);
    return st == WEIR_E_UNSUPPORTED ? use_buffered_reads(store, file, err) : st;
}

static weir_status open_files(weir_store *store, weir_tensor *tensors, size_t n_tensors,
                              weir_error *err)
{
    const weir_manifest *manifest = &store->folder->manifest;
    store->tensor_files = calloc(n_tensors, sizeof *store->tensor_files);
    store->files = calloc(weir_manifest_count(manifest) + 1, sizeof *store->files);
    if (!store->tensor_files || !store->files) return weir_fail_memory(err);
    for (size_t t = 0; t < n_tensors; t++) {
        const weir_file_name name = weir_weight_file_name(tensors[t].spec);
        const weir_manifest_file *listed = weir_manifest_find(manifest, name.text);
        if (!listed)
            return weir_fail(err, WEIR_E_CORRUPT, "%s: the manifest does not list %s",
                             store->folder->path, name.text);
        store->tensor_files[t] = (uint32_t)(listed - weir_manifest_at(manifest, 0));
        store->files[store->tensor_files[t]].listed = listed;
    }
    weir_status st = WEIR_OK;
    for (uint32_t f = 0; !st && f < weir_manifest_count(manifest); f++)
        if (store->files[f].listed) st = open_file(store, f, tensors, n_tensors, err);
    return st;
}

weir_status weir_store_open(const weir_folder *folder, weir_tensor *tensors, size_t n_tensors,
                            weir_log log, weir_store **out, weir_error *err)
{
    weir_store *store = calloc(1, sizeof *store);
    if (!(*out = store)) return weir_fail_memory(err);
    store->folder = folder;
    store->tensors = tensors;
    store->log = log;
    pthread_mutex_init(&store->lock, NULL);
    const weir_status st = open_files(store, tensors, n_tensors, err);
    if (st) {
        weir_store_close(store);
        *out = NULL;
    }
    return st;
}

void weir_store_close(weir_store *store)
{
    if (!store) return;
    for (size_t f = 0; store->files && f < weir_manifest_count(&store->folder->manifest); f++) {
        weir_file_close(&store->files[f].direct);
        weir_file_close(&store->files[f].buffered);
    }
    pthread_mutex_destroy(&store->lock);
    weir_buffer_free(&store->records);
    free(store->tensor_files);
    free(store->files);
    free(store);
}

static weir_status read_range(weir_store *store, stored_file *file, uint64_t offset, void *into,
                              size_t bytes, weir_error *err)
{
    if (!file->is_buffered) {
        weir_status st = weir_file_read(&file->direct, offset, into, bytes, err);
        if (st != WEIR_E_UNSUPPORTED || (st = use_buffered_reads(store, file, err))) return st;
    }
    return weir_file_read(&file->buffered, offset, into, bytes, err);
}

typedef struct {
    const stored_record *record;
    const weir_tensor *tensor;
    stored_file *file;
    uint32_t nth; /* in its tensor */
    size_t bytes;
} location;

static location locate(const weir_store *store, uint32_t number)
{
    location at = {.record = (const stored_record *)(void *)store->records.data + number};
    at.tensor = &store->tensors[at.record->tensor];
    at.file = &store->files[store->tensor_files[at.record->tensor]];
    at.nth = number - at.tensor->first_record;
    at.bytes = weir_record_bytes(&at.tensor->storage, at.nth);
    return at;
}

uint64_t weir_store_time_read(weir_store *store, uint32_t number, void *into)
{
    const location at = locate(store, number);
    return read_range(store, at.file, at.record->offset, into, at.bytes, NULL) ? 0 : at.bytes;
}

weir_status weir_store_read(weir_store *store, uint32_t number, void *into, weir_error *err)
{
    const location at = locate(store, number);
    /* A second read tells a fault on the way from one on the drive. */
    for (int attempt = 0; attempt < 2; attempt++) {
        const weir_status st = read_range(store, at.file, at.record->offset, into, at.bytes, err);
        if (st) return st;
        store->read_bytes += at.bytes;
        if (weir_crc32c(0, into, at.bytes) == at.record->checksum) return WEIR_OK;
    }
    return weir_fail_record(store->folder->path, at.file->listed->stored_as, at.tensor->spec,
                            at.nth, err);
}
