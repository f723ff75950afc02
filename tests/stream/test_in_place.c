/* A checkpoint in place and a link to it, under faults: the same logits, or an error. */
#include <errno.h>

#include "convert/convert.h"
#include "source/gather.h"
#include "support/fault_alloc.h"
#include "support/rig.h"

enum { N_IDS = 3, PAGE = WEIR_IO_ALIGNMENT };

static const char small_granite[] =
    "{\"model_type\": \"granitemoe\", \"vocab_size\": 50, \"hidden_size\": 16, "
    "\"intermediate_size\": 8, \"num_hidden_layers\": 1, \"num_attention_heads\": 2, "
    "\"num_local_experts\": 3, \"num_experts_per_tok\": 2}";

static const char *const paths[] = {RIG_SOURCE, RIG_MODEL};

static rig *new_link(const char *config)
{
    rig *r = rig_new(config);
    rig_publish(r);
    const weir_convert_options options = {.n_jobs = 1, .experts = WEIR_PRECISION_LINK};
    assert_succeeds(weir_convert_folder(&r->disk.io, RIG_SOURCE, RIG_MODEL, &options, &err));
    /* The system cannot give the full path of a folder that is only in memory. */
    const memory_node *shard = memory_io_find(&r->disk, RIG_SOURCE "/model.safetensors");
    memory_io_put(&r->disk, "/moved/model.safetensors", shard->data, shard->bytes);
    memory_io_print(&r->disk, RIG_MODEL "/link.txt", "/moved");
    return r;
}

static weir_status run(rig *r, const char *path, weir_log log, rig_logits *logits, weir_error *err)
{
    const weir_options options = {.n_threads = 1, .budget_bytes = 64 * WEIR_MIB, .log = log};
    weir_model *model;
    weir_context *context = NULL;
    weir_status st = weir_model_load(&r->faults.io, path, &options, &model, err);
    if (!st) st = weir_context_new(model, &context, err);
    if (!st) st = rig_feed(context, 0, N_IDS, (weir_feed_options){0}, logits, err);
    weir_context_free(context);
    weir_model_close(model);
    return st;
}

static void awkward_file_systems_change_nothing(void **state)
{
    (void)state;
    static const unsigned quirks[] = {0, QUIRK_NO_DIRECT_OPEN, QUIRK_NO_DIRECT_READ,
                                      QUIRK_HALVES | QUIRK_INTERRUPTS | QUIRK_DELAYS};
    rig *r = new_link(rig_k3);
    const rig_logits want = rig_reference(r, 0, N_IDS);
    for (size_t i = 0; i < 2 * WEIR_COUNT(quirks); i++) {
        notice_counter notices = {.topic = "buffered"};
        rig_logits got;
        r->faults.quirks = quirks[i / 2];
        assert_succeeds(run(r, paths[i % 2], (weir_log){count_notice, &notices}, &got, &err));
        assert_same_logits(got, want);
        assert_in_range(notices.count, i / 2 == 1 || i / 2 == 2, i / 2 > 0);
        assert_succeeds(
            weir_verify_model(&r->faults.io, paths[i % 2], &(weir_verify_options){0}, &err));
    }
    rig_free(r);
}

static void sweep(rig *r, fault_trigger *trigger, weir_status expected)
{
    const rig_logits want = rig_reference(r, 0, N_IDS);
    const size_t mapped = fault_alloc_mapped();
    for (size_t i = 0; i < WEIR_COUNT(paths); i++) {
        int n_failed = 0;
        for (fault_sweep sweep = {0}; fault_sweep_next(&sweep, trigger);) {
            rig_logits got;
            weir_error cause;
            const weir_status st = run(r, paths[i], (weir_log){0}, &got, &cause);
            trigger->armed = false;
            if (st && (st != expected || cause.status != st))
                fail_msg("%s, run %ld: status %d: %s", paths[i], sweep.n_runs, st, cause.message);
            if (!st) assert_same_logits(got, want);
            assert_int_equal(fault_alloc_mapped(), mapped);
            n_failed += st != WEIR_OK;
        }
        assert_true(n_failed > 10);
    }
    rig_free(r);
}

static void any_call_may_fail(void **state)
{
    (void)state;
    rig *r = new_link(small_granite);
    r->faults.failing = FAULT_OPEN | FAULT_READ;
    r->faults.code = EIO;
    sweep(r, &r->faults.trigger, WEIR_E_IO);
}

static void every_allocation_may_fail(void **state)
{
    (void)state;
    fault_trigger *trigger = fault_alloc_trigger();
    sweep(new_link(small_granite), trigger, WEIR_E_MEMORY);
}

static uint8_t byte_at(uint32_t shard, uint64_t offset)
{
    return (uint8_t)weir_random(&(uint64_t){offset * 4 + shard});
}

static weir_status read_made_up(void *n_reads, uint32_t shard, uint64_t offset, void *into,
                                size_t bytes, weir_error *err)
{
    (void)err;
    assert_int_equal((offset | (uintptr_t)into) % PAGE, 0);
    for (size_t i = 0; i < weir_round_up(bytes, PAGE); i++)
        ((uint8_t *)into)[i] = byte_at(shard, offset + i);
    ++*(int *)n_reads;
    return WEIR_OK;
}

/* Returns the number of reads. */
static int check_gather(const weir_published *wanted)
{
    static _Alignas(PAGE) uint8_t room[64 * PAGE];
    int n_reads = 0;
    const weir_shard_reader reader = {&n_reads, PAGE, read_made_up};
    const size_t allowed = 3 * weir_gather_room(wanted->format, wanted->rows, wanted->cols);
    weir_matrix views[3];
    room[allowed] = room[allowed + 1] = 0;
    assert_succeeds(weir_gather(&reader, wanted, 3, room, views, &err));
    assert_true(!room[allowed] && !room[allowed + 1]);
    for (size_t m = 0; m < 3; m++) {
        const weir_published *p = &wanted[m];
        for (size_t i = 0; i < weir_value_bytes(p->format, p->rows, p->cols); i++)
            assert_true(views[m].data[i] == byte_at(p->values.shard, p->values.offset + i));
        for (size_t i = 0; i < weir_published_scale_bytes(p); i++)
            assert_true(views[m].scales[i] == byte_at(p->scales.shard, p->scales.offset + i));
    }
    return n_reads;
}

static void extents_land_wherever_they_lie_and_neighbours_take_one_read(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int round = 0; round < 200; round++) {
        const weir_published shape = {
            .format = WEIR_MXFP4, .rows = 1 + random_below(&seed, 130), .cols = 128};
        weir_published scattered[3] = {shape, shape, shape}, adjacent[3] = {shape, shape, shape};
        uint64_t next = random_below(&seed, 100000);
        for (size_t m = 0; m < 3; m++) {
            scattered[m].values.shard = random_below(&seed, 2);
            scattered[m].values.offset = random_below(&seed, 40000);
            scattered[m].scales.offset = random_below(&seed, 40000);
            adjacent[2 * m % 3].values.offset = next; /* w1, w2, w3 are gate, down, up */
            adjacent[2 * m % 3].scales.offset = next + shape.rows * 64ULL;
            next += shape.rows * 68ULL;
        }
        check_gather(scattered);
        assert_int_equal(check_gather(adjacent), 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(awkward_file_systems_change_nothing),
        cmocka_unit_test(any_call_may_fail),
        cmocka_unit_test(every_allocation_may_fail),
        cmocka_unit_test(extents_land_wherever_they_lie_and_neighbours_take_one_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
