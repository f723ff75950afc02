#include "ops/matmul.h"

#include <assert.h>

#include "base/numbers.h"

enum { UNPACKED_ROWS = 4, INPUTS_AT_ONCE = 32 };

/* Tiled and VQ weights times float32 inputs: a few rows at a time, through float32. */
static void multiply_unpacked(const weir_kernels *k, float *scratch, const weir_matmul *m)
{
    const bool tiled = weir_format_is_tiled(m->matrix.format);
    const uint32_t cols = tiled ? weir_padded_cols(m->matrix.cols) : m->matrix.cols;
    weir_input inputs[INPUTS_AT_ONCE];
    for (uint32_t row = 0; row < m->matrix.rows; row += UNPACKED_ROWS) {
        const uint32_t n_rows = WEIR_MIN(UNPACKED_ROWS, m->matrix.rows - row);
        for (uint32_t r = 0; r < n_rows; r++)
            weir_matrix_row(&m->matrix, row + r, scratch + (size_t)r * cols);
        for (uint32_t first = 0; first < m->n_inputs; first += INPUTS_AT_ONCE) {
            const uint32_t n = WEIR_MIN(INPUTS_AT_ONCE, m->n_inputs - first);
            for (uint32_t i = 0; i < n; i++)
                inputs[i].values =
                    tiled ? m->inputs[first + i].rotated : m->inputs[first + i].values;
            k->product[WEIR_F32](&(weir_product){
                (const uint8_t *)scratch, cols * sizeof(float), n_rows, cols, inputs, n,
                m->out + first * m->out_stride + row, m->out_stride, NULL});
        }
    }
}

static weir_matmul some_rows(const weir_matmul *m, uint32_t first, uint32_t n_rows)
{
    weir_matmul part = *m;
    part.matrix = weir_matrix_rows(&m->matrix, first, WEIR_MIN(n_rows, m->matrix.rows - first));
    part.out += first;
    return part;
}

static weir_product as_product(const weir_matmul *m, void *scratch)
{
    const weir_matrix *w = &m->matrix;
    return (weir_product){w->data,   weir_value_bytes(w->format, 1, w->cols),
                          w->rows,   w->cols,
                          m->inputs, m->n_inputs,
                          m->out,    m->out_stride,
                          scratch};
}

/* No span crosses from one row of fp8's scales to the next. */
static void multiply_fp8(const weir_kernels *k, void *scratch, const weir_matmul *m)
{
    const uint32_t side = weir_fp8_side(m->matrix.format);
    for (uint32_t row = 0; row < m->matrix.rows;) {
        const weir_matmul span = some_rows(m, row, side - (m->matrix.skipped_rows + row) % side);
        const weir_product product = as_product(&span, scratch);
        k->product_fp8(&product, span.matrix.scales, side);
        row += span.matrix.rows;
    }
}

static void multiply_rows(const weir_ops *ops, uint32_t thread, const weir_matmul *whole,
                          uint32_t first_row, uint32_t n_rows)
{
    if (!whole->n_inputs) return;
    const weir_matmul m = some_rows(whole, first_row, n_rows);
    const weir_kernels *k = ops->kernels;
    const weir_format format = m.matrix.format;
    const bool tiled = weir_format_is_tiled(format), grouped = weir_format_is_grouped(format);
    void *scratch = weir_ops_scratch(ops, thread);
    if ((tiled && !ops->exact) || weir_format_is_float(format)) {
        const weir_product product = as_product(&m, scratch);
        k->product[format](&product);
    } else if (grouped && m.inputs->blocks) {
        k->product_grouped(&m);
    } else if (tiled || weir_format_is_vq(format)) {
        multiply_unpacked(k, scratch, &m);
    } else if (grouped) {
        k->product_grouped_floats(&m);
    } else {
        multiply_fp8(k, scratch, &m);
    }
    /* Others' formats can hold an infinity, which a sigmoid or a float16 cache would hide. Adding
     * 0 * y turns it into a NaN, which reaches the stream, and changes no other value. */
    for (size_t i = 0; !tiled && i < m.n_inputs; i++)
        k->add_scaled(m.out + i * m.out_stride, m.out + i * m.out_stride, 0, m.matrix.rows);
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

/* A router has only a few hundred rows, and a decode step should still offer every core some. */
static uint32_t panel_rows(const weir_matmul *m)
{
    if (weir_format_is_float(m->matrix.format) && m->n_inputs == 1) return UNPACKED_ROWS;
    return WEIR_MAX(WEIR_PANEL_ROWS, weir_format_row_unit(m->matrix.format));
}

static void matmul_task(void *argument, uint32_t task, uint32_t thread)
{
    const matmul_job *job = argument;
    const uint32_t start = job->task_starts[task], end = job->task_starts[task + 1];
    for (uint32_t p = 0; job->first_panels[p] < end; p++) {
        const uint32_t first = job->first_panels[p];
        if (job->first_panels[p + 1] <= start) continue;
        const uint32_t from = WEIR_MAX(start, first), rows = panel_rows(&job->products[p]);
        multiply_rows(job->ops, thread, &job->products[p], (from - first) * rows,
                      (end - from) * rows);
    }
}

void weir_matmul_all(const weir_ops *ops, const weir_matmul *products, size_t n_products)
{
    assert(n_products <= WEIR_MAX_MATMULS);
    if (ops->offload && ops->offload(ops, products, n_products)) return;
    matmul_job job;
    job.ops = ops;
    job.products = products;
    uint32_t n_panels = 0, n_tasks = 0;
    for (size_t p = 0; p < n_products; p++) {
        job.first_panels[p] = n_panels;
        n_panels += (uint32_t)weir_ceil_div(products[p].matrix.rows, panel_rows(&products[p]));
    }
    job.first_panels[n_products] = n_panels;
    /* Tasks shrink: long ones keep the hardware's prefetcher running, and short ones let threads of
     * any speed finish together. */
    for (uint32_t panel = 0; panel < n_panels; n_tasks++) {
        const uint32_t left = n_panels - panel;
        job.task_starts[n_tasks] = panel;
        panel += (uint32_t)weir_ceil_div(left, WEIR_MIN(2 * ops->n_threads, MAX_TASKS - n_tasks));
    }
    job.task_starts[n_tasks] = n_panels;
    weir_pool_run(ops->pool, matmul_task, &job, n_tasks);
}
