/* Attention over a sliding window holds a bounded number of pages, and loses nothing by that. */
#include <stdlib.h>
#include <unistd.h>

#include "base/numbers.h"
#include "support/rig.h"

enum { LONG = 700 };

static size_t pages_held(const weir_context *context)
{
    const weir_page_list *list = &context->state.caches[0];
    return list->pages.length / sizeof(uint8_t *) - list->n_dropped;
}

static void the_planned_memory_serves_any_length_and_batch(void **state)
{
    (void)state;
    rig *r = rig_with_model(rig_gemma);
    const rig_logits want = rig_reference(r, 0, LONG);
    weir_options options = {.n_threads = 1, .context_size = LONG};
    const weir_plan sizes = rig_plan(r, options);
    for (uint64_t more = 0; more <= 900 * WEIR_KIB; more += 300 * WEIR_KIB) {
        options.budget_bytes = sizes.floor_bytes + more;
        const uint32_t batch = rig_plan(r, options).max_batch;
        weir_model *model = rig_open(r, options);
        const uint64_t planned =
            weir_context_footprint(&model->description.blueprint, &model->ops, LONG, batch);
        assert_true(weir_ledger_room(&model->ledger) >= planned);
        model->ledger.total_bytes -= weir_ledger_room(&model->ledger) - planned;
        weir_context *context = rig_context(model);
        rig_logits got;
        assert_succeeds(rig_feed(context, 0, 63, (weir_feed_options){0}, &got, &err));
        assert_succeeds(rig_feed(context, 0, LONG - 1, (weir_feed_options){0}, &got, &err));
        assert_succeeds(rig_feed(context, 0, LONG, (weir_feed_options){0}, &got, &err));
        assert_same_logits(got, want);
        assert_int_equal(pages_held(context), 1);
        weir_context_free(context);
        assert_int_equal(model->ledger.taken_bytes, 0);
        weir_model_close(model);
    }
    rig_free(r);
}

/* The lengths put the window's two ends on either side of a page's edge. */
static const size_t lengths[] = {1, 63, 64, 65, 72, 73, 74, 200};

static void a_snapshot_keeps_the_pages_that_its_context_drops(void **state)
{
    (void)state;
    rig *r = rig_with_model(rig_gemma);
    weir_model *model = rig_open(r, (weir_options){.n_threads = 1});
    for (const size_t *length = lengths; length < lengths + WEIR_COUNT(lengths); length++) {
        weir_context *context = rig_context(model);
        weir_snapshot *snapshot;
        rig_logits got;
        assert_succeeds(rig_feed(context, 0, *length, (weir_feed_options){0}, &got, &err));
        assert_succeeds(weir_snapshot_new(context, &snapshot, &err));
        assert_succeeds(rig_feed(context, 1, 400, (weir_feed_options){.batch = 50}, &got, &err));
        assert_succeeds(weir_context_restore(context, snapshot, &err));
        assert_succeeds(rig_feed(context, 0, *length + 1, (weir_feed_options){0}, &got, &err));
        assert_same_logits(got, rig_run(model, 0, *length + 1));
        weir_snapshot_free(snapshot);
        weir_context_free(context);
    }
    assert_int_equal(model->ledger.taken_bytes, 0);
    weir_model_close(model);
    rig_free(r);
}

/* With a new context and a new cache, so that only the folder can help. */
static size_t resume(weir_model *model, const char *folder, size_t length, rig_logits *logits)
{
    const weir_prefix_options options = {.size = sizeof options, .folder = folder};
    weir_reuse reuse = {.size = sizeof reuse};
    assert_succeeds(weir_prefixes_new(model, &options, &reuse.prefixes, &err));
    weir_context *context = rig_context(model);
    assert_succeeds(
        rig_feed(context, 0, length, (weir_feed_options){.reuse = &reuse}, logits, &err));
    if (length == LONG)
        assert_succeeds(weir_prefixes_save(reuse.prefixes, NULL, NULL, folder, &err));
    weir_context_free(context);
    weir_prefixes_free(reuse.prefixes);
    return reuse.n_reused;
}

static void a_file_holds_the_window(void **state)
{
    (void)state;
    char folder[] = "/tmp/weir-test-XXXXXX";
    assert_non_null(mkdtemp(folder));
    rig *r = rig_with_model(rig_gemma);
    weir_model *model = rig_open(r, (weir_options){.n_threads = 1});
    for (size_t i = 0; i <= WEIR_COUNT(lengths); i++) {
        const size_t length = i < WEIR_COUNT(lengths) ? lengths[i] : LONG;
        rig_logits got;
        assert_int_equal(resume(model, folder, length, &got), i ? lengths[i - 1] : 0);
        assert_same_logits(got, rig_run(model, 0, length));
    }
    assert_int_equal(rmdir(folder), 0);
    weir_model_close(model);
    rig_free(r);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_planned_memory_serves_any_length_and_batch),
        cmocka_unit_test(a_snapshot_keeps_the_pages_that_its_context_drops),
        cmocka_unit_test(a_file_holds_the_window),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
