/* How much of a decode step many cores could share: parallelism MODEL DEPTH
 *
 * This file stands in for os/pool.c. The model plans for 16 threads, but each loop runs here on
 * one, and is timed. A loop of one task counts as serial, like all that lies between loops. The
 * steps are run twice, so that the experts are cached. */
#include "os/pool.h"
#include "parts.h"

enum { N_THREADS = 16, ENOUGH_TASKS = 32, N_STEPS = 8 };

static struct {
    double wide, narrow;   /* seconds in loops of ENOUGH_TASKS or more, and of fewer */
    double on_all_threads; /* what those loops would take, if their tasks were equal */
    uint64_t n_narrow;
} timed;

weir_status weir_pool_new(uint32_t n_threads, const weir_cpu_set *cpus, weir_pool **out,
                          weir_error *err)
{
    (void)n_threads, (void)cpus, (void)err;
    *out = NULL;
    return WEIR_OK;
}

void weir_pool_free(weir_pool *pool) { (void)pool; }
void weir_pool_rest(weir_pool *pool) { (void)pool; }

void weir_pool_run(weir_pool *pool, weir_task *run, void *job, uint32_t n_tasks)
{
    (void)pool;
    const double start = n_tasks > 1 ? weir_seconds() : 0;
    for (uint32_t task = 0; task < n_tasks; task++) run(job, task, 0);
    if (n_tasks <= 1) return;
    const double seconds = weir_seconds() - start;
    *(n_tasks < ENOUGH_TASKS ? &timed.narrow : &timed.wide) += seconds;
    timed.n_narrow += n_tasks < ENOUGH_TASKS;
    timed.on_all_threads += seconds / WEIR_MIN(n_tasks, N_THREADS);
}

int main(int argc, char **argv)
{
    if (argc != 3) die("usage: parallelism MODEL DEPTH");
    const uint32_t depth = (uint32_t)strtoul(argv[2], NULL, 10);
    const weir_options options = {.size = sizeof options, .n_threads = N_THREADS};
    weir_model *model;
    weir_context *context;
    weir_info info = {.size = sizeof info};
    MUST(weir_model_open(argv[1], &options, &model, &err));
    MUST(weir_context_new(model, &context, &err));
    weir_model_info(model, &info);
    float *logits = allocate(info.vocab_size, sizeof *logits);
    const weir_feed_options feed = {.size = sizeof feed, .last_logits = logits};
    double seconds = 0;
    for (int pass = 0; pass < 2; pass++) {
        MUST(weir_context_fill(context, depth, &err));
        memset(&timed, 0, sizeof timed);
        const double start = weir_seconds();
        for (int32_t id = 1; id <= N_STEPS; id++) MUST(weir_feed(context, &id, 1, &feed, &err));
        seconds = weir_seconds() - start;
    }
    const double serial = seconds - timed.wide - timed.narrow;
    printf("| Step, ms | Serial | Loops of under %d tasks | Their time | Most gain on %d cores |\n"
           "|---|---|---|---|---|\n| %.1f | %.1f%% | %llu | %.1f%% | %.1f |\n",
           ENOUGH_TASKS, N_THREADS, 1000 * seconds / N_STEPS, 100 * serial / seconds,
           (unsigned long long)(timed.n_narrow / N_STEPS), 100 * timed.narrow / seconds,
           seconds / (serial + timed.on_all_threads));
    free(logits);
    weir_context_free(context);
    weir_model_close(model);
    return 0;
}
