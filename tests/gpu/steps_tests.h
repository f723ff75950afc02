/* With a GPU, logits depend on neither batches, placement nor history, and outlive the device. */
#include "engine/step.h"
#include "gpu/device.h"

typedef enum {
    IMPORTED,
    IMPORTS_REFUSED,
    ROOMY_CARD,
    SMALL_CARD,
    FULL_CARD,
    N_PLACEMENTS
} placement;

/* A small card has part of the trunk and no experts; a full one not even the state. */
static weir_model *open_placed(rig *r, placement where, weir_log log)
{
    weir_options options = {.n_threads = 2,
                            .cache_bytes = where == IMPORTED ? 0 : 30000,
                            .context_size = 256,
                            .log = log,
                            .gpu_driver = test_driver(),
                            .gpu = ""};
    test_gpu.is_card = where >= ROOMY_CARD;
    test_gpu.refuses_imports = where == IMPORTS_REFUSED;
    if (where == ROOMY_CARD) options.gpu_bytes = 64 * WEIR_MIB;
    if (where > ROOMY_CARD) {
        options.gpu_bytes = 64 * WEIR_MIB;
        weir_model *m = rig_open(r, options);
        const weir_gpu *gpu = m->description.gpu;
        const weir_plan *plan = &m->layout.figures;
        options.gpu_bytes =
            gpu->transit.bytes + gpu->vectors.bytes +
            weir_gpu_scratch_needs(&m->description.blueprint, &m->ops, 16).device_bytes +
            (where == SMALL_CARD ? plan->gpu_trunk_bytes : 0);
        weir_model_close(m);
    }
    weir_model *m = rig_open(r, options);
    assert_non_null(m->description.gpu);
    return m;
}

static weir_stats stats_of(weir_model *m) { return weir_model_counters(m); }

static rig_logits feed_to(weir_context *context, uint32_t text, size_t end)
{
    rig_logits logits;
    assert_succeeds(rig_feed(context, text, end, (weir_feed_options){0}, &logits, &err));
    return logits;
}

static void ignore_logits(void *user, size_t position, const float *logits)
{
    (void)user, (void)position, (void)logits;
}

/* Only the first `n_kept` rows are of text 0. A snapshot in between makes the context catch up. */
static void try_rows(weir_context *context, uint32_t n_kept, uint32_t n_tried, bool is_interrupted)
{
    int32_t ids[WEIR_MAX_TRACED_ROWS];
    for (uint32_t i = 0; i < n_tried; i++) ids[i] = rig_id(i >= n_kept, context->state.length + i);
    const weir_chunk chunk = {
        context, n_tried, .feeding = {ids, n_tried, .on_logits = ignore_logits}, .is_trial = true};
    assert_succeeds(weir_run_chunks(&chunk, 1, (weir_job_progress){0}, &err));
    weir_snapshot *snapshot = NULL;
    if (is_interrupted) assert_succeeds(weir_snapshot_new(context, &snapshot, &err));
    weir_snapshot_free(snapshot);
    if (n_kept) weir_context_accept(context, n_kept, n_tried);
}

static int cancel_after(void *n_reports, uint64_t done, uint64_t total)
{
    return done < total && !(*(int *)n_reports)--;
}

/* Beside the context's own rows, a step takes some of another text. */
static void share_a_step(weir_context *context, weir_context *other, size_t n_ids)
{
    int32_t ids[WEIR_MAX_TRACED_ROWS];
    for (size_t i = 0; i < n_ids; i++) ids[i] = rig_id(0, context->state.length + i);
    const weir_batch_entry entries[] = {{.context = other, .ids = (int32_t[]){7, 8}, .n_ids = 2},
                                        {.context = context, .ids = ids, .n_ids = n_ids}};
    assert_succeeds(weir_contexts_feed(entries, 2, (weir_progress){0}, &err));
}

/* Takes a context through text 0 in every way there is, up to `end`. */
static rig_logits wander(weir_model *m, uint64_t random, size_t end)
{
    weir_context *context = rig_context(m), *other = rig_context(m);
    for (size_t length; (length = context->state.length) + WEIR_MAX_TRACED_ROWS < end;) {
        const uint32_t n = 1 + random_below(&random, WEIR_MAX_TRACED_ROWS),
                       way = random_below(&random, 7);
        int n_reports = (int)n;
        weir_snapshot *snapshot;
        if (way <= 1) {
            feed_to(context, 0, length + (way ? 1 : n));
        } else if (way <= 3) {
            try_rows(context, random_below(&random, n + 1), n, way == 3);
        } else if (way == 4) {
            share_a_step(context, other, n);
        } else if (way == 5) {
            assert_succeeds(weir_snapshot_new(context, &snapshot, &err));
            feed_to(context, 1, length + n);
            assert_succeeds(weir_context_restore(context, snapshot, &err));
            weir_snapshot_free(snapshot);
        } else {
            const weir_feed_options options = {.progress = {cancel_after, &n_reports}};
            const weir_status st =
                rig_feed(context, 0, length + n, options, &(rig_logits){0}, NULL);
            assert_true(!st || st == WEIR_E_CANCELLED);
        }
    }
    const rig_logits logits = feed_to(context, 0, end);
    weir_context_free(other);
    weir_context_free(context);
    assert_int_equal(m->ledger.taken_bytes, 0);
    return logits;
}

/* As a share of the logits' own size. Rounding to int8 magnifies the last bits of a sum. */
static double distance(const rig_logits *a, const rig_logits *b)
{
    double apart = 0, size = 0;
    for (size_t i = 0; i < RIG_VOCAB; i++) {
        apart += (a->values[i] - b->values[i]) * (a->values[i] - b->values[i]);
        size += b->values[i] * b->values[i];
    }
    return sqrt(apart / size);
}

static void check_placement(weir_model *m, placement where, uint64_t n_imports)
{
    const weir_plan *plan = &m->layout.figures;
    const weir_stats stats = stats_of(m);
    assert_int_equal(stats.gpu_lost, 0);
    assert_int_equal(plan->gpu_blocks, plan->n_blocks);
    assert_int_equal(n_imports > 0, where == IMPORTED);
    assert_int_equal(plan->gpu_trunk_bytes > 0, where == ROOMY_CARD || where == SMALL_CARD);
    assert_int_equal(m->description.gpu->has_spilled, where == FULL_CARD || where == SMALL_CARD);
    if (where == ROOMY_CARD)
        assert_true(stats.gpu_expert_bytes >=
                    weir_description_info(&m->description).expert_bytes / 4);
}

static void logits_depend_on_neither_history_nor_placement(void **state)
{
    (void)state;
    enum { END = 140 }; /* in a second share of attention */
    const char *const configs[] = {rig_k3, rig_granite, rig_qwen, rig_gemma};
    for (size_t i = 0; i < WEIR_COUNT(configs); i++) {
        rig *r = rig_with_model(configs[i]);
        const rig_logits on_cpu = rig_reference(r, 0, END);
        rig_logits want;
        for (placement where = 0; where < N_PLACEMENTS; where++) {
            const uint64_t n_imports = test_gpu.n_imports;
            weir_model *m = open_placed(r, where, (weir_log){0});
            const rig_logits whole = rig_run(m, 0, END);
            if (!where) want = whole;
            assert_same_logits(whole, want);
            /* Each placement meets each model over the seeds, and K3 meets them all. */
            if (!i || where == (i * 2) % N_PLACEMENTS)
                assert_same_logits(wander(m, i * 10 + where, END), want);
            check_placement(m, where, test_gpu.n_imports - n_imports);
            weir_model_close(m);
        }
        /* Gemma does not scale its scores down, so the two sides' roundings of queries show more.
         */
        assert_true(distance(&want, &on_cpu) < (configs[i] == rig_gemma ? 0.3 : 0.05));
        rig_free(r);
    }
}

/* Their streams are of kinds that the device does not keep. */
static void models_without_blocks_there_have_the_cpus_bits(void **state)
{
    (void)state;
    const char *const configs[] = {rig_v41, rig_flash_next};
    for (size_t i = 0; i < WEIR_COUNT(configs); i++) {
        rig *r = rig_with_model(configs[i]);
        weir_model *m = open_placed(r, i ? ROOMY_CARD : IMPORTED, (weir_log){0});
        const uint64_t n_before = stats_of(m).gpu_round_trips;
        assert_same_logits(rig_run(m, 0, 150), rig_reference(r, 0, 150));
        assert_int_equal(m->layout.figures.gpu_blocks, 0);
        assert_true(stats_of(m).gpu_round_trips >
                    n_before + 4ULL * m->description.blueprint.n_layers);
        weir_model_close(m);
        rig_free(r);
    }
}

static weir_prefixes *new_prefixes(weir_model *m, const char *folder)
{
    const weir_prefix_options options = {sizeof options, .interval = 16, .folder = folder};
    weir_prefixes *prefixes;
    assert_succeeds(weir_prefixes_new(m, &options, &prefixes, &err));
    return prefixes;
}

static void a_cancelled_prompt_resumes_to_the_same_bits(void **state)
{
    (void)state;
    rig *r = rig_with_model(rig_k3);
    weir_model *m = open_placed(r, ROOMY_CARD, (weir_log){0});
    const rig_logits want = rig_run(m, 0, 43);
    for (int n_allowed = 1; n_allowed < 6; n_allowed++) {
        weir_prefixes *prefixes = new_prefixes(m, NULL);
        weir_context *context = rig_context(m);
        int n_reports = n_allowed;
        weir_reuse reuse = {.size = sizeof reuse, .prefixes = prefixes};
        weir_feed_options options = {.reuse = &reuse, .progress = {cancel_after, &n_reports}};
        assert_fails(rig_feed(context, 0, 40, options, &(rig_logits){0}, &err), WEIR_E_CANCELLED,
                     "cancel");
        options.progress = (weir_progress){0};
        for (size_t end = 40; end >= 20; end -= 20) { /* the second starts from a mark */
            weir_context_reset(context);
            assert_succeeds(rig_feed(context, 0, end, options, &(rig_logits){0}, &err));
            assert_true(reuse.n_reused > 0 || (end == 40 && n_allowed < 3));
            assert_same_logits(feed_to(context, 0, 43), want);
        }
        weir_context_free(context);
        weir_prefixes_free(prefixes);
    }
    weir_model_close(m);
    rig_free(r);
}

/* Each attempt gets through one more block, so one is suspended after the last. */
static void a_prompt_that_is_always_cancelled_ends_with_the_same_bits(void **state)
{
    (void)state;
    rig *r = rig_with_model(rig_k3);
    weir_model *m = open_placed(r, ROOMY_CARD, (weir_log){0});
    weir_reuse reuse = {.size = sizeof reuse, .prefixes = new_prefixes(m, NULL)};
    weir_context *context = rig_context(m);
    rig_logits got;
    int n_attempts = 0;
    for (weir_status st = WEIR_E_CANCELLED; st; n_attempts++) {
        int n_reports = n_attempts ? 1 : 2;
        const weir_feed_options options = {.reuse = &reuse, .progress = {cancel_after, &n_reports}};
        weir_context_reset(context);
        st = rig_feed(context, 0, 40, options, &got, NULL);
        assert_true(n_attempts < 20 && (!st || st == WEIR_E_CANCELLED));
    }
    assert_true(n_attempts >= 3);
    assert_same_logits(got, rig_run(m, 0, 40));
    weir_context_free(context);
    weir_prefixes_free(reuse.prefixes);
    weir_model_close(m);
    rig_free(r);
}

/* Feeds the whole of text 0, of which a start may be reused. Returns how much was. */
static size_t feed_again(weir_context *context, weir_prefixes *prefixes, size_t end,
                         rig_logits *logits)
{
    int32_t ids[64];
    for (size_t i = 0; i < end; i++) ids[i] = rig_id(0, i);
    weir_reuse reuse = {.size = sizeof reuse, .prefixes = prefixes};
    const weir_feed_options options = {sizeof options, .last_logits = logits->values,
                                       .reuse = &reuse};
    assert_succeeds(weir_feed(context, ids, end, &options, &err));
    return reuse.n_reused;
}

static void a_lagging_context_can_be_reused_and_saved(void **state)
{
    (void)state;
    rig *r = rig_with_model(rig_k3);
    weir_model *m = open_placed(r, ROOMY_CARD, (weir_log){0});
    const rig_logits want = rig_run(m, 0, 30);
    for (int saves = 0; saves < 2; saves++) {
        weir_prefixes *prefixes = new_prefixes(m, saves ? "saved" : NULL);
        weir_context *context = rig_context(m);
        feed_to(context, 0, 20);
        feed_to(context, 0, 23);
        assert_int_equal(context->state.twin.n_lagging, 3);
        if (saves) {
            const weir_sequence sequence = {sizeof sequence, .ids = weir_state_ids(&context->state),
                                            .n_ids = 23};
            assert_succeeds(weir_prefixes_save(prefixes, context, &sequence, "saved", &err));
            weir_context_reset(context);
        }
        rig_logits got;
        assert_int_equal(feed_again(context, prefixes, 30, &got), 23);
        assert_same_logits(got, want);
        weir_context_free(context);
        weir_prefixes_free(prefixes);
    }
    weir_model_close(m);
    rig_free(r);
}

static void a_device_that_dies_silently_is_found_out(void **state)
{
    (void)state;
    rig *r = rig_with_model(rig_k3);
    weir_model *m = open_placed(r, ROOMY_CARD, (weir_log){0});
    weir_context *context = rig_context(m);
    feed_to(context, 0, 5);
    test_gpu.is_dead = true;
    const rig_logits got = feed_to(context, 0, 6), want = rig_reference(r, 0, 6);
    assert_true(stats_of(m).gpu_lost && distance(&got, &want) < 0.03);
    weir_context_free(context);
    weir_model_close(m);
    rig_free(r);
}

/* A prompt, single tokens that lag, a trial, a snapshot, and more tokens. */
static rig_logits converse(weir_model *m)
{
    weir_context *context = rig_context(m);
    feed_to(context, 0, 14);
    feed_to(context, 0, 15);
    try_rows(context, 2, 3, false);
    try_rows(context, 1, 2, true);
    const rig_logits logits = feed_to(context, 0, 19);
    weir_context_free(context);
    return logits;
}

/* Fails the first call of the trigger's kind, and then every `stride`th. */
static void sweep_failures(placement where, bool refuses, long stride)
{
    rig *r = rig_with_model(rig_k3);
    const rig_logits want = rig_reference(r, 0, 19), other = rig_reference(r, 0, 18);
    assert_true(distance(&other, &want) > 0.3);
    fault_trigger *trigger = refuses ? &test_gpu.refusals : &test_gpu.losses;
    long nth = 0;
    for (bool has_fired = true; has_fired; nth += stride) {
        notice_counter notices = {.topic = "CPU"};
        const weir_options options = {.n_threads = 1,
                                      .cache_bytes = 30000,
                                      .context_size = 64,
                                      .log = {count_notice, &notices},
                                      .gpu_driver = test_driver(),
                                      .gpu = "",
                                      .gpu_bytes = where == IMPORTED ? 0 : 64 * WEIR_MIB};
        test_gpu.is_card = where != IMPORTED;
        fault_arm(trigger, nth, nth % 2);
        weir_model *m = rig_open(r, options);
        const rig_logits got = converse(m);
        if (distance(&got, &want) > 0.03) fail_msg("after failing call %ld", nth);
        has_fired = trigger->fired;
        const bool is_lost = !m->description.gpu || stats_of(m).gpu_lost;
        if (!refuses) assert_int_equal(is_lost, has_fired);
        assert_int_equal(notices.count, is_lost);
        *trigger = (fault_trigger){.fired = has_fired};
        weir_model_close(m);
    }
    assert_true(nth > 8 * stride);
    rig_free(r);
}

static void a_lost_device_leaves_the_work_to_the_cpu(void **state)
{
    (void)state;
    const long stride = getenv("WEIR_GPU_ALL") ? 1 : 13;
    sweep_failures(ROOMY_CARD, false, stride);
    sweep_failures(IMPORTED, false, 2 * stride + 1);
}

static void refused_memory_costs_only_speed_or_the_device(void **state)
{
    (void)state;
    sweep_failures(ROOMY_CARD, true, 1);
    sweep_failures(IMPORTED, true, 1);
}

static void a_device_that_computes_wrongly_is_not_used(void **state)
{
    (void)state;
    static const weir_shader shaders[] = {WEIR_SHADER_product_few, WEIR_SHADER_activate};
    rig *r = rig_with_model(rig_k3);
    for (size_t i = 0; i < WEIR_COUNT(shaders); i++) {
        notice_counter notices = {.topic = "does not give the CPU's results"};
        const weir_options options = {
            .log = {count_notice, &notices}, .gpu_driver = test_driver(), .gpu = ""};
        test_gpu.broken = shaders[i];
        weir_model *m = rig_open(r, options);
        assert_int_equal(notices.count, 1);
        assert_string_equal(m->layout.figures.gpu, "");
        assert_same_logits(rig_run(m, 0, 9), rig_reference(r, 0, 9));
        weir_model_close(m);
    }
    rig_free(r);
}
