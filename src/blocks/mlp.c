#include "blocks/mlp.h"

#include "base/numbers.h"
#include "blocks/project.h"

weir_mlp weir_mlp_declare(weir_blueprint *bp, const char *const *names, uint64_t hidden,
                          weir_activation activation)
{
    static const char *const usual[] = {"gate_proj.weight", "up_proj.weight", "down_proj.weight"};
    if (!names) names = usual;
    weir_mlp mlp = {.hidden = (uint32_t)hidden, .activation = activation};
    mlp.gate = weir_add_matrix(bp, WEIR_ROLE_TRUNK, names[WEIR_GATE], hidden, bp->width);
    mlp.up = weir_add_matrix(bp, WEIR_ROLE_TRUNK, names[WEIR_UP], hidden, bp->width);
    mlp.down = weir_add_matrix(bp, WEIR_ROLE_TRUNK, names[WEIR_DOWN], bp->width, hidden);
    return mlp;
}

weir_hidden weir_hidden_layout(weir_arena *arena, const weir_ops *ops, uint32_t n_rows,
                               uint32_t hidden)
{
    weir_hidden h = {0};
    h.values = weir_arena_f32(arena, n_rows, 2ULL * hidden);
    h.gains = weir_arena_take(arena, n_rows, sizeof *h.gains);
    h.inputs = weir_inputs_layout(arena, ops, n_rows, hidden);
    return h;
}

typedef struct {
    const weir_ops *ops;
    const weir_hidden *hidden;
    weir_activation activation;
} activate_job;

static void combine_row(void *argument, uint32_t row, uint32_t thread)
{
    const activate_job *job = argument;
    const weir_hidden *h = job->hidden;
    const size_t n = h->inputs.cols;
    float *gate = h->values + 2 * n * row, *up = gate + n;
    if (h->paired_biases) {
        const float *biases = h->paired_biases[row];
        up = weir_ops_scratch(job->ops, thread);
        for (size_t i = 0; i < n; i++) {
            up[i] = gate[2 * i + 1] + biases[2 * i + 1];
            gate[i] = gate[2 * i] + biases[2 * i];
        }
    }
    for (size_t m = 0; h->apart_biases && m < 2; m++)
        job->ops->kernels->add_scaled(gate + m * n, h->apart_biases[2 * (size_t)row + m], 1, n);
    const weir_kernels *k = job->ops->kernels;
    (h->is_portable ? k->activate_portably : k->activate)(gate, gate, up, job->activation, n);
    if (h->gains[row]) job->ops->kernels->multiply(gate, gate, h->gains[row], 1, n);
}

static void activate_row(void *argument, uint32_t row, uint32_t thread)
{
    const activate_job *job = argument;
    const weir_hidden *h = job->hidden;
    combine_row(argument, row, thread);
    weir_inputs_set(job->ops, thread, &h->inputs, row,
                    h->values + 2 * (size_t)h->inputs.cols * row);
}

void weir_hidden_combine(const weir_ops *ops, const weir_hidden *hidden, uint32_t n_rows,
                         weir_activation activation)
{
    weir_pool_run(ops->pool, combine_row, &(activate_job){ops, hidden, activation}, n_rows);
}

void weir_hidden_activate(const weir_ops *ops, const weir_hidden *hidden, uint32_t n_rows,
                          weir_activation activation)
{
    weir_pool_run(ops->pool, activate_row, &(activate_job){ops, hidden, activation}, n_rows);
}

weir_status weir_mlp_apply(const weir_mlp *mlp, const weir_step *step, const weir_hidden *hidden,
                           weir_error *err)
{
    const size_t stride = 2 * (size_t)mlp->hidden;
    const weir_projection in[] = {{mlp->gate, step->inputs, hidden->values, stride},
                                  {mlp->up, step->inputs, hidden->values + mlp->hidden, stride}};
    const weir_projection out = {mlp->down, hidden->inputs.rows, step->out,
                                 step->tensors[mlp->down].spec->rows};
    const weir_status st = weir_project(step, step->n_rows, in, WEIR_COUNT(in), err);
    if (st) return st;
    for (uint32_t row = 0; row < step->n_rows; row++) hidden->gains[row] = NULL;
    weir_hidden_activate(step->ops, hidden, step->n_rows, mlp->activation);
    return weir_project(step, step->n_rows, &out, 1, err);
}

static void plan(const weir_block *block, const weir_ops *ops, uint32_t n_rows, weir_arena *arena)
{
    weir_hidden_layout(arena, ops, n_rows, ((const weir_mlp_block *)block)->mlp.hidden);
}

static weir_status run(const weir_block *block, const weir_step *step, weir_error *err)
{
    const weir_mlp *mlp = &((const weir_mlp_block *)block)->mlp;
    weir_arena arena = step->scratch;
    const weir_hidden hidden = weir_hidden_layout(&arena, step->ops, step->n_rows, mlp->hidden);
    return weir_mlp_apply(mlp, step, &hidden, err);
}

const weir_block_ops weir_mlp_ops = {.plan = plan, .run = run};

void weir_add_mlp(weir_blueprint *bp, weir_reading reading, const char *scope, uint32_t hidden,
                  weir_activation activation)
{
    weir_mlp_block *block = weir_add_block(bp, &weir_mlp_ops, sizeof *block, reading, scope);
    if (block) block->mlp = weir_mlp_declare(bp, NULL, hidden, activation);
}
