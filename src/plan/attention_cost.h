/* The forecast's attention: the real kernels are timed on each shape that the model has. */
#ifndef WEIR_PLAN_ATTENTION_COST_H
#define WEIR_PLAN_ATTENTION_COST_H

#include "blocks/blueprint.h"

/* Entries that a row of the scan sees, on average over the rows from position `first` to `end`. */
double weir_scan_entries(const weir_scan *scan, double first, double end);

/* Seconds on all threads for each entry that a row of the scan attends to, in steps of `n_rows`.
 * The cache lies anywhere in `memory`, which weir_probe_fill has filled. */
weir_status weir_time_attention(const weir_ops *ops, const weir_arena *memory,
                                const weir_scan *scan, uint32_t n_rows, double *seconds,
                                weir_error *err);

#endif
