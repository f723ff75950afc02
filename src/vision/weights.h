/* The tower's tensors. They are read a stage at a time, each stage into the place of the last. */
#ifndef WEIR_VISION_WEIGHTS_H
#define WEIR_VISION_WEIGHTS_H

#include "ops/ops.h"
#include "stream/store.h"
#include "vision/config.h"

/* The stages are: patches, each block, the merger, the output. These are their tensors. */
enum { WEIR_PATCH_MATRIX, WEIR_PATCH_TABLE };
enum {
    WEIR_BLOCK_ATTENTION_NORM,
    WEIR_BLOCK_QKV,
    WEIR_BLOCK_OUT,
    WEIR_BLOCK_MLP_NORM,
    WEIR_BLOCK_UP,
    WEIR_BLOCK_DOWN,
    WEIR_STAGE_TENSORS
};
enum { WEIR_PROJECTOR_NORM, WEIR_PROJECTOR_MATRIX }; /* the merger's and the output's */

typedef struct {
    const weir_vision_config *config;
    const char *path;
    weir_tensor_spec *specs;
    weir_tensor *tensors;
    uint32_t n_tensors;
    weir_store *store;

    /* Laid out: */
    weir_arena stage;
    uint8_t *record;
    uint8_t *encoding; /* [thread][encoding_stride] */
    size_t encoding_stride;

    /* Of the loaded stage. Norms are float32; outside exact mode, large matrices are int8. */
    weir_matrix loaded[WEIR_STAGE_TENSORS];
} weir_vision_weights;

/* For a checkpoint that is yet to be converted: checks names, types and shapes. After a failure,
 * `has_tower` says whether it has any of the tensors. */
weir_status weir_vision_weights_check(const weir_vision_config *config, const weir_folder *folder,
                                      bool *has_tower, weir_error *err);

/* Finds every tensor, and reads none. Close it in any case. */
weir_status weir_vision_weights_open(weir_vision_weights *weights, const weir_vision_config *config,
                                     const weir_folder *folder, weir_error *err);
void weir_vision_weights_close(weir_vision_weights *weights);

void weir_vision_weights_layout(weir_vision_weights *weights, weir_arena *arena,
                                const weir_ops *ops);

weir_status weir_vision_weights_load(weir_vision_weights *weights, const weir_ops *ops,
                                     uint32_t stage, weir_error *err);

static inline const float *weir_vision_gain(const weir_vision_weights *weights, uint32_t tensor)
{
    return (const void *)weights->loaded[tensor].data;
}

#endif
