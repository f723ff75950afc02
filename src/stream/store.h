/* The store: given a record's number, it gives the record's bytes, checked. Safe for any threads.
 */
#ifndef WEIR_STREAM_STORE_H
#define WEIR_STREAM_STORE_H

#include "format/folder.h"
#include "format/records.h"

typedef struct weir_store weir_store;

/* A tensor of the model, as stored. */
typedef struct {
    const weir_tensor_spec *spec;
    weir_storage storage;
    uint32_t first_record;   /* its records' numbers are consecutive */
    const uint8_t *resident; /* the records joined, if they are held in RAM; see stream/trunk.h */
} weir_tensor;

/* Finds each tensor's `spec` in a container, and fills in its storage and records. The folder and
 * the tensors must outlive the store. */
weir_status weir_store_open(const weir_folder *folder, weir_tensor *tensors, size_t n_tensors,
                            weir_log log, weir_store **out, weir_error *err);
void weir_store_close(weir_store *store);

/* Before any read: adds a folder with copies of some of the files. One that differs from the
 * container, or fails later, is dropped with a notice. */
weir_status weir_store_add_mirror(weir_store *store, const char *folder, weir_error *err);

uint32_t weir_store_count(const weir_store *store);

/* The memory that a store of this many records holds. */
uint64_t weir_store_footprint(uint64_t n_records);

/* One direct read. `into` is aligned for that, and has room for the record's stride. */
weir_status weir_store_read(weir_store *store, uint32_t number, void *into, weir_error *err);

/* For timing the drive: the read alone, unchecked and uncounted. Returns its bytes, or 0. */
uint64_t weir_store_time_read(weir_store *store, uint32_t number, void *into);

/* All that has been read so far. */
uint64_t weir_store_read_bytes(const weir_store *store);

#endif
