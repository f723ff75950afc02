/* From a row's gate and up values to the input of its down matrix, with the bits that
 * weir_hidden_activate gives when it is portable. */
#version 450
#extension GL_GOOGLE_include_directive : require
#include "row.glsl"

#include "kernels/portable_activation.h"

layout(constant_id = 3) const uint FORM = 0;

ARGUMENTS(weir_activate_args);

vec4 activation(vec4 gates, vec4 ups)
{
    [[unroll]] for (uint c = 0; c < 4; c++) {
        const float gate = gates[c], up = ups[c];
        ups[c] = FORM == WEIR_CLAMPED ? weir_clamp_gated(gate, up, a.limit, a.slope, a.up_offset)
                 : FORM == WEIR_GELU
                     ? weir_gelu_gated(gate, up)
                     : weir_gated(
                           (FORM & WEIR_BOUNDS_GATE) != 0 ? weir_bounded(gate, a.gate_bound) : gate,
                           gate, (FORM & WEIR_BOUNDS_UP) != 0 ? weir_bounded(up, a.up_bound) : up);
    }
    return ups;
}

void main()
{
    uint nth = gl_WorkGroupID.x, expert = 0;
    uint64_t gains = 0;
    if (a.jobs != 0) {
        const weir_gpu_job job = Jobs(a.jobs).at[gl_WorkGroupID.y];
        if (nth >= job.n_pairs) return;
        nth += job.first_hidden;
        gains = job.gains;
        expert = job.expert;
    }
    vectors = a.forms.vectors;
    const uint64_t hidden = float_row(a.hidden, nth, 2 * COLS),
                   biases = float_row(vector_at(a.paired_biases), expert, 2 * COLS);
    const bool is_paired = a.paired_biases != 0;
    vec4 ups[TURNS], own_gains[TURNS];
    EACH(t) {
        row[t] = load_apart(hidden, t, is_paired ? 2 : 1);
        ups[t] = load_apart(hidden + 4 * (is_paired ? 1 : COLS), t, is_paired ? 2 : 1);
        own_gains[t] = load(gains != 0 ? gains : hidden, t);
    }
    if (is_paired) {
        EACH(t) {
            row[t] = add(row[t], load_apart(biases, t, 2));
            ups[t] = add(ups[t], load_apart(biases + 4, t, 2));
        }
    }
    EACH(t) {
        precise const vec4 x = activation(row[t], ups[t]) * (gains != 0 ? own_gains[t] : vec4(1));
        row[t] = x;
    }
    if (a.values != 0)
        EACH(t) store(float_row(a.values, nth, COLS), t, row[t]);
    write_forms(a.forms, nth);
}
