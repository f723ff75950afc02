/* Tiles times many inputs, on matrix units. Each of eight subgroups takes 32 rows and 64 inputs. */
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#include "product.glsl"

layout(constant_id = 0) const uint BITS = 4;
layout(constant_id = 1) const uint THREADS = 256;
layout(constant_id = 2) const uint N = 16;
layout(constant_id = 3) const uint DEPTH = 32;
layout(local_size_x_id = 1) in;

#include "panel.glsl"

#define Inputs coopmat<int8_t, gl_ScopeSubgroup, N, DEPTH, gl_MatrixUseA>
#define Weights coopmat<int8_t, gl_ScopeSubgroup, DEPTH, N, gl_MatrixUseB>
#define Sums coopmat<int, gl_ScopeSubgroup, N, N, gl_MatrixUseAccumulator>

const uint ACROSS = 32 / N, DOWN = 64 / N;
shared int results[8][N * N];

void main()
{
    if (!start_panels()) return;
    const uint row = gl_SubgroupID % 4 * 32, nth = gl_SubgroupID / 4 * 64;
    Sums sums[DOWN][ACROSS];
    [[unroll]] for (uint i = 0; i < DOWN; i++)
        [[unroll]] for (uint r = 0; r < ACROSS; r++) sums[i][r] = Sums(0);

    fetch_panels(0);
    for (uint block = 0; block < padded(a.cols) / 32; block += 2) {
        fill_panels();
        fetch_panels(block + 2);
        if (first_input + nth >= n_inputs) continue;
        [[dont_unroll]] for (uint k = 0; k < 64; k += DEPTH) {
            Weights levels[ACROSS];
            [[unroll]] for (uint r = 0; r < ACROSS; r++)
                coopMatLoad(levels[r], panel_weights, (row + r * N) * PITCH + k / 8, PITCH,
                            gl_CooperativeMatrixLayoutColumnMajor);
            [[unroll]] for (uint i = 0; i < DOWN; i++) {
                Inputs x;
                coopMatLoad(x, panel_inputs, (nth + i * N) * PITCH + k / 8, PITCH,
                            gl_CooperativeMatrixLayoutRowMajor);
                [[unroll]] for (uint r = 0; r < ACROSS; r++)
                    sums[i][r] = coopMatMulAdd(x, levels[r], sums[i][r]);
            }
        }
    }

    [[unroll]] for (uint i = 0; i < DOWN; i++) {
        [[unroll]] for (uint r = 0; r < ACROSS; r++) {
            coopMatStore(sums[i][r], results[gl_SubgroupID], 0, N,
                         gl_CooperativeMatrixLayoutRowMajor);
            subgroupBarrier();
            [[dont_unroll]] for (uint at = gl_SubgroupInvocationID; at < N * N;
                                 at += gl_SubgroupSize)
                store_panel_sum(nth + i * N + at / N, row + r * N + at % N,
                                results[gl_SubgroupID][at]);
            subgroupBarrier();
        }
    }
}
