/* Calls on several threads that share steps. Each test holds the model's lock until the jobs it
 * wants are queued, so nothing depends on timing. cmocka asserts on the main thread only. */
#include <errno.h>
#include <sched.h>

#include "base/numbers.h"
#include "support/rig.h"

enum { N_CALLERS = 8, MAX_IDS = 200, N_REPLY = 12 };

static const weir_options roomy = {.n_threads = 2, .budget_bytes = 1 << 28, .kernels = "scalar"};

typedef struct caller caller;
struct caller {
    weir_context *context;
    uint32_t text, n_ids;
    uint64_t cancel_from; /* rows done; 0: never */
    caller *guest;        /* is started at this one's first report, which waits for its job */
    fault_trigger *fault; /* is armed while another thread runs this one's rows */
    pthread_t thread, own_thread; /* as its starter and as it itself knows it */
    atomic_uint_fast64_t done;
    uint64_t host_done; /* of a guest: how far its host had come when it got its logits */
    const caller *host;
    rig_logits logits;
    int32_t reply[N_REPLY];
    uint32_t n_reply;
    uint32_t n_step_rows; /* of the long step that gave its logits */
    weir_status status;
    weir_error err;
};

static void await_queued(weir_model *model, uint32_t n_jobs)
{
    for (uint32_t n = 0; n < n_jobs; sched_yield()) {
        pthread_mutex_lock(&model->scheduler.mutex);
        n = 0;
        for (const weir_job *job = model->scheduler.queue; job; job = job->next) n++;
        pthread_mutex_unlock(&model->scheduler.mutex);
    }
}

static void *take_turn(void *argument);

static int report(void *user, uint64_t done, uint64_t total)
{
    (void)total;
    caller *c = user;
    if (c->fault) c->fault->armed = !pthread_equal(pthread_self(), c->own_thread);
    c->done = done;
    if (c->guest && !c->guest->host) {
        c->guest->host = c;
        pthread_create(&c->guest->thread, NULL, take_turn, c->guest);
        await_queued(c->context->model, 1);
    }
    return c->cancel_from && done + 1 >= c->cancel_from;
}

static void keep_logits(void *user, size_t position, const float *logits)
{
    (void)position;
    caller *c = user;
    memcpy(&c->logits, logits, sizeof c->logits);
    c->n_step_rows = c->context->model->scheduler.long_rows;
    if (c->host) c->host_done = c->host->done;
}

static void *take_turn(void *argument)
{
    caller *c = argument;
    int32_t ids[MAX_IDS];
    c->own_thread = pthread_self();
    for (uint32_t i = 0; i < c->n_ids; i++) ids[i] = rig_id(c->text, i);
    if (c->text == UINT32_MAX) ids[0] = RIG_VOCAB;
    const weir_chunk chunk = {
        .context = c->context,
        .n_ids = c->n_ids,
        .feeding = {.ids = ids, .n_logit_rows = 1, .on_logits = keep_logits, .user = c}};
    c->status = weir_run_chunks(&chunk, 1, (weir_job_progress){{report, c}, 0, c->n_ids}, &c->err);
    return NULL;
}

static void run_together(weir_model *model, caller *callers, uint32_t n)
{
    for (uint32_t i = 0; i < n; i++) callers[i].context = rig_context(model);
    weir_lock(&model->scheduler);
    for (uint32_t i = 0; i < n; i++) {
        assert_int_equal(pthread_create(&callers[i].thread, NULL, take_turn, &callers[i]), 0);
        await_queued(model, i + 1);
    }
    weir_unlock(&model->scheduler);
    for (uint32_t i = 0; i < n; i++) pthread_join(callers[i].thread, NULL);
}

/* It also frees the caller's context. */
static void check_outcome(weir_model *model, const caller *c, weir_status expected)
{
    assert_int_equal(c->status, expected);
    assert_int_equal(weir_context_length(c->context), expected ? 0 : c->n_ids);
    if (!expected) assert_same_logits(c->logits, rig_run(model, c->text, c->n_ids));
    weir_context_free(c->context);
}

static void with_each_model(void (*check)(weir_model *))
{
    const char *const configs[] = {rig_k3,  rig_granite,   rig_qwen,       rig_gemma, rig_v4,
                                   rig_v41, rig_glm_flash, rig_flash_next, NULL};
    for (const char *const *config = configs; *config; config++) {
        rig *r = rig_with_model(*config);
        weir_model *model = rig_open(r, roomy);
        check(model);
        weir_model_close(model);
        rig_free(r);
    }
}

static uint64_t count_pins(weir_model *model)
{
    const weir_stats stats = weir_model_counters(model);
    return stats.cache_hits + stats.cache_misses;
}

static void check_sharing(weir_model *model)
{
    caller callers[N_CALLERS] = {0};
    for (uint32_t i = 0; i < N_CALLERS; i++) callers[i].text = i, callers[i].n_ids = 5 + i;
    run_together(model, callers, N_CALLERS);
    const uint64_t together = count_pins(model);
    for (uint32_t i = 0; i < N_CALLERS; i++) check_outcome(model, &callers[i], WEIR_OK);
    assert_true(3 * together < count_pins(model) - together);
}

static void waiting_calls_share_one_step_and_its_experts(void **state)
{
    (void)state;
    with_each_model(check_sharing);
}

static void check_cancels(weir_model *model)
{
    /* The step goes on without the first caller, or starts again. */
    for (uint32_t n_ids = 2; n_ids <= 30; n_ids += 28) {
        caller callers[3] = {{.text = 1, .n_ids = n_ids, .cancel_from = n_ids / 2 + 1},
                             {.text = 2, .n_ids = 4},
                             {.text = UINT32_MAX, .n_ids = 3}};
        run_together(model, callers, 3);
        check_outcome(model, &callers[0], WEIR_E_CANCELLED);
        check_outcome(model, &callers[1], WEIR_OK);
        check_outcome(model, &callers[2], WEIR_E_ARGUMENT);
    }
}

static void a_cancel_or_a_wrong_id_stops_only_its_own_call(void **state)
{
    (void)state;
    with_each_model(check_cancels);
}

static void a_failed_read_in_a_shared_step_is_tried_again_apart(void **state)
{
    (void)state;
    rig *r = rig_with_model(rig_k3);
    weir_options options = roomy;
    options.cache_bytes = 1;
    weir_model *model = rig_open(r, options);
    caller callers[2] = {{.text = 1, .n_ids = 3},
                         {.text = 2, .n_ids = 4, .fault = &r->faults.trigger}};
    r->faults.failing = FAULT_READ;
    r->faults.code = EIO;
    r->faults.trigger.for_good = true;
    run_together(model, callers, 2);
    assert_true(r->faults.trigger.fired);
    check_outcome(model, &callers[1], WEIR_OK);
    assert_true(callers[0].status == WEIR_OK ||
                callers[0].status == WEIR_E_IO); /* who went first */
    check_outcome(model, &callers[0], callers[0].status);
    weir_model_close(model);
    rig_free(r);
}

static void check_giving_way(weir_model *model)
{
    caller guest = {.context = rig_context(model), .text = 2, .n_ids = 3};
    caller host = {.context = rig_context(model), .text = 1, .n_ids = MAX_IDS, .guest = &guest};
    take_turn(&host);
    pthread_join(guest.thread, NULL);
    assert_int_equal(guest.host_done, 0);
    check_outcome(model, &guest, WEIR_OK);
    check_outcome(model, &host, WEIR_OK);
}

static void a_long_step_lets_a_short_one_run_within_its_first_layer(void **state)
{
    (void)state;
    with_each_model(check_giving_way);
}

static void check_withdrawing(weir_model *model)
{
    caller c = {.context = rig_context(model), .n_ids = 3, .cancel_from = 1};
    weir_lock(&model->scheduler);
    take_turn(&c);
    weir_unlock(&model->scheduler);
    check_outcome(model, &c, WEIR_E_CANCELLED);
}

static void a_call_can_be_cancelled_while_it_waits(void **state)
{
    (void)state;
    with_each_model(check_withdrawing);
}

static int keep_token(void *user, int32_t id)
{
    caller *c = user;
    c->reply[c->n_reply++] = id;
    return 0;
}

static void *generate(void *argument)
{
    caller *c = argument;
    int32_t ids[MAX_IDS];
    for (uint32_t i = 0; i < c->n_ids; i++) ids[i] = rig_id(c->text, i % 7); /* so it drafts */
    const weir_sampling sampling = {.size = sizeof sampling, .temperature = 1, .seed = c->text};
    const weir_generate_options options = {.size = sizeof options,
                                           .max_tokens = N_REPLY,
                                           .sampling = &sampling,
                                           .on_token = keep_token,
                                           .user = c};
    weir_context_reset(c->context);
    c->status = weir_generate(c->context, ids, c->n_ids, &options, NULL, &c->err);
    return NULL;
}

static void check_replies(weir_model *model)
{
    caller callers[N_CALLERS];
    uint64_t random = 7;
    for (uint32_t i = 0; i < N_CALLERS; i++) {
        callers[i] = (caller){
            .context = rig_context(model), .text = i, .n_ids = 1 + random_below(&random, 90)};
        assert_int_equal(pthread_create(&callers[i].thread, NULL, generate, &callers[i]), 0);
    }
    for (uint32_t i = 0; i < N_CALLERS; i++) pthread_join(callers[i].thread, NULL);
    for (const caller *c = callers; c < callers + N_CALLERS; c++) {
        caller alone = {.context = c->context, .text = c->text, .n_ids = c->n_ids};
        generate(&alone);
        assert_int_equal(c->n_reply, N_REPLY);
        assert_memory_equal(c->reply, alone.reply, sizeof alone.reply);
        weir_context_free(c->context);
    }
}

static void replies_made_at_once_equal_each_alone(void **state)
{
    (void)state;
    with_each_model(check_replies);
}

static void one_thread_feeds_a_batch_larger_than_a_step(void **state)
{
    (void)state;
    enum { N_ENTRIES = 4 };
    const size_t lengths[N_ENTRIES] = {5, 0, 37, 16};
    rig *r = rig_with_model(rig_k3);
    weir_options options = roomy;
    options.context_size = 48; /* which also bounds a step */
    weir_model *model = rig_open(r, options);
    int32_t ids[N_ENTRIES][MAX_IDS];
    rig_logits got[N_ENTRIES];
    weir_batch_entry entries[N_ENTRIES];
    for (uint32_t e = 0; e < N_ENTRIES; e++) {
        for (size_t i = 0; i < MAX_IDS; i++) ids[e][i] = rig_id(e, i);
        entries[e] = (weir_batch_entry){sizeof *entries, 0,          rig_context(model),
                                        ids[e],          lengths[e], got[e].values};
    }
    assert_succeeds(weir_feed_batch(entries, N_ENTRIES, NULL, &err));
    assert_int_equal(weir_feed_batch(entries, N_ENTRIES, NULL, NULL), WEIR_E_CONTEXT_FULL);
    const weir_batch_entry twice[] = {entries[0], entries[0]};
    assert_int_equal(weir_feed_batch(twice, 2, NULL, NULL), WEIR_E_ARGUMENT);
    for (uint32_t e = 0; e < N_ENTRIES; e++) {
        assert_int_equal(weir_context_length(entries[e].context), lengths[e]);
        if (lengths[e]) assert_same_logits(got[e], rig_run(model, e, lengths[e]));
        weir_context_free(entries[e].context);
    }
    weir_model_close(model);
    rig_free(r);
}

static void *take_joined_turn(void *argument)
{
    caller *c = argument;
    weir_scheduler_join(&c->context->model->scheduler);
    take_turn(c);
    weir_scheduler_leave(&c->context->model->scheduler);
    return NULL;
}

static void *feed_prompt(void *argument)
{
    caller *c = argument;
    int32_t ids[MAX_IDS];
    for (uint32_t i = 0; i < c->n_ids; i++) ids[i] = rig_id(c->text, i);
    const weir_feed_options options = {.size = sizeof options, .last_logits = c->logits.values};
    c->status = weir_feed(c->context, ids, c->n_ids, &options, &c->err);
    return NULL;
}

/* Prompts of 50 rows, and after them one row as a reply would bring, go into a step of 80. */
static void check_step(weir_model *model, uint32_t n_expected_rows)
{
    enum { N_PROMPTS = 3, STEP_ROWS = 80 };
    weir_model_pack_steps(model);
    model->scheduler.max_rows = STEP_ROWS;
    caller callers[N_PROMPTS + 1] = {0};
    for (uint32_t i = 0; i <= N_PROMPTS; i++)
        callers[i] =
            (caller){.context = rig_context(model), .text = i, .n_ids = i < N_PROMPTS ? 50 : 1};
    model->scheduler.has_paused = true; /* no step starts before all have queued */
    for (uint32_t i = 0; i <= N_PROMPTS; i++) {
        pthread_create(&callers[i].thread, NULL, i < N_PROMPTS ? feed_prompt : take_joined_turn,
                       &callers[i]);
        await_queued(model, i + 1);
    }
    pthread_mutex_lock(&model->scheduler.mutex);
    model->scheduler.has_paused = false;
    pthread_mutex_unlock(&model->scheduler.mutex);
    for (uint32_t i = 0; i <= N_PROMPTS; i++) pthread_join(callers[i].thread, NULL);
    assert_int_equal(callers[N_PROMPTS].n_step_rows, n_expected_rows);
    for (uint32_t i = 0; i <= N_PROMPTS; i++) check_outcome(model, &callers[i], WEIR_OK);
}

static void check_packing(weir_model *model)
{
    check_step(model, 50 + 29 + 1);
    model->layout.lendable_bytes = UINT64_MAX; /* as if each step read experts */
    check_step(model, 50 + 29 + 1 + 50);
}

static void a_packed_step_is_full_and_no_result_changes(void **state)
{
    (void)state;
    with_each_model(check_packing);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(waiting_calls_share_one_step_and_its_experts),
        cmocka_unit_test(a_cancel_or_a_wrong_id_stops_only_its_own_call),
        cmocka_unit_test(a_failed_read_in_a_shared_step_is_tried_again_apart),
        cmocka_unit_test(a_long_step_lets_a_short_one_run_within_its_first_layer),
        cmocka_unit_test(a_call_can_be_cancelled_while_it_waits),
        cmocka_unit_test(replies_made_at_once_equal_each_alone),
        cmocka_unit_test(one_thread_feeds_a_batch_larger_than_a_step),
        cmocka_unit_test(a_packed_step_is_full_and_no_result_changes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
