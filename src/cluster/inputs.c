#include "cluster/inputs.h"

#include <string.h>

/* It comes before a row's rounded values. */
typedef struct {
    float scale;
    int32_t sum;
} row_head;

size_t weir_sent_row_bytes(bool is_rounded, uint32_t cols)
{
    return is_rounded ? sizeof(row_head) + weir_padded_cols(cols) : cols * sizeof(float);
}

weir_sent_inputs weir_sent_inputs_layout(weir_arena *arena, bool is_rounded, uint32_t n_rows,
                                         uint32_t cols)
{
    const size_t row_bytes = weir_sent_row_bytes(is_rounded, cols);
    return (weir_sent_inputs){weir_arena_take(arena, n_rows, row_bytes), row_bytes, n_rows, cols,
                              is_rounded};
}

void weir_pack_inputs(const weir_sent_inputs *sent, const weir_input *rows)
{
    for (uint32_t row = 0; row < sent->n_rows; row++) {
        uint8_t *to = sent->data + row * sent->row_bytes;
        if (!sent->is_rounded) {
            memcpy(to, rows[row].values, sent->row_bytes);
            continue;
        }
        memcpy(to, &(row_head){rows[row].scale, rows[row].sum}, sizeof(row_head));
        memcpy(to + sizeof(row_head), rows[row].rounded, sent->row_bytes - sizeof(row_head));
    }
}

void weir_unpack_inputs(const weir_ops *ops, const weir_sent_inputs *sent,
                        const weir_inputs *inputs)
{
    if (!sent->is_rounded) {
        weir_inputs_set_all(ops, inputs, (void *)sent->data, sent->n_rows, NULL, 0);
        return;
    }
    for (uint32_t row = 0; row < sent->n_rows; row++) {
        const uint8_t *from = sent->data + row * sent->row_bytes;
        row_head head;
        memcpy(&head, from, sizeof head);
        const int8_t *rounded = memcpy(inputs->rotated + row * inputs->row_bytes,
                                       from + sizeof head, sent->row_bytes - sizeof head);
        inputs->rows[row] = (weir_input){.rounded = rounded, .scale = head.scale, .sum = head.sum};
    }
}
