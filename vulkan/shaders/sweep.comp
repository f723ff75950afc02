/* Reads memory, to time it. */
#version 450
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

layout(local_size_x = 256) in;

ARGUMENTS(weir_sweep_args);

void main()
{
    ReadQuads from = ReadQuads(advance(a.first, gl_WorkGroupID.x, WEIR_SWEPT_BYTES));
    uvec4 all = uvec4(0);
    [[unroll]] for (uint i = 0; i < WEIR_SWEPT_BYTES / 16; i += 256) all ^= from.at[i + THREAD];
    if (all == uvec4(1, 2, 3, 4))
        Words(a.first).at[0] = 0; /* so that the loads cannot be dropped */
}
