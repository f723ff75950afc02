#include "stream/store.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/crc32c.h"
#include "base/numbers.h"
#include "source/container/link.h"
#include "source/container/weight_file.h"
#include "source/placement.h"
#include "stream/copies.h"

typedef struct {
    uint64_t offset;   /* in a container's file */
    uint32_t checksum; /* if a container has one */
    uint32_t tensor;
} stored_record;

struct weir_store {
    const weir_folder *folder;
    const weir_tensor *tensors;
    weir_buffer records;    /* stored_record */
    uint32_t *tensor_files; /* [tensor] an entry of the manifest */
    weir_copies *copies;
    weir_in_place in_place;
    atomic_uint_fast64_t read_bytes;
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

/* Numbers a tensor's records. `index` and `placed` are NULL unless a container lists it. */
static weir_status add_records(weir_store *store, weir_tensor *tensor, const weir_index *index,
                               const weir_placed *placed, weir_error *err)
{
    tensor->first_record = weir_store_count(store);
    if (tensor->storage.n_records > WEIR_MAX_RECORDS - tensor->first_record)
        return weir_fail(err, WEIR_E_LIMIT, "the model has more than 2^24 records");
    for (uint32_t r = 0; r < tensor->storage.n_records; r++) {
        stored_record record = {.tensor = (uint32_t)(tensor - store->tensors)};
        if (placed) {
            record.offset = placed->offset + r * placed->storage.stride;
            record.checksum = weir_index_checksum(index, placed->first_checksum + r);
        }
        weir_buffer_append(&store->records, &record, sizeof record);
    }
    return weir_buffer_status(&store->records, err);
}

static weir_status place_linked(weir_store *store, weir_tensor *tensor, weir_error *err)
{
    const weir_format linked = tensor->storage.format;
    if (store->folder->kind != WEIR_KIND_LINKED)
        return weir_fail(err, WEIR_E_CORRUPT, "%s: the manifest lists no linked files",
                         store->folder->path);
    weir_status st = weir_in_place_choose(&store->in_place, tensor, err);
    if (!st && (tensor->storage.kind != WEIR_RECORD_IN_PLACE || tensor->storage.format != linked))
        st = weir_fail(err, WEIR_E_CORRUPT,
                       "the linked source has changed: %s has layer %u's experts in another format",
                       store->folder->shard_folder, tensor->spec->layer);
    if (st) weir_link_add_remedy(store->folder, err);
    return st;
}

/* Opens the file of tensor `first`, and takes from it every tensor that lives there. */
static weir_status open_file(weir_store *store, weir_tensor *tensors, size_t first,
                             size_t n_tensors, weir_error *err)
{
    const weir_folder *folder = store->folder;
    const uint32_t number = store->tensor_files[first];
    weir_file file;
    weir_index index;
    weir_status st = weir_weight_file_open(&file, &index, folder->io, folder->path,
                                           weir_manifest_at(&folder->manifest, number), err);
    for (size_t t = first; !st && t < n_tensors; t++) {
        if (store->tensor_files[t] != number) continue;
        weir_placed placed = {.spec = tensors[t].spec};
        if ((st = weir_index_find(&index, &placed, err))) {
            weir_error_prefix(err, "%s", file.path);
            break;
        }
        tensors[t].storage = placed.storage;
        st = placed.storage.kind == WEIR_RECORD_STORED
                 ? weir_copies_open(store->copies, number, err)
                 : place_linked(store, &tensors[t], err);
        if (!st) st = add_records(store, &tensors[t], &index, &placed, err);
    }
    weir_index_free(&index);
    weir_file_close(&file);
    return st;
}

static weir_status open_container(weir_store *store, weir_tensor *tensors, size_t n_tensors,
                                  weir_error *err)
{
    const weir_folder *folder = store->folder;
    if (!(store->tensor_files = calloc(n_tensors + 1, sizeof *store->tensor_files)))
        return weir_fail_memory(err);
    for (size_t t = 0; t < n_tensors; t++) {
        const weir_file_name name = weir_weight_file_name(tensors[t].spec);
        const weir_manifest_file *listed = weir_manifest_find(&folder->manifest, name.text);
        if (!listed)
            return weir_fail(err, WEIR_E_CORRUPT, "%s: the manifest does not list %s", folder->path,
                             name.text);
        store->tensor_files[t] = (uint32_t)(listed - weir_manifest_at(&folder->manifest, 0));
        tensors[t].storage.n_records = 0;
    }
    weir_status st = WEIR_OK;
    for (size_t t = 0; !st && t < n_tensors; t++)
        if (!tensors[t].storage.n_records) st = open_file(store, tensors, t, n_tensors, err);
    return st;
}

/* The experts are numbered last and together, so that a probe of the drive can read them alone. */
static weir_status open_in_place(weir_store *store, weir_tensor *tensors, size_t n_tensors,
                                 weir_error *err)
{
    weir_status st = WEIR_OK;
    for (size_t t = 0; !st && t < n_tensors; t++)
        st = weir_in_place_choose(&store->in_place, &tensors[t], err);
    for (int experts = 0; experts < 2; experts++)
        for (size_t t = 0; !st && t < n_tensors; t++)
            if ((tensors[t].spec->role == WEIR_ROLE_EXPERTS) == experts)
                st = add_records(store, &tensors[t], NULL, NULL, err);
    return st;
}

static weir_status open_files(weir_store *store, weir_tensor *tensors, size_t n_tensors,
                              weir_precision trunk, weir_error *err)
{
    const weir_folder *folder = store->folder;
    const size_t n_shards = weir_shard_count(&folder->catalogue.shards);
    uint32_t max_cols = 1;
    for (size_t t = 0; t < n_tensors; t++) max_cols = WEIR_MAX(max_cols, tensors[t].spec->cols);
    weir_status st =
        n_shards ? weir_in_place_init(&store->in_place, folder, trunk, max_cols, err) : WEIR_OK;
    if (!st)
        st = weir_folder_is_container(folder) ? open_container(store, tensors, n_tensors, err)
                                              : open_in_place(store, tensors, n_tensors, err);
    for (size_t i = 0; !st && i < n_shards; i++)
        if (store->in_place.used[i])
            st = weir_copies_open(store->copies, weir_shard_file(folder, i), err);
    return st;
}

weir_status weir_store_open(const weir_folder *folder, weir_tensor *tensors, size_t n_tensors,
                            weir_precision trunk, weir_log log, weir_store **out, weir_error *err)
{
    weir_store *store = calloc(1, sizeof *store);
    if (!(*out = store)) return weir_fail_memory(err);
    store->folder = folder;
    store->tensors = tensors;
    weir_status st = weir_copies_new(folder, log, &store->copies, err);
    if (!st) st = open_files(store, tensors, n_tensors, trunk, err);
    if (st) {
        weir_store_close(store);
        *out = NULL;
    }
    return st;
}

void weir_store_close(weir_store *store)
{
    if (!store) return;
    weir_copies_free(store->copies);
    weir_in_place_free(&store->in_place);
    weir_buffer_free(&store->records);
    free(store->tensor_files);
    free(store);
}

weir_status weir_store_add_mirror(weir_store *store, const char *folder, weir_error *err)
{
    return weir_copies_add_mirror(store->copies, folder, err);
}

typedef struct {
    const stored_record *record;
    const weir_tensor *tensor;
    uint32_t nth; /* in its tensor */
} location;

static location locate(const weir_store *store, uint32_t number)
{
    location at = {.record = (const stored_record *)(void *)store->records.data + number};
    at.tensor = &store->tensors[at.record->tensor];
    at.nth = number - at.tensor->first_record;
    return at;
}

static weir_status fetch(const weir_store *store, const location *at, weir_record_reads *reads,
                         bool only_read, void *into, weir_error *err)
{
    if (at->tensor->storage.kind == WEIR_RECORD_STORED)
        return weir_copies_read(reads, store->tensor_files[at->record->tensor], at->record->offset,
                                into, weir_record_bytes(&at->tensor->storage, at->nth), err);
    const weir_shard_reader reader = weir_copies_shard_reader(reads);
    return weir_in_place_read(&store->in_place, &reader, at->tensor, at->nth, only_read, into, err);
}

static weir_status check(const weir_store *store, const location *at, const char *path,
                         const void *into, weir_error *err)
{
    const weir_tensor *t = at->tensor;
    if (t->storage.kind == WEIR_RECORD_STORED)
        return weir_crc32c(0, into, weir_record_bytes(&t->storage, at->nth)) == at->record->checksum
                   ? WEIR_OK
                   : weir_fail_record(path, t->spec, at->nth, err);
    if (store->folder->kind != WEIR_KIND_LINKED) {
        const weir_status st = weir_in_place_check(&store->in_place, t, at->nth, into, err);
        if (st) weir_error_prefix(err, "%s", path);
        return st;
    }
    const weir_expert expert = weir_tensor_expert(t, into);
    return weir_expert_checksum(&expert) == at->record->checksum
               ? WEIR_OK
               : weir_link_fail_expert(store->folder, t->spec, at->nth, err);
}

uint64_t weir_store_time_read(weir_store *store, uint32_t number, void *into)
{
    const location at = locate(store, number);
    weir_record_reads reads = {.copies = store->copies};
    return fetch(store, &at, &reads, true, into, NULL) ? 0 : reads.bytes;
}

weir_status weir_store_read(weir_store *store, uint32_t number, void *into, weir_error *err)
{
    const location at = locate(store, number);
    weir_error cause;
    /* A second read tells a fault on the way from one on the drive. */
    for (int n_mismatches = 0; n_mismatches < 2;) {
        weir_record_reads reads = {.copies = store->copies};
        const weir_status st = fetch(store, &at, &reads, false, into, err);
        store->read_bytes += reads.bytes;
        if (st || !check(store, &at, reads.path, into, &cause)) return st;
        n_mismatches += !weir_copies_drop_mirrors(&reads, &cause);
    }
    return weir_fail(err, cause.status, "%s", cause.message);
}
