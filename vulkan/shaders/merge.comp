/* Merges a query's shares in order into its result. Those in which it saw nothing change no bit. */
#version 450
#extension GL_GOOGLE_include_directive : require
#include "row.glsl"

ARGUMENTS(weir_merge_args);

shared vec2 softmaxes[WEIR_GPU_SHARES];

void main()
{
    const uint query = gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x, stride = QUADS + 1;
    vectors = a.vectors;
    Quads partials = Quads(advance(a.partials, query, 16 * a.n_shares * stride));
    if (THREAD < WEIR_GPU_SHARES)
        softmaxes[THREAD] =
            THREAD < a.n_shares ? partials.at[THREAD * stride + QUADS].xy : vec2(LOWEST, 0);
    barrier();
    const float sink = a.sinks != 0 ? Floats(vector_at(a.sinks)).at[gl_WorkGroupID.x] : LOWEST;
    float top = sink;
    for (uint s = 0; s < a.n_shares; s++) top = max(top, softmaxes[s].x);

    precise float total = a.sinks != 0 ? exp(sink - top) : 0;
    EACH(t) row[t] = vec4(0);
    for (uint first = 0; first < a.n_shares; first += 8) {
        vec4 sums[8][TURNS];
        [[unroll]] for (uint s = 0; s < 8; s++)
            EACH(t)
                sums[s][t] =
                    partials.at[min(first + s, a.n_shares - 1) * stride + min(QUAD(t), QUADS - 1)];
        [[unroll]] for (uint s = 0; s < 8; s++) {
            const vec2 own = softmaxes[first + s];
            if (magnitude(own.y) == 0) continue;
            const float factor = exp(own.x - top);
            total += factor * own.y;
            EACH(t) row[t] = fma(vec4(factor), sums[s][t], row[t]);
        }
    }
    EACH(t) row[t] /= total;
    if (a.is_rotated != 0) unrotate(a.rotation_scale);
    if (a.gate != 0)
        EACH(t) row[t] *= sigmoids(load(float_row(a.gate, query, a.gate_stride), t));
    EACH(t) store(float_row(a.results, query, COLS), t, row[t]);
}
