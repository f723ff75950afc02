/* Fails every allocation and every I/O call of a session in turn. Each failure must be reported as
 * what it is, leak nothing, and leave a state from which the session ends as a clean one does. */
#include <errno.h>

#include "support/fault_alloc.h"
#include "support/rig.h"

enum { N_PROMPT = 3, N_REPLY = 2, MAX_RETRIES = 20 };

typedef struct {
    int32_t reply[N_REPLY];
    uint32_t n_reply;
    rig_logits fed, restored;
} outcome;

typedef struct {
    rig *rig;
    weir_options options;
    fault_trigger *trigger;
    weir_status expected;
    int n_failures;
    weir_error err;
} session;

/* Checks a failure and ends the fault. Reads already in flight may still meet it. */
static bool must_retry(session *s, weir_status st)
{
    if (!st) return false;
    s->trigger->armed = false;
    if (!s->trigger->fired || st != s->expected || s->err.status != st ||
        (st != WEIR_E_MEMORY && !strstr(s->err.message, RIG_MODEL)) ||
        ++s->n_failures > MAX_RETRIES)
        fail_msg("status %d: %s", st, s->err.message);
    return true;
}

static int keep_token(void *user, int32_t id)
{
    outcome *o = user;
    o->reply[o->n_reply++] = id;
    return 0;
}

static weir_status reply_from(weir_context *context, const weir_snapshot *snapshot, outcome *o,
                              weir_error *err)
{
    const int32_t prompt[] = {1, 2, 1, 2};
    const weir_sampling sampling = {.size = sizeof sampling, .temperature = 1, .top_p = 0.9F};
    const weir_generate_options options = {.size = sizeof options,
                                           .max_tokens = N_REPLY,
                                           .sampling = &sampling,
                                           .on_token = keep_token,
                                           .user = o};
    o->n_reply = 0;
    const weir_status st = weir_context_restore(context, snapshot, err);
    return st ? st : weir_generate(context, prompt, WEIR_COUNT(prompt), &options, NULL, err);
}

static outcome run_session(session *s)
{
    const weir_feed_options feed = {.batch = 2};
    weir_error *err = &s->err;
    weir_model *model;
    weir_context *context;
    weir_snapshot *snapshot;
    outcome o = {0};
    s->n_failures = 0;
    while (must_retry(s, weir_model_load(&s->rig->faults.io, RIG_MODEL, &s->options, &model, err)))
        assert_null(model);
    while (must_retry(s, weir_context_new(model, &context, err))) assert_null(context);
    while (must_retry(s, rig_feed(context, 0, N_PROMPT, feed, &o.fed, err)))
        assert_int_equal(weir_context_length(context) % feed.batch, 0);
    while (must_retry(s, weir_snapshot_new(context, &snapshot, err))) assert_null(snapshot);
    while (must_retry(s, reply_from(context, snapshot, &o, err))) continue;
    while (must_retry(s, weir_context_restore(context, snapshot, err))) continue;
    while (must_retry(s, rig_feed(context, 0, N_PROMPT + 1, feed, &o.restored, err)))
        assert_int_equal(weir_context_length(context), N_PROMPT);
    weir_snapshot_free(snapshot);
    weir_context_free(context);
    assert_int_equal(model->ledger.taken_bytes, 0);
    weir_model_close(model);
    return o;
}

/* `heals`: a fault that happens once must go unnoticed. */
static void sweep_session(session s, bool heals)
{
    const size_t mapped = fault_alloc_mapped();
    const outcome want = run_session(&s);
    assert_int_equal(want.n_reply, N_REPLY);
    int n_refused = 0;
    for (fault_sweep sweep = {0}; fault_sweep_next(&sweep, s.trigger);) {
        const outcome got = run_session(&s);
        assert_memory_equal(&got, &want, sizeof want);
        assert_int_equal(fault_alloc_mapped(), mapped);
        if (heals && !s.trigger->for_good) assert_int_equal(s.n_failures, 0);
        n_refused += s.n_failures > 0;
    }
    assert_true(n_refused > 20);
    rig_free(s.rig);
}

static void every_allocation_may_fail(void **state)
{
    (void)state;
    fault_trigger *trigger = fault_alloc_trigger();
    rig *r = rig_with_model(rig_k3);
    sweep_session((session){r, rig_floor(r), trigger, .expected = WEIR_E_MEMORY}, false);
}

static void sweep_io(const char *config, unsigned calls, int code, weir_status expected)
{
    rig *r = rig_with_model(config);
    r->faults.failing = calls;
    r->faults.code = code;
    sweep_session((session){r, rig_floor(r), &r->faults.trigger, .expected = expected},
                  calls == FAULT_READ);
}

static void every_open_may_fail(void **state)
{
    (void)state;
    sweep_io(rig_granite, FAULT_OPEN, EMFILE, WEIR_E_IO);
}

static void every_read_may_fail(void **state)
{
    (void)state;
    sweep_io(rig_k3, FAULT_READ, EIO, WEIR_E_IO);
    sweep_io(rig_flash_next, FAULT_READ, EIO, WEIR_E_IO);
}

static void every_read_may_bring_wrong_bytes(void **state)
{
    (void)state;
    sweep_io(rig_granite, FAULT_READ, 0, WEIR_E_CORRUPT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_allocation_may_fail),
        cmocka_unit_test(every_open_may_fail),
        cmocka_unit_test(every_read_may_fail),
        cmocka_unit_test(every_read_may_bring_wrong_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
