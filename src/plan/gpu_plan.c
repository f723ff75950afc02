#include "plan/gpu_plan.h"

#include <stdlib.h>

#include "gpu/check.h"
#include "gpu/experts.h"
#include "gpu/trunk.h"
#include "pass/forward.h"
#include "pass/state.h"
#include "plan/plan.h"

/* A device must be this much faster than the CPU on a wide product, to pay for its round trips. */
#define LEAST_GAIN 1.5

/* For an offloaded product, for any record, and for a token's experts if that is not too much. */
static uint64_t transit_bytes(const weir_description *d)
{
    uint64_t bytes =
        WEIR_MAX(2 * (uint64_t)WEIR_STAGING_BYTES, d->blueprint.trace_width * WEIR_MAX_TRACED_ROWS *
                                                       sizeof(float) / d->blueprint.n_layers * 2);
    for (const weir_tensor *t = d->tensors; t < d->tensors + d->n_tensors; t++) {
        if (weir_spec_is_looked_up(t->spec)) continue;
        const uint64_t record = weir_record_payload(t->spec, &t->storage, 0);
        bytes = WEIR_MAX(bytes, record);
        if (t->spec->role == WEIR_ROLE_EXPERTS)
            bytes = WEIR_MAX(bytes, WEIR_MIN(d->blueprint.n_active * record, 128 * WEIR_MIB));
    }
    return bytes + 64 * WEIR_KIB;
}

weir_status weir_description_open_gpu(weir_description *d, const weir_options *o, weir_error *err)
{
    if (!o->gpu_driver)
        return o->gpu
                   ? weir_fail(err, WEIR_E_ARGUMENT, "a GPU is named, but no gpu_driver is given")
                   : WEIR_OK;
    weir_ops ops;
    weir_error cause;
    weir_status st = weir_choose_threads(d->folder->io, o, &(weir_cpu_set){0}, &ops, err);
    if (st) return st;
    st = weir_gpu_open(o->gpu_driver, o->gpu, o->gpu_bytes, transit_bytes(d), &d->gpu, &cause);
    if (st == WEIR_E_NOT_FOUND) return o->gpu ? weir_fail(err, st, "%s", cause.message) : WEIR_OK;
    double speed = INFINITY;
    if (!st)
        st = weir_gpu_check(d->gpu, ops.kernels, d->tensors, d->n_tensors, o->gpu ? NULL : &speed,
                            &cause);
    if (!st) st = weir_gpu_status(d->gpu, &cause);
    if (!st && speed >= LEAST_GAIN * ops.n_threads) {
        d->gpu->log = o->log;
        return WEIR_OK;
    }
    if (st)
        weir_notice(&o->log, "%s, so the model runs on the CPU", cause.message);
    else
        weir_notice(
            &o->log,
            "the GPU (%s) multiplies only as fast as %.1f of the CPU's cores, so it is left idle",
            d->gpu->queue.facts.name, speed);
    weir_gpu_close(d->gpu);
    d->gpu = NULL;
    return WEIR_OK;
}

/* Lower goes first. What the CPU cannot multiply in the device's place would cross the bus in every
 * step. The CPU's own blocks gain least, since each of their products is a round trip. */
enum { N_RANKS = 3 };

static int rank_of(const weir_gpu_plan *plan, const weir_description *d, const weir_ops *ops,
                   size_t t)
{
    const weir_tensor_spec *spec = d->tensors[t].spec;
    const bool is_integer = weir_is_integer_product(ops, d->tensors[t].storage.format);
    if (spec->role == WEIR_ROLE_VECTOR || spec->role == WEIR_ROLE_EXPERTS ||
        weir_spec_is_looked_up(spec))
        return N_RANKS;
    if (plan->is_theirs[t]) return is_integer && !weir_spec_is_grouped(spec);
    return is_integer && !weir_spec_is_grouped(spec) ? 2 : N_RANKS;
}

static uint64_t place_trunk(weir_gpu_plan *plan, const weir_description *d, const weir_ops *ops,
                            uint64_t room)
{
    uint64_t used = 0;
    for (int rank = 0; rank < N_RANKS; rank++) {
        for (size_t t = 0; t < d->n_tensors; t++) {
            if (rank_of(plan, d, ops, t) != rank) continue;
            weir_gpu_arena more = {0, used};
            weir_gpu_take(&more, 1,
                          weir_tensor_payload(d->tensors[t].spec, &d->tensors[t].storage));
            if (more.used > WEIR_MIN(room, used + d->gpu->queue.facts.most_bytes / 2)) continue;
            used = more.used;
            plan->holds[t] = true;
            plan->only_there[t] = plan->is_theirs[t];
        }
    }
    return used;
}

static uint64_t place_experts(weir_gpu_plan *plan, const weir_description *d, uint64_t room)
{
    uint32_t n_experts;
    const uint64_t slot_bytes =
        weir_gpu_slot_bytes(d->tensors, plan->is_theirs, d->n_tensors, &n_experts);
    plan->n_experts = n_experts ? (uint32_t)WEIR_MIN(n_experts, room / slot_bytes) : 0;
    plan->holds_all_experts = plan->n_experts == n_experts;
    return plan->n_experts * slot_bytes;
}

/* Each step of a prompt brings in nearly every expert, which costs far more than a part of the
 * trunk does. So steps get up to `room`, until each expert has rows enough to hide its own arrival.
 */
static uint32_t choose_rows(const weir_blueprint *bp, const weir_ops *ops, uint32_t least_rows,
                            uint32_t n_positions, uint64_t room)
{
    enum { USUAL_ROWS = 4096, ROWS_AN_EXPERT = 288 };
    const uint64_t for_experts = bp->n_active ? ROWS_AN_EXPERT * bp->n_experts / bp->n_active : 0,
                   useful = WEIR_MIN(WEIR_MAX(for_experts, USUAL_ROWS), WEIR_MAX_GPU_ROWS),
                   most = WEIR_MIN(weir_round_up(n_positions, least_rows), useful);
    room = WEIR_MIN(room, ops->gpu->queue.facts.most_bytes);
    uint32_t n_rows = least_rows;
    for (uint32_t step = WEIR_MAX_GPU_ROWS; step >= least_rows; step /= 2)
        if (n_rows + step <= most &&
            weir_gpu_scratch_needs(bp, ops, n_rows + step).device_bytes <= room)
            n_rows += step;
    return n_rows;
}

bool weir_gpu_plan_init(weir_gpu_plan *plan, const weir_description *d, const weir_ops *ops,
                        uint32_t least_rows, weir_plan *figures)
{
    const weir_blueprint *bp = &d->blueprint;
    weir_gpu *gpu = d->gpu;
    *plan = (weir_gpu_plan){.most_rows = UINT32_MAX};
    if (!gpu) return true;
    if (!(plan->is_theirs = calloc(3, d->n_tensors)) ||
        !weir_gpu_choose_blocks(gpu, bp, ops, d->tensors, plan->is_theirs))
        return false;
    plan->holds = plan->is_theirs + d->n_tensors;
    plan->only_there = plan->holds + d->n_tensors;
    memcpy(figures->gpu, gpu->queue.facts.name, sizeof figures->gpu);
    figures->gpu_blocks = gpu->n_blocks_run;
    figures->n_blocks = weir_count_blocks(bp);

    const uint64_t fixed = gpu->transit.bytes + weir_gpu_vector_bytes(d->tensors, d->n_tensors);
    uint64_t room = weir_saturating_sub(gpu->limit_bytes, fixed);
    const uint32_t n_rows = choose_rows(bp, ops, least_rows, figures->context_size, room / 2);
    if (gpu->n_blocks_run) plan->most_rows = n_rows;
    plan->lends_nothing = gpu->n_blocks_run && gpu->imports;
    plan->host_bytes = WEIR_GPU_HOST_BYTES;
    if (gpu->queue.facts.shares_ram) plan->host_bytes += gpu->imports ? fixed : gpu->limit_bytes;
    if (gpu->imports) return true;

    room = weir_saturating_sub(room, weir_gpu_scratch_needs(bp, ops, n_rows).device_bytes);
    figures->gpu_bytes = gpu->limit_bytes;
    room -= figures->gpu_state_bytes =
        WEIR_MIN(weir_twin_footprint(bp, ops, figures->context_size, n_rows), room / 2);
    room -= figures->gpu_trunk_bytes = place_trunk(plan, d, ops, room);
    figures->gpu_expert_bytes = place_experts(plan, d, room);
    return true;
}

void weir_gpu_plan_free(weir_gpu_plan *plan)
{
    free(plan->is_theirs);
    *plan = (weir_gpu_plan){0};
}
