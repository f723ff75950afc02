/* The gated feed-forward network: a dense layer's block, and an MoE layer's shared experts. */
#ifndef WEIR_BLOCKS_MLP_H
#define WEIR_BLOCKS_MLP_H

#include "blocks/blueprint.h"

typedef struct {
    uint32_t hidden; /* 0: there is none */
    weir_activation activation;
    weir_tensor_id gate, up, down;
} weir_mlp;

/* Adds the tensors, in the blueprint's current scope. `names` is gate, up and down, or NULL for
 * transformers' names. */
weir_mlp weir_mlp_declare(weir_blueprint *bp, const char *const *names, uint64_t hidden,
                          weir_activation activation);

/* Rows of [gate | up] values on their way to a down projection. */
typedef struct {
    float *values;       /* [row][2 * inputs.cols] */
    const float **gains; /* [row] to apply after the activation, or NULL */
    /* NULL, or [row] its biases. Then gate and up values alternate, here and in `values`. */
    const float **paired_biases;
    const float **apart_biases; /* [row][2], or NULL: for the gate and up values as they lie */
    weir_inputs inputs;
    bool is_portable; /* its activation is to have a GPU's bits */
} weir_hidden;

weir_hidden weir_hidden_layout(weir_arena *arena, const weir_ops *ops, uint32_t n_rows,
                               uint32_t hidden);
/* The first leaves a row's hidden values in place of its gate values. The second also makes them
 * its input. */
void weir_hidden_combine(const weir_ops *ops, const weir_hidden *hidden, uint32_t n_rows,
                         weir_activation activation);
void weir_hidden_activate(const weir_ops *ops, const weir_hidden *hidden, uint32_t n_rows,
                          weir_activation activation);

/* Writes the step's output. */
weir_status weir_mlp_apply(const weir_mlp *mlp, const weir_step *step, const weir_hidden *hidden,
                           weir_error *err);

typedef struct {
    weir_block base;
    weir_mlp mlp;
} weir_mlp_block;

extern const weir_block_ops weir_mlp_ops;

void weir_add_mlp(weir_blueprint *bp, weir_reading reading, const char *scope, uint32_t hidden,
                  weir_activation activation);

#endif
