/* Reads scattered rows of tensors that stay on disk, many at once and on its own threads, and
 * leaves them as floats. Nothing is cached. One thread at a time calls it. */
#ifndef WEIR_STREAM_ROWS_H
#define WEIR_STREAM_ROWS_H

#include "kernels/kernels.h"
#include "os/cpu.h"
#include "stream/store.h"

typedef struct weir_row_reader weir_row_reader;

typedef struct {
    uint32_t tensor; /* a table, or the embedding */
    uint32_t row;
    float *values; /* [cols] */
} weir_row_request;

/* Set the first two fields and zero the rest. From its start to its end, a batch and all that it
 * points to belong to the reader. */
typedef struct weir_row_batch {
    weir_row_request *requests;
    size_t n_requests;
    size_t n_taken;
    uint32_t n_reading;
    weir_error failure;
    struct weir_row_batch *next;
} weir_row_batch;

/* All the memory that a reader of these tensors holds. */
uint64_t weir_row_reader_footprint(const weir_tensor *tensors, size_t n_tensors);

/* `signs` are the rotation's. All that it is given must outlive it. */
weir_status weir_row_reader_new(weir_store *store, const weir_tensor *tensors, size_t n_tensors,
                                const weir_kernels *kernels, const float *signs,
                                const weir_cpu_set *cpus, weir_row_reader **out, weir_error *err);
void weir_row_reader_free(weir_row_reader *reader); /* every batch must have ended */

/* Reorders the requests. The batch with the fewest still to read is served first. */
void weir_rows_start(weir_row_reader *reader, weir_row_batch *batch);

/* Waits until all are read or one has failed. False if that takes over a tenth of a second. */
bool weir_rows_wait(weir_row_reader *reader, weir_row_batch *batch);

/* Drops what has not begun, waits for the rest, and gives the first failure. */
weir_status weir_rows_end(weir_row_reader *reader, weir_row_batch *batch, weir_error *err);

#endif
