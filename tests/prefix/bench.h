/* A model with a prefix cache, beside one without that gives the right answers. */
#ifndef WEIR_TESTS_PREFIX_BENCH_H
#define WEIR_TESTS_PREFIX_BENCH_H

#include "base/numbers.h"
#include "support/rig.h"

#define FOLDER "snapshots"

enum { MAX_LENGTH = 300, INTERVAL = 100 };

/* A prompt that follows text 0 up to `fork`, and then text number `text`. */
typedef struct {
    uint32_t text;
    size_t fork, length;
} prompt;

typedef struct {
    rig *rig;
    weir_model *model, *reference;
    weir_context *context;
    weir_prefixes *prefixes;
    bool cannot_rewind, resumes;
} bench;

static inline bench bench_open(const char *config, bool at_floor, uint64_t memory_bytes)
{
    bench b = {.rig = rig_with_model(config), .cannot_rewind = config != rig_granite};
    const weir_options roomy = {.n_threads = 1};
    weir_options tight = {.n_threads = 1, .context_size = MAX_LENGTH};
    tight.budget_bytes = rig_plan(b.rig, tight).floor_bytes;
    b.reference = rig_open(b.rig, roomy);
    b.model = rig_open(b.rig, at_floor ? tight : roomy);
    b.context = rig_context(b.model);
    const weir_prefix_options options = {
        .size = sizeof options, .interval = INTERVAL, .memory_bytes = memory_bytes};
    assert_int_equal(weir_prefixes_new(b.model, &options, &b.prefixes, NULL), WEIR_OK);
    return b;
}

static inline void bench_close(bench *b)
{
    weir_prefixes_free(b->prefixes);
    weir_context_free(b->context);
    assert_int_equal(b->model->ledger.taken_bytes, 0);
    weir_model_close(b->model);
    weir_model_close(b->reference);
    rig_free(b->rig);
}

static inline void spell(prompt p, int32_t *ids)
{
    for (size_t i = 0; i < p.length; i++)
        ids[i] = i < p.fork ? rig_id(0, i) : (rig_id(0, i) + (int32_t)p.text) % RIG_VOCAB;
}

static inline rig_logits cold_logits(bench *b, prompt p)
{
    int32_t ids[MAX_LENGTH];
    rig_logits logits;
    spell(p, ids);
    const weir_feed_options options = {.size = sizeof options, .last_logits = logits.values};
    weir_context *cold = rig_context(b->reference);
    assert_int_equal(weir_feed(cold, ids, p.length, &options, NULL), WEIR_OK);
    weir_context_free(cold);
    return logits;
}

/* Checks the logits against a cold run and the work against the count, which it returns. */
static inline size_t ask(bench *b, prompt p, size_t mark)
{
    int32_t ids[MAX_LENGTH];
    rig_logits got, want = cold_logits(b, p);
    spell(p, ids);
    weir_reuse reuse = {
        .size = sizeof reuse, .n_marks = 1, .prefixes = b->prefixes, .marks = &mark};
    const weir_feed_options options = {
        .size = sizeof options, .last_logits = got.values, .reuse = &reuse};
    size_t n_positions, n_found;
    const weir_sequence sequence = {.size = sizeof sequence, .ids = ids, .n_ids = p.length};
    assert_int_equal(
        weir_prefixes_find(b->prefixes, b->context, &sequence, &n_positions, &n_found, NULL),
        WEIR_OK);
    const uint64_t rows_before = b->model->n_rows;
    assert_int_equal(weir_feed(b->context, ids, p.length, &options, NULL), WEIR_OK);
    assert_same_logits(got, want);
    assert_int_equal(weir_context_length(b->context), p.length);
    assert_int_equal(reuse.n_reused, n_found);
    /* A resumed step counts all its rows. */
    if (!b->resumes) assert_int_equal(b->model->n_rows - rows_before, p.length - reuse.n_reused);
    return reuse.n_reused;
}

static inline void restart(bench *b)
{
    const weir_prefix_options options = {.size = sizeof options, .folder = FOLDER};
    weir_prefixes_free(b->prefixes);
    weir_context_reset(b->context);
    assert_int_equal(weir_prefixes_new(b->model, &options, &b->prefixes, NULL), WEIR_OK);
}

/* Of the files in FOLDER whose names hold `part`. It also checks that all are private. */
static inline size_t count_files(bench *b, const char *part)
{
    size_t n = 0;
    for (size_t i = 0; i < MEMORY_IO_FILES; i++) {
        const memory_node *node = &b->rig->disk.nodes[i];
        if (strncmp(node->path, FOLDER, strlen(FOLDER)) != 0) continue;
        assert_true(node->is_private);
        n += !node->is_folder && strstr(node->path, part);
    }
    return n;
}

#define WITH_BOTH(test)                                                                            \
    cmocka_unit_test_prestate(test, (void *)rig_k3),                                               \
        cmocka_unit_test_prestate(test, (void *)rig_granite)

#define WITH_ALL(test)                                                                             \
    WITH_BOTH(test), cmocka_unit_test_prestate(test, (void *)rig_qwen),                            \
        cmocka_unit_test_prestate(test, (void *)rig_gemma),                                        \
        cmocka_unit_test_prestate(test, (void *)rig_v41),                                          \
        cmocka_unit_test_prestate(test, (void *)rig_glm_flash),                                    \
        cmocka_unit_test_prestate(test, (void *)rig_flash_next)
#endif
