/* Gathers the including file's kernels into the table TABLE, named NAME. */
#include "kernels/portable_activation.h"

/* Plain loops, which the compiler vectorises for the instruction set. */
static void activate_portably(float *y, const float *gate, const float *up, weir_activation a,
                              size_t n)
{
    enum { RUN = 64 };
    float gates[RUN], ups[RUN], bounded[RUN];
    for (size_t first = 0; first < n; first += RUN) {
        const size_t count = WEIR_MIN(n - first, RUN);
        memset(gates, 0, sizeof gates);
        memset(ups, 0, sizeof ups);
        memcpy(gates, gate + first, count * sizeof *y);
        memcpy(ups, up + first, count * sizeof *y);
        if (a.limit) {
            for (size_t i = 0; i < RUN; i++)
                ups[i] =
                    weir_clamp_gated(gates[i], ups[i], a.limit, a.slope ? a.slope : 1, a.up_offset);
        } else if (a.gelu) {
            for (size_t i = 0; i < RUN; i++) ups[i] = weir_gelu_gated(gates[i], ups[i]);
        } else {
            const float *own = a.gate_bound ? bounded : gates;
            for (size_t i = 0; a.gate_bound && i < RUN; i++)
                bounded[i] = weir_bounded(gates[i], a.gate_bound);
            for (size_t i = 0; a.up_bound && i < RUN; i++)
                ups[i] = weir_bounded(ups[i], a.up_bound);
            for (size_t i = 0; i < RUN; i++) ups[i] = weir_gated(own[i], gates[i], ups[i]);
        }
        memcpy(y + first, ups, count * sizeof *y);
    }
}

const weir_kernels TABLE = {
    .name = NAME,
    .product =
        {
            [WEIR_F32] = product_f32,
            [WEIR_BF16] = product_bf16,
            [WEIR_F16] = product_f16,
            [WEIR_TRELLIS2] = product_trellis2,
            [WEIR_TRELLIS3] = product_trellis3,
            [WEIR_TRELLIS4] = product_trellis4,
            [WEIR_INT8] = product_int8,
        },
    .product_fp8 = product_fp8,
    .product_grouped = product_grouped,
    .product_grouped_floats = product_grouped_floats,
    .blend_f32 = blend_f32,
    .blend_f16 = blend_f16,
    .round_query = round_query,
    .score_int8 = score_int8,
    .weigh_int8 = weigh_int8,
    .blend_int8 = blend_int8,
    .hadamard = hadamard,
    .round_input = round_input,
    .round_blocks = round_blocks,
    .encode_tile = encode_tile,
    .encode_square = encode_square,
    .round_steps = round_steps,
    .add_products = add_products,
    .dot = dot,
    .max = max_row,
    .add_scaled = add_scaled,
    .scale = scale_row,
    .multiply = multiply,
    .multiply_add = multiply_add,
    .exp = exp_row,
    .sigmoid = sigmoid,
    .softplus = softplus,
    .silu = silu,
    .soft_cap = soft_cap,
    .activate = activate,
    .activate_portably = activate_portably,
    .rectified_sum = rectified_sum,
    .delta_step = delta_step,
    .read_memory = read_memory,
    .multiply_in_registers = multiply_in_registers,
    .fuse_in_registers = fuse_in_registers,
};
