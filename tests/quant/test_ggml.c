/* GGUF's types decode to the same bits as in the `gguf` package. */
#include "support/unit.h"

#include <math.h>

#include "base/crc32.h"
#include "quant/ggml.h"
#include "quant/ggml_checksums.h"

static void random_blocks_decode_as_in_the_gguf_package(void **state)
{
    (void)state;
    for (weir_format format = 0; format < WEIR_N_FORMATS; format++) {
        if (!weir_format_is_ggml(format)) continue;
        const uint32_t cols = 2 * weir_formats[format].block_cols;
        uint64_t seed = 0;
        uint32_t crc = 0;
        for (size_t n = 0; n < N_BLOCKS; n += 2) {
            uint8_t row[2 * WEIR_GGML_MAX_COLS];
            float values[2 * WEIR_GGML_MAX_COLS];
            for (size_t i = 0; i < weir_value_bytes(format, 1, cols); i++)
                row[i] = (uint8_t)weir_random(&seed);
            const weir_matrix matrix = weir_matrix_at(format, 1, cols, row);
            weir_matrix_row(&matrix, 0, values);
            for (size_t c = 0; c < cols; c++) values[c] = isnan(values[c]) ? 1 : values[c];
            crc = weir_crc32(crc, values, cols * sizeof *values);
        }
        if (crc != checksums[format]) fail_msg("%s decodes otherwise", weir_format_name(format));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_blocks_decode_as_in_the_gguf_package),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
