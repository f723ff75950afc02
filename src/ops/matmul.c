#include "ops/matmul.h"

#include <assert.h>

#include "base/numbers.h"

enum { UNPACKED_ROWS = 4, INPUTS_AT_ONCE = 32 };

/* For weights that no kernel multiplies as they are: a few rows at a time, through float32. */
static void multiply_unpacked(const weir_ops *ops, float *scratch, const weir_matmul *m,
                              uint32_t first_row, uint32_t end_row)
{
    const bool tiled = weir_format_is_tiled(m->matrix.format);
    const uint32_t cols = tiled ? weir_padded_cols(m->matrix.cols) : m->matrix.cols;
    weir_input inputs[INPUTS_AT_ONCE];
    for (uint32_t row = first_row; row < end_row; row += UNPACKED_ROWS) {
        const uint32_t n_rows = WEIR_MIN(UNPACKED_ROWS, end_row - row);
        for (uint32_t r = 0; r < n_rows; r++)
            weir_matrix_row(&m->matrix, row + r, scratch + (size_t)r * cols);
        for (uint32_t first = 0; first < m->n_inputs; first += INPUTS_AT_ONCE) {
            const uint32_t n = WEIR_MIN(INPUTS_AT_ONCE, m->n_inputs - first);
            for (uint32_t i = 0; i < n; i++)
                inputs[i].values =
                    tiled ? m->inputs[first + i].rotated : m->inputs[first + i].values;
            ops->kernels->product[WEIR_F32](&(weir_product){
                (const uint8_t *)scratch, cols * sizeof(float), n_rows, cols, inputs, n,
                m->out + first * m->out_stride + row, m->out_stride, NULL});
        }
    }
}

static void multiply_rows(const weir_ops *ops, uint32_t thread, const weir_matmul *m,
                          uint32_t first_row, uint32_t end_row)
{
    const weir_format format = m->matrix.format;
    const bool tiled = weir_format_is_tiled(format);
    void *scratch = weir_ops_scratch(ops, thread);
    if (!ops->kernels->product[format] || (tiled && ops->exact)) {
        multiply_unpacked(ops, scratch, m, first_row, end_row);
        return;
    }
    const uint32_t cols = m->matrix.cols;
    /* Float kernels pass over the rows once for every few inputs, so these must stay in the cache.
     */
    const uint32_t span = tiled ? end_row - first_row : WEIR_TILE_ROWS;
    for (uint32_t row = first_row; row < end_row; row += span)
        ops->kernels->product[format](
            &(weir_product){m->matrix.data + weir_matrix_bytes(format, row, cols),
                            weir_matrix_bytes(format, 1, cols), WEIR_MIN(span, end_row - row), cols,
                            m->inputs, m->n_inputs, m->out + row, m->out_stride, scratch});
}

void weir_matmul_here(const weir_ops *ops, uint32_t thread, const weir_matmul *product)
{
    multiply_rows(ops, thread, product, 0, product->matrix.rows);
}

/* The products' rows are numbered as one run of panels, and a task is a range of those. */
enum { MAX_TASKS = 1024 };

typedef struct {
    const weir_ops *ops;
    const weir_matmul *products;
    uint32_t first_panels[WEIR_MAX_MATMULS + 1]; /* [product] */
    uint32_t task_starts[MAX_TASKS + 1];
} matmul_job;

static void matmul_task(void *argument, uint32_t task, uint32_t thread)
{
    const matmul_job *job = argument;
    const uint32_t start = job->task_starts[task], end = job->task_starts[task + 1];
    for (uint32_t p = 0; job->first_panels[p] < end; p++) {
        const uint32_t first = job->first_panels[p];
        if (job->first_panels[p + 1] <= start) continue;
        multiply_rows(job->ops, thread, &job->products[p],
                      (WEIR_MAX(start, first) - first) * WEIR_PANEL_ROWS,
                      WEIR_MIN((end - first) * WEIR_PANEL_ROWS, job->products[p].matrix.rows));
    }
}

void weir_matmul_all(const weir_ops *ops, const weir_matmul *products, size_t n_products)
{
    assert(n_products <= WEIR_MAX_MATMULS);
    matmul_job job;
    job.ops = ops;
    job.products = products;
    uint32_t n_panels = 0, n_tasks = 0;
    for (size_t p = 0; p < n_products; p++) {
        job.first_panels[p] = n_panels;
        n_panels += (uint32_t)weir_ceil_div(products[p].matrix.rows, WEIR_PANEL_ROWS);
    }
    job.first_panels[n_products] = n_panels;
    /* Tasks shrink: long ones keep the hardware's prefetcher running, and short ones let threads of
     * any speed finish together. */
    for (uint32_t panel = 0; panel < n_panels; n_tasks++) {
        const uint32_t left = n_panels - panel;
        job.task_starts[n_tasks] = panel;
        panel += (uint32_t)weir_ceil_div(left, WEIR_MIN(4 * ops->n_threads, MAX_TASKS - n_tasks));
    }
    job.task_starts[n_tasks] = n_panels;
    weir_pool_run(ops->pool, matmul_task, &job, n_tasks);
}

void weir_matrix_plain_row(const weir_ops *ops, uint32_t thread, const weir_matrix *matrix,
                           uint32_t row, float *values)
{
    float *stored = weir_ops_scratch(ops, thread);
    weir_matrix_row(matrix, row, stored);
    if (weir_format_is_tiled(matrix->format))
        weir_unrotate(ops->kernels, ops->signs, stored, weir_padded_cols(matrix->cols));
    memcpy(values, stored, matrix->cols * sizeof(float));
}
