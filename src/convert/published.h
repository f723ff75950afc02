/* Supplies a checkpoint's weights to the writer. */
#ifndef WEIR_CONVERT_PUBLISHED_H
#define WEIR_CONVERT_PUBLISHED_H

#include "convert/writer.h"
#include "source/encoder.h"
#include "source/folder.h"

typedef struct {
    const weir_source *source;
    weir_encoder encoder;
    bool links; /* the experts stay where they are */
} weir_published_weights;

weir_supplier weir_published_supplier(weir_published_weights *weights);

/* Whether two matrices of one shape are the same, byte for byte. It reads until they differ. */
weir_status weir_published_equal(const weir_folder *folder, const weir_tensor_spec *a,
                                 const weir_tensor_spec *b, bool *equal, weir_error *err);

#endif
