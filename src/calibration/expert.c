#include "calibration/expert.h"

#include <stdlib.h>

#include "base/numbers.h"

enum { FEWEST_INPUTS = 512, MOST_INPUTS = 4096 };

uint32_t weir_expert_inputs(uint32_t n_routed, uint32_t n_rows)
{
    return WEIR_MIN(WEIR_MIN(WEIR_MAX(n_routed, FEWEST_INPUTS), MOST_INPUTS), n_rows);
}

weir_expert_fit weir_expert_fit_layout(weir_arena *arena, const weir_ops *ops,
                                       const weir_tensor_spec *spec, uint32_t n_rows)
{
    const uint32_t widest = WEIR_MAX(spec->rows, spec->cols);
    weir_expert_fit fit = {.ops = *ops};
    fit.ops.scratch = weir_arena_take(arena, 1, ops->scratch_stride);
    fit.ranked = weir_arena_take(arena, n_rows, sizeof *fit.ranked);
    fit.inputs = weir_arena_take(arena, n_rows, sizeof *fit.inputs);
    fit.hidden = weir_hidden_layout(arena, ops, WEIR_COVARIANCE_BATCH, spec->rows);
    fit.hidden.apart_biases = weir_arena_take(arena, WEIR_COVARIANCE_BATCH, 2 * sizeof(float *));
    fit.covariance = weir_covariance_layout(arena, widest);
    fit.feedback = weir_feedback_layout(arena, widest);
    return fit;
}

static int compare_ranks(const void *left, const void *right)
{
    const weir_ranked_row *a = left, *b = right;
    if (a->priority != b->priority) return a->priority < b->priority ? 1 : -1;
    return (a->row > b->row) - (a->row < b->row);
}

/* Ranks the rows by the expert's score beside the chosen experts', after those that chose it. */
static void choose_inputs(weir_expert_fit *fit)
{
    const weir_routed_rows *rows = fit->layer->rows;
    uint32_t n_routed = 0;
    for (uint32_t row = 0; row < rows->n_rows; row++) {
        const float *scores = rows->scores + row * rows->score_stride;
        const uint32_t *choices = rows->choices + (size_t)row * rows->n_active;
        float total = scores[fit->number];
        bool is_chosen = false;
        for (uint32_t i = 0; i < rows->n_active; i++) {
            is_chosen |= choices[i] == fit->number;
            if (choices[i] != fit->number) total += scores[choices[i]];
        }
        const float share = scores[fit->number] / total;
        fit->ranked[row] = (weir_ranked_row){(float)is_chosen + (share > 0 ? share : 0), row};
        n_routed += is_chosen;
    }
    if (n_routed < WEIR_LEAST_EXPERT_ROWS) return;
    qsort(fit->ranked, rows->n_rows, sizeof *fit->ranked, compare_ranks);
    fit->n_inputs = weir_expert_inputs(n_routed, rows->n_rows);
    for (uint32_t i = 0; i < fit->n_inputs; i++) fit->inputs[i] = rows->inputs[fit->ranked[i].row];
    /* The trials come from all over the routed rows. */
    fit->n_trials = WEIR_MIN(n_routed / 4, WEIR_MAX_TRIALS);
    for (size_t i = 0; i < fit->n_trials; i++) {
        weir_input *trial = fit->inputs + (2 * i + 1) * WEIR_MIN(n_routed, fit->n_inputs) /
                                              (2 * (size_t)fit->n_trials);
        const weir_input displaced = fit->inputs[i];
        fit->inputs[i] = *trial;
        *trial = displaced;
    }
}

/* The layer's covariance counts for twice as many inputs as it is wide. It has the trials too. */
static void measure_inputs(weir_expert_fit *fit)
{
    const weir_covariance *all = fit->layer->covariance;
    weir_covariance_assume(&fit->covariance, &fit->ops, all, fit->inputs, fit->n_trials,
                           2 * (float)all->cols);
    weir_covariance_hold_out(&fit->covariance, &fit->ops, fit->inputs, fit->n_trials);
    weir_covariance_add(&fit->covariance, &fit->ops, fit->inputs + fit->n_trials,
                        fit->n_inputs - fit->n_trials);
    weir_covariance_shrink(&fit->covariance, &fit->ops, WEIR_EXPERT_SHRINKAGE);
}

/* What the down matrix will be given, by the gate and up matrices as they have been quantised. */
static void measure_hidden(weir_expert_fit *fit)
{
    const weir_experts *experts = fit->layer->rows->experts;
    const weir_tensor *tensors = fit->layer->tensors;
    const size_t width = experts->hidden;
    weir_hidden hidden = fit->hidden;
    const float **biases = hidden.apart_biases;
    hidden.paired_biases = experts->paired_biases ? biases : NULL;
    hidden.apart_biases = experts->apart_biases[WEIR_GATE] ? biases : NULL;
    for (size_t i = 0; i < WEIR_COVARIANCE_BATCH; i++) {
        hidden.gains[i] = fit->made.gains;
        if (hidden.paired_biases)
            biases[i] = (const float *)(const void *)tensors[experts->paired_biases].resident +
                        2 * width * fit->number;
        for (size_t m = 0; hidden.apart_biases && m < 2; m++)
            biases[2 * i + m] =
                (const float *)(const void *)tensors[experts->apart_biases[m]].resident +
                width * fit->number;
    }
    weir_covariance_clear(&fit->covariance, experts->hidden);
    for (uint32_t first = 0; first < fit->n_inputs; first += WEIR_COVARIANCE_BATCH) {
        const uint32_t n = WEIR_MIN(WEIR_COVARIANCE_BATCH, fit->n_inputs - first);
        for (size_t m = WEIR_GATE; m <= WEIR_UP; m++)
            weir_matmul_here(&fit->ops, 0,
                             &(weir_matmul){fit->made.matrices[m], fit->inputs + first, n,
                                            hidden.values + m * width, 2 * width});
        weir_hidden_activate(&fit->ops, &hidden, n, experts->activation);
        const uint32_t n_trials = first ? 0 : fit->n_trials;
        if (n_trials)
            weir_covariance_hold_out(&fit->covariance, &fit->ops, hidden.inputs.rows, n_trials);
        weir_covariance_add(&fit->covariance, &fit->ops, hidden.inputs.rows + n_trials,
                            n - n_trials);
    }
    weir_covariance_shrink(&fit->covariance, &fit->ops, WEIR_HIDDEN_SHRINKAGE);
}

static bool encode(void *user, uint32_t matrix, const weir_matrix *rows, const float *inverse_gains,
                   const weir_matrix *target)
{
    weir_expert_fit *fit = user;
    if (!fit->n_inputs) return false;
    if (matrix != WEIR_UP) {
        (matrix == WEIR_GATE ? measure_inputs : measure_hidden)(fit);
        fit->is_factored = weir_covariance_factor(&fit->covariance, &fit->ops);
    }
    return fit->is_factored && weir_feedback_encode(&fit->feedback, &fit->ops, &fit->covariance,
                                                    rows, inverse_gains, target);
}

weir_tiler weir_expert_tiler(weir_expert_fit *fit, const weir_routed_layer *layer, uint32_t number,
                             const uint8_t *record)
{
    const weir_tensor *tensor = &layer->tensors[layer->rows->experts->tensor];
    fit->layer = layer;
    fit->number = number;
    fit->made = weir_record_expert(tensor->spec, &tensor->storage, record);
    choose_inputs(fit);
    return (weir_tiler){encode, fit};
}
