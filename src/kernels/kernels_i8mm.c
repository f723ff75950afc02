/* The kernels for NEON with i8mm, whose instruction multiplies two rows by two inputs over eight
 * columns: twice a dot product's work. It takes over plain tiles with several inputs. */
#include "kernels/arm_128.h"

enum { MATRIX_INPUTS = 4 };

/* One tile times four inputs; sums[vector of rows][input] as the dot product would leave them. */
static void multiply_matrices(const uint8_t *steps, size_t cols, const int8_t *const *inputs,
                              vint sums[4][MATRIX_INPUTS])
{
    int32x4_t blocks[8][2] = {{{0}}}; /* [pair of rows][pair of inputs]: [input][row] */
    for (size_t col = 0; col < cols; col += 8, steps += (size_t)2 * WEIR_LANES) {
        int8x16_t x[2];
        UNROLLED for (size_t i = 0; i < 2; i++) x[i] =
            vcombine_s8(vld1_s8(inputs[2 * i] + col), vld1_s8(inputs[2 * i + 1] + col));
        UNROLLED for (size_t v = 0; v < 4; v++)
        {
            const int32x4_t first = (int32x4_t)load_bytes(steps + v * VECTOR_BYTES);
            const int32x4_t second = (int32x4_t)load_bytes(steps + WEIR_LANES + v * VECTOR_BYTES);
            UNROLLED for (size_t i = 0; i < 2; i++)
            {
                blocks[2 * v][i] =
                    vmmlaq_s32(blocks[2 * v][i], x[i], (int8x16_t)vzip1q_s32(first, second));
                blocks[2 * v + 1][i] =
                    vmmlaq_s32(blocks[2 * v + 1][i], x[i], (int8x16_t)vzip2q_s32(first, second));
            }
        }
    }
    UNROLLED for (size_t n = 0; n < 8; n++)
    {
        const size_t v = n / 2, i = n % 2;
        const int64x2_t upper = (int64x2_t)blocks[2 * v][i],
                        lower = (int64x2_t)blocks[2 * v + 1][i];
        sums[v][2 * i] = (vint)vzip1q_s64(upper, lower);
        sums[v][2 * i + 1] = (vint)vzip2q_s64(upper, lower);
    }
}

#define HAS_MATRIX_INSTRUCTION
#define TABLE weir_kernels_i8mm
#define NAME "neon-i8mm"
#include "kernels/table_simd.h"
