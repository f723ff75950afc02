/* Multiplies by trunk tensors, whether they are resident or streamed. */
#ifndef WEIR_BLOCKS_PROJECT_H
#define WEIR_BLOCKS_PROJECT_H

#include "blocks/block.h"

typedef struct {
    weir_tensor_id tensor;
    const weir_input *inputs; /* [n_rows] */
    float *out;               /* NULL skips the projection */
    size_t out_stride;        /* floats */
} weir_projection;

/* List them in the order of the tensor table, so that reading ahead finds them. */
weir_status weir_project(const weir_step *step, uint32_t n_rows, const weir_projection *projections,
                         size_t n_projections, weir_error *err);

/* The same, but of a sliced tensor only with this rank's rows. */
weir_status weir_project_here(const weir_step *step, uint32_t n_rows,
                              const weir_projection *projections, size_t n_projections,
                              weir_error *err);

/* Prepares `values`, [step rows][inputs->cols], and
 * projects them into the step's output. */
weir_status weir_project_out(const weir_step *step, weir_tensor_id tensor,
                             const weir_inputs *inputs, float *values, weir_error *err);

#endif
