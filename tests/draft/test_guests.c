/* Whatever a guest has been through, it drafts what it would from a clean start. */
#include "convert/convert.h"
#include "draft/drafters.h"
#include "support/rig.h"

enum { N_DRAFTED = 4 };

static bool wants_more(void *user, const weir_draft *draft)
{
    (void)user;
    return draft->length < N_DRAFTED;
}

static weir_draft_request request_for(const weir_context *c, int32_t last)
{
    return (weir_draft_request){.history = weir_state_ids(&c->state),
                                .n_history = c->state.length,
                                .last = last,
                                .wants_more = wants_more};
}

static weir_model *open_host(rig *r, weir_options options)
{
    options.n_threads = 1;
    weir_model *model = rig_open(r, options);
    assert_succeeds(weir_drafters_open(model, &err));
    return model;
}

static rig *rig_with_head(const char *config)
{
    char changed[2048];
    snprintf(changed, sizeof changed, "{\"mtp_num_hidden_layers\": 1, %s", config + 1);
    rig *r = rig_new(changed);
    rig_publish(r);
    assert_succeeds(weir_convert_folder(&r->disk.io, RIG_SOURCE, RIG_MODEL,
                                        &(weir_convert_options){.n_jobs = 1}, &err));
    return r;
}

static weir_draft head_draft(weir_context *c)
{
    weir_draft draft = {0};
    const weir_draft_request request = request_for(c, rig_id(0, c->state.length));
    assert_succeeds(weir_draft_head_draft(&c->model->drafters->head, &request, &draft, &err));
    assert_int_equal(draft.length, N_DRAFTED);
    return draft;
}

static void feed(weir_context *c, uint32_t text, size_t end)
{
    assert_succeeds(rig_feed(c, text, end, (weir_feed_options){0}, &(rig_logits){0}, &err));
}

/* Of `n_tried` rows, only the first `n_kept` are the text's. */
static void try_rows(weir_context *c, uint32_t n_kept, uint32_t n_tried)
{
    int32_t ids[WEIR_MAX_TRACED_ROWS];
    for (uint32_t i = 0; i < n_tried; i++) ids[i] = rig_id(i >= n_kept, c->state.length + i);
    const weir_chunk chunk = {.context = c, .n_ids = n_tried, .feeding.ids = ids, .is_trial = true};
    assert_succeeds(weir_run_chunks(&chunk, 1, (weir_job_progress){0}, &err));
    weir_context_accept(c, n_kept, n_tried);
}

static void check_head(const char *config)
{
    rig *r = rig_with_head(config);
    weir_model *models[2] = {open_host(r, (weir_options){0}), open_host(r, (weir_options){0})};
    weir_context *used = rig_context(models[0]), *clean = rig_context(models[1]);
    uint64_t random = 1;
    assert_non_null(weir_drafters_claim(used));
    assert_null(weir_drafters_claim(used));
    feed(used, 1, 90);
    head_draft(used);
    weir_context_reset(used);
    while (used->state.length < 300) {
        for (uint32_t n = random_below(&random, 4) ? 1 : 25; n; n--) {
            const uint32_t n_tried = 1 + random_below(&random, WEIR_MAX_TRACED_ROWS);
            try_rows(used, 1 + random_below(&random, n_tried), n_tried);
        }
        weir_context_reset(clean);
        weir_drafters_claim(clean);
        feed(clean, 0, used->state.length);
        const weir_draft got = head_draft(used), want = head_draft(clean);
        assert_memory_equal(&got, &want, sizeof got);
        weir_drafters_release(clean);
        if (random_below(&random, 2)) continue;
        weir_drafters_release(used); /* as between two turns */
        weir_drafters_claim(used);
    }
    weir_drafters_release(used);
    weir_context_free(used);
    weir_context_free(clean);
    for (size_t i = 0; i < 2; i++) weir_model_close(models[i]);
    rig_free(r);
}

static void a_head_forgets_wrong_rows_and_other_texts(void **state)
{
    (void)state;
    char streams[2048];
    snprintf(streams, sizeof streams,
             "{\"model_type\": \"qwen4_exp\", \"hc_count\": 2, \"hc_lowrank\": 8, "
             "\"indexer_n_heads\": 2, "
             "\"indexer_head_dim\": 8, \"indexer_compress_ratio\": 3, \"indexer_budget\": 12%s",
             strchr(rig_qwen, ','));
    check_head(rig_qwen);
    check_head(streams); /* its indexer has recurrent state */
}

static void a_head_goes_on_past_gaps_and_its_own_limit(void **state)
{
    (void)state;
    rig *r = rig_with_head(rig_qwen);
    weir_model *model = open_host(r, (weir_options){0});
    weir_context *c = rig_context(model);
    model->guests[WEIR_DRAFT_HEAD]->layout.max_positions = 100;
    for (size_t end = 50; end < 500; end += 130) {
        feed(c, 0, end - 40);
        weir_drafters_claim(c);
        feed(c, 0, end + 60);
        head_draft(c);
        weir_drafters_release(c);
    }
    weir_context_free(c);
    weir_model_close(model);
    rig_free(r);
}

static void a_model_that_drafts_for_itself_is_right(void **state)
{
    (void)state;
    const char *const configs[] = {rig_granite, rig_qwen, rig_gemma};
    uint64_t random = 1;
    for (size_t i = 0; i < WEIR_COUNT(configs); i++) {
        rig *r = rig_with_model(configs[i]);
        weir_model *model = open_host(r, (weir_options){.draft = RIG_MODEL});
        weir_context *c = rig_context(model);
        for (uint32_t round = 0; round < 24; round++) {
            if (round % 12 == 0) weir_context_reset(c);
            feed(c, round / 12, c->state.length + 1 + random_below(&random, round % 12 ? 3 : 50));
            int32_t last = (int32_t)random_below(&random, RIG_VOCAB);
            const weir_draft_request request = request_for(c, last);
            weir_draft draft;
            assert_succeeds(
                weir_draft_model_draft(&model->drafters->model, &request, &draft, &err));
            assert_int_equal(draft.length, N_DRAFTED);
            for (uint32_t n = 0, n_used = random_below(&random, N_DRAFTED + 1); n < n_used; n++) {
                rig_logits logits;
                const weir_feed_options options = {.size = sizeof options,
                                                   .last_logits = logits.values};
                assert_succeeds(weir_feed(c, &last, 1, &options, &err));
                last = weir_likeliest(model->ops.kernels, logits.values, RIG_VOCAB);
                assert_int_equal(draft.ids[n], last);
            }
        }
        weir_context_free(c);
        weir_model_close(model);
        rig_free(r);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_head_forgets_wrong_rows_and_other_texts),
        cmocka_unit_test(a_head_goes_on_past_gaps_and_its_own_limit),
        cmocka_unit_test(a_model_that_drafts_for_itself_is_right),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
