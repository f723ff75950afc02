/* Awkward file systems and damaged files: the same logits, or an error that names the file. */
#include <errno.h>

#include "convert/convert.h"
#include "source/container/weight_file.h"
#include "support/rig.h"

enum { N_IDS = 20, PAGE = WEIR_IO_ALIGNMENT };

/* Returns how many notices spoke of buffered reads. */
static int run_with_quirks(unsigned quirks, uint32_t batch)
{
    rig *r = rig_with_model(rig_k3);
    const rig_logits want = rig_reference(r, 0, N_IDS);
    notice_counter notices = {.topic = "buffered"};
    weir_options options = rig_floor(r);
    options.log = (weir_log){count_notice, &notices};
    r->faults.quirks = quirks;
    weir_model *model = rig_open(r, options);
    assert_int_equal(model->layout.cache.n_slots, model->layout.min_slots);
    assert_true(model->layout.figures.streamed_trunk_bytes > 0);
    weir_context *context = rig_context(model);
    rig_logits got;
    assert_succeeds(rig_feed(context, 0, N_IDS, (weir_feed_options){.batch = batch}, &got, &err));
    assert_same_logits(got, want);
    weir_context_free(context);
    weir_model_close(model);
    assert_succeeds(weir_verify_model(&r->faults.io, RIG_MODEL, &(weir_verify_options){0}, &err));
    rig_free(r);
    return notices.count;
}

static void refused_direct_io_gives_one_notice(void **state)
{
    (void)state;
    assert_int_equal(run_with_quirks(0, 0), 0);
    assert_int_equal(run_with_quirks(QUIRK_NO_DIRECT_OPEN, 0), 1);
    assert_int_equal(run_with_quirks(QUIRK_NO_DIRECT_READ, 0), 1);
}

static void short_and_interrupted_reads_change_nothing(void **state)
{
    (void)state;
    assert_int_equal(run_with_quirks(QUIRK_INTERRUPTS, 0), 0);
    assert_in_range(run_with_quirks(QUIRK_HALVES | QUIRK_INTERRUPTS, 0), 0, 1);
}

static void the_order_in_which_reads_land_changes_nothing(void **state)
{
    (void)state;
    run_with_quirks(QUIRK_DELAYS, 1);
    run_with_quirks(QUIRK_DELAYS, 7);
}

static void a_direct_read_reaches_an_end_off_the_boundary(void **state)
{
    (void)state;
    static _Alignas(PAGE) uint8_t want[3 * PAGE], got[3 * PAGE];
    const size_t bytes = 2 * PAGE + 5;
    for (size_t i = 0; i < bytes; i++) want[i] = (uint8_t)(i % 251);
    rig *r = rig_new("");
    memory_io_put(&r->disk, "odd", want, bytes);
    weir_file file;
    assert_succeeds(weir_file_open(&file, &r->faults.io, NULL, "odd", WEIR_OPEN_DIRECT, &err));
    assert_succeeds(weir_file_read(&file, 0, got, bytes, &err));
    assert_memory_equal(got, want, bytes);
    assert_fails(weir_file_read(&file, 0, got, bytes + 1, &err), WEIR_E_CORRUPT, "odd is cut");

    r->faults.failing = FAULT_READ;
    r->faults.code = EAGAIN;
    fault_arm(&r->faults.trigger, 0, true);
    assert_fails(weir_file_read(&file, 0, got, bytes, &err), WEIR_E_IO, "odd");
    weir_file_close(&file);
    rig_free(r);
}

static void a_file_cut_short_while_running_fails_only_that_request(void **state)
{
    (void)state;
    static const char *const paths[] = {RIG_MODEL "/experts-002.safetensors",
                                        RIG_MODEL "/trunk-001.safetensors",
                                        RIG_MODEL "/embeddings.safetensors"};
    rig *r = rig_with_model(rig_k3);
    const rig_logits want = rig_reference(r, 0, N_IDS);
    const weir_feed_options feed = {0};
    for (size_t i = 0; i < WEIR_COUNT(paths); i++) {
        weir_model *model = rig_open(r, rig_floor(r));
        weir_context *context = rig_context(model);
        rig_logits got;
        assert_succeeds(rig_feed(context, 0, N_IDS / 2, feed, &got, &err));
        memory_node *file = memory_io_find(&r->disk, paths[i]);
        const size_t whole = memory_io_resize(&r->disk, file, PAGE);
        assert_fails(rig_feed(context, 0, N_IDS, feed, &got, &err), WEIR_E_CORRUPT, paths[i]);
        assert_int_equal(weir_context_length(context), N_IDS / 2);
        memory_io_resize(&r->disk, file, whole);
        for (int n_late = 0; rig_feed(context, 0, N_IDS, feed, &got, NULL); n_late++)
            assert_true(n_late < WEIR_MAX_READERS); /* reads that began before the repair */
        assert_same_logits(got, want);
        weir_context_free(context);
        weir_model_close(model);
    }
    rig_free(r);
}

/* These ids reach every expert, so no damage can go unread. */
static void assert_damage_is_named(rig *r, weir_options options, const char *path)
{
    weir_model *model;
    weir_error cause = {0};
    if (!weir_model_load(&r->disk.io, RIG_MODEL, &options, &model, &cause)) {
        weir_context *context = rig_context(model);
        rig_feed(context, 0, N_IDS, (weir_feed_options){0}, &(rig_logits){0}, &cause);
        weir_context_free(context);
        weir_model_close(model);
    }
    if (!cause.status || !strstr(cause.message, path)) fail_msg("%s: \"%s\"", path, cause.message);
    assert_int_not_equal(weir_verify_model(&r->disk.io, RIG_MODEL, &(weir_verify_options){0}, NULL),
                         0);
}

static void a_flipped_bit_anywhere_is_named(void **state)
{
    (void)state;
    rig *r = rig_with_model(rig_granite);
    const weir_options options = rig_floor(r);
    uint64_t random = 1;
    int n_flips = 0;
    for (memory_node *file = r->disk.nodes; file < r->disk.nodes + MEMORY_IO_FILES; file++) {
        if (strncmp(file->path, RIG_MODEL "/", strlen(RIG_MODEL "/")) != 0) continue;
        const size_t step = file->bytes < PAGE ? 64 : PAGE;
        for (size_t at = 0; at < file->bytes; at += step, n_flips++) {
            uint8_t *byte =
                file->data + at + random_below(&random, WEIR_MIN(step, file->bytes - at));
            const uint8_t bit = (uint8_t)(1 << random_below(&random, 8));
            *byte ^= bit;
            assert_damage_is_named(r, options, file->path);
            *byte ^= bit;
        }
    }
    assert_true(n_flips > 50);
    rig_free(r);
}

static void swap_bytes(uint8_t *a, uint8_t *b, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++) {
        const uint8_t held = a[i];
        a[i] = b[i];
        b[i] = held;
    }
}

static void swapped_records_and_files_are_named(void **state)
{
    (void)state;
    rig *r = rig_with_model(rig_granite);
    const weir_options options = rig_floor(r);
    memory_node *first = memory_io_find(&r->disk, RIG_MODEL "/experts-000.safetensors"),
                *second = memory_io_find(&r->disk, RIG_MODEL "/experts-001.safetensors");
    const size_t stride = rig_plan(r, options).cache_bytes / 2;
    uint8_t *last = second->data + second->bytes - stride;
    swap_bytes(last, last - stride, stride);
    assert_damage_is_named(r, options, second->path);
    swap_bytes(last, last - stride, stride);
    swap_bytes(first->data, second->data, first->bytes);
    assert_damage_is_named(r, options, first->path);
    rig_free(r);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(refused_direct_io_gives_one_notice),
        cmocka_unit_test(short_and_interrupted_reads_change_nothing),
        cmocka_unit_test(the_order_in_which_reads_land_changes_nothing),
        cmocka_unit_test(a_direct_read_reaches_an_end_off_the_boundary),
        cmocka_unit_test(a_file_cut_short_while_running_fails_only_that_request),
        cmocka_unit_test(a_flipped_bit_anywhere_is_named),
        cmocka_unit_test(swapped_records_and_files_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
