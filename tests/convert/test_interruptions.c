/* Stops a conversion at every point. What is left must not open, and the same call must then give
 * the bytes of an unbroken run. When every call fails for good, that is as kill -9 would leave it.
 */
#include <errno.h>

#include "base/crc32c.h"
#include "convert/convert.h"
#include "source/checkpoint/safetensors.h"
#include "support/fault_alloc.h"
#include "support/rig.h"
#include "support/texts.h"

static const char config[] =
    "{\"model_type\": \"granitemoe\", \"vocab_size\": 50, \"hidden_size\": 16, "
    "\"intermediate_size\": 8, \"num_hidden_layers\": 2, \"num_attention_heads\": 2, "
    "\"num_local_experts\": 2, \"num_experts_per_tok\": 1}";

static const weir_convert_options recipes[] = {
    {.n_jobs = 1},
    {.n_jobs = 2, .experts = WEIR_PRECISION_2, .trunk = WEIR_PRECISION_8},
    {.n_jobs = 1, .experts = WEIR_PRECISION_EXACT, .trunk = WEIR_PRECISION_EXACT},
    {.n_jobs = 2, .seed = 1, .alias = 1},
};

/* Its tokens are bytes that the vocabulary of 50 has. */
static const char text[] =
    "0.1,(1+0)*10/-1 $10 & #01 = 100%; '0' \"1\" !0.1,(1+0)*10/-1 $10 & #01 = 100%";
static const weir_convert_options calibrated = {.n_jobs = 2,
                                                .calibration = WEIR_CALIBRATION_TEXT,
                                                .calibration_length = sizeof text - 1,
                                                .calibration_text = text};

static weir_status convert(rig *r, const weir_convert_options *options, weir_error *err)
{
    return (options->seed ? weir_convert_random : weir_convert_folder)(&r->faults.io, RIG_SOURCE,
                                                                       RIG_MODEL, options, err);
}

static rig *new_source(void)
{
    rig *r = rig_new(config);
    rig_publish(r);
    memory_io_print(&r->disk, RIG_SOURCE "/generation_config.json", "{\"eos_token_id\": 1}");
    return r;
}

static rig *new_source_for(const weir_convert_options *options)
{
    rig *r = new_source();
    if (!options->calibration) return r;
    weir_buffer ranks = {0};
    write_toy_ranks(&ranks);
    memory_io_print(&r->disk, RIG_SOURCE "/tiktoken.model", "%s", ranks.data);
    weir_buffer_free(&ranks);
    return r;
}

static void remove_model(rig *r)
{
    for (memory_node *node = r->disk.nodes; node < r->disk.nodes + MEMORY_IO_FILES; node++)
        if (strncmp(node->path, RIG_MODEL, strlen(RIG_MODEL)) == 0) node->path[0] = '\0';
}

/* The manifest comes last, so a container that has it is whole but for its note. */
static void check_remains(rig *r, rig *whole)
{
    weir_model *model;
    if (weir_model_load(&r->disk.io, RIG_MODEL, &(weir_options){.n_threads = 1}, &model, NULL))
        return;
    weir_model_close(model);
    assert_true(memory_io_equal(&r->disk, &whole->disk, RIG_MODEL "/manifest"));
    assert_true(memory_io_equal(&r->disk, &whole->disk, RIG_MODEL "/e"));
    assert_true(memory_io_equal(&r->disk, &whole->disk, RIG_MODEL "/t"));
}

static void sweep(rig *r, fault_trigger *trigger, weir_convert_options options,
                  weir_status expected)
{
    const size_t mapped = fault_alloc_mapped();
    rig *whole = new_source_for(&options);
    assert_succeeds(convert(whole, &options, &err));
    int n_stopped = 0;
    for (fault_sweep sweep = {0}; fault_sweep_next(&sweep, trigger); remove_model(r)) {
        weir_error cause;
        const weir_status st = convert(r, &options, &cause);
        trigger->armed = false;
        if (st && (st != expected || cause.status != st))
            fail_msg("run %ld: status %d: %s", sweep.n_runs, st, cause.message);
        if (st) check_remains(r, whole);
        if (st) assert_succeeds(convert(r, &options, &err));
        if (!memory_io_equal(&r->disk, &whole->disk, "")) fail_msg("run %ld", sweep.n_runs);
        assert_int_equal(fault_alloc_mapped(), mapped);
        n_stopped += st != WEIR_OK;
    }
    assert_true(n_stopped > 10);
    rig_free(whole);
    rig_free(r);
}

static void sweep_io(weir_convert_options options, unsigned calls, int code)
{
    rig *r = new_source_for(&options);
    r->faults.failing = calls;
    r->faults.code = code;
    sweep(r, &r->faults.trigger, options, WEIR_E_IO);
}

static void any_call_may_fail(void **state)
{
    (void)state;
    sweep_io(recipes[0], FAULT_ANY, EIO);
}

static void the_disk_may_fill_or_the_process_die_with_any_recipe(void **state)
{
    (void)state;
    for (size_t i = 0; i < WEIR_COUNT(recipes); i++)
        sweep_io(recipes[i], FAULT_WRITE | FAULT_FOLDER, ENOSPC);
}

static void every_allocation_may_fail(void **state)
{
    (void)state;
    fault_trigger *trigger = fault_alloc_trigger();
    sweep(new_source(), trigger, recipes[1], WEIR_E_MEMORY);
    sweep(new_source(), trigger, recipes[3], WEIR_E_MEMORY);
}

static int cancel_on_fault(void *trigger, uint64_t done, uint64_t total)
{
    return done > total || fault_fires(trigger);
}

static void every_report_may_cancel(void **state)
{
    (void)state;
    fault_trigger trigger = {0};
    weir_convert_options options = recipes[1];
    options.progress = (weir_progress){cancel_on_fault, &trigger};
    sweep(new_source(), &trigger, options, WEIR_E_CANCELLED);
}

static void calibration_may_be_stopped_anywhere(void **state)
{
    (void)state;
    sweep_io(calibrated, FAULT_ANY, EIO);
    sweep(new_source_for(&calibrated), fault_alloc_trigger(), calibrated, WEIR_E_MEMORY);
    fault_trigger trigger = {0};
    weir_convert_options options = calibrated;
    options.progress = (weir_progress){cancel_on_fault, &trigger};
    sweep(new_source_for(&options), &trigger, options, WEIR_E_CANCELLED);
}

static void awkward_transfers_change_nothing(void **state)
{
    (void)state;
    rig *r = new_source(), *plain = new_source();
    r->faults.quirks = QUIRK_HALVES | QUIRK_INTERRUPTS;
    assert_succeeds(convert(r, recipes, &err));
    assert_succeeds(convert(plain, recipes, &err));
    assert_true(memory_io_equal(&r->disk, &plain->disk, ""));
    rig_free(r);
    rig_free(plain);
}

static void nothing_is_written_without_room_or_over_other_files(void **state)
{
    (void)state;
    rig *r = new_source(), *kept = new_source();
    r->disk.free_bytes = 4096;
    assert_fails(convert(r, recipes, &err), WEIR_E_IO, "free some space");
    assert_true(memory_io_equal(&r->disk, &kept->disk, RIG_MODEL "/"));
    r->disk.free_bytes = UINT64_MAX;
    memory_io_print(&r->disk, RIG_MODEL "/config.json", "mine");
    assert_fails(convert(r, recipes, &err), WEIR_E_IO, "overwritten");
    remove_model(r);

    assert_succeeds(convert(r, recipes, &err));
    assert_succeeds(convert(kept, recipes, &err));
    for (size_t i = 1; i < WEIR_COUNT(recipes); i++)
        assert_fails(convert(r, &recipes[i], &err), WEIR_E_IO, "other weights or with other");
    assert_true(memory_io_equal(&r->disk, &kept->disk, ""));
    rig_free(r);
    rig_free(kept);
}

/* The end of a vector, or the start of a matrix. Of the fused experts, the last of the two. */
static void a_change_to_any_tensor_is_noticed(void **state)
{
    (void)state;
    rig *r = new_source();
    assert_succeeds(convert(r, recipes, &err));
    memory_node *file = memory_io_find(&r->disk, RIG_SOURCE "/model.safetensors");
    weir_safetensors header;
    uint64_t start;
    assert_succeeds(weir_safetensors_data_start(file->data, file->bytes, &start, &err));
    assert_succeeds(weir_safetensors_parse(&header, file->data, start, file->bytes, &err));
    for (const weir_safetensor *t = header.tensors; t < header.tensors + header.n_tensors; t++) {
        const uint64_t at = t->rows == 1                 ? t->bytes - 1
                            : strstr(t->name, "_linear") ? t->bytes / 2
                                                         : 0;
        file->data[t->offset + at] ^= 0x80;
        assert_fails(convert(r, recipes, &err), WEIR_E_IO, "other weights");
        file->data[t->offset + at] ^= 0x80;
    }
    assert_succeeds(convert(r, recipes, &err));
    weir_safetensors_free(&header);
    rig_free(r);
}

static memory_node *source_file(rig *r, const char *name)
{
    char path[128];
    snprintf(path, sizeof path, RIG_SOURCE "/%s", name);
    return memory_io_find(&r->disk, path);
}

static weir_status source_size(void *r, const char *name, uint64_t *bytes, weir_error *err)
{
    if (!source_file(r, name)) return weir_fail(err, WEIR_E_NOT_FOUND, "no %s", name);
    *bytes = source_file(r, name)->bytes;
    return WEIR_OK;
}

static weir_status source_read(void *r, const char *name, uint64_t offset, void *into, size_t bytes,
                               weir_error *err)
{
    (void)err;
    memcpy(into, source_file(r, name)->data + offset, bytes);
    return WEIR_OK;
}

static weir_status convert_revision(rig *r, const char *revision, fault_trigger *cancel,
                                    weir_error *err)
{
    const weir_source source = {.user = r,
                                .name = "hub",
                                .revision = revision,
                                .file_size = source_size,
                                .read = source_read};
    const weir_convert_options options = {.n_jobs = 1, .progress = {cancel_on_fault, cancel}};
    weir_folder *folder;
    weir_status st = weir_folder_open_source(&r->disk.io, &source, NULL, &folder, err);
    if (!st) st = weir_convert_checkpoint(folder, RIG_MODEL, &options, err);
    weir_folder_close(folder);
    return st;
}

static void another_revision_is_refused_finished_or_not(void **state)
{
    (void)state;
    rig *r = new_source();
    fault_trigger cancel = {0};
    fault_arm(&cancel, 12, false);
    assert_fails(convert_revision(r, "one", &cancel, &err), WEIR_E_CANCELLED, "");
    for (int finished = 0; finished < 2; finished++) {
        assert_fails(convert_revision(r, "two", &cancel, &err), WEIR_E_IO, "revision one, not two");
        assert_succeeds(convert_revision(r, "one", &cancel, &err));
    }
    rig_free(r);
}

static void a_later_version_is_neither_opened_nor_overwritten(void **state)
{
    (void)state;
    static const char rest[] = ",\n \"format\": \"weir\",\n \"version\": 2\n}\n";
    rig *pair[] = {new_source(), new_source()};
    for (int i = 0; i < 2; i++) {
        assert_succeeds(convert(pair[i], recipes, &err));
        memory_io_print(&pair[i]->disk, RIG_MODEL "/manifest.json", "{\n \"crc32c\": %10u%s",
                        weir_crc32c(0, rest, strlen(rest)), rest);
    }
    weir_model *model;
    assert_fails(weir_model_load(&pair[0]->disk.io, RIG_MODEL, &(weir_options){0}, &model, &err),
                 WEIR_E_UNSUPPORTED, "version 2");
    assert_fails(convert(pair[0], recipes, &err), WEIR_E_UNSUPPORTED, "version 2");
    assert_true(memory_io_equal(&pair[0]->disk, &pair[1]->disk, ""));
    for (int i = 0; i < 2; i++) rig_free(pair[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_call_may_fail),
        cmocka_unit_test(the_disk_may_fill_or_the_process_die_with_any_recipe),
        cmocka_unit_test(every_allocation_may_fail),
        cmocka_unit_test(every_report_may_cancel),
        cmocka_unit_test(calibration_may_be_stopped_anywhere),
        cmocka_unit_test(awkward_transfers_change_nothing),
        cmocka_unit_test(nothing_is_written_without_room_or_over_other_files),
        cmocka_unit_test(a_change_to_any_tensor_is_noticed),
        cmocka_unit_test(another_revision_is_refused_finished_or_not),
        cmocka_unit_test(a_later_version_is_neither_opened_nor_overwritten),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
