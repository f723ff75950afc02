#include "gpu/offload.h"

enum {
    /* With this many inputs, the CPU takes longer over a weight than the bus does. */
    WIDE_INPUTS = 48,
    /* The CPU reads this much in the time of a round trip. */
    ROUND_TRIP_BYTES = 4 << 20,
};

static void pack_input(const weir_input *input, weir_format format, uint32_t padded, uint8_t *to)
{
    if (weir_format_is_tiled(format)) {
        memcpy(to, input->rounded, padded);
        memcpy(to + padded, &input->scale, sizeof input->scale);
        return;
    }
    for (size_t b = 0; b < padded / WEIR_BLOCK_COLS; b++) {
        memcpy(to + b * WEIR_BLOCK_COLS, input->blocks[b].levels, WEIR_BLOCK_COLS);
        memcpy(to + padded + b * sizeof(float), &input->blocks[b].scale, sizeof(float));
    }
}

static void deliver_rows(const weir_delivery *d)
{
    const uint64_t row_bytes = d->details[0], stride = d->details[1];
    for (uint64_t i = 0; i < d->bytes / row_bytes; i++)
        memcpy((float *)d->to + i * stride, d->from + i * row_bytes, row_bytes);
}

/* The matrix takes at most half of the transit memory, as do the inputs and results at one time. */
static void multiply_part(const weir_ops *ops, const weir_matmul *m)
{
    weir_gpu *gpu = ops->gpu;
    const weir_matrix *w = &m->matrix;
    weir_gpu_arena transit = {gpu->transit.address, 0};
    weir_gpu_weights weights = weir_gpu_find_matrix(gpu, w);
    if (!weights.values) {
        weights = weir_gpu_weights_layout(&transit, w->format, w->rows, w->cols);
        weir_gpu_send_matrix(gpu, weights, w);
    }
    const uint32_t padded = weir_padded_cols(w->cols),
                   input_bytes = weir_format_is_tiled(w->format) ? WEIR_ROUNDED_BYTES(padded)
                                                                 : WEIR_BLOCKS_BYTES(padded);
    const uint64_t out_bytes = w->rows * sizeof(float),
                   most = WEIR_MIN((WEIR_STAGING_BYTES - 1024) / (input_bytes + out_bytes),
                                   WEIR_MAX_GROUPS);
    weir_product_args args = {weights.values,
                              weights.scales,
                              .rows = w->rows,
                              .cols = w->cols,
                              .input_bytes = input_bytes,
                              .out_stride = w->rows};
    args.inputs = weir_gpu_take(&transit, most, input_bytes);
    args.outs = weir_gpu_take(&transit, most, out_bytes);
    for (size_t first = 0; first < m->n_inputs; first += args.n_inputs) {
        args.n_inputs = (uint32_t)WEIR_MIN(m->n_inputs - first, most);
        uint8_t *packed =
            weir_queue_outgoing(&gpu->queue, args.inputs, (uint64_t)args.n_inputs * input_bytes);
        for (size_t i = 0; packed && i < args.n_inputs; i++)
            pack_input(&m->inputs[first + i], w->format, padded, packed + i * input_bytes);
        weir_gpu_multiply(gpu, ops, w->format, args, 1);
        const weir_delivery rows = {deliver_rows, m->out + first * m->out_stride,
                                    .details = {out_bytes, m->out_stride},
                                    .bytes = args.n_inputs * out_bytes};
        weir_queue_copy(&gpu->queue, weir_queue_incoming(&gpu->queue, rows), args.outs, rows.bytes);
    }
}

bool weir_gpu_matmul(const weir_ops *ops, const weir_matmul *products, size_t n_products)
{
    for (const weir_matmul *m = products; m < products + n_products; m++) {
        const uint64_t tile_bytes =
            weir_matrix_bytes(m->matrix.format, WEIR_TILE_ROWS, m->matrix.cols);
        const uint32_t most =
            WEIR_TILE_ROWS * (uint32_t)WEIR_MIN(WEIR_STAGING_BYTES / tile_bytes, 4096);
        for (uint32_t first = 0; m->n_inputs && first < m->matrix.rows; first += most) {
            weir_matmul part = *m;
            part.matrix =
                weir_matrix_rows(&m->matrix, first, WEIR_MIN(most, m->matrix.rows - first));
            part.out += first;
            multiply_part(ops, &part);
        }
    }
    return weir_queue_finish(&ops->gpu->queue);
}

bool weir_gpu_offload(const weir_ops *ops, const weir_matmul *products, size_t n_products)
{
    uint64_t bytes = 0, input_bytes = 0; /* the second counts a matrix once for each input */
    bool holds_all = true;
    for (const weir_matmul *m = products; m < products + n_products; m++) {
        const weir_matrix *w = &m->matrix;
        if (ops->gpu->queue.loss || !weir_is_integer_product(ops, w->format)) return false;
        bytes += weir_matrix_bytes(w->format, w->rows, w->cols);
        input_bytes += weir_matrix_bytes(w->format, w->rows, w->cols) * m->n_inputs;
        holds_all = holds_all && weir_gpu_find_matrix(ops->gpu, w).values;
    }
    const bool is_wide = bytes && input_bytes >= WIDE_INPUTS * bytes,
               is_quicker_there = holds_all && !ops->gpu->imports && bytes >= ROUND_TRIP_BYTES;
    return (is_wide || is_quicker_there) && weir_gpu_matmul(ops, products, n_products);
}
