#include "blocks/project.h"

#include "blocks/sliced_products.h"

static weir_status project_streamed(const weir_step *step, const weir_tensor *tensor,
                                    weir_matmul product, weir_error *err)
{
    for (uint32_t r = 0; r < tensor->storage.n_records; r++) {
        weir_pinned pinned;
        const weir_status st = weir_trunk_pin(step->trunk, tensor, r, &pinned, err);
        if (st) return st;
        product.matrix = pinned.matrix;
        weir_matmul_all(step->ops, &product, 1);
        weir_trunk_unpin(step->trunk, &pinned);
        product.out += product.matrix.rows;
    }
    return WEIR_OK;
}

weir_status weir_project_here(const weir_step *step, uint32_t n_rows,
                              const weir_projection *projections, size_t n_projections,
                              weir_error *err)
{
    weir_matmul resident[WEIR_MAX_MATMULS];
    size_t n_resident = 0;
    for (const weir_projection *p = projections; p < projections + n_projections; p++) {
        if (!p->out) continue;
        const weir_input_tap *tap = step->input_tap;
        weir_status st =
            tap ? tap->projects(tap->user, p->tensor, p->inputs, n_rows, err) : WEIR_OK;
        if (st) return st;
        const weir_tensor *tensor = &step->tensors[p->tensor];
        const weir_matmul product = {weir_resident_matrix(tensor), p->inputs, n_rows, p->out,
                                     p->out_stride};
        if (tensor->resident)
            resident[n_resident++] = product;
        else if ((st = project_streamed(step, tensor, product, err)))
            return st;
    }
    weir_matmul_all(step->ops, resident, n_resident);
    return WEIR_OK;
}

weir_status weir_project(const weir_step *step, uint32_t n_rows, const weir_projection *projections,
                         size_t n_projections, weir_error *err)
{
    return (step->exchange.capacity ? weir_lead_products : weir_project_here)(
        step, n_rows, projections, n_projections, err);
}

weir_status weir_project_out(const weir_step *step, weir_tensor_id tensor,
                             const weir_inputs *inputs, float *values, weir_error *err)
{
    weir_inputs_set_all(step->ops, inputs, values, step->n_rows, NULL, 0);
    const weir_projection projection = {tensor, inputs->rows, step->out,
                                        step->tensors[tensor].spec->rows};
    return weir_project(step, step->n_rows, &projection, 1, err);
}
