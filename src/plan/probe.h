/* Times this machine, and forecasts a plan's speed on it. Each rate is the best of several short
 * trials, since a limit is what the machine can do undisturbed. */
#ifndef WEIR_PLAN_PROBE_H
#define WEIR_PLAN_PROBE_H

#include "plan/plan.h"

/* Far more than any CPU's cache. */
#define WEIR_PROBE_BYTES (UINT64_C(768) << 20)

/* Gives mapped memory real pages, with bytes that are ordinary weights in every format. */
void weir_probe_fill(const weir_arena *memory);

/* Multiply-adds a second on all threads, from one of the kernels that work in registers. */
double weir_probe_registers(const weir_ops *ops, uint64_t (*kernel)(uint32_t n_rounds));

/* A drive's rate varies far more than the others: its best is a limit, and its mean what to expect.
 */
typedef struct {
    double best, mean;
    double in_bursts; /* when all reads must end before the next start, as those of a layer do */
} weir_rate;

/* Does the nth piece of some work and returns its amount. No two run for one `task` at once. */
typedef uint64_t weir_work(void *user, uint64_t nth, uint32_t task);
/* The amount a second, with a task for each thread. */
weir_rate weir_probe_work(const weir_ops *ops, weir_work *work, void *user);

/* Bytes a second. The disk is read in records of up to `slot_bytes`, several in flight. */
double weir_probe_memory(const weir_ops *ops, const weir_arena *memory);
weir_status weir_probe_store(const weir_description *description, const weir_arena *memory,
                             uint64_t slot_bytes, weir_rate *rate, weir_error *err);
weir_status weir_probe_folder(const weir_io *io, const char *folder, const weir_arena *memory,
                              uint64_t slot_bytes, weir_rate *rate, weir_error *err);

/* `forecast->prefill_tokens` is set. `folder` may be NULL. */
weir_status weir_forecast_speed(const weir_description *description, const weir_layout *layout,
                                const char *folder, weir_log log, weir_forecast *forecast,
                                weir_error *err);

#endif
