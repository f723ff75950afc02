/* Multiplies by trunk tensors, wherever they are. */
#include "blocks/project.h"

#include "gpu/blocks/kinds.h"

weir_gpu_inputs weir_gpu_rows_layout(weir_gpu_step *g, uint64_t n_rows, uint32_t cols)
{
    weir_gpu_inputs inputs = weir_gpu_inputs_layout(&g->scratch, g->ops, n_rows, cols);
    inputs.values = weir_gpu_floats(&g->scratch, n_rows, cols);
    return inputs;
}

void weir_gpu_ready(const weir_gpu_step *g, const weir_gpu_inputs *inputs, uint64_t from,
                    weir_gpu_norm norm, uint64_t gate)
{
    const weir_inputs_args args = {
        inputs->forms,      from,        norm.epsilon >= 0 || gate ? inputs->values : 0, gate,
        inputs->forms.cols, .norm = norm};
    weir_launch launch = weir_row_launch(WEIR_SHADER_inputs, inputs->forms.cols);
    launch.groups[1] = g->n_rows;
    weir_launch_with(g->queue, launch, args, 0);
}

/* By `n_rows` of the tensor's, from `first` on, which are at `weights`. */
static void multiply(const weir_gpu_step *g, const weir_gpu_projection *p, weir_gpu_weights weights,
                     uint32_t first, uint32_t n_rows)
{
    const weir_tensor *t = &g->step->tensors[p->tensor];
    const uint32_t n_groups = t->spec->n_groups;
    weir_product_args args = {weights.values,
                              weights.scales,
                              .outs = p->outs + first * sizeof(float),
                              .rows = n_rows,
                              .n_inputs = g->n_rows,
                              .out_stride = p->out_stride,
                              .mode = p->adds ? WEIR_ADDS : WEIR_STORES,
                              .out_step = n_rows};
    if (p->bias)
        args.bias = g->gpu->vectors.address +
                    (weir_gpu_vector(g, p->bias) + (uint64_t)first) * sizeof(float);
    weir_gpu_aim(&args, g->ops, t->storage.format, p->inputs, 0);
    args.weight_step_bytes = (uint32_t)(weir_tensor_payload(t->spec, &t->storage) / n_groups);
    args.input_step_bytes = args.input_bytes;
    args.input_bytes *= n_groups;
    weir_gpu_multiply(g->gpu, g->ops, t->storage.format, args, n_groups);
}

static weir_gpu_weights whole_at(const weir_tensor *t, uint64_t address)
{
    return (weir_gpu_weights){
        address, address + weir_value_bytes(t->storage.format, t->spec->rows, t->spec->cols)};
}

static weir_status stream_through(const weir_gpu_step *g, const weir_gpu_projection *p,
                                  weir_error *err)
{
    const weir_tensor *t = &g->step->tensors[p->tensor];
    for (uint32_t r = 0; r < t->storage.n_records && !g->queue->loss; r++) {
        weir_pinned pinned;
        const weir_status st = weir_trunk_pin(g->step->trunk, t, r, &pinned, err);
        if (st) return st;
        const weir_matrix *m = &pinned.matrix;
        weir_gpu_arena transit = {g->gpu->transit.address, 0};
        const weir_gpu_weights weights =
            weir_gpu_weights_layout(&transit, m->format, m->rows, m->cols);
        if (t->spec->n_groups > 1)
            weir_queue_send(g->queue, weights.values, pinned.data,
                            weir_tensor_payload(t->spec, &t->storage));
        else
            weir_gpu_send_matrix(g->gpu, weights, m);
        multiply(g, p, weights, r * t->storage.record_rows, m->rows);
        weir_trunk_unpin(g->step->trunk, &pinned);
    }
    return WEIR_OK;
}

/* The CPU rounds the inputs again, to the same bits. `fetched` are those that it has already. */
static weir_status multiply_on_host(weir_gpu_step *g, const weir_gpu_projection *p,
                                    const weir_gpu_inputs *fetched, weir_error *err)
{
    const weir_host_products *own = &g->on_host;
    const weir_tensor_spec *spec = g->step->tensors[p->tensor].spec;
    const size_t row_bytes = spec->rows * sizeof(float);
    weir_inputs inputs = own->inputs.inputs;
    inputs.cols = spec->cols;
    if (p->inputs != fetched)
        weir_queue_fetch(g->queue, own->inputs.values, p->inputs->values,
                         (uint64_t)g->n_rows * spec->cols * sizeof(float));
    for (size_t row = 0; p->adds && row < g->n_rows; row++)
        weir_queue_fetch(g->queue, own->sums + row * spec->rows,
                         weir_gpu_row(p->outs, row, p->out_stride), row_bytes);
    if (p->inputs != fetched || p->adds) {
        if (!weir_queue_finish(g->queue)) return weir_gpu_status(g->gpu, err);
        weir_inputs_set_all(g->ops, &inputs, own->inputs.values, g->n_rows, NULL, 0);
    }
    const weir_status st =
        weir_project(g->step, g->n_rows,
                     &(weir_projection){p->tensor, inputs.rows, own->outs, spec->rows}, 1, err);
    for (size_t row = 0; !st && row < g->n_rows; row++) {
        float *out = own->outs + row * spec->rows;
        if (p->bias)
            g->ops->kernels->add_scaled(out, weir_step_vector(g->step, p->bias), 1, spec->rows);
        if (p->adds) g->ops->kernels->add_scaled(out, own->sums + row * spec->rows, 1, spec->rows);
        if (row) weir_queue_beside(g->queue);
        weir_queue_send(g->queue, weir_gpu_row(p->outs, row, p->out_stride), out, row_bytes);
    }
    return st;
}

weir_status weir_gpu_project(weir_gpu_step *g, const weir_gpu_projection *projections,
                             size_t n_projections, weir_error *err)
{
    const weir_gpu_projection *const end = projections + n_projections;
    bool is_first = true;
    for (const weir_gpu_projection *p = projections; p < end; p++) {
        const weir_tensor *t = &g->step->tensors[p->tensor];
        if (!p->tensor || !g->gpu->address_of[p->tensor]) continue;
        if (!is_first) weir_queue_beside(g->queue);
        multiply(g, p, whole_at(t, g->gpu->address_of[p->tensor]), 0, t->spec->rows);
        is_first = false;
    }
    const weir_gpu_inputs *fetched = NULL;
    weir_status st = WEIR_OK;
    for (const weir_gpu_projection *p = projections; !st && p < end; p++) {
        const weir_tensor *t = &g->step->tensors[p->tensor];
        if (!p->tensor || g->gpu->address_of[p->tensor]) continue;
        if (g->n_rows > WEIR_NARROW_ROWS || weir_spec_is_grouped(t->spec) ||
            !weir_is_integer_product(g->ops, t->storage.format)) {
            st = stream_through(g, p, err);
        } else {
            st = multiply_on_host(g, p, fetched, err);
            fetched = p->inputs;
        }
    }
    return st;
}
