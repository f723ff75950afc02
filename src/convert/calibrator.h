/* Writes a container's layers by running the model on a corpus. A matrix is quantised when the
 * forward pass comes to it, for the inputs that it is then given, and the pass goes on with the
 * result. So each published weight is read once.
 *
 * A finished file is read back instead, and gives the pass the same numbers. That is all that
 * resuming takes. */
#ifndef WEIR_CONVERT_CALIBRATOR_H
#define WEIR_CONVERT_CALIBRATOR_H

#include "convert/written.h"

typedef struct {
    uint64_t shared_bytes, thread_bytes; /* the second is for each of the weir_workers */
} weir_calibration_memory;

weir_calibration_memory weir_plan_calibration(weir_written *written, uint32_t n_threads);

/* Finishes the embedding, any tables and the model's layers, and leaves the other files. */
weir_status weir_calibrate(weir_written *written, weir_workers *workers, weir_error *err);

#endif
