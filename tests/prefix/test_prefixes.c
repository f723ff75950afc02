/* Prefix reuse, with and without recurrent state. tests/e2e/test_prefixes.py damages its files. */
#include <errno.h>

#include "base/numbers.h"
#include "os/file.h"
#include "support/fault_alloc.h"
#include "support/rig.h"

#define FOLDER "snapshots"

enum { MAX_LENGTH = 300, INTERVAL = 100 };

/* A prompt that follows text 0 up to `fork`, and then text number `text`. */
typedef struct {
    uint32_t text;
    size_t fork, length;
} prompt;

typedef struct {
    rig *rig;
    weir_model *model, *reference;
    weir_context *context;
    weir_prefixes *prefixes;
    bool cannot_rewind;
} bench;

static bench bench_open(const char *config, bool at_floor, uint64_t memory_bytes)
{
    bench b = {.rig = rig_with_model(config), .cannot_rewind = config != rig_granite};
    const weir_options roomy = {.n_threads = 1};
    weir_options tight = {.n_threads = 1, .context_size = MAX_LENGTH};
    tight.budget_bytes = rig_plan(b.rig, tight).floor_bytes;
    b.reference = rig_open(b.rig, roomy);
    b.model = rig_open(b.rig, at_floor ? tight : roomy);
    b.context = rig_context(b.model);
    const weir_prefix_options options = {
        .size = sizeof options, .interval = INTERVAL, .memory_bytes = memory_bytes};
    assert_int_equal(weir_prefixes_new(b.model, &options, &b.prefixes, NULL), WEIR_OK);
    return b;
}

static void bench_close(bench *b)
{
    weir_prefixes_free(b->prefixes);
    weir_context_free(b->context);
    assert_int_equal(b->model->ledger.taken_bytes, 0);
    weir_model_close(b->model);
    weir_model_close(b->reference);
    rig_free(b->rig);
}

static void spell(prompt p, int32_t *ids)
{
    for (size_t i = 0; i < p.length; i++)
        ids[i] = i < p.fork ? rig_id(0, i) : (rig_id(0, i) + (int32_t)p.text) % RIG_VOCAB;
}

/* Checks the logits against a cold run and the work against the count, which it returns. */
static size_t ask(bench *b, prompt p, size_t mark)
{
    int32_t ids[MAX_LENGTH];
    rig_logits got, want;
    spell(p, ids);
    weir_reuse reuse = {
        .size = sizeof reuse, .n_marks = 1, .prefixes = b->prefixes, .marks = &mark};
    weir_feed_options options = {.size = sizeof options, .last_logits = want.values};
    weir_context *cold = rig_context(b->reference);
    assert_int_equal(weir_feed(cold, ids, p.length, &options, NULL), WEIR_OK);
    weir_context_free(cold);

    size_t n_positions, n_found;
    const weir_sequence sequence = {.size = sizeof sequence, .ids = ids, .n_ids = p.length};
    assert_int_equal(
        weir_prefixes_find(b->prefixes, b->context, &sequence, &n_positions, &n_found, NULL),
        WEIR_OK);
    const uint64_t rows_before = b->model->n_rows;
    options.last_logits = got.values;
    options.reuse = &reuse;
    assert_int_equal(weir_feed(b->context, ids, p.length, &options, NULL), WEIR_OK);
    assert_same_logits(got, want);
    assert_int_equal(weir_context_length(b->context), p.length);
    assert_int_equal(reuse.n_reused, n_found);
    assert_int_equal(b->model->n_rows - rows_before, p.length - reuse.n_reused);
    return reuse.n_reused;
}

static void each_prompt_resumes_from_the_deepest_snapshot(void **state)
{
    bench b = bench_open(*state, false, 0);
    const prompt a = {0, 0, 230};
    assert_int_equal(ask(&b, a, 37), 0);
    assert_int_equal(ask(&b, (prompt){0, 0, 260}, 37), 230);
    assert_int_equal(ask(&b, a, 37), 230);
    assert_int_equal(ask(&b, (prompt){1, 150, 230}, 37), b.cannot_rewind ? INTERVAL : 150);
    assert_int_equal(ask(&b, (prompt){2, 50, 70}, 37), b.cannot_rewind ? 37 : 50);
    assert_int_equal(ask(&b, (prompt){3, 0, 40}, 0), 0);
    assert_int_equal(ask(&b, (prompt){0, 0, 261}, 37), 260);
    /* The snapshot at an interval has no logits. */
    assert_int_equal(ask(&b, (prompt){0, 0, 200}, 37), b.cannot_rewind ? INTERVAL : 199);
    bench_close(&b);
}

static void random_prompts_equal_cold_runs_in_any_memory(void **state)
{
    uint64_t random = 1;
    for (int tight = 0; tight < 2; tight++) {
        /* At the floor the cache is allowed far more than the budget has. */
        bench b = bench_open(*state, tight, tight ? UINT32_MAX : 256 << 10);
        size_t n_reused = 0;
        for (int i = 0; i < 12; i++) {
            const prompt p = {weir_random(&random) % 2, weir_random(&random) % 3 * 64,
                              1 + weir_random(&random) % 150};
            n_reused += ask(&b, p, weir_random(&random) % 80);
        }
        assert_true(n_reused > 0);
        ask(&b, (prompt){4, 0, MAX_LENGTH}, 10);
        bench_close(&b);
    }
}

static void snapshots_give_way_to_all_that_can_fit(void **state)
{
    bench b = bench_open(*state, false, 0);
    const uint64_t room = weir_ledger_room(&b.model->ledger);
    ask(&b, (prompt){0, 0, 120}, 30);
    weir_context_reset(b.context);
    const uint64_t left = weir_ledger_room(&b.model->ledger), page = weir_ledger_cost(1);
    assert_true(left < room);
    weir_reservation *all;
    assert_fails(weir_reservation_new(b.model, 2 * room, &all, &err), WEIR_E_BUDGET, "budget");
    assert_fails(weir_reservation_new(b.model, UINT64_MAX, &all, &err), WEIR_E_BUDGET, "budget");
    assert_int_equal(weir_ledger_room(&b.model->ledger), left);
    assert_succeeds(weir_reservation_new(b.model, room / page * page, &all, &err));
    weir_reservation_free(all);
    assert_int_equal(weir_ledger_room(&b.model->ledger), room);
    assert_int_equal(ask(&b, (prompt){0, 0, 120}, 30), 0);
    bench_close(&b);
}

static int stop_after_two_steps(void *user, uint64_t done, uint64_t total)
{
    (void)user, (void)total;
    return done > 64;
}

static void a_cancelled_prompt_keeps_its_finished_steps(void **state)
{
    bench b = bench_open(*state, false, 0);
    b.rig->faults.quirks = QUIRK_DELAYS; /* so that reads are in flight when it stops */
    int32_t ids[MAX_LENGTH];
    const prompt p = {0, 0, 150};
    spell(p, ids);
    weir_reuse reuse = {
        .size = sizeof reuse, .n_marks = 1, .prefixes = b.prefixes, .marks = &(size_t){70}};
    const weir_feed_options options = {.size = sizeof options,
                                       .batch = 32,
                                       .progress = {stop_after_two_steps, NULL},
                                       .reuse = &reuse};
    assert_int_equal(weir_feed(b.context, ids, p.length, &options, NULL), WEIR_E_CANCELLED);
    assert_int_equal(weir_context_length(b.context), 64);
    assert_true(b.context->state.caches[WEIR_WHOLE_CACHE].pages.length == sizeof(uint8_t *));
    ask(&b, (prompt){1, 0, 5}, 0);
    assert_int_equal(ask(&b, p, 70), 64);
    bench_close(&b);
}

static void restart(bench *b)
{
    const weir_prefix_options options = {.size = sizeof options, .folder = FOLDER};
    weir_prefixes_free(b->prefixes);
    weir_context_reset(b->context);
    assert_int_equal(weir_prefixes_new(b->model, &options, &b->prefixes, NULL), WEIR_OK);
}

/* Of the files in FOLDER whose names hold `part`. It also checks that all are private. */
static size_t count_files(bench *b, const char *part)
{
    size_t n = 0;
    for (size_t i = 0; i < MEMORY_IO_FILES; i++) {
        const memory_node *node = &b->rig->disk.nodes[i];
        if (strncmp(node->path, FOLDER, strlen(FOLDER)) != 0) continue;
        assert_true(node->is_private);
        n += !node->is_folder && strstr(node->path, part);
    }
    return n;
}

/* A prompt resumes from a file and leaves others, while a fault strikes. Only a lack of memory may
 * fail it. The model is all in RAM by then, so every I/O call is the prefix cache's. */
static void sweep_files(bench *b, fault_trigger *trigger, weir_status tolerated)
{
    const prompt first = {0, 0, 3}, longer = {0, 0, 6};
    const rig_logits want = rig_run(b->model, 0, longer.length);
    int32_t ids[MAX_LENGTH];
    spell(longer, ids);
    restart(b);
    fault_sweep sweep = {0};
    while (fault_sweep_next(&sweep, trigger)) {
        trigger->armed = false;
        assert_int_equal(ask(b, first, 0), 0);
        restart(b);
        rig_logits got;
        weir_reuse reuse = {
            .size = sizeof reuse, .n_marks = 1, .prefixes = b->prefixes, .marks = &(size_t){4}};
        const weir_feed_options options = {
            .size = sizeof options, .last_logits = got.values, .reuse = &reuse};
        trigger->armed = true;
        const weir_status st = weir_feed(b->context, ids, longer.length, &options, NULL);
        trigger->armed = false;
        assert_true(!st || (trigger->fired && st == tolerated));
        if (!st) assert_same_logits(got, want);
        if (!trigger->fired) assert_int_equal(reuse.n_reused, first.length);
        if (!trigger->for_good) assert_int_equal(count_files(b, WEIR_PARTIAL_SUFFIX), 0);
        restart(b);
        assert_true(ask(b, longer, 0) >= first.length);
        restart(b);
        assert_succeeds(weir_prefixes_save(b->prefixes, NULL, NULL, FOLDER, &err));
        assert_int_equal(count_files(b, ""), 0);
    }
    assert_true(sweep.n_runs > 20);
    bench_close(b);
}

static void files_give_the_same_logits_whatever_allocation_fails(void **state)
{
    fault_trigger *trigger = fault_alloc_trigger();
    bench b = bench_open(*state, false, 0);
    sweep_files(&b, trigger, WEIR_E_MEMORY);
}

static void files_give_the_same_logits_whatever_io_call_fails(void **state)
{
    bench b = bench_open(*state, false, 0);
    b.rig->faults.failing = FAULT_ANY;
    b.rig->faults.code = EIO;
    sweep_files(&b, &b.rig->faults.trigger, WEIR_OK);
}

static void an_export_is_whole_or_says_why_not(void **state)
{
    bench b = bench_open(*state, false, 0);
    fault_io *faults = &b.rig->faults;
    const prompt p = {0, 0, 6};
    int32_t ids[MAX_LENGTH];
    spell(p, ids);
    const weir_sequence sequence = {.size = sizeof sequence, .ids = ids, .n_ids = p.length};
    faults->failing = FAULT_OPEN | FAULT_WRITE;
    faults->code = ENOSPC;
    faults->quirks = QUIRK_HALVES | QUIRK_INTERRUPTS;
    ask(&b, p, 0);
    for (fault_sweep sweep = {0}; fault_sweep_next(&sweep, &faults->trigger);) {
        weir_error fault;
        const weir_status st = weir_prefixes_save(b.prefixes, NULL, &sequence, FOLDER, &fault);
        faults->trigger.armed = false;
        assert_int_equal(st, faults->trigger.fired ? WEIR_E_IO : WEIR_OK);
        if (st) assert_non_null(strstr(fault.message, "free some space"));
        assert_int_equal(count_files(&b, ""), !st);
    }
    restart(&b);
    assert_int_equal(ask(&b, p, 0), p.length);
    bench_close(&b);
}

static void a_refused_prompt_keeps_no_pages(void **state)
{
    static const int32_t ids[MAX_LENGTH];
    rig *r = rig_with_model(*state);
    weir_model *model = rig_open(r, (weir_options){.n_threads = 1});
    weir_context *context = rig_context(model);
    weir_ledger *ledger = &model->ledger;
    const uint64_t room =
        3 * weir_ledger_cost(context->state.caches[WEIR_WHOLE_CACHE].paging.page_bytes + 64);
    ledger->total_bytes -= weir_ledger_room(ledger) - room;
    for (int with_cache = 0; with_cache < 2; with_cache++) {
        weir_prefixes *prefixes = NULL;
        if (with_cache) assert_int_equal(weir_prefixes_new(model, NULL, &prefixes, NULL), WEIR_OK);
        assert_int_equal(weir_feed(context, ids, 3 * 64 + 1, NULL, NULL), WEIR_E_CONTEXT_FULL);
        assert_int_equal(weir_ledger_room(ledger), room);
        weir_prefixes_free(prefixes);
    }
    assert_int_equal(weir_feed(context, ids, 3 * 64 - 1, NULL, NULL), WEIR_OK);
    weir_context_free(context);
    weir_model_close(model);
    rig_free(r);
}

static void a_model_has_one_cache(void **state)
{
    bench b = bench_open(*state, false, 0);
    weir_prefixes *second;
    assert_int_equal(weir_prefixes_new(b.model, NULL, &second, NULL), WEIR_E_ARGUMENT);
    assert_non_null(b.model->ledger.reclaim);
    weir_context *stranger = rig_context(b.reference);
    weir_reuse reuse = {.size = sizeof reuse, .prefixes = b.prefixes};
    const weir_feed_options options = {.size = sizeof options, .reuse = &reuse};
    assert_int_equal(weir_feed(stranger, &(int32_t){1}, 1, &options, NULL), WEIR_E_ARGUMENT);
    weir_context_free(stranger);
    bench_close(&b);
}

#define WITH_BOTH(test)                                                                            \
    cmocka_unit_test_prestate(test, (void *)rig_k3),                                               \
        cmocka_unit_test_prestate(test, (void *)rig_granite)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_BOTH(each_prompt_resumes_from_the_deepest_snapshot),
        WITH_BOTH(random_prompts_equal_cold_runs_in_any_memory),
        WITH_BOTH(snapshots_give_way_to_all_that_can_fit),
        WITH_BOTH(a_cancelled_prompt_keeps_its_finished_steps),
        WITH_BOTH(files_give_the_same_logits_whatever_allocation_fails),
        WITH_BOTH(files_give_the_same_logits_whatever_io_call_fails),
        cmocka_unit_test_prestate(an_export_is_whole_or_says_why_not, (void *)rig_k3),
        cmocka_unit_test_prestate(each_prompt_resumes_from_the_deepest_snapshot, (void *)rig_qwen),
        cmocka_unit_test_prestate(each_prompt_resumes_from_the_deepest_snapshot, (void *)rig_gemma),
        cmocka_unit_test_prestate(random_prompts_equal_cold_runs_in_any_memory, (void *)rig_gemma),
        WITH_BOTH(a_refused_prompt_keeps_no_pages),
        cmocka_unit_test_prestate(a_model_has_one_cache, (void *)rig_k3),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
