/* The memory and the time that a conversion takes. */
#ifndef WEIR_CONVERT_COST_H
#define WEIR_CONVERT_COST_H

#include "convert/written.h"

typedef struct {
    uint32_t n_jobs;
    uint64_t thread_bytes; /* of each of the weir_workers */
    uint64_t memory_bytes; /* of the whole process */
} weir_conversion_cost;

/* Takes as many jobs as are wanted and fit the budget. `plain_bytes` is what a thread needs without
 * calibration. WEIR_E_BUDGET if one job does not fit. */
weir_status weir_cost_conversion(weir_written *written, uint64_t plain_bytes,
                                 const weir_convert_options *options, weir_conversion_cost *cost,
                                 weir_error *err);

/* Seconds of computing, from a short timing of the kernels. */
weir_status weir_predict_conversion(const weir_written *written, uint32_t n_jobs, double *seconds,
                                    weir_error *err);

#endif
