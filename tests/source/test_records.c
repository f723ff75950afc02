/* Tensors of random shapes, cut into records, placed in a file and found there again. */
#include "source/container/weight_file.h"
#include "support/memory_io.h"
#include "support/unit.h"

static weir_tensor_spec random_spec(uint64_t *random, uint32_t number)
{
    weir_tensor_spec spec = {.role = random_below(random, WEIR_ROLE_EXPERTS + 1), .n_groups = 1};
    snprintf(spec.name, sizeof spec.name, "tensor \"%u\"", number);
    spec.cols = 1 + random_below(random, 1 << random_below(random, 15));
    spec.rows = 1 + random_below(random, 1 << random_below(random, 13));
    if (spec.role == WEIR_ROLE_VECTOR) spec.rows = 1;
    if (spec.role == WEIR_ROLE_EXPERTS || spec.role == WEIR_ROLE_FINE)
        spec.n_groups += random_below(random, 3);
    return spec;
}

static weir_storage random_storage(uint64_t *random, const weir_tensor_spec *spec)
{
    static const weir_recipe recipes[] = {
        {2, 4}, {3, 8}, {4, 4}, {WEIR_PRECISION_EXACT, WEIR_PRECISION_EXACT}};
    const weir_recipe recipe = recipes[random_below(random, WEIR_COUNT(recipes))];
    return weir_storage_choose(spec, recipe, random_below(random, WEIR_MXFP4));
}

static void records_hold_every_row_once(void **state)
{
    (void)state;
    uint64_t random = 1;
    for (uint32_t i = 0; i < 5000; i++) {
        const weir_tensor_spec spec = random_spec(&random, i);
        const weir_storage storage = random_storage(&random, &spec);
        uint64_t n_rows = 0, bytes = 0, payload = 0;
        for (uint32_t r = 0; r < storage.n_records; r++) {
            assert_int_equal(bytes, r * storage.stride);
            assert_int_equal(weir_record_bytes(&storage, r) % WEIR_IO_ALIGNMENT, 0);
            assert_true(weir_record_payload(&spec, &storage, r) <= weir_record_bytes(&storage, r));
            n_rows += weir_record_rows(&spec, &storage, r);
            bytes += weir_record_bytes(&storage, r);
            payload += weir_record_payload(&spec, &storage, r);
        }
        const bool experts = spec.role == WEIR_ROLE_EXPERTS;
        assert_int_equal(n_rows, (uint64_t)spec.rows * (experts ? spec.n_groups : 1));
        assert_int_equal(bytes, storage.bytes);
        assert_int_equal(payload, weir_tensor_payload(&spec, &storage));
        assert_true(8 * payload >= weir_spec_weights(&spec) * weir_format_bits(storage.format));
        if (!experts && spec.n_groups == 1) /* joined, they are one matrix */
            assert_int_equal(payload, weir_matrix_bytes(storage.format, spec.rows, spec.cols));
    }
}

static void an_index_reads_back_as_it_was_built(void **state)
{
    (void)state;
    enum { MAX_TENSORS = 6 };
    uint64_t random = 2;
    memory_io disk;
    memory_io_init(&disk);
    for (int i = 0; i < 300; i++) {
        const uint32_t n = 1 + random_below(&random, MAX_TENSORS);
        weir_tensor_spec specs[MAX_TENSORS];
        weir_placed placed[MAX_TENSORS];
        for (uint32_t t = 0; t < n; t++) {
            specs[t] = random_spec(&random, t);
            placed[t] = (weir_placed){&specs[t], .storage = random_storage(&random, &specs[t])};
        }
        weir_index built, read;
        weir_file file;
        assert_succeeds(weir_index_build(&built, placed, n, 7, &err));
        for (uint32_t t = 0; t < n; t++)
            weir_index_set_checksum(&built, placed[t].first_checksum, t);
        weir_index_seal(&built);
        memory_io_put(&disk, "index", built.bytes.data, built.bytes.length);
        assert_succeeds(weir_file_open(&file, &disk.io, NULL, "index", WEIR_OPEN_READ, &err));
        file.bytes = built.file_bytes;
        assert_succeeds(weir_index_read(&read, &file, &err));
        assert_int_equal(weir_index_count(&read), n);
        for (uint32_t t = 0; t < n; t++) {
            weir_placed found = {.spec = &specs[t]};
            assert_succeeds(weir_index_find(&read, &found, &err));
            assert_int_equal(found.offset, placed[t].offset);
            assert_int_equal(found.storage.format, placed[t].storage.format);
            assert_int_equal(found.storage.bytes, placed[t].storage.bytes);
            assert_int_equal(weir_index_checksum(&read, found.first_checksum), t);
            specs[t].cols++;
            assert_fails(weir_index_find(&read, &found, &err), WEIR_E_CORRUPT, "shape");
        }
        weir_file_close(&file);
        weir_index_free(&read);
        weir_index_free(&built);
    }
    memory_io_free(&disk);
}

static void a_lone_head_is_one_record(void **state)
{
    (void)state;
    weir_tensor_spec spec = {.role = WEIR_ROLE_FINE, .n_groups = 1, .rows = 8192, .cols = 1024};
    weir_storage cut = weir_storage_choose(&spec, (weir_recipe){3, 4}, WEIR_BF16);
    assert_true(cut.n_records > 1);
    spec.origins[0].group_stride = spec.rows;
    assert_int_equal(weir_storage_choose(&spec, (weir_recipe){3, 4}, WEIR_BF16).n_records, 1);
    assert_false(weir_storage_complete(&cut, &spec));
}

static void slices_take_every_row_once(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int i = 0; i < 2000; i++) {
        const weir_format format = (weir_format)(weir_random(&seed) % WEIR_N_FORMATS);
        const uint32_t n_rows = 1 + (uint32_t)(weir_random(&seed) % 5000),
                       n_ranks = 2 + (uint32_t)(weir_random(&seed) % (WEIR_MAX_RANKS - 1));
        uint32_t next = 0;
        for (uint32_t rank = 0; rank < n_ranks; rank++) {
            const weir_run run = weir_slice_rows((weir_row_slice){rank, n_ranks}, format, n_rows);
            assert_int_equal(run.first, next);
            assert_int_equal(run.first % weir_format_row_unit(format), 0);
            assert_true(run.count <= weir_most_slice_rows(n_ranks, n_rows));
            next += run.count;
        }
        assert_int_equal(next, n_rows);
    }
}

static void an_entry_of_a_later_version_is_refused(void **state)
{
    (void)state;
    static const char *const entries[] = {"matrix f32 1 1 9 1 4096 0", "sparse f32 1 1 9 1 4096 0",
                                          "matrix f12 1 1 9 1 4096 0",
                                          "matrix f32 1 1 9 1 4096 0 7"};
    for (size_t i = 0; i < WEIR_COUNT(entries); i++) {
        const weir_json entry = {
            .key = "t", .key_length = 1, .text = entries[i], .type = WEIR_JSON_STRING};
        const weir_json metadata = {.items = &entry, .length = 1, .type = WEIR_JSON_OBJECT};
        weir_safetensor tensor = {.name = "t", .offset = 4096, .bytes = 4096};
        const weir_index index = {.bytes.length = 64, .header = {NULL, &metadata, &tensor, 1}};
        weir_placed placed = {.spec =
                                  &(weir_tensor_spec){"t", .n_groups = 1, .rows = 1, .cols = 9}};
        if (i)
            assert_fails(weir_index_find(&index, &placed, &err), WEIR_E_UNSUPPORTED, "update weir");
        else
            assert_succeeds(weir_index_find(&index, &placed, &err));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_hold_every_row_once),
        cmocka_unit_test(an_index_reads_back_as_it_was_built),
        cmocka_unit_test(a_lone_head_is_one_record),
        cmocka_unit_test(slices_take_every_row_once),
        cmocka_unit_test(an_entry_of_a_later_version_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
