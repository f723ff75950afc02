#include "gpu/blocks/dispatch.h"

#include "gpu/experts.h"

/* With fewer rows than this for each expert, the CPU applies one sooner than the bus carries it. */
enum { WIDE_PAIRS = 16, MAX_ROUTED_ROWS = 4, LEAST_WAVE_ROWS = 256 };

static bool is_narrow(const weir_gpu_step *g, const weir_router *router)
{
    return (uint64_t)g->n_rows * router->n_active < (uint64_t)WIDE_PAIRS * router->n_experts;
}

void weir_gpu_dispatch_layout(weir_gpu_dispatch *d, weir_gpu_step *g, const weir_experts *experts,
                              const weir_router *router)
{
    const uint32_t n_pairs = g->n_rows * router->n_active;
    *d = (weir_gpu_dispatch){g, .n_pairs = n_pairs};
    d->routes = weir_gpu_floats(&g->scratch, 3, n_pairs);
    d->sources = weir_gpu_floats(&g->scratch, 1, n_pairs);
    d->jobs =
        weir_gpu_take(&g->scratch, WEIR_MAX(WEIR_MAX_WAVE_JOBS, MAX_ROUTED_ROWS * WEIR_MAX_ACTIVE),
                      sizeof(weir_gpu_job));
    d->pair_outputs = weir_gpu_floats(&g->scratch, n_pairs, experts->width);
    d->max_wave_rows = WEIR_MIN(n_pairs, WEIR_MAX(2 * g->n_rows, LEAST_WAVE_ROWS));
    d->hidden = weir_gpu_hidden_layout(g, d->max_wave_rows, experts->hidden);

    d->host = weir_dispatch_layout(&g->host_scratch, experts, router, g->ops, g->n_rows);
    d->host.hidden.is_portable = true;
    d->host_inputs = weir_normed_layout(&g->host_scratch, g->ops, g->n_rows, experts->width);
    d->host_sources = weir_arena_take(&g->host_scratch, n_pairs, sizeof *d->host_sources);
    d->held = weir_arena_take(&g->host_scratch, router->n_experts, sizeof *d->held);
    d->applied = weir_arena_take(&g->host_scratch, router->n_experts, sizeof *d->applied);
    if (!g->step) return;
    d->tensor = &g->step->tensors[experts->tensor];
    d->transit.start = g->gpu->transit.address;
    d->is_narrow = is_narrow(g, router) && !g->gpu->imports &&
                   weir_is_integer_product(g->ops, d->tensor->storage.format);
}

static void apply_jobs(const weir_gpu_dispatch *d, uint32_t n_jobs, uint32_t most_pairs)
{
    const weir_gpu_step *g = d->g;
    const weir_experts *e = d->host.experts;
    const weir_format format = d->tensor->storage.format;
    weir_product_args in = {.outs = d->hidden.values,
                            .jobs = d->jobs,
                            .sources = d->sources,
                            .rows = e->hidden,
                            .n_inputs = most_pairs,
                            .out_stride = 2 * e->hidden,
                            .mode = WEIR_GATES_AND_UPS},
                      out = {.outs = d->pair_outputs,
                             .jobs = d->jobs,
                             .rows = e->width,
                             .n_inputs = most_pairs,
                             .out_stride = e->width,
                             .mode = WEIR_DOWNS};
    weir_activate_args activation = weir_gpu_hidden_args(&d->hidden);
    activation.jobs = d->jobs;
    activation.paired_biases = weir_gpu_vector(g, e->paired_biases);
    if (weir_is_integer_product(g->ops, format)) activation.values = 0;
    weir_gpu_aim(&in, g->ops, format, d->inputs, 0);
    weir_gpu_aim(&out, g->ops, format, &d->hidden.activated, 0);
    weir_gpu_multiply(g->gpu, g->ops, format, in, 2 * n_jobs);
    weir_gpu_activate(g->gpu, e->activation, activation, most_pairs, n_jobs);
    weir_gpu_multiply(g->gpu, g->ops, format, out, n_jobs);
}

uint64_t weir_gpu_dispatch_directory(const weir_gpu_dispatch *d)
{
    return d->g->n_rows <= MAX_ROUTED_ROWS ? weir_gpu_expert_directory(d->g->gpu, d->tensor) : 0;
}

void weir_gpu_apply_routed(const weir_gpu_dispatch *d) { apply_jobs(d, d->n_pairs, 1); }

static void launch_wave(weir_gpu_dispatch *d)
{
    if (!d->n_jobs) return;
    weir_queue_send(d->g->queue, d->jobs, d->wave, d->n_jobs * sizeof *d->wave);
    apply_jobs(d, d->n_jobs, d->most_pairs);
    d->n_jobs = d->n_wave_rows = d->most_pairs = 0;
    d->transit.used = 0;
}

/* Launches the wave unless it has room for this expert too. */
static void make_room(weir_gpu_dispatch *d, const weir_demand *demand)
{
    weir_gpu_arena transit = d->transit;
    weir_gpu_expert_layout(&transit, d->tensor);
    const uint64_t work =
        d->n_wave_rows * weir_spec_weights(d->tensor->spec) / d->tensor->spec->n_groups;
    if (d->n_jobs == WEIR_MAX_WAVE_JOBS || d->n_wave_rows + demand->n_pairs > d->max_wave_rows ||
        transit.used > d->g->gpu->transit.bytes || work >= 2 * WEIR_FRAME_WORK)
        launch_wave(d);
}

static void join_wave(weir_gpu_dispatch *d, const weir_demand *demand, weir_gpu_job job)
{
    job.expert = demand->expert;
    job.n_pairs = demand->n_pairs;
    job.first_pair = demand->first_pair;
    job.first_hidden = d->n_wave_rows;
    d->wave[d->n_jobs++] = job;
    d->n_wave_rows += demand->n_pairs;
    d->most_pairs = WEIR_MAX(d->most_pairs, demand->n_pairs);
}

static bool claim(void *user, const weir_demand *demand)
{
    weir_gpu_dispatch *d = user;
    if (!weir_gpu_expert_held(d->g->gpu, d->tensor, demand->expert, &(weir_gpu_job){0}))
        return false;
    weir_cache_count(d->g->step->experts, d->tensor->first_record + demand->expert,
                     demand->n_pairs);
    d->held[d->n_held++] = *demand;
    return true;
}

static bool take(void *user, const weir_demand *demand, const weir_expert *expert)
{
    weir_gpu_dispatch *d = user;
    weir_gpu *gpu = d->g->gpu;
    weir_gpu_job job = {0};
    make_room(d, demand);
    if (weir_gpu_expert_admit(gpu, d->tensor, demand->expert, expert, &job)) {
        weir_cache_give_up(d->g->step->experts, d->tensor->first_record + demand->expert);
    } else if (d->is_narrow) {
        d->applied[d->n_applied++] = *demand;
        return false;
    } else if (weir_gpu_find_expert(gpu, expert, &job)) {
        d->reads_slots = true;
    } else {
        job = weir_gpu_expert_layout(&d->transit, d->tensor);
        weir_gpu_send_expert(gpu, &job, expert);
    }
    join_wave(d, demand, job);
    return true;
}

static void before_unpinning(void *user)
{
    weir_gpu_dispatch *d = user;
    if (!d->reads_slots) return;
    launch_wave(d);
    weir_queue_finish(d->g->queue);
    d->reads_slots = false;
}

void weir_gpu_dispatch_fetch(weir_gpu_dispatch *d)
{
    if (d->is_narrow)
        weir_queue_fetch(d->g->queue, d->host_inputs.values, d->inputs->values,
                         (uint64_t)d->g->n_rows * d->host.experts->width * sizeof(float));
}

void weir_gpu_dispatch_begin(weir_gpu_dispatch *d, const weir_routes *routes)
{
    const weir_gpu_step *g = d->g;
    const uint64_t bytes = d->n_pairs * sizeof(uint32_t);
    weir_gpu_experts_turn(g->gpu);
    d->accelerator = (weir_accelerator){claim, take, before_unpinning, d};
    d->host.accelerator = &d->accelerator;
    weir_dispatch_begin(&d->host, g->step, routes);
    for (uint32_t i = 0; i < d->n_pairs; i++)
        d->host_sources[d->host.pair_of[i]] = i / d->host.router->n_active;
    weir_queue_send(g->queue, d->routes + 2 * bytes, d->host.pair_of, bytes);
    weir_queue_beside(g->queue);
    weir_queue_send(g->queue, d->sources, d->host_sources, bytes);

    for (const weir_demand *demand = d->held; demand < d->held + d->n_held; demand++) {
        weir_gpu_job job = {0};
        make_room(d, demand);
        weir_gpu_expert_held(g->gpu, d->tensor, demand->expert, &job);
        join_wave(d, demand, job);
    }
    if (weir_dispatch_done(&d->host)) return;
    if (d->n_held) { /* the device gets on with those while the others come */
        launch_wave(d);
        weir_queue_flush(g->queue);
    }
    if (!d->is_narrow) return;
    weir_inputs_set_all(g->ops, &d->host_inputs.inputs, d->host_inputs.values, g->n_rows, NULL, 0);
    weir_dispatch_bind(&d->host, d->host_inputs.inputs.rows);
}

void weir_gpu_dispatch_finish(weir_gpu_dispatch *d)
{
    const size_t width = d->host.experts->width;
    launch_wave(d);
    for (const weir_demand *demand = d->applied; demand < d->applied + d->n_applied; demand++) {
        weir_queue_beside(d->g->queue);
        weir_queue_send(d->g->queue, weir_gpu_row(d->pair_outputs, demand->first_pair, width),
                        d->host.pair_outputs + demand->first_pair * width,
                        demand->n_pairs * width * sizeof(float));
    }
}
