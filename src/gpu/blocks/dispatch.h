/* Applies a layer's routed experts to rows that are on the device.
 *
 * The device applies those that it holds. The others land in RAM as they do without it. From there
 * a wide step sends them through the device, and a narrow one leaves them to the CPU, since RAM
 * outruns the bus. Both sides give an expert's output the same bits. */
#ifndef WEIR_GPU_BLOCKS_DISPATCH_H
#define WEIR_GPU_BLOCKS_DISPATCH_H

#include "blocks/experts.h"
#include "gpu/blocks/kinds.h"

enum { WEIR_MAX_WAVE_JOBS = 128 };

typedef struct {
    weir_gpu_step *g;
    const weir_tensor *tensor;
    const weir_gpu_inputs *inputs; /* [row]; the caller sets these */
    uint32_t n_pairs;
    uint64_t routes, sources, jobs; /* see weir_route_args */
    uint64_t pair_outputs;
    weir_gpu_hidden hidden;
    uint32_t max_wave_rows;

    weir_dispatch host;
    weir_accelerator accelerator;
    weir_normed host_inputs;
    uint32_t *host_sources;
    weir_demand *held, *applied; /* by the device; by the CPU */
    uint32_t n_held, n_applied;
    bool is_narrow;

    /* The wave that is being gathered: */
    weir_gpu_job wave[WEIR_MAX_WAVE_JOBS];
    uint32_t n_jobs, n_wave_rows, most_pairs;
    weir_gpu_arena transit;
    bool reads_slots; /* of the cache */
} weir_gpu_dispatch;

void weir_gpu_dispatch_layout(weir_gpu_dispatch *d, weir_gpu_step *g, const weir_experts *experts,
                              const weir_router *router);

/* If the device holds every expert, a few rows need no round trip: the router writes a job for each
 * pair from this directory, and weir_gpu_apply_routed does the rest. Otherwise it is 0. */
uint64_t weir_gpu_dispatch_directory(const weir_gpu_dispatch *d);
void weir_gpu_apply_routed(const weir_gpu_dispatch *d);

/* Asks for what the CPU will need, along with the routes. */
void weir_gpu_dispatch_fetch(weir_gpu_dispatch *d);
/* Once those have come. `host` is then advanced until it is done, and ended. */
void weir_gpu_dispatch_begin(weir_gpu_dispatch *d, const weir_routes *routes);
/* Leaves every pair's output on the device. */
void weir_gpu_dispatch_finish(weir_gpu_dispatch *d);

#endif
