/* Chooses a row's experts, as blocks/router.c does. Each expert counts those that beat it. */
#version 450
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

layout(constant_id = 0) const uint THREADS = 64;
layout(local_size_x_id = 0) in;

#include "group.glsl"

ARGUMENTS(weir_route_args);

const uint SIGMOID = 0, SOFTMAX = 1;

shared float scores[WEIR_MAX_GPU_EXPERTS];
shared uint merits[WEIR_MAX_GPU_EXPERTS + 16], group_merits[64], chosen[64];

#define EACH(e) for (uint e = THREAD; e < a.n_experts; e += THREADS)

float vector_at(uint vector, uint i)
{
    return vector != 0 ? ReadFloats(a.vectors).at[vector + i] : 0;
}

/* Integers in the floats' order. That is total, so even NaNs leave every place filled. */
uint ordered(float x) { return floatBitsToUint(x) ^ (floatBitsToInt(x) < 0 ? ~0u : 0x80000000u); }
float unordered(uint bits) { return uintBitsToFloat(bits ^ (int(bits) < 0 ? 0x80000000u : ~0u)); }

/* Returns whether all the scores are finite. */
bool score(uint row)
{
    uint top = 0;
    EACH(e) {
        scores[e] =
            (ReadFloats(float_row(a.logits, row, a.n_experts)).at[e] + vector_at(a.logit_bias, e)) *
            a.logit_scale;
        top = max(top, is_finite(scores[e]) ? ordered(scores[e]) : ~0u);
    }
    top = group_max(top);
    float sum = 0;
    EACH(e) {
        const float x = scores[e];
        scores[e] = a.scoring == SIGMOID   ? sigmoid(x)
                    : a.scoring == SOFTMAX ? exp(x - unordered(top))
                                           : sqrt(softplus(x));
        sum += scores[e];
    }
    sum = a.scoring == SOFTMAX ? group_sum(sum) : 1;
    EACH(e) {
        scores[e] /= sum;
        merits[e] = ordered(scores[e] + vector_at(a.bias, e));
    }
    if (THREAD < 16) merits[a.n_experts + THREAD] = 0; /* these beat none */
    barrier();
    return top != ~0u;
}

/* A group scores the sum of its two best experts. */
void rule_out_groups()
{
    const uint size = a.n_experts / a.n_groups;
    if (THREAD < a.n_groups) {
        uvec2 best = uvec2(0);
        for (uint e = THREAD * size; e < (THREAD + 1) * size; e++)
            best = uvec2(max(best.x, merits[e]), max(best.y, min(best.x, merits[e])));
        group_merits[THREAD] = ordered(unordered(best.x) + unordered(best.y));
    }
    barrier();
    EACH(e) {
        const uint own = e / size;
        uint rank = 0;
        for (uint g = 0; g < a.n_groups; g++)
            rank += uint(group_merits[g] > group_merits[own] ||
                         group_merits[g] == group_merits[own] && g < own);
        if (rank >= a.n_kept_groups) merits[e] = 0;
    }
    barrier();
}

void main()
{
    const uint row = gl_WorkGroupID.x;
    const bool is_sound = score(row);
    if (a.n_groups > a.n_kept_groups) rule_out_groups();
    EACH(e) {
        const uint own = merits[e];
        uint rank = 0;
        for (uint first = 0; first < a.n_experts; first += 16)
            [[unroll]] for (uint i = 0; i < 16; i++)
                rank += uint(first + i < e ? merits[first + i] >= own : merits[first + i] > own);
        if (rank < a.n_active) chosen[rank] = e;
    }
    barrier();
    if (THREAD >= a.n_active) return;

    float sum = 0;
    for (uint k = 0; k < a.n_active; k++) sum += scores[chosen[k]];
    const uint expert = chosen[THREAD], pair = row * a.n_active + THREAD;
    const float weight = scores[expert] / (a.renormalises != 0 ? sum + 1e-20 : 1) * a.scale *
                         (a.expert_scales != 0 ? vector_at(a.expert_scales, expert) : 1);
    Words(a.routes).at[pair] = expert;
    Floats(a.routes).at[a.n_pairs + pair] = is_sound ? weight : NAN;
    if (a.directory == 0) return;
    Words(a.routes).at[2 * a.n_pairs + pair] = pair;
    Words(a.sources).at[pair] = row;
    weir_gpu_job job = Jobs(a.directory).at[expert];
    job.n_pairs = 1;
    job.first_pair = job.first_hidden = pair;
    Jobs(a.jobs).at[pair] = job;
}
