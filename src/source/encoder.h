/* Makes a container's records from published weights: for the converter, and for the store when
 * there is no container. The bytes are the same on every CPU: sums run in a fixed order and nothing
 * is fused. Any threads may use one encoder. Tensors must have passed weir_catalogue_inspect. */
#ifndef WEIR_SOURCE_ENCODER_H
#define WEIR_SOURCE_ENCODER_H

#include "base/arena.h"
#include "kernels/kernels.h"
#include "source/gather.h"

typedef struct {
    const weir_catalogue *catalogue;
    const weir_kernels *kernels;
    float *signs; /* of the rotation, for the widest matrix */
} weir_encoder;

/* Free it in any case. */
weir_status weir_encoder_init(weir_encoder *encoder, const weir_catalogue *catalogue,
                              uint32_t max_cols, weir_error *err);
void weir_encoder_free(weir_encoder *encoder);

/* The published rows that a record needs of one matrix of one group. An expert is a group. */
weir_status weir_encoder_find(const weir_encoder *encoder, const weir_tensor_spec *spec,
                              const weir_storage *storage, uint32_t record, uint32_t matrix,
                              uint32_t group, weir_published *needed, weir_error *err);

/* Takes from a counting arena what weir_encoder_fill would take. */
void weir_encoder_plan(const weir_encoder *encoder, const weir_tensor_spec *spec,
                       const weir_storage *storage, weir_arena *scratch);

/* Another way to make a matrix's trellis tiles. `inverse_gains`, which multiply the columns, may be
 * NULL. If it returns false, the encoder's own way is used. */
typedef struct {
    bool (*encode)(void *user, uint32_t matrix, const weir_matrix *rows, const float *inverse_gains,
                   const weir_matrix *target);
    void *user;
} weir_tiler;

/* Writes a record's payload into zeroed memory. `tiler` may be NULL. */
weir_status weir_encoder_fill(const weir_encoder *encoder, const weir_shard_reader *reader,
                              const weir_tensor_spec *spec, const weir_storage *storage,
                              uint32_t record, const weir_tiler *tiler, uint8_t *into,
                              weir_arena scratch, weir_error *err);

#endif
