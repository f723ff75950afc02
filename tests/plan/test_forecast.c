/* What the forecast counts. How long that takes is for bench/forecast.py. */
#include <math.h>

#include "plan/attention_cost.h"
#include "support/rig.h"

static void entries_are_averaged_up_to_their_limit(void **state)
{
    (void)state;
    assert_true(weir_scan_entries(&(weir_scan){.stride = 1}, 100, 300) == 200);
    assert_true(weir_scan_entries(&(weir_scan){.stride = 4}, 0, 800) == 100);
    const weir_scan window = {.stride = 1, .most_entries = 100};
    assert_true(weir_scan_entries(&window, 0, 40) == 20);
    assert_true(weir_scan_entries(&window, 0, 200) == 75);
    assert_true(weir_scan_entries(&window, 500, 501) == 100);
}

static void the_scans_are_the_work_that_a_step_does(void **state)
{
    enum { DEPTH = 126 };
    rig *r = rig_with_model(*state);
    weir_model *model = rig_open(r, (weir_options){.n_threads = 1});
    weir_context *context = rig_context(model);
    rig_logits logits;
    assert_succeeds(weir_context_fill(context, DEPTH, &err));
    assert_succeeds(rig_feed(context, 0, DEPTH + 1, (weir_feed_options){0}, &logits, &err));
    const weir_buffer *scans = &model->description.blueprint.scans;
    double counted = 0;
    for (size_t at = 0; at < scans->length; at += sizeof(weir_scan)) {
        const weir_scan *s = (const void *)(scans->data + at);
        counted += weir_scan_entries(s, DEPTH + 0.5, DEPTH + 1.5) * s->n_heads *
                   (s->shape.key_width + s->shape.more_width + s->shape.value_width);
    }
    const double done = (double)model->tally.multiply_adds;
    assert_in_range(lround(100 * counted / done), 90, 110);
    weir_context_free(context);
    weir_model_close(model);
    rig_free(r);
}

int main(void)
{
#define WITH(config)                                                                               \
    cmocka_unit_test_prestate(the_scans_are_the_work_that_a_step_does, (void *)(config))
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(entries_are_averaged_up_to_their_limit),
        WITH(rig_k3),
        WITH(rig_gemma),
        WITH(rig_v4),
        WITH(rig_v41),
        WITH(rig_glm_flash),
        WITH(rig_flash_next),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
