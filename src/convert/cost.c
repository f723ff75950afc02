#include "convert/cost.h"

#include "base/numbers.h"
#include "calibration/expert.h"
#include "convert/calibration_job.h"
#include "convert/calibrator.h"
#include "os/memory.h"
#include "os/thread.h"
#include "plan/probe.h"

#define USUAL_BUDGET (8 * WEIR_GIB)
#define PLAIN_JOBS_BYTES (5 * WEIR_GIB / 4)
#define PROGRAM_BYTES (64 * WEIR_MIB) /* with the small files and the tables of tensors */

static weir_conversion_cost cost_with(weir_written *written, uint64_t plain_bytes, uint32_t n_jobs)
{
    const weir_calibration_memory memory = written->order->calibration
                                               ? weir_plan_calibration(written, n_jobs)
                                               : (weir_calibration_memory){0};
    const uint64_t each = WEIR_MAX(plain_bytes, memory.thread_bytes);
    return (weir_conversion_cost){n_jobs, each,
                                  PROGRAM_BYTES + written->order->source_bytes +
                                      memory.shared_bytes + n_jobs * (each + WEIR_THREAD_BYTES)};
}

weir_status weir_cost_conversion(weir_written *written, uint64_t plain_bytes,
                                 const weir_convert_options *o, weir_conversion_cost *cost,
                                 weir_error *err)
{
    const weir_io *io = written->order->io;
    const bool calibrates = written->order->calibration;
    const weir_cpu_set cpus = weir_cpus_allowed();
    const uint64_t usable = weir_memory_probe(io).limit_bytes / 4 * 3;
    /* Jobs that were asked for give way only to a budget that was, or to the RAM. */
    const uint64_t budget =
        o->budget_bytes ? o->budget_bytes : WEIR_MIN(usable, o->n_jobs ? usable : USUAL_BUDGET);
    uint32_t n_jobs =
        o->n_jobs ? o->n_jobs : WEIR_MIN(weir_count_cores(io, &cpus), WEIR_MAX_THREADS);
    if (!o->n_jobs && !calibrates)
        n_jobs = (uint32_t)WEIR_MIN(n_jobs, WEIR_MAX(PLAIN_JOBS_BYTES / plain_bytes, 1));
    for (*cost = cost_with(written, plain_bytes, n_jobs);
         n_jobs > 1 && cost->memory_bytes > budget;)
        *cost = cost_with(written, plain_bytes, --n_jobs);
    /* A plain conversion touches far less than it might, so only a stated budget refuses one. */
    const uint64_t unstated = calibrates ? usable : UINT64_MAX,
                   most = o->budget_bytes ? o->budget_bytes : unstated;
    if (cost->memory_bytes <= most) return WEIR_OK;
    return weir_fail(err, WEIR_E_BUDGET, "%s needs %s, and %s %s; raise --budget%s",
                     calibrates ? "calibration" : "converting", weir_size(cost->memory_bytes).text,
                     o->budget_bytes ? "the budget is" : "the usable memory is",
                     weir_size(most).text,
                     o->calibration && calibrates ? ", or use --calibration off" : "");
}

/* ---- Time ---- */

/* In float32 multiply-adds at the CPU's peak rate; fitted to conversions at several widths. */
#define PLAIN_WEIGHT 170.0    /* reading, rotating, searching and writing one weight */
#define FEEDBACK_WEIGHT 250.0 /* more, for the near feedback and the search that looks ahead */
#define FAR_PRODUCT 0.28
#define INT8_PRODUCT 0.5 /* with the rest of a forward pass */
#define SQUARE_PRODUCT 1.05

/* Measuring and factoring a covariance. */
static double covariance_work(double cols, double n_inputs)
{
    return SQUARE_PRODUCT * cols * cols * (n_inputs / 2 + cols / 6 + WEIR_SIDE);
}

static double feedback_work(double rows, double cols)
{
    const double once = FEEDBACK_WEIGHT + FAR_PRODUCT * cols / 2;
    return rows * cols *
           (once + (once + PLAIN_WEIGHT) * (weir_feedback_attempts((uint32_t)cols) - 1));
}

static double calibration_work(const weir_calibration_job *job, const weir_tensor *t,
                               const weir_tensor *before)
{
    const weir_tensor_spec *spec = t->spec;
    const weir_blueprint *bp = job->blueprint;
    if (spec->layer >= bp->n_layers || spec->role == WEIR_ROLE_TABLE) return 0;
    const bool is_expert = spec->role == WEIR_ROLE_EXPERTS;
    const double n_tokens = job->record.n_tokens, rows = spec->rows, cols = spec->cols,
                 n_routed = is_expert ? n_tokens * bp->n_active / spec->n_groups : n_tokens,
                 running =
                     (double)weir_spec_weights(spec) * n_routed *
                     (weir_format_is_tiled(t->storage.format) ? INT8_PRODUCT : SQUARE_PRODUCT);
    if (!weir_is_calibrated(bp, spec, t->storage.format)) return running;
    if (!is_expert) {
        const bool shares_inputs =
            before->spec->cols == spec->cols && before->storage.format == t->storage.format;
        return running + feedback_work(rows, cols) +
               (shares_inputs ? 0 : covariance_work(cols, n_tokens));
    }
    const double n = weir_expert_inputs((uint32_t)n_routed, job->record.n_tokens);
    return running + covariance_work(cols, n_tokens) +
           spec->n_groups * (covariance_work(cols, n) + covariance_work(rows, n) +
                             feedback_work(2 * rows, cols) + feedback_work(cols, rows) +
                             INT8_PRODUCT * 2 * rows * cols * n);
}

weir_status weir_predict_conversion(const weir_written *written, uint32_t n_jobs, double *seconds,
                                    weir_error *err)
{
    const weir_calibration_job *job = written->order->calibration;
    double work = 0;
    for (size_t id = 0; id < written->order->n_specs; id++) {
        const weir_tensor *t = &written->tensors[id];
        work += PLAIN_WEIGHT * (double)weir_spec_weights(t->spec) +
                (job && id ? calibration_work(job, t, t - 1) : 0);
    }
    weir_ops ops = {.kernels = weir_kernels_at(0), .n_threads = n_jobs};
    const weir_status st = weir_pool_new(n_jobs, NULL, &ops.pool, err);
    if (!st) *seconds = work / weir_probe_registers(&ops, ops.kernels->fuse_in_registers);
    weir_pool_free(ops.pool);
    return st;
}
