/* Chooses a kernel table, and builds the rotation from one. */
#include "kernels/kernels.h"

#include <math.h>
#include <string.h>

#include "base/buffer.h"
#include "base/numbers.h"
#include "os/cpu.h"
#include "quant/rotation.h"

static const struct {
    const weir_kernels *kernels;
    uint32_t features;
} levels[] = {
#if defined(__x86_64__)
    {&weir_kernels_avx512, WEIR_CPU_AVX512},
    {&weir_kernels_avxvnni, WEIR_CPU_AVX_VNNI},
    {&weir_kernels_avx2, WEIR_CPU_AVX2},
#elif defined(__aarch64__)
    {&weir_kernels_i8mm, WEIR_CPU_DOTPROD | WEIR_CPU_I8MM},
    {&weir_kernels_neon, WEIR_CPU_DOTPROD},
#endif
    {&weir_kernels_scalar, 0},
};

const weir_kernels *weir_kernels_at(size_t rank)
{
    const uint32_t features = weir_cpu_features();
    for (size_t i = 0; i < WEIR_COUNT(levels); i++)
        if (!(levels[i].features & ~features) && rank-- == 0) return levels[i].kernels;
    return NULL;
}

weir_status weir_kernels_find(const char *name, const weir_kernels **kernels, weir_error *err)
{
    weir_buffer known = {0};
    for (size_t rank = 0; (*kernels = weir_kernels_at(rank)); rank++) {
        if (!name || strcmp(name, (*kernels)->name) == 0) break;
        weir_buffer_printf(&known, " %s", (*kernels)->name);
    }
    const weir_status st =
        *kernels ? WEIR_OK
                 : weir_fail(err, WEIR_E_UNSUPPORTED, "no kernels named %s; this CPU runs:%s", name,
                             known.data ? known.data : "");
    weir_buffer_free(&known);
    return st;
}

void weir_rotate(const weir_kernels *k, const float *signs, float *row, uint32_t padded_cols)
{
    const uint32_t span = weir_rotation_span(padded_cols);
    const float scale = 1 / sqrtf((float)span);
    k->hadamard(row, signs, scale, span);
    if (span < padded_cols) k->hadamard(row + padded_cols - span, signs + span, scale, span);
}

/* The inverse applies the signs after the transform, so the first multiplication cancels those
 * that the kernel applies before it. */
static void undo_pass(const weir_kernels *k, float *x, const float *signs, uint32_t span)
{
    k->multiply(x, x, signs, 1, span);
    k->hadamard(x, signs, 1 / sqrtf((float)span), span);
    k->multiply(x, x, signs, 1, span);
}

void weir_unrotate(const weir_kernels *k, const float *signs, float *row, uint32_t padded_cols)
{
    const uint32_t span = weir_rotation_span(padded_cols);
    if (span < padded_cols) undo_pass(k, row + padded_cols - span, signs + span, span);
    undo_pass(k, row, signs, span);
}

void weir_plain_row(const weir_kernels *kernels, const float *signs, const weir_matrix *matrix,
                    uint32_t row, float *scratch, float *values)
{
    weir_matrix_row(matrix, row, scratch);
    if (weir_format_is_tiled(matrix->format))
        weir_unrotate(kernels, signs, scratch, weir_padded_cols(matrix->cols));
    memcpy(values, scratch, matrix->cols * sizeof(float));
}
