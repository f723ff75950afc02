/* Tiles times many inputs, by packed dot products. A thread takes every 16th row and input. */
#version 450
#extension GL_GOOGLE_include_directive : require
#include "product.glsl"

layout(constant_id = 0) const uint BITS = 4;
const uint THREADS = 256;
layout(local_size_x = THREADS) in;

#include "panel.glsl"

void main()
{
    if (!start_panels()) return;
    const uint row = THREAD % 16, nth = THREAD / 16;
    int sums[8][8];
    [[unroll]] for (uint i = 0; i < 64; i++) sums[i / 8][i % 8] = 0;

    fetch_panels(0);
    for (uint block = 0; block < padded(a.cols) / 32; block += 2) {
        fill_panels();
        fetch_panels(block + 2);
        [[dont_unroll]] for (uint k = 0; k < 8; k++) {
            uvec2 levels[8];
            [[unroll]] for (uint r = 0; r < 8; r++)
                levels[r] = panel_weights[(row + 16 * r) * PITCH + k];
            [[unroll]] for (uint i = 0; i < 8; i++) {
                if (first_input + 16 * i >= n_inputs) continue;
                const uvec2 x = panel_inputs[(nth + 16 * i) * PITCH + k];
                [[unroll]] for (uint r = 0; r < 8; r++)
                    sums[i][r] += dot4(levels[r].x, x.x) + dot4(levels[r].y, x.y);
            }
        }
    }
    /* The sums move up, so that one copy of this code stores them all from registers. */
    [[dont_unroll]] for (uint i = 0; i < 8; i++) {
        [[unroll]] for (uint r = 0; r < 8; r++)
            store_panel_sum(nth + 16 * i, row + 16 * r, sums[0][r]);
        [[unroll]] for (uint j = 0; j < 7; j++) sums[j] = sums[j + 1];
    }
}
