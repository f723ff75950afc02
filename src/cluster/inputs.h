/* Rows of activations in a message. Tiled weights need only their rounded form, which is a quarter
 * of the size. Otherwise they go as floats, from which each rank makes the same forms. */
#ifndef WEIR_CLUSTER_INPUTS_H
#define WEIR_CLUSTER_INPUTS_H

#include "ops/ops.h"

typedef struct {
    uint8_t *data; /* [n_rows][row_bytes] */
    size_t row_bytes;
    uint32_t n_rows, cols;
    bool is_rounded;
} weir_sent_inputs;

static inline bool weir_sends_rounded(bool is_exact, weir_format format)
{
    return !is_exact && weir_format_is_tiled(format);
}

size_t weir_sent_row_bytes(bool is_rounded, uint32_t cols);

weir_sent_inputs weir_sent_inputs_layout(weir_arena *arena, bool is_rounded, uint32_t n_rows,
                                         uint32_t cols);

void weir_pack_inputs(const weir_sent_inputs *sent, const weir_input *rows);
/* `inputs` may then point into the message. */
void weir_unpack_inputs(const weir_ops *ops, const weir_sent_inputs *sent,
                        const weir_inputs *inputs);

#endif
