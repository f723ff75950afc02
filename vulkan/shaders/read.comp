/* The residual stream between two blocks; see blocks/residual.c and attention_residual.c. */
#version 450
#extension GL_GOOGLE_include_directive : require
#include "row.glsl"

ARGUMENTS(weir_read_args);

/* Leaves the stream in the row. */
void settle(uint64_t stream)
{
    vec4 before[TURNS];
    EACH(t) before[t] = load(stream, t);
    EACH(t) row[t] = load(float_row(a.outs, gl_WorkGroupID.x, COLS), t);
    if (a.out_gains != 0) normalise(weir_gpu_norm(a.out_gains, a.norm.epsilon, a.norm.offset));
    const float scale = a.sum_scale != 0 ? Floats(vector_at(a.sum_scale)).at[0] : 1;
    if (a.saves_at != 0)
        EACH(t) store(stream + 4 * a.saves_at, t, before[t]);
    EACH(t) {
        precise const vec4 sum =
            ((a.saves_at != 0 ? vec4(0) : before[t]) + a.out_scale * row[t]) * scale;
        row[t] = sum;
        store(stream, t, sum);
    }
}

/* A softmax that is taken as it goes. A thread reads back only what it saved itself. */
void blend(uint64_t stream)
{
    vec4 query[TURNS], next[TURNS];
    EACH(t) {
        query[t] = load(vector_at(a.blend_query), t) * load(vector_at(a.blend_gains), t);
        next[t] = row[t];
        row[t] = vec4(0);
    }
    float top = LOWEST, total = 0;
    [[dont_unroll]] for (uint n = 0; n <= a.n_saved; n++) {
        vec4 x[TURNS];
        EACH(t) x[t] = next[t];
        if (n < a.n_saved)
            EACH(t) next[t] = load(float_row(stream, n + 1, COLS), t);
        vec2 sums = vec2(0);
        EACH(t) sums += vec2(dot(query[t], x[t]), dot(x[t], x[t]));
        sums = group_sums(sums);
        const float score = sums.x * rms_scale(sums.y, COLS, a.norm.epsilon),
                    higher = max(top, score);
        const float shrink = exp(top - higher),
                    weight = is_finite(sums.y) ? exp(score - higher) : NAN;
        EACH(t) row[t] = row[t] * shrink + weight * x[t];
        total = total * shrink + weight;
        top = higher;
    }
    EACH(t) {
        row[t] /= total;
        store(float_row(a.mixed, gl_WorkGroupID.x, COLS), t, row[t]);
    }
}

void main()
{
    const uint nth = gl_WorkGroupID.x;
    const uint64_t stream = float_row(a.rows, nth, a.row_stride);
    vectors = a.forms.vectors;
    if (a.outs != 0)
        settle(stream);
    else
        EACH(t) row[t] = load(stream, t);
    if (a.blend_query != 0) blend(stream);
    uint top = magnitude(normalise(a.norm));
    EACH(t) {
        store(float_row(a.values, nth, COLS), t, row[t]);
        top = max(top, largest(row[t]));
    }
    if (!is_finite(uintBitsToFloat(top))) atomicMin(Words(a.fault).at[0], a.block);
    write_forms(a.forms, nth);
}
