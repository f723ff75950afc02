/* Rows of tables and of the embedding, which stay on disk. */
#include <math.h>

#include "convert/convert.h"
#include "source/table.h"
#include "support/rig.h"

#define TABLE_FILE RIG_MODEL "/table-001-00.safetensors"

enum { COLS = 40, N_IDS = 40 };

static void convert(rig *r, uint32_t experts)
{
    const weir_convert_options options = {.n_jobs = 1, .experts = experts};
    assert_succeeds(weir_convert_folder(&r->disk.io, RIG_SOURCE, RIG_MODEL, &options, &err));
}

/* Reads every row of every part twice, backwards and in one batch. `error` is a share of the
 * largest value in a group. */
static void check_table(rig *r, const char *path, float error)
{
    static float values[2000][COLS];
    static weir_row_request requests[WEIR_COUNT(values)];
    weir_model *m;
    assert_succeeds(
        weir_model_load(&r->faults.io, path, &(weir_options){.n_threads = 1}, &m, &err));
    const weir_description *d = &m->description;
    weir_row_batch batch = {.requests = requests};
    for (uint32_t t = 0; t < d->n_tensors; t++) {
        const weir_tensor_spec *spec = d->tensors[t].spec;
        for (uint32_t i = 2 * spec->rows; spec->role == WEIR_ROLE_TABLE && i--; batch.n_requests++)
            requests[batch.n_requests] = (weir_row_request){t, i / 2, values[batch.n_requests]};
    }
    assert_in_range(batch.n_requests, 1000, WEIR_COUNT(values));
    const uint64_t before = weir_store_read_bytes(d->store);
    r->faults.quirks = QUIRK_INTERRUPTS;
    weir_rows_start(m->rows, &batch);
    while (!weir_rows_wait(m->rows, &batch)) continue;
    assert_succeeds(weir_rows_end(m->rows, &batch, &err));
    r->faults.quirks = 0;
    /* A block for each distinct row, and in a checkpoint sometimes two. */
    assert_in_range((weir_store_read_bytes(d->store) - before) / WEIR_IO_ALIGNMENT,
                    batch.n_requests / 2, batch.n_requests * 11 / 20);
    for (const weir_row_request *q = requests; q < requests + batch.n_requests; q++) {
        const char *name = d->tensors[q->tensor].spec->origins[0].name;
        float largest[2] = {0};
        for (uint32_t c = 0; c < COLS; c++)
            largest[c / 32] = fmaxf(largest[c / 32], fabsf(rig_published_weight(name, q->row, c)));
        for (uint32_t c = 0; c < COLS; c++)
            assert_true(fabsf(q->values[c] - rig_published_weight(name, q->row, c)) <=
                        error * largest[c / 32]);
    }
    weir_model_close(m);
}

static void every_form_gives_the_published_rows(void **state)
{
    (void)state;
    const uint32_t forms[] = {0, WEIR_PRECISION_EXACT, WEIR_PRECISION_3};
    for (size_t i = 0; i < WEIR_COUNT(forms); i++) {
        rig *r = rig_new(rig_flash_next);
        rig_publish(r);
        if (forms[i]) convert(r, forms[i]);
        check_table(r, forms[i] ? RIG_MODEL : RIG_SOURCE,
                    forms[i] == WEIR_PRECISION_3 ? 1.01F / 254 : 0);
        rig_free(r);
    }
}

static void swap_pages(uint8_t *end)
{
    uint8_t *last = end - WEIR_IO_ALIGNMENT, *before = last - WEIR_IO_ALIGNMENT;
    for (size_t i = 0; i < WEIR_IO_ALIGNMENT; i++) {
        const uint8_t byte = last[i];
        last[i] = before[i];
        before[i] = byte;
    }
}

static void a_damaged_or_misplaced_page_is_named(void **state)
{
    (void)state;
    for (int swaps = 0; swaps < 2; swaps++) {
        rig *r = rig_new(rig_flash_next);
        rig_publish(r);
        convert(r, WEIR_PRECISION_3);
        memory_node *file = memory_io_find(&r->disk, TABLE_FILE);
        if (swaps)
            swap_pages(file->data + file->bytes);
        else
            file->data[file->bytes - WEIR_IO_ALIGNMENT] ^= 1;
        weir_model *model = rig_open(r, (weir_options){.n_threads = 1});
        weir_context *context = rig_context(model);
        rig_logits logits;
        weir_error err;
        assert_int_equal(rig_feed(context, 0, N_IDS, (weir_feed_options){0}, &logits, &err),
                         WEIR_E_CORRUPT);
        assert_non_null(strstr(err.message, TABLE_FILE ": part.0, row "));
        assert_int_equal(weir_context_length(context), 0);
        weir_context_free(context);
        weir_model_close(model);
        assert_int_equal(weir_verify_model(&r->disk.io, RIG_MODEL, &(weir_verify_options){0}, &err),
                         WEIR_E_CORRUPT);
        rig_free(r);
    }
}

/* At the floor the embedding stays on disk, as one record. */
static void a_batch_reads_a_record_of_the_embedding_once(void **state)
{
    (void)state;
    rig *r = rig_with_model(rig_k3);
    weir_model *model = rig_open(r, rig_floor(r));
    const weir_tensor *embedding = &model->description.tensors[WEIR_EMBEDDING];
    assert_true(!embedding->resident && embedding->storage.n_records == 1);
    static float values[RIG_VOCAB][72];
    weir_row_request requests[RIG_VOCAB];
    for (uint32_t id = 0; id < RIG_VOCAB; id++)
        requests[id] = (weir_row_request){WEIR_EMBEDDING, id * 7 % RIG_VOCAB, values[id]};
    /* The trunk's reading ahead counts as well, so the reader gets a store of its own. */
    weir_description d;
    weir_row_reader *reader;
    weir_row_batch batch = {.requests = requests, .n_requests = RIG_VOCAB};
    assert_succeeds(weir_description_open(&d, &r->disk.io, RIG_MODEL, (weir_log){0}, &err));
    assert_succeeds(weir_row_reader_new(d.store, d.tensors, d.n_tensors, model->ops.kernels,
                                        model->ops.signs, NULL, &reader, &err));
    weir_rows_start(reader, &batch);
    while (!weir_rows_wait(reader, &batch)) continue;
    assert_succeeds(weir_rows_end(reader, &batch, &err));
    assert_int_equal(weir_store_read_bytes(d.store), embedding->storage.bytes);
    weir_row_reader_free(reader);
    weir_description_close(&d);
    weir_model_close(model);
    rig_free(r);
}

/* A drive that answers no read until it is let go. */
static struct {
    weir_io inner;
    atomic_bool is_stalled;
    atomic_uint n_waiting;
} drive;

static int read_stalled(const weir_io *io, int file, uint64_t offset, void *into, size_t bytes,
                        size_t *moved)
{
    drive.n_waiting += drive.is_stalled;
    while (drive.is_stalled) nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    return drive.inner.read(io, file, offset, into, bytes, moved);
}

static int cancel_once_all_wait(void *user, uint64_t done, uint64_t total)
{
    (void)user, (void)total;
    assert_int_equal(done, 0);
    if (drive.n_waiting < 16) return 0;
    drive.is_stalled = false;
    return 1;
}

/* No block can run without the embedding, so these reads were all started before the first. */
static void reads_start_together_and_can_be_cancelled(void **state)
{
    (void)state;
    rig *r = rig_with_model(rig_flash_next);
    weir_options options = {.n_threads = 1};
    options.budget_bytes = rig_plan(r, options).resident_bytes;
    drive.inner = r->disk.io;
    r->disk.io.read = read_stalled;
    weir_model *model = rig_open(r, options);
    assert_null(model->description.tensors[WEIR_EMBEDDING].resident);
    weir_context *context = rig_context(model);
    rig_logits got;
    drive.is_stalled = true;
    const weir_feed_options feed = {.progress = {cancel_once_all_wait, NULL}};
    assert_int_equal(rig_feed(context, 0, N_IDS, feed, &got, NULL), WEIR_E_CANCELLED);
    assert_succeeds(rig_feed(context, 0, N_IDS, (weir_feed_options){0}, &got, &err));
    const rig_logits want = rig_reference(r, 0, N_IDS);
    assert_same_logits(got, want);
    weir_context_free(context);
    weir_model_close(model);
    rig_free(r);
}

/* ---- DeepSeek's layout, at its real length ---- */

enum { ENGRAM_ROWS = 384006168, ENGRAM_COLS = 256, ENGRAM_GROUPS = ENGRAM_COLS / 32 };

/* Shard 0 has values and shard 1 exponents. Neither is ever a NaN. */
static uint8_t byte_at(uint32_t shard, uint64_t offset)
{
    const uint64_t bits = weir_random(&offset);
    return (uint8_t)(shard ? 110 + bits % 30 : bits & 0xfe);
}

static weir_status read_made_up(void *user, uint32_t shard, uint64_t offset, void *into,
                                size_t bytes, weir_error *err)
{
    (void)err;
    for (size_t i = 0; i < bytes; i++)
        ((uint8_t *)into)[i] = user ? ((uint8_t *)user)[offset + i] : byte_at(shard, offset + i);
    return WEIR_OK;
}

static float engram_value(uint64_t row, size_t col)
{
    const int code = byte_at(0, 24 + row * ENGRAM_COLS + col), power = code >> 3 & 15;
    const float size = power ? ldexpf(8 + (float)(code & 7), power - 10) : (float)(code & 7) / 512;
    return ldexpf(code & 128 ? -size : size, byte_at(1, 8 + row * ENGRAM_GROUPS + col / 32) - 127);
}

static void fp8_with_exponents_is_read_and_stored_exactly(void **state)
{
    (void)state;
    enum { N_ROWS = 31, FIRST = 150 };
    _Alignas(WEIR_IO_ALIGNMENT) static uint8_t room[1 << 16], pages[13 * WEIR_IO_ALIGNMENT];
    assert_true(weir_table_room(N_ROWS, ENGRAM_COLS) <= sizeof room);
    weir_catalogue c = {0};
    weir_catalogue_add(&c, "t.weight", "",
                       (weir_entry){.rows = ENGRAM_ROWS, ENGRAM_COLS, 24, .type = WEIR_FP8});
    weir_catalogue_add(
        &c, "t.scale", "",
        (weir_entry){.rows = ENGRAM_ROWS, ENGRAM_GROUPS, 8, .shard = 1, WEIR_TYPE_EXPONENTS});
    assert_succeeds(weir_catalogue_seal(&c, &err));
    weir_blueprint bp = {0};
    const weir_table table = weir_add_table(
        &bp, "t.weight", (weir_table){.cols = ENGRAM_COLS, .n_rows = ENGRAM_ROWS}, false);
    const size_t last = weir_blueprint_count(&bp) - 1;
    const weir_tensor part = {weir_blueprint_tensor(&bp, last), .storage.format = WEIR_FP8};
    assert_int_equal(last * table.part_rows + part.spec->rows, ENGRAM_ROWS);
    assert_in_range(part.spec->file, 32, 63);

    const weir_shard_reader published = {NULL, WEIR_IO_ALIGNMENT, read_made_up},
                            stored = {pages, WEIR_IO_ALIGNMENT, read_made_up};
    assert_succeeds(weir_table_convert(&published, &c, part.spec, WEIR_FP8, FIRST, N_ROWS, room,
                                       pages + weir_table_bytes(WEIR_FP8, FIRST, ENGRAM_COLS),
                                       &err));
    for (uint32_t row = FIRST; row < FIRST + N_ROWS; row++) {
        float direct[ENGRAM_COLS], copied[ENGRAM_COLS];
        bool is_intact;
        assert_succeeds(
            weir_table_read_published(&published, &c, part.spec, row, room, direct, &err));
        assert_succeeds(
            weir_table_read_stored(&stored, &part, 0, row, room, copied, &is_intact, &err));
        assert_true(is_intact);
        for (size_t col = 0; col < ENGRAM_COLS; col++)
            assert_true(direct[col] == engram_value(last * table.part_rows + row, col));
        assert_memory_equal(direct, copied, sizeof direct);
    }
    weir_blueprint_free(&bp);
    weir_catalogue_free(&c);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_form_gives_the_published_rows),
        cmocka_unit_test(a_damaged_or_misplaced_page_is_named),
        cmocka_unit_test(a_batch_reads_a_record_of_the_embedding_once),
        cmocka_unit_test(reads_start_together_and_can_be_cancelled),
        cmocka_unit_test(fp8_with_exponents_is_read_and_stored_exactly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
