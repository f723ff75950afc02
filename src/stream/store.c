#include "stream/store.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/crc32c.h"
#include "os/clock.h"
#include "stream/balance.h"
#include "stream/drive.h"

typedef struct {
    uint64_t offset;
    uint32_t checksum;
    uint32_t tensor;
} stored_record;

struct weir_store {
    const weir_folder *folder;
    const weir_tensor *tensors;
    weir_log log;
    weir_buffer records;                 /* stored_record */
    uint32_t *tensor_files;              /* [tensor] an entry of the manifest */
    weir_drive *drives[WEIR_MAX_DRIVES]; /* the container itself, then its mirrors */
    uint32_t n_drives;
    atomic_uint_fast64_t read_bytes;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t read_ended;
    weir_balance balance;
    uint32_t dropped; /* a bit for each mirror that has failed */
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

/* Opens the file of tensor `first`, and takes from it every tensor that lives there. */
static weir_status open_file(weir_store *store, weir_tensor *tensors, size_t first,
                             size_t n_tensors, weir_error *err)
{
    const uint32_t file = store->tensor_files[first];
    weir_index index;
    weir_status st = weir_drive_open(store->drives[0], file, &index, err);
    for (size_t t = first; !st && t < n_tensors; t++)
        if (store->tensor_files[t] == file && (st = add_records(store, &index, &tensors[t], err)))
            weir_error_prefix(err, "%s/%s", store->folder->path,
                              weir_manifest_at(&store->folder->manifest, file)->stored_as);
    weir_index_free(&index);
    return st;
}

static weir_status open_files(weir_store *store, weir_tensor *tensors, size_t n_tensors,
                              weir_error *err)
{
    const weir_folder *folder = store->folder;
    if (!(store->tensor_files = calloc(n_tensors, sizeof *store->tensor_files)))
        return weir_fail_memory(err);
    for (size_t t = 0; t < n_tensors; t++) {
        const weir_file_name name = weir_weight_file_name(tensors[t].spec);
        const weir_manifest_file *listed = weir_manifest_find(&folder->manifest, name.text);
        if (!listed)
            return weir_fail(err, WEIR_E_CORRUPT, "%s: the manifest does not list %s", folder->path,
                             name.text);
        store->tensor_files[t] = (uint32_t)(listed - weir_manifest_at(&folder->manifest, 0));
    }
    weir_status st = weir_drive_new(folder->io, folder->path, &folder->manifest, store->log,
                                    &store->drives[store->n_drives++], err);
    for (size_t t = 0; !st && t < n_tensors; t++)
        if (!weir_drive_has(store->drives[0], store->tensor_files[t]))
            st = open_file(store, tensors, t, n_tensors, err);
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
    pthread_cond_init(&store->read_ended, NULL);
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
    for (uint32_t d = 0; d < store->n_drives; d++) weir_drive_free(store->drives[d]);
    pthread_cond_destroy(&store->read_ended);
    pthread_mutex_destroy(&store->lock);
    weir_buffer_free(&store->records);
    free(store->tensor_files);
    free(store);
}

static weir_status open_mirrored_files(const weir_store *store, weir_drive *mirror, weir_error *err)
{
    size_t n_found = 0;
    for (uint32_t file = 0; file < weir_manifest_count(&store->folder->manifest); file++) {
        if (!weir_drive_has(store->drives[0], file)) continue;
        weir_index index;
        const weir_status st = weir_drive_open(mirror, file, &index, err);
        weir_index_free(&index);
        if (st && st != WEIR_E_NOT_FOUND) return st;
        n_found += !st;
    }
    return n_found ? WEIR_OK
                   : weir_fail(err, WEIR_E_NOT_FOUND, "it has none of the model's weight files");
}

static void tell_of_dropping(const weir_store *store, const weir_drive *mirror,
                             const weir_error *cause)
{
    weir_notice(&store->log, "dropping the mirror %s: %s", weir_drive_folder(mirror),
                cause->message);
}

weir_status weir_store_add_mirror(weir_store *store, const char *folder, weir_error *err)
{
    if (store->n_drives == WEIR_MAX_DRIVES)
        return weir_fail(err, WEIR_E_ARGUMENT, "the limit is %d mirrors", WEIR_MAX_DRIVES - 1);
    weir_drive *mirror;
    weir_error cause;
    weir_status st = weir_drive_new(store->folder->io, folder, &store->folder->manifest, store->log,
                                    &mirror, err);
    if (st) return st;
    if (!(st = open_mirrored_files(store, mirror, &cause))) {
        store->drives[store->n_drives++] = mirror;
        return WEIR_OK;
    }
    if (st != WEIR_E_MEMORY) tell_of_dropping(store, mirror, &cause);
    weir_drive_free(mirror);
    return st == WEIR_E_MEMORY ? weir_fail_memory(err) : WEIR_OK;
}

typedef struct {
    const stored_record *record;
    const weir_tensor *tensor;
    uint32_t file;
    uint32_t nth; /* in its tensor */
    size_t bytes;
} location;

static location locate(const weir_store *store, uint32_t number)
{
    location at = {.record = (const stored_record *)(void *)store->records.data + number};
    at.tensor = &store->tensors[at.record->tensor];
    at.file = store->tensor_files[at.record->tensor];
    at.nth = number - at.tensor->first_record;
    at.bytes = weir_record_bytes(&at.tensor->storage, at.nth);
    return at;
}

/* Reads from the best drive that has the file, and says which that was. */
static weir_status read_somewhere(weir_store *store, const location *at, void *into,
                                  uint32_t *drive, weir_error *err)
{
    uint32_t candidates = 0;
    for (uint32_t d = 0; d < store->n_drives; d++)
        candidates |= (uint32_t)weir_drive_has(store->drives[d], at->file) << d;
    pthread_mutex_lock(&store->lock);
    while ((*drive = weir_balance_begin(&store->balance, candidates & ~store->dropped, at->bytes,
                                        weir_seconds())) == WEIR_MAX_DRIVES)
        pthread_cond_wait(&store->read_ended, &store->lock);
    pthread_mutex_unlock(&store->lock);
    const weir_status st =
        weir_drive_read(store->drives[*drive], at->file, at->record->offset, into, at->bytes, err);
    pthread_mutex_lock(&store->lock);
    weir_balance_end(&store->balance, *drive, at->bytes, weir_seconds());
    pthread_cond_broadcast(&store->read_ended);
    pthread_mutex_unlock(&store->lock);
    return st;
}

static void drop_mirror(weir_store *store, uint32_t drive, const weir_error *cause)
{
    pthread_mutex_lock(&store->lock);
    const bool is_news = !(store->dropped >> drive & 1);
    store->dropped |= 1U << drive;
    pthread_mutex_unlock(&store->lock);
    if (is_news) tell_of_dropping(store, store->drives[drive], cause);
}

uint64_t weir_store_time_read(weir_store *store, uint32_t number, void *into)
{
    const location at = locate(store, number);
    uint32_t drive;
    return read_somewhere(store, &at, into, &drive, NULL) ? 0 : at.bytes;
}

weir_status weir_store_read(weir_store *store, uint32_t number, void *into, weir_error *err)
{
    const location at = locate(store, number);
    for (int n_mismatches = 0;;) {
        weir_error cause;
        uint32_t drive;
        const weir_status st = read_somewhere(store, &at, into, &drive, &cause);
        if (!st) {
            store->read_bytes += at.bytes;
            if (weir_crc32c(0, into, at.bytes) == at.record->checksum) return WEIR_OK;
            weir_fail_record(weir_drive_folder(store->drives[drive]),
                             weir_manifest_at(&store->folder->manifest, at.file)->stored_as,
                             at.tensor->spec, at.nth, &cause);
        }
        if (drive)
            drop_mirror(store, drive, &cause);
        else if (st || ++n_mismatches ==
                           2) /* a second read tells a fault on the way from one on the drive */
            return weir_fail(err, cause.status, "%s", cause.message);
    }
}
