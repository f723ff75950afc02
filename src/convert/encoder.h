/* Supplies a checkpoint's weights, in whatever format they are to be stored. The bytes are the same
 * on every CPU: sums run in a fixed order and nothing is fused. */
#ifndef WEIR_CONVERT_ENCODER_H
#define WEIR_CONVERT_ENCODER_H

#include "convert/writer.h"
#include "format/checkpoint.h"
#include "kernels/kernels.h"

typedef struct {
    const weir_checkpoint *checkpoint;
    const weir_kernels *kernels;
    const float *signs; /* of the rotation, for the widest matrix */
} weir_encoder;

weir_supplier weir_encoder_supplier(weir_encoder *encoder);

#endif
