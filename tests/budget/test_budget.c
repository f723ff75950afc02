/* Plans and pressure on mock machines. */
#include <unistd.h>

#include "support/rig.h"
#include "support/system.h"

/* 1.6 GiB of experts and 190 MiB of trunk. Only planned. */
static const char large[] =
    "{\"model_type\": \"granitemoe\", \"vocab_size\": 32000, \"hidden_size\": 2048, "
    "\"intermediate_size\": 768, \"num_hidden_layers\": 8, \"num_attention_heads\": 16, "
    "\"num_key_value_heads\": 2, \"num_local_experts\": 112, \"num_experts_per_tok\": 8, "
    "\"max_position_embeddings\": 8192}";

static const weir_options two_threads = {.n_threads = 2};

static void set_ram(rig *r, uint64_t total, uint64_t available)
{
    if (!system_has_proc) skip();
    memory_io_print(&r->disk, "/proc/meminfo",
                    "MemTotal: %llu kB\nMemFree: 1 kB\nMemAvailable: %llu kB\n",
                    (unsigned long long)total >> 10, (unsigned long long)available >> 10);
}

static void set_number(rig *r, const char *path, uint64_t number)
{
    memory_io_print(&r->disk, path, "%llu\n", (unsigned long long)number);
}

static void the_default_leaves_the_system_room(void **state)
{
    (void)state;
    rig *r = rig_new(large);
    set_ram(r, 64 * WEIR_GIB, 60 * WEIR_GIB);
    assert_int_equal(rig_plan(r, two_threads).budget_bytes, 48 * WEIR_GIB);
    set_ram(r, 64 * WEIR_GIB, 20 * WEIR_GIB);
    assert_int_equal(rig_plan(r, two_threads).budget_bytes, 18 * WEIR_GIB);
    const uint64_t floor = rig_plan(r, two_threads).floor_bytes;
    set_ram(r, 64 * WEIR_GIB, floor / 4 * 5);
    assert_true(rig_plan(r, two_threads).fits);
    set_ram(r, 64 * WEIR_GIB, floor);
    assert_false(rig_plan(r, two_threads).fits);
    rig_free(r);
}

typedef struct {
    const char *groups, *unlimited, *no_limit, *limit, *usage, *stat, *page_cache;
} cgroup_tree;

static void check_cgroups(cgroup_tree tree)
{
    rig *r = rig_new(large);
    set_ram(r, 64 * WEIR_GIB, 60 * WEIR_GIB);
    memory_io_print(&r->disk, "/proc/self/cgroup", "%s", tree.groups);
    memory_io_print(&r->disk, tree.unlimited, "%s", tree.no_limit);
    assert_int_equal(rig_plan(r, two_threads).budget_bytes, 48 * WEIR_GIB);
    set_number(r, tree.limit, 512 * WEIR_MIB);
    assert_int_equal(rig_plan(r, two_threads).budget_bytes, 384 * WEIR_MIB);
    assert_true(rig_plan(r, two_threads).fits);
    set_number(r, tree.usage, 500 * WEIR_MIB);
    assert_false(rig_plan(r, two_threads).fits);
    memory_io_print(&r->disk, tree.stat, "%s %d\n", tree.page_cache, 300 << 20);
    assert_in_range(rig_plan(r, two_threads).budget_bytes, 256 * WEIR_MIB, 312 * WEIR_MIB);
    rig_free(r);
}

static void every_cgroup_above_counts(void **state)
{
    (void)state;
#define V1 "/sys/fs/cgroup/memory"
#define V2 "/sys/fs/cgroup"
    static const cgroup_tree trees[] = {
        {"0::/a/b\n", V2 "/a/b/memory.max", "max\n", V2 "/a/memory.max", V2 "/a/memory.current",
         V2 "/a/memory.stat", "inactive_file"},
        {"0::/a\n", V2 "/a/memory.max", "max\n", V2 "/a/memory.high", V2 "/a/memory.current",
         V2 "/a/memory.stat", "active_file"},
        {"5:cpu:/\n4:memory:/a/b\n0::/\n", V1 "/a/b/memory.limit_in_bytes", "9223372036854771712\n",
         V1 "/a/memory.limit_in_bytes", V1 "/a/memory.usage_in_bytes", V1 "/a/memory.stat",
         "total_inactive_file"},
        /* A container sees its own group at the mount point. */
        {"4:memory:/docker/1\n", V1 "/memory.swappiness", "60\n", V1 "/memory.limit_in_bytes",
         V1 "/memory.usage_in_bytes", V1 "/memory.stat", "total_active_file"},
    };
    for (size_t i = 0; i < WEIR_COUNT(trees); i++) check_cgroups(trees[i]);
}

static weir_plan plan_within(rig *r, uint64_t budget)
{
    return rig_plan(r, (weir_options){.n_threads = 2, .budget_bytes = budget});
}

static void check_rising_budgets(rig *r)
{
    const weir_plan sizes = plan_within(r, 1);
    assert_false(plan_within(r, sizes.floor_bytes - 1).fits);
    assert_true(plan_within(r, sizes.resident_bytes - 1).streamed_trunk_bytes > 0);
    assert_int_equal(plan_within(r, sizes.resident_bytes).streamed_trunk_bytes, 0);
    const uint64_t step = (sizes.resident_bytes - sizes.floor_bytes) / 200;
    uint64_t random = 1;
    weir_plan last = plan_within(r, sizes.floor_bytes);
    const uint64_t lent_bytes = last.cache_bytes - sizes.cache_bytes; /* by the context */
    for (int i = 0; i < 600; i++) {
        const uint64_t budget =
            last.budget_bytes + random_below(&random, i < 500 ? step : step * 99);
        const weir_plan plan = plan_within(r, budget);
        assert_true(plan.fits && plan.streamed_trunk_bytes <= last.streamed_trunk_bytes);
        assert_true(plan.cache_bytes >= last.cache_bytes && plan.max_batch >= last.max_batch);
        if (plan.streamed_trunk_bytes)
            assert_true(plan.cache_bytes <= plan.token_expert_bytes + lent_bytes);
        last = plan;
    }
    rig_free(r);
}

static void a_larger_budget_never_gives_less(void **state)
{
    (void)state;
    check_rising_budgets(rig_new(large));
    check_rising_budgets(rig_new(rig_k3));
}

static void a_long_prompt_borrows_memory_for_fewer_steps(void **state)
{
    (void)state;
    rig *r = rig_new(large);
    assert_true(plan_within(r, 8 * WEIR_GIB).max_batch > 4096);
    rig_free(r);

    const char *const configs[] = {rig_k3, rig_gemma};
    for (size_t i = 0; i < WEIR_COUNT(configs); i++) {
        r = rig_with_model(configs[i]);
        const rig_logits want = rig_reference(r, 0, 300);
        weir_model *model = rig_open(r, (weir_options){.n_threads = 1, .cache_bytes = 1});
        model->layout.held_rows = model->scheduler.max_rows = 16;
        const weir_cache_stats before = weir_cache_get_stats(model->experts);
        weir_context *context = rig_context(model);
        rig_logits got;
        assert_succeeds(rig_feed(context, 0, 300, (weir_feed_options){0}, &got, &err));
        assert_same_logits(got, want);
        const weir_cache_stats after = weir_cache_get_stats(model->experts);
        assert_true(after.misses - before.misses <= weir_store_count(model->description.store));
        assert_null(context->scratch.base);
        weir_context_free(context);
        assert_int_equal(model->ledger.taken_bytes, 0);
        weir_model_close(model);
        rig_free(r);
    }
}

static void a_long_context_gets_a_larger_batch_though_the_trunk_streams(void **state)
{
    (void)state;
    rig *r = rig_new(
        "{\"model_type\": \"granitemoe\", \"vocab_size\": 32000, \"hidden_size\": 4096, "
        "\"intermediate_size\": 512, \"num_hidden_layers\": 128, \"num_attention_heads\": 32, "
        "\"num_key_value_heads\": 1, \"num_local_experts\": 256, \"num_experts_per_tok\": 8, "
        "\"max_position_embeddings\": 8192}");
    weir_options options = {.n_threads = 2, .budget_bytes = 2560 * WEIR_MIB};
    assert_in_range(rig_plan(r, options).max_batch, 16, 256);
    options.context_size = 8192;
    assert_true(rig_plan(r, options).streamed_trunk_bytes > 0);
    assert_in_range(rig_plan(r, options).max_batch, 512, 8192);
    rig_free(r);
}

static void a_long_prompt_gets_its_positions_and_a_larger_batch(void **state)
{
    (void)state;
    rig *r = rig_new(large);
    weir_options options = {.n_threads = 2, .prompt_tokens = 6000};
    const weir_plan usual = plan_within(r, 1), wanted = rig_plan(r, options);
    assert_int_equal(wanted.context_size, 6000 + 1024);
    options.budget_bytes = usual.resident_bytes;
    assert_true(rig_plan(r, options).max_batch > plan_within(r, usual.resident_bytes).max_batch);
    options.budget_bytes = wanted.floor_bytes - 1;
    assert_int_equal(rig_plan(r, options).context_size, 6000 + 1);
    options.budget_bytes = usual.floor_bytes;
    assert_true(rig_plan(r, options).fits);
    assert_int_equal(rig_plan(r, options).context_size, 4096);
    options = (weir_options){.n_threads = 2, .prompt_tokens = UINT32_MAX};
    assert_int_equal(rig_plan(r, options).context_size, 8192);
    options.context_size = 100;
    assert_int_equal(rig_plan(r, options).context_size, 100);
    rig_free(r);
}

static void promised_pages_hold_experts_until_the_context_needs_them(void **state)
{
    (void)state;
    enum { PROMISED = 640 };
    rig *r = rig_new(large);
    weir_options options = {.n_threads = 1, .budget_bytes = 512 * WEIR_MIB, .context_size = 4096};
    const weir_plan small = rig_plan(r, options);
    options.context_size = 8192; /* 32 MiB more of pages */
    assert_true(rig_plan(r, options).cache_bytes >= small.cache_bytes);
    rig_free(r);

    r = rig_with_model(rig_granite);
    options = (weir_options){.n_threads = 1, .context_size = PROMISED};
    const weir_plan least =
        rig_plan(r, (weir_options){.n_threads = 1, .context_size = PROMISED, .cache_bytes = 1});
    options.budget_bytes = rig_plan(r, options).floor_bytes;
    assert_int_equal(options.budget_bytes, least.floor_bytes);
    weir_model *model = rig_open(r, options);
    weir_context *context = rig_context(model);
    assert_true(weir_model_counters(model).cache_bytes >= 4 * least.cache_bytes);
    rig_logits got;
    for (size_t end = 64; end <= PROMISED; end += 64) {
        assert_succeeds(rig_feed(context, 0, end, (weir_feed_options){0}, &got, &err));
        assert_true(model->ledger.taken_bytes + weir_model_counters(model).cache_bytes <=
                    model->layout.flexible_bytes);
    }
    assert_same_logits(got, rig_reference(r, 0, PROMISED));
    assert_int_equal(weir_model_counters(model).cache_bytes, least.cache_bytes);
    weir_context_reset(context);
    assert_true(weir_model_counters(model).cache_bytes >= 4 * least.cache_bytes);
    weir_context_free(context);
    weir_model_close(model);
    rig_free(r);
}

static void opening_warns_of_paging_and_of_streaming(void **state)
{
    (void)state;
    rig *r = rig_with_model(rig_k3);
    const uint64_t floor = rig_floor(r).budget_bytes;
    notice_counter paging = {.topic = "is safe"}, streaming = {.topic = "memory that is free"};
    weir_options options = {
        .n_threads = 1, .budget_bytes = 2 * floor, .log = {count_notice, &paging}};
    set_ram(r, WEIR_GIB, WEIR_GIB);
    weir_model_close(rig_open(r, options));
    assert_int_equal(paging.count, 0);
    set_ram(r, WEIR_GIB, floor / 4 * 5);
    weir_model_close(rig_open(r, options));
    assert_int_equal(paging.count, 1);
    options = (weir_options){.n_threads = 1, .log = {count_notice, &streaming}};
    weir_model_close(rig_open(r, options));
    assert_int_equal(streaming.count, 1);
    set_ram(r, WEIR_GIB, floor / 2);
    weir_model *model;
    assert_fails(weir_model_load(&r->disk.io, RIG_MODEL, &options, &model, &err), WEIR_E_BUDGET,
                 "close other programs");
    rig_free(r);
}

/* A machine of 16 GiB, whose cache fills all that it is allowed between one look and the next. */
typedef struct {
    rig *rig;
    weir_pressure pressure;
    notice_counter notices;
    weir_cache_extent cache;
    double now;
    uint64_t stalled_us, major_faults;
} machine;

#define RAM (16 * WEIR_GIB)

static void machine_start(machine *m, uint64_t most)
{
    *m = (machine){.rig = rig_new(""), .notices.topic = "shrinks", .cache = {WEIR_MIB, 0, most}};
    m->pressure = (weir_pressure){.io = &m->rig->disk.io, .log = {count_notice, &m->notices}};
}

/* Returns the cache's size after some seconds in which other programs hold `others`. */
static uint64_t machine_run(machine *m, int seconds, uint64_t others)
{
    for (int i = 0; i < seconds; i++) {
        set_ram(m->rig, RAM, weir_saturating_sub(RAM, others + m->cache.held));
        memory_io_print(&m->rig->disk, "/proc/pressure/memory",
                        "some avg10=0.00 avg60=0.00 avg300=0.00 total=%llu\nfull total=1\n",
                        (unsigned long long)m->stalled_us);
        memory_io_print(&m->rig->disk, "/proc/self/stat", "1 (a) b) R 4 5 6 7 8 9 10 11 %llu 13\n",
                        (unsigned long long)m->major_faults);
        weir_pressure_look(&m->pressure, ++m->now, m->cache);
        m->cache.held = m->pressure.ceiling_bytes ? m->pressure.ceiling_bytes : m->cache.most;
    }
    return m->cache.held;
}

static void no_cache_grows_large_enough_to_page(void **state)
{
    (void)state;
    for (uint64_t asked = WEIR_GIB; asked < 2 * RAM; asked += WEIR_GIB / 4) {
        machine m;
        machine_start(&m, asked);
        const uint64_t size = machine_run(&m, 1, 4 * WEIR_GIB);
        assert_in_range(size, WEIR_MIN(asked, 11 * WEIR_GIB), 23 * WEIR_GIB / 2);
        assert_int_equal(machine_run(&m, 30, 4 * WEIR_GIB), size);
        assert_int_equal(m.notices.count, size < asked);
        rig_free(m.rig);
    }
}

static void the_cache_gives_way_at_once_and_comes_back_slowly(void **state)
{
    (void)state;
    machine m;
    machine_start(&m, 10 * WEIR_GIB);
    assert_int_equal(machine_run(&m, 3, 5 * WEIR_GIB), 10 * WEIR_GIB);
    assert_int_equal(machine_run(&m, 1, 6 * WEIR_GIB), 9 * WEIR_GIB);
    for (uint64_t i = 0; i < 40; i++) /* a swing within the margin moves nothing */
        assert_int_equal(machine_run(&m, 1, 5700 * WEIR_MIB + i % 2 * 900 * WEIR_MIB),
                         9 * WEIR_GIB);
    assert_int_equal(machine_run(&m, 20, RAM), m.cache.least);
    assert_int_equal(machine_run(&m, 9, WEIR_GIB), m.cache.least);
    assert_in_range(machine_run(&m, 1, WEIR_GIB), WEIR_GIB, 2 * WEIR_GIB);
    assert_int_equal(machine_run(&m, 8, WEIR_GIB), 10 * WEIR_GIB);
    assert_int_equal(m.notices.count, 1);
    rig_free(m.rig);
}

static void stalls_and_faults_count_only_when_memory_is_scarce(void **state)
{
    (void)state;
    for (int faults = 0; faults < 2; faults++) {
        machine m;
        machine_start(&m, 8 * WEIR_GIB);
        uint64_t *counter = faults ? &m.major_faults : &m.stalled_us;
        const uint64_t much = faults ? 1000 : 500000;
        *counter = 100 * much; /* from before the model was opened */
        assert_int_equal(machine_run(&m, 3, 5 * WEIR_GIB), 8 * WEIR_GIB);
        *counter += much;
        assert_int_equal(machine_run(&m, 1, WEIR_GIB), 8 * WEIR_GIB);
        *counter += much / 10;
        assert_int_equal(machine_run(&m, 1, 5 * WEIR_GIB), 8 * WEIR_GIB);
        *counter += much;
        assert_int_equal(machine_run(&m, 5, 5 * WEIR_GIB), 7 * WEIR_GIB);
        assert_int_equal(machine_run(&m, 10, 5 * WEIR_GIB), 8 * WEIR_GIB);
        rig_free(m.rig);
    }
}

typedef struct {
    rig *rig;
    weir_model *model;
    bool squeezes;
    int32_t ids[24];
    uint64_t cache_bytes[24];
    uint32_t n_ids;
} reply;

/* Each token seems to take a minute. Another program holds all memory from the 4th to the 8th. */
static int on_token(void *user, int32_t id)
{
    reply *y = user;
    const bool taken = y->squeezes && y->n_ids >= 4 && y->n_ids < 8;
    set_ram(y->rig, RAM, taken ? 0 : RAM);
    y->model->ledger.pressure.looked_at -= 60;
    y->model->ledger.pressure.shrunk_at -= 60;
    y->cache_bytes[y->n_ids] = weir_model_counters(y->model).cache_bytes;
    y->ids[y->n_ids++] = id;
    return y->n_ids == WEIR_COUNT(y->ids);
}

static void pressure_in_mid_reply_changes_only_the_cache(void **state)
{
    (void)state;
    rig *r = rig_with_model(rig_k3);
    notice_counter notices = {.topic = "shrinks"};
    reply replies[] = {{.rig = r}, {.rig = r, .squeezes = true}};
    for (reply *y = replies; y < replies + 2; y++) {
        set_ram(r, RAM, RAM);
        y->model = rig_open(r, (weir_options){.n_threads = 1, .log = {count_notice, &notices}});
        weir_context *context = rig_context(y->model);
        const weir_generate_options options = {
            .size = sizeof options, .on_token = on_token, .user = y, .no_speculation = 1};
        assert_succeeds(weir_generate(context, (int32_t[]){3, 4}, 2, &options, NULL, &err));
        weir_context_free(context);
        weir_model_close(y->model);
    }
    assert_memory_equal(replies[0].ids, replies[1].ids, sizeof replies->ids);
    const uint64_t whole = replies[0].cache_bytes[0];
    assert_int_equal(replies[0].cache_bytes[7], whole);
    assert_int_equal(replies[1].cache_bytes[7], rig_plan(r, rig_floor(r)).cache_bytes);
    assert_int_equal(replies[1].cache_bytes[23], whole);
    assert_int_equal(notices.count, 1);
    rig_free(r);
}

/* The cache's RAM is taken at the load, so it is no longer available though it is still empty. */
static void an_idle_model_gives_way_too(void **state)
{
    (void)state;
    rig *r = rig_with_model(rig_k3);
    set_ram(r, WEIR_GIB, WEIR_GIB);
    weir_model *model = rig_open(r, (weir_options){.n_threads = 1});
    const rig_logits before = rig_run(model, 0, 9);
    const uint64_t whole = weir_model_counters(model).cache_bytes;
    set_ram(r, WEIR_GIB, 0);
    assert_succeeds(weir_idle_watch_new(model, 0.01, &model->idle_watch, &err));
    for (int i = 0; i < 60000 && weir_model_counters(model).cache_bytes == whole; i++) usleep(1000);
    assert_true(weir_model_counters(model).cache_bytes < whole);
    assert_same_logits(before, rig_run(model, 0, 9));
    weir_model_close(model);
    rig_free(r);
}

static void a_model_that_took_its_default_budget_feels_no_pressure(void **state)
{
    (void)state;
    rig *r = rig_with_model(rig_k3);
    const uint64_t ram = 64 * WEIR_MIB;
    set_ram(r, ram, ram);
    weir_model *model = rig_open(r, two_threads);
    const uint64_t whole = model->layout.figures.cache_bytes;
    set_ram(r, ram, weir_pressure_margin((weir_memory){ram, ram}));
    rig_run(model, 0, 1);
    assert_int_equal(weir_model_counters(model).cache_bytes, whole);
    weir_model_close(model);
    rig_free(r);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_default_leaves_the_system_room),
        cmocka_unit_test(every_cgroup_above_counts),
        cmocka_unit_test(a_larger_budget_never_gives_less),
        cmocka_unit_test(a_long_prompt_borrows_memory_for_fewer_steps),
        cmocka_unit_test(a_long_prompt_gets_its_positions_and_a_larger_batch),
        cmocka_unit_test(a_long_context_gets_a_larger_batch_though_the_trunk_streams),
        cmocka_unit_test(promised_pages_hold_experts_until_the_context_needs_them),
        cmocka_unit_test(opening_warns_of_paging_and_of_streaming),
        cmocka_unit_test(no_cache_grows_large_enough_to_page),
        cmocka_unit_test(the_cache_gives_way_at_once_and_comes_back_slowly),
        cmocka_unit_test(stalls_and_faults_count_only_when_memory_is_scarce),
        cmocka_unit_test(pressure_in_mid_reply_changes_only_the_cache),
        cmocka_unit_test(an_idle_model_gives_way_too),
        cmocka_unit_test(a_model_that_took_its_default_budget_feels_no_pressure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
