/* Supplies a checkpoint's weights to the writer. */
#ifndef WEIR_CONVERT_PUBLISHED_H
#define WEIR_CONVERT_PUBLISHED_H

#include "convert/writer.h"
#include "source/encoder.h"

typedef struct {
    const weir_source *source;
    weir_encoder encoder;
    bool links; /* the experts stay where they are */
} weir_published_weights;

weir_supplier weir_published_supplier(weir_published_weights *weights);

#endif
