/* Chooses each row's experts. Always in float32, from weights as published: one flipped near-tie
 * changes the output visibly. */
#ifndef WEIR_BLOCKS_ROUTER_H
#define WEIR_BLOCKS_ROUTER_H

#include "blocks/norm.h"

typedef enum { WEIR_SIGMOID, WEIR_SOFTMAX, WEIR_ROOT_SOFTPLUS } weir_expert_scoring;

typedef struct {
    uint32_t n_experts, n_active;
    uint32_t n_groups, n_kept_groups; /* experts come only from the groups that score best */
    weir_expert_scoring scoring;
    bool renormalise;  /* the chosen weights sum to 1 before scaling */
    float logit_scale; /* 0: none */
    float scale;       /* of the chosen weights */
    weir_norm norm;    /* of its input */
    weir_tensor_id weights;
    weir_tensor_id logit_bias;
    weir_tensor_id bias;          /* added to scores for choosing, but not for weighing */
    weir_tensor_id expert_scales; /* of each one's weight */
    weir_tensor_id table;         /* if set, [vocab][table_width]: the experts of each token */
    uint32_t table_width;
} weir_router;

typedef struct {
    float *scores;     /* [row][2][n_experts] */
    uint32_t *experts; /* [row][n_active], best first */
    float *weights;    /* [row][n_active] */
} weir_routes;

weir_routes weir_routes_layout(weir_arena *arena, const weir_router *router, uint32_t n_rows);

weir_status weir_route(const weir_router *router, const weir_step *step, const weir_input *inputs,
                       const weir_routes *routes, weir_error *err);

#endif
