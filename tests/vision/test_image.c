/* Images as objects of a model: what decides their embeddings, their memory, and their failures.
 * The end-to-end tests check the values themselves. */
#include <errno.h>

#include "convert/convert.h"
#include "engine/image_rows.h"
#include "plan/image_config.h"
#include "support/fault_alloc.h"
#include "support/rig.h"
#include "vision/weights.h"

#define TEXT_OF(...) #__VA_ARGS__

enum { PLACEHOLDER = 49, TEXT_WIDTH = 72, MAX_SIDE = 80, POSITION_SIDE = 4 };

/* Patches of two pixels make many patches from little. */
/* clang-format off */
static const char tower_members[] = TEXT_OF("media_placeholder_token_id": 49, "vision_config": {
    "patch_size": 2, "vt_hidden_size": 20, "qkv_hidden_size": 24, "vt_num_attention_heads": 2,
    "vt_intermediate_size": 33, "vt_num_hidden_layers": 1, "init_pos_emb_height": 3,
    "init_pos_emb_width": 4});
static const char preprocessing[] = TEXT_OF({"media_proc_cfg": {"in_patch_limit": 100000,
    "patch_limit_on_one_side": 512, "image_mean": [0.5, 0.5, 0.5], "image_std": [0.5, 0.5, 0.5]}});
/* clang-format on */

/* Appends the tower's tensors to the checkpoint that rig_publish wrote. */
static void publish_tower(rig *r, const weir_vision_weights *weights)
{
    const memory_node *text = memory_io_find(&r->disk, RIG_SOURCE "/model.safetensors");
    uint64_t length;
    memcpy(&length, text->data, sizeof length);
    weir_buffer file = {0}, data = {0};
    weir_buffer_append(&file, text->data, sizeof length + length - strlen("}"));
    weir_buffer_append(&data, text->data + sizeof length + length,
                       text->bytes - sizeof length - length);
    for (const weir_tensor_spec *s = weights->specs; s < weights->specs + weights->n_tensors; s++) {
        weir_buffer_printf(&file, ",\"%s\":{\"dtype\":\"F32\",\"shape\":[%u,%u],", s->name, s->rows,
                           s->cols);
        weir_buffer_printf(&file, "\"data_offsets\":[%zu,%zu]}", data.length,
                           data.length + sizeof(float) * s->rows * s->cols);
        for (uint32_t i = 0; i < s->rows * s->cols; i++)
            weir_buffer_append(&data, &(float){rig_published_weight(s->name, 0, i)}, sizeof(float));
    }
    weir_buffer_append_text(&file, "}");
    memcpy(file.data, &(uint64_t){file.length - sizeof length}, sizeof length);
    weir_buffer_append(&file, data.data, data.length);
    memory_io_put(&r->disk, RIG_SOURCE "/model.safetensors", file.data, file.length);
    weir_buffer_free(&file);
    weir_buffer_free(&data);
}

static int make_rig(void **state)
{
    rig *r = *state = rig_new("");
    memory_io_print(&r->disk, RIG_SOURCE "/config.json", "{%s, %s", tower_members, rig_k3 + 1);
    memory_io_print(&r->disk, RIG_SOURCE "/preprocessor_config.json", "%s", preprocessing);
    rig_publish(r);
    weir_description d;
    weir_vision_config config;
    weir_vision_weights weights;
    assert_succeeds(weir_description_open(&d, &r->disk.io, RIG_SOURCE, (weir_log){0}, &err));
    assert_succeeds(weir_image_config_read(&d, &config, &err));
    /* It finds none of the tensors, but lists them. */
    assert_int_not_equal(weir_vision_weights_open(&weights, &config, d.folder, NULL), WEIR_OK);
    publish_tower(r, &weights);
    weir_vision_weights_close(&weights);
    weir_description_close(&d);
    const weir_convert_options options = {.n_jobs = 1};
    assert_succeeds(weir_convert_folder(&r->disk.io, RIG_SOURCE, RIG_MODEL, &options, &err));
    return 0;
}

static int free_rig(void **state)
{
    rig_free(*state);
    return 0;
}

static weir_model *open_model(void **state, uint32_t n_threads)
{
    return rig_open(*state, (weir_options){.n_threads = n_threads, .budget_bytes = 64 * WEIR_MIB});
}

/* The top left of one fixed image, so its rows are not adjacent. */
static weir_pixels noise(uint32_t width, uint32_t height)
{
    static uint8_t bytes[MAX_SIDE * MAX_SIDE * 4];
    uint64_t random = 0;
    for (size_t i = 0; i < sizeof bytes; i++) bytes[i] = (uint8_t)weir_random(&random);
    return (weir_pixels){sizeof(weir_pixels), 4, width, height, (size_t)MAX_SIDE * 4, bytes};
}

static weir_image *image_of(weir_model *model, weir_pixels pixels, weir_image_options options)
{
    weir_image *image;
    options.size = sizeof options;
    assert_succeeds(weir_image_new(model, &pixels, &options, &image, &err));
    return image;
}

static weir_digest digest_of(const weir_image *image, const float *embeddings)
{
    weir_hasher hasher = weir_hash_start();
    weir_hash_add(&hasher, embeddings, weir_image_positions(image) * TEXT_WIDTH * sizeof(float));
    return weir_hash_digest(&hasher);
}

static weir_status embed(weir_model *model, weir_pixels pixels, uint32_t cap, weir_digest *digest,
                         weir_error *err)
{
    const weir_image_options options = {.size = sizeof options, .max_positions = cap};
    const float *values;
    weir_image *image;
    weir_status st = weir_image_new(model, &pixels, &options, &image, err);
    if (!st) st = weir_image_embeddings(image, &values, err);
    if (!st) *digest = digest_of(image, values);
    weir_image_free(image);
    return st;
}

static void test_threads_change_no_bit(void **state)
{
    weir_digest first, other;
    for (uint32_t n_threads = 1; n_threads <= 7; n_threads += 3) {
        weir_model *model = open_model(state, n_threads);
        assert_succeeds(embed(model, noise(70, 66), 170, n_threads == 1 ? &first : &other, &err));
        if (n_threads > 1) assert_memory_equal(&first, &other, sizeof first);
        weir_model_close(model);
    }
}

static bool look_alike(weir_model *model, weir_pixels a, weir_pixels b, uint32_t cap_of_b)
{
    weir_image *first = image_of(model, a, (weir_image_options){0}),
               *second = image_of(model, b, (weir_image_options){.max_positions = cap_of_b});
    const bool same = memcmp(&first->digest, &second->digest, sizeof first->digest) == 0;
    weir_image_free(first);
    weir_image_free(second);
    return same;
}

static void test_the_digest_follows_what_the_tower_sees(void **state)
{
    weir_model *model = open_model(state, 1);
    uint8_t bytes[8][12 * 4];
    const weir_pixels spaced = noise(12, 8), packed = {sizeof packed, 4, 12, 8, 0, bytes[0]};
    for (size_t y = 0; y < 8; y++) memcpy(bytes[y], spaced.data + y * spaced.stride, sizeof *bytes);
    assert_true(look_alike(model, spaced, packed, 0));
    assert_true(look_alike(model, spaced, packed, 6));
    assert_false(look_alike(model, spaced, packed, 5));
    bytes[7][11 * 4 + 3] ^= 0x80;
    assert_false(look_alike(model, spaced, packed, 0));
    assert_false(look_alike(model, (weir_pixels){sizeof packed, 3, 12, 8, 0, bytes[0]},
                            (weir_pixels){sizeof packed, 3, 8, 12, 0, bytes[0]}, 0));
    weir_model_close(model);
}

static void test_bad_pixels_are_refused(void **state)
{
    weir_model *model = open_model(state, 1);
    const uint8_t *data = noise(1, 1).data;
    const struct {
        weir_pixels pixels;
        weir_status status;
        const char *cause;
    } cases[] = {
        {{sizeof(weir_pixels), 3, 4, 4, 0, NULL}, WEIR_E_ARGUMENT, "no pixels"},
        {{sizeof(weir_pixels), 3, 4, 0, 0, data}, WEIR_E_ARGUMENT, "no pixels"},
        {{sizeof(weir_pixels), 1, 4, 4, 0, data}, WEIR_E_ARGUMENT, "3 or 4 channels"},
        {{sizeof(weir_pixels), 4, 4, 4, 15, data}, WEIR_E_ARGUMENT, "stride of 15"},
        {{sizeof(weir_pixels), 3, 1, 65536, 0, data}, WEIR_E_LIMIT, "65535 pixels a side"},
    };
    weir_image *image;
    for (size_t i = 0; i < WEIR_COUNT(cases); i++) {
        assert_fails(weir_image_new(model, &cases[i].pixels, NULL, &image, &err), cases[i].status,
                     cases[i].cause);
        assert_null(image);
    }
    weir_model_close(model);
}

static void test_the_budget_bounds_an_image_and_gets_all_back(void **state)
{
    weir_model *model = open_model(state, 1);
    const uint64_t room = weir_ledger_room(&model->ledger);
    weir_digest want, got;
    weir_reservation *taken;
    assert_succeeds(embed(model, noise(20, 20), 16, &want, &err));
    assert_fails(weir_reservation_new(model, room + 1, &taken, &err), WEIR_E_BUDGET, "budget");
    weir_status st = WEIR_E_BUDGET;
    int n_refusals = -1;
    for (uint64_t left = 0; st; left = 2 * left + 16 * WEIR_KIB, n_refusals++) {
        weir_error refusal;
        assert_succeeds(weir_reservation_new(model, (room - left) >> 14 << 14, &taken, &err));
        st = embed(model, noise(20, 20), 16, &got, &refusal);
        assert_true(!st || (st == WEIR_E_BUDGET && strstr(refusal.message, "16 positions needs")));
        weir_reservation_free(taken);
        assert_int_equal(weir_ledger_room(&model->ledger), room);
    }
    assert_true(n_refusals > 2);
    assert_memory_equal(&got, &want, sizeof got);
    weir_model_close(model);
}

typedef struct {
    uint64_t done, total;
    int n_reports, cancel_at;
} watcher;

static int watch(void *user, uint64_t done, uint64_t total)
{
    watcher *w = user;
    assert_true(done >= w->done && done <= total);
    *w = (watcher){done, total, w->n_reports + 1, w->cancel_at};
    return w->n_reports == w->cancel_at;
}

static void test_a_cancelled_tower_runs_again_and_a_finished_one_does_not(void **state)
{
    weir_model *model = open_model(state, 1);
    weir_digest want;
    assert_succeeds(embed(model, noise(12, 12), 0, &want, &err));
    watcher w = {0};
    weir_image *image =
        image_of(model, noise(12, 12), (weir_image_options){.progress = {watch, &w}});
    const uint64_t room = weir_ledger_room(&model->ledger);
    const float *values;
    weir_status st;
    do {
        w = (watcher){.cancel_at = w.cancel_at + 1};
        st = weir_image_embeddings(image, &values, NULL);
        assert_true(!st || (st == WEIR_E_CANCELLED && w.n_reports == w.cancel_at &&
                            weir_ledger_room(&model->ledger) == room));
    } while (st);
    assert_true(w.cancel_at > 10 && w.done == w.total);
    assert_memory_equal(digest_of(image, values).bytes, want.bytes, sizeof want);
    w = (watcher){0};
    assert_succeeds(weir_image_embeddings(image, &values, &err));
    assert_int_equal(w.n_reports, 0);
    weir_image_free(image);
    weir_model_close(model);
}

static void test_placeholders_expand_and_only_needed_images_run(void **state)
{
    weir_model *model = open_model(state, 1), *other = open_model(state, 1);
    weir_image *images[] = {
        image_of(model, noise(2 * POSITION_SIDE, POSITION_SIDE), (weir_image_options){0}),
        image_of(model, noise(POSITION_SIDE, 3 * POSITION_SIDE), (weir_image_options){0})};
    const int32_t ids[] = {7, PLACEHOLDER, 8, PLACEHOLDER},
                  want[] = {7, PLACEHOLDER, PLACEHOLDER, 8, PLACEHOLDER, PLACEHOLDER, PLACEHOLDER};
    weir_rows rows;
    assert_succeeds(weir_rows_expand(&rows, model, ids, 4, 0, images, 2, &err));
    assert_int_equal(rows.n_rows, WEIR_COUNT(want));
    assert_memory_equal(rows.ids, want, sizeof want);
    const weir_job_progress cancelling = {{watch, &(watcher){.cancel_at = 2}}, 0, 7};
    assert_fails(weir_rows_embed(&rows, 0, cancelling, &err), WEIR_E_CANCELLED, "");
    assert_succeeds(weir_rows_embed(&rows, 3, (weir_job_progress){0}, &err));
    assert_null(images[0]->embeddings.base);
    assert_null(rows.embeddings[3]);
    assert_ptr_equal(rows.embeddings[6],
                     (float *)(void *)images[1]->embeddings.base + 2 * TEXT_WIDTH);
    assert_succeeds(weir_rows_embed(&rows, 2, (weir_job_progress){0}, &err));
    assert_non_null(rows.embeddings[2]);
    weir_rows_free(&rows);

    assert_fails(weir_rows_expand(&rows, model, ids, 3, 0, images, 2, &err), WEIR_E_ARGUMENT,
                 "1 image placeholder (token 49) but 2 images");
    assert_fails(weir_rows_expand(&rows, model, ids, 4, 0, images, 0, &err), WEIR_E_ARGUMENT,
                 "2 image placeholders (token 49) but 0 images");
    assert_fails(weir_rows_expand(&rows, model, ids, 4, 0, NULL, 2, &err), WEIR_E_ARGUMENT, "NULL");
    assert_fails(weir_rows_expand(&rows, other, ids, 4, 0, images, 2, &err), WEIR_E_ARGUMENT,
                 "another model");
    assert_succeeds(weir_rows_expand(&rows, model, ids, 4, 0, NULL, 0, &err));
    assert_true(rows.ids == ids && rows.n_rows == 4 && !rows.embeddings);
    weir_image_free(images[0]);
    weir_image_free(images[1]);
    weir_model_close(other);
    weir_model_close(model);
}

static void test_a_reply_that_holds_the_placeholder_can_be_resumed(void **state)
{
    weir_model *model = open_model(state, 1);
    weir_image *image =
        image_of(model, noise(2 * POSITION_SIDE, POSITION_SIDE), (weir_image_options){0});
    const weir_sampling sampling = {
        .size = sizeof sampling, .biases = &(weir_bias){PLACEHOLDER, 100}, .n_biases = 1};
    const weir_turn_options turn = {.size = sizeof turn,
                                    .max_tokens = 4,
                                    .sampling = &sampling,
                                    .has_logprobs = 1,
                                    .ids = (int32_t[]){7, PLACEHOLDER, 8},
                                    .n_ids = 3,
                                    .images = &image,
                                    .n_images = 1};
    weir_conversation_options options = {.size = sizeof options};
    weir_logprob got[3][4];
    for (int way = 0; way < 3; way++) { /* unbroken; resting; resting, with a prefix cache */
        weir_conversation *c;
        const weir_event *event;
        if (way == 2) assert_succeeds(weir_prefixes_new(model, NULL, &options.prefixes, &err));
        assert_succeeds(weir_conversation_new(model, NULL, &options, &c, &err));
        assert_succeeds(weir_conversation_start(c, NULL, &turn, &err));
        for (int i = 0; i < 4; i++) {
            assert_succeeds(weir_conversation_next(c, &event, &err));
            assert_int_equal(event->token->id, PLACEHOLDER);
            got[way][i] = *event->token;
            if (way) weir_conversation_rest(c);
        }
        assert_memory_equal(got[way], got[0], sizeof *got);
        weir_conversation_close(c);
    }
    weir_prefixes_free(options.prefixes);
    weir_image_free(image);
    weir_model_close(model);
}

static weir_status embed_in_prompt(weir_model *model, weir_digest *digest)
{
    const weir_image_options options = {.size = sizeof options, .max_positions = 2};
    const weir_pixels pixels = noise(9, 7);
    weir_reservation *reservation;
    weir_image *image = NULL;
    weir_rows rows = {0};
    weir_status st = weir_reservation_new(model, 1, &reservation, NULL);
    if (!st) st = weir_image_new(model, &pixels, &options, &image, NULL);
    if (!st) st = weir_rows_expand(&rows, model, (int32_t[]){PLACEHOLDER}, 1, 0, &image, 1, NULL);
    if (!st) st = weir_rows_embed(&rows, 0, (weir_job_progress){0}, NULL);
    if (!st) *digest = digest_of(image, rows.embeddings[0]);
    weir_rows_free(&rows);
    weir_image_free(image);
    weir_reservation_free(reservation);
    return st;
}

/* Each fault gives `status`, or is survived with the same result; none leaks. */
static void sweep(void **state, fault_trigger *trigger, weir_status status)
{
    weir_model *model = open_model(state, 1);
    const uint64_t room = weir_ledger_room(&model->ledger);
    weir_digest want, got;
    assert_int_equal(embed_in_prompt(model, &want), WEIR_OK);
    int n_failures = 0;
    for (fault_sweep faults = {0}; fault_sweep_next(&faults, trigger);) {
        const weir_status st = embed_in_prompt(model, &got);
        n_failures += st != WEIR_OK;
        if (st)
            assert_int_equal(st, status);
        else
            assert_memory_equal(&got, &want, sizeof got);
        assert_int_equal(weir_ledger_room(&model->ledger), room);
    }
    assert_true(n_failures > 10);
    weir_model_close(model);
}

static void test_every_allocation_may_fail(void **state)
{
    sweep(state, fault_alloc_trigger(), WEIR_E_MEMORY);
}

static void test_every_read_may_fail_or_be_damaged(void **state)
{
    fault_io *faults = &((rig *)*state)->faults;
    faults->failing = FAULT_OPEN | FAULT_READ;
    faults->code = EIO;
    sweep(state, &faults->trigger, WEIR_E_IO);
    faults->failing = FAULT_READ;
    faults->code = 0;
    sweep(state, &faults->trigger, WEIR_E_CORRUPT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_threads_change_no_bit),
        cmocka_unit_test(test_the_digest_follows_what_the_tower_sees),
        cmocka_unit_test(test_bad_pixels_are_refused),
        cmocka_unit_test(test_the_budget_bounds_an_image_and_gets_all_back),
        cmocka_unit_test(test_a_cancelled_tower_runs_again_and_a_finished_one_does_not),
        cmocka_unit_test(test_placeholders_expand_and_only_needed_images_run),
        cmocka_unit_test(test_a_reply_that_holds_the_placeholder_can_be_resumed),
        cmocka_unit_test(test_every_allocation_may_fail),
        cmocka_unit_test(test_every_read_may_fail_or_be_damaged),
    };
    return cmocka_run_group_tests(tests, make_rig, free_rig);
}
