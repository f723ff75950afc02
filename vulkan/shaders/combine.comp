/* Sums a row's experts in router order, and finishes its shared ones; see blocks/moe.c. Shared
 * experts have a gate or a norm only where the routed ones are as wide as they. */
#version 450
#extension GL_GOOGLE_include_directive : require
#include "row.glsl"

ARGUMENTS(weir_combine_args);

shared uint experts[64], pairs[64];
shared float weights[64];

/* Four at a time, so that their loads go out together. */
void add_rows(uint64_t rows, bool by_expert)
{
    [[dont_unroll]] for (uint first = 0; first < a.n_active; first += 4) {
        vec4 x[4][TURNS];
        [[unroll]] for (uint k = 0; k < 4; k++)
            EACH(t)
                x[k][t] = load(
                    float_row(rows, by_expert ? experts[first + k] : pairs[first + k], COLS), t);
        [[unroll]] for (uint k = 0; k < 4; k++)
            EACH(t) row[t] += weights[first + k] * x[k][t];
    }
}

void main()
{
    const uint nth = gl_WorkGroupID.x;
    vectors = a.forms.vectors;
    if (THREAD < 64) {
        const uint at = nth * a.n_active + min(THREAD, a.n_active - 1);
        experts[THREAD] = ReadWords(a.routes).at[at];
        weights[THREAD] = THREAD < a.n_active ? ReadFloats(a.routes).at[a.n_pairs + at] : 0;
        pairs[THREAD] = ReadWords(a.routes).at[2 * a.n_pairs + at];
    }
    const uint64_t outs = float_row(a.outs, nth, COLS);
    vec4 from_shared[TURNS];
    EACH(t) row[t] = vec4(0);
    if (a.sums == 0 && a.has_shared != 0)
        EACH(t) row[t] = load(outs, t);
    if (a.shared_norm.epsilon >= 0) normalise(a.shared_norm);
    float logit = 0;
    if (a.shared_gate != 0) {
        EACH(t)
            logit +=
                dot(load(float_row(a.inputs, nth, COLS), t), load(vector_at(a.shared_gate), t));
        logit = group_sum(logit);
    }
    EACH(t) {
        from_shared[t] = row[t] * (a.shared_gate != 0 ? sigmoid(logit) : 1);
        row[t] = vec4(0);
    }

    barrier();
    [[dont_unroll]] for (uint pass = 0; pass < (a.biases != 0 ? 2 : 1); pass++)
        add_rows(pass == 0 ? a.pair_outputs : vector_at(a.biases), pass == 1);
    if (a.sum_norm.epsilon >= 0) normalise(a.sum_norm);
    EACH(t) store(a.sums != 0 ? float_row(a.sums, nth, COLS) : outs, t, from_shared[t] + row[t]);
    if (a.sums != 0) write_forms(a.forms, nth);
}
