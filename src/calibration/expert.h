/* Calibrates one routed expert, on one thread. Its inputs are the rows that were routed to it, and
 * then those that came nearest, so that one expert of many still has enough. */
#ifndef WEIR_CALIBRATION_EXPERT_H
#define WEIR_CALIBRATION_EXPERT_H

#include "blocks/experts.h"
#include "calibration/feedback.h"
#include "source/encoder.h"

/* An expert that fewer rows chose is not calibrated: there would be too few to judge it by. */
enum { WEIR_LEAST_EXPERT_ROWS = 16 };

/* How many of `n_rows` an expert is calibrated on, if so many chose it. */
uint32_t weir_expert_inputs(uint32_t n_routed, uint32_t n_rows);

/* What a layer's experts share. */
typedef struct {
    const weir_routed_rows *rows;
    const weir_tensor *tensors;
    const weir_covariance *covariance; /* of all the rows; neither shrunk nor factored */
} weir_routed_layer;

typedef struct {
    float priority;
    uint32_t row;
} weir_ranked_row;

typedef struct {
    const weir_routed_layer *layer;
    uint32_t number;
    weir_expert made; /* in the record, matrix by matrix */
    weir_ops ops;
    weir_ranked_row *ranked; /* [layer's rows] */
    weir_input *inputs;      /* [n_inputs]; the first `n_trials` are held out */
    uint32_t n_inputs, n_trials;
    weir_hidden hidden; /* of a batch */
    weir_covariance covariance;
    bool is_factored;
    weir_feedback feedback;
} weir_expert_fit;

weir_expert_fit weir_expert_fit_layout(weir_arena *arena, const weir_ops *ops,
                                       const weir_tensor_spec *spec, uint32_t n_rows);

/* For weir_encoder_fill, which is to write `record`. */
weir_tiler weir_expert_tiler(weir_expert_fit *fit, const weir_routed_layer *layer, uint32_t number,
                             const uint8_t *record);

#endif
