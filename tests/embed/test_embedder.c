/* The public calls on a tiny encoder: failed allocations, cancels, threads, and wrong calls. The
 * tests of `weir embed` check the maths. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "support/fault_alloc.h"
#include "support/rig.h"

enum { WIDTH = 8, N_TEXTS = 3 };

static const char *const small_files[][2] = {
    {"config.json", "{\"model_type\": \"bert\", \"hidden_size\": 8, \"num_hidden_layers\": 1, "
                    "\"num_attention_heads\": 2, \"intermediate_size\": 8, \"vocab_size\": 8, "
                    "\"max_position_embeddings\": 8, \"type_vocab_size\": 8}"},
    {"tokenizer.json",
     "{\"normalizer\": {\"type\": \"BertNormalizer\"}, \"pre_tokenizer\": {\"type\": "
     "\"BertPreTokenizer\"}, \"post_processor\": {\"cls\": [\"[\", 1], \"sep\": [\"]\", 2]}, "
     "\"model\": {\"unk_token\": \"?\", \"continuing_subword_prefix\": \"##\", \"vocab\": "
     "{\"?\": 0, \"[\": 1, \"]\": 2, \"a\": 3, \"##e\": 4, \"q\": 5}}}"},
    {"modules.json", "[{\"type\": \"Transformer\"}, {\"type\": \"Pooling\", \"path\": \"pool\"}]"},
    {"pool/config.json", "{\"pooling_mode\": \"mean\"}"},
    {"sentence_bert_config.json", "{\"max_seq_length\": 6}"},
    {"config_sentence_transformers.json",
     "{\"prompts\": {\"query\": \"q \"}, \"default_prompt_name\": \"query\"}"},
};

static char folder[] = "/tmp/weir-embedder-XXXXXX";

static const char *path_of(const char *name)
{
    static char path[128];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

static void save(const char *name, const void *bytes, size_t length)
{
    FILE *file = fopen(path_of(name), "wb");
    assert_true(file && fwrite(bytes, 1, length, file) == length && !fclose(file));
}

static void add_tensor(weir_buffer *header, weir_buffer *data, const char *name, const char *end,
                       int rows)
{
    const size_t begin = data->length;
    for (int i = 0; i < rows * WIDTH; i++)
        weir_buffer_append(data, &(float){rig_published_weight(name, (uint64_t)rows, (uint32_t)i)},
                           4);
    weir_buffer_printf(header,
                       ",\"%s.%s\":{\"dtype\":\"F32\",\"shape\":[%d,8],\"data_offsets\":[%zu,%zu]}",
                       name, end, rows, begin, data->length);
}

static int write_model(void **state)
{
    (void)state;
    static const char *const names[] = {"embeddings.word_embeddings",
                                        "embeddings.position_embeddings",
                                        "embeddings.token_type_embeddings",
                                        "embeddings.LayerNorm",
                                        "encoder.layer.0.attention.self.query",
                                        "encoder.layer.0.attention.self.key",
                                        "encoder.layer.0.attention.self.value",
                                        "encoder.layer.0.attention.output.dense",
                                        "encoder.layer.0.attention.output.LayerNorm",
                                        "encoder.layer.0.intermediate.dense",
                                        "encoder.layer.0.output.dense",
                                        "encoder.layer.0.output.LayerNorm"};
    assert_true(mkdtemp(folder) && !mkdir(path_of("pool"), 0700));
    for (size_t i = 0; i < WEIR_COUNT(small_files); i++)
        save(small_files[i][0], small_files[i][1], strlen(small_files[i][1]));
    weir_buffer header = {0}, data = {0}, file = {0};
    weir_buffer_append_text(&header, "{\"__metadata__\":{}");
    for (size_t i = 0; i < WEIR_COUNT(names); i++) {
        add_tensor(&header, &data, names[i], "weight", strstr(names[i], "Norm") ? 1 : WIDTH);
        add_tensor(&header, &data, names[i], "bias", 1);
    }
    weir_buffer_append_text(&header, "}");
    weir_buffer_append(&file, &(uint64_t){header.length}, sizeof(uint64_t));
    weir_buffer_append(&file, header.data, header.length);
    weir_buffer_append(&file, data.data, data.length);
    save("model.safetensors", file.data, file.length);
    weir_buffer_free(&header);
    weir_buffer_free(&data);
    weir_buffer_free(&file);
    return 0;
}

static int remove_model(void **state)
{
    (void)state;
    for (size_t i = 0; i < WEIR_COUNT(small_files); i++) unlink(path_of(small_files[i][0]));
    return unlink(path_of("model.safetensors")) || rmdir(path_of("pool")) || rmdir(folder);
}

typedef struct {
    weir_embedder *embedder;
    weir_embed_options options;
    weir_embed_input inputs[N_TEXTS];
    float vectors[N_TEXTS][WIDTH];
    weir_status status;
} request;

static void *embed(void *user)
{
    static const char *const texts[] = {"A\xc3\xa9 a", "", "a a a a"};
    request *r = user;
    r->options.size = sizeof r->options;
    for (size_t i = 0; i < N_TEXTS; i++)
        r->inputs[i] = (weir_embed_input){.size = sizeof *r->inputs, .text = texts[i]};
    r->status = weir_embed(r->embedder, r->inputs, N_TEXTS, &r->options, *r->vectors, NULL);
    return NULL;
}

static request open_and_embed(void)
{
    const weir_options options = {.size = sizeof options, .n_threads = 2};
    request r = {0};
    if (!(r.status = weir_embedder_open(folder, &options, &r.embedder, NULL))) embed(&r);
    return r;
}

/* An optional file that cannot be read must not pass for a missing one. */
static void a_failed_allocation_changes_no_vector(void **state)
{
    (void)state;
    fault_trigger *trigger = fault_alloc_trigger();
    const request want = open_and_embed();
    weir_embedder_close(want.embedder);
    assert_int_equal(want.status, WEIR_OK);
    assert_true(want.inputs[0].n_tokens == 6 && !want.inputs[0].is_truncated);
    assert_true(want.inputs[1].n_tokens == 3 && want.inputs[2].is_truncated);
    const size_t mapped = fault_alloc_mapped();
    for (fault_sweep sweep = {0}; fault_sweep_next(&sweep, trigger);) {
        const request got = open_and_embed();
        weir_embedder_close(got.embedder);
        if (got.status != WEIR_E_MEMORY)
            assert_memory_equal(got.vectors, want.vectors, sizeof want.vectors);
        assert_int_equal(fault_alloc_mapped(), mapped);
    }
}

static int cancel(void *user, uint64_t done, uint64_t total)
{
    (void)user;
    return done < total;
}

static void threads_take_turns_and_one_may_cancel(void **state)
{
    (void)state;
    const request want = open_and_embed();
    request got[4];
    pthread_t threads[WEIR_COUNT(got)];
    for (size_t i = 0; i < WEIR_COUNT(got); i++) {
        got[i] = (request){.embedder = want.embedder, .options.progress.report = i ? NULL : cancel};
        assert_int_equal(pthread_create(&threads[i], NULL, embed, &got[i]), 0);
    }
    for (size_t i = 0; i < WEIR_COUNT(got); i++) {
        pthread_join(threads[i], NULL);
        assert_int_equal(got[i].status, i ? WEIR_OK : WEIR_E_CANCELLED);
        if (i) assert_memory_equal(got[i].vectors, want.vectors, sizeof want.vectors);
    }
    weir_embedder_close(want.embedder);
}

static void wrong_calls_are_refused(void **state)
{
    (void)state;
    request r = open_and_embed();
    assert_succeeds(weir_embed(r.embedder, NULL, 0, NULL, NULL, &err));
    assert_fails(weir_embed(r.embedder, r.inputs, 1, NULL, NULL, &err), WEIR_E_ARGUMENT, "NULL");
    r.inputs[1].text = NULL;
    assert_fails(weir_embed(r.embedder, r.inputs, 2, NULL, *r.vectors, &err), WEIR_E_ARGUMENT,
                 "input 1");
    r.inputs[0].size = 0;
    assert_fails(weir_embed(r.embedder, r.inputs, 1, NULL, *r.vectors, &err), WEIR_E_ARGUMENT,
                 "size");
    weir_embedder_close(r.embedder);
    assert_fails(weir_embedder_open(NULL, NULL, &r.embedder, &err), WEIR_E_ARGUMENT, "NULL");
    assert_null(r.embedder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_allocation_changes_no_vector),
        cmocka_unit_test(threads_take_turns_and_one_may_cancel),
        cmocka_unit_test(wrong_calls_are_refused),
    };
    return cmocka_run_group_tests(tests, write_model, remove_model);
}
