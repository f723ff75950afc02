/* The store: given a record's number, it gives the record, checked if its files have checksums. It
 * serves every source of weights alike, to any threads. */
#ifndef WEIR_STREAM_STORE_H
#define WEIR_STREAM_STORE_H

#include "source/placement.h"

typedef struct weir_store weir_store;

/* Finds each tensor's `spec` in a folder whose weights are open, and fills in its storage and
 * records. `trunk` is what a trunk that is not in a weir container is converted to as it is read.
 * The folder and the tensors must outlive the store. */
weir_status weir_store_open(const weir_folder *folder, weir_tensor *tensors, size_t n_tensors,
                            weir_precision trunk, weir_log log, weir_store **out, weir_error *err);
void weir_store_close(weir_store *store);

/* Before any read: adds a folder with copies of some of the files. One that differs from the
 * model, or fails later, is dropped with a notice. */
weir_status weir_store_add_mirror(weir_store *store, const char *folder, weir_error *err);

/* Before any read: the tensors that `cuts` marks become slices, whose records are cut from the
 * whole ones as they are read. Adds the memory for that to `held_bytes`. */
weir_status weir_store_cut(weir_store *store, const bool *cuts, weir_row_slice slice,
                           uint64_t *held_bytes, weir_error *err);

uint32_t weir_store_count(const weir_store *store);

/* The memory that a store of this many records holds. */
uint64_t weir_store_footprint(uint64_t n_records);

/* `into` is aligned for direct reads, and has room for the record's stride. It may come to hold
 * pointers into itself, so it must not be moved. */
weir_status weir_store_read(weir_store *store, uint32_t number, void *into, weir_error *err);

/* One row of a table, as floats. `room` is weir_table_room's for one row. */
weir_status weir_store_read_row(weir_store *store, const weir_tensor *table, uint32_t row,
                                void *room, float *values, weir_error *err);

/* For timing the drive: the reading alone, unchecked and uncounted. Returns its bytes, or 0. */
uint64_t weir_store_time_read(weir_store *store, uint32_t number, void *into);

/* All that has been read so far. */
uint64_t weir_store_read_bytes(const weir_store *store);

#endif
