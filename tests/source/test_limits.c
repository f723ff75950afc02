/* Input just past each stated limit is refused, with the limit named, before it takes memory. */
#include <stdlib.h>

#include "convert/convert.h"
#include "source/checkpoint/checkpoint.h"
#include "source/container/weight_file.h"
#include "support/fault_alloc.h"
#include "support/rig.h"

#define assert_refused_within(bytes, call, want, mentions)                                         \
    do {                                                                                           \
        const size_t before = fault_alloc_asked();                                                 \
        assert_fails(call, want, mentions);                                                        \
        assert_in_range(fault_alloc_asked() - before, 0, bytes);                                   \
    } while (0)

#define assert_refused(call, want, mentions) assert_refused_within(WEIR_MIB, call, want, mentions)

static void json_has_limits_of_size_and_values(void **state)
{
    (void)state;
    const size_t length = 2 * (size_t)WEIR_JSON_MAX_VALUES + 1;
    char *text = calloc(1, WEIR_JSON_MAX_BYTES + 1);
    weir_json_document *document;
    assert_refused(weir_json_parse(text, WEIR_JSON_MAX_BYTES + 1, &document, &err), WEIR_E_LIMIT,
                   "256 MiB");
    for (size_t i = 0; i < length; i++) text[i] = i % 2 ? '0' : ',';
    text[0] = '[';
    text[length - 1] = ']';
    assert_refused(weir_json_parse(text, length, &document, &err), WEIR_E_LIMIT, "8,388,608");
    memcpy(text, (char[]){'"', '\\', '"', ',', ',', ','}, 6); /* inside a string they are text */
    text[length - 1] = '"';
    assert_succeeds(weir_json_parse(text, length, &document, &err));
    weir_json_free(document);
    free(text);
}

static weir_status describe(rig *r, const char *path, weir_error *err)
{
    weir_description d;
    const weir_status st = weir_description_open(&d, &r->disk.io, path, (weir_log){0}, err);
    weir_description_close(&d);
    return st;
}

static weir_status convert(rig *r, weir_convert_options options, weir_error *err)
{
    return weir_convert_folder(&r->disk.io, RIG_SOURCE, "out", &options, err);
}

/* The files only claim their sizes, so reading one would be caught as well. */
static void files_have_limits_of_size(void **state)
{
    (void)state;
    rig *r = rig_with_model(rig_granite);
    memory_io_print(&r->disk, RIG_SOURCE "/model.safetensors", "12345678");
    memory_node *shard = memory_io_find(&r->disk, RIG_SOURCE "/model.safetensors");
    memcpy(shard->data, &(uint64_t){WEIR_SAFETENSORS_MAX_HEADER + 1}, sizeof(uint64_t));
    shard->bytes = WEIR_GIB;
    assert_refused(convert(r, (weir_convert_options){0}, &err), WEIR_E_CORRUPT, "100 MB");

    memory_io_find(&r->disk, RIG_SOURCE "/config.json")->bytes = WEIR_MAX_SMALL_FILE_BYTES + 1;
    assert_refused(describe(r, RIG_SOURCE, &err), WEIR_E_LIMIT, "256.0 MiB");
    assert_refused(convert(r, (weir_convert_options){0}, &err), WEIR_E_LIMIT, "256 MiB");
    memory_io_find(&r->disk, RIG_MODEL "/manifest.json")->bytes = 16 * WEIR_MIB + 1;
    assert_refused(describe(r, RIG_MODEL, &err), WEIR_E_LIMIT, "16.0 MiB");

    weir_file file;
    weir_index index;
    memcpy(shard->data, &(uint64_t){8 * WEIR_MIB}, sizeof(uint64_t));
    assert_succeeds(weir_file_open(&file, &r->disk.io, NULL, shard->path, WEIR_OPEN_READ, &err));
    assert_refused(weir_index_read(&index, &file, &err), WEIR_E_CORRUPT, "index is damaged");
    weir_index_free(&index);
    weir_file_close(&file);
    rig_free(r);
}

static void configs_have_limits_of_shape(void **state)
{
    (void)state;
    static const struct {
        const char *members, *mentions;
        weir_status status;
    } cases[] = {
        {"\"num_hidden_layers\": 1000", "to 999", WEIR_E_UNSUPPORTED},
        {"\"vocab_size\": 4194305", "to 4194304", WEIR_E_UNSUPPORTED},
        {"\"hidden_size\": 131073", "to 131072", WEIR_E_UNSUPPORTED},
        {"\"num_local_experts\": 16385", "to 16384", WEIR_E_UNSUPPORTED},
        {"\"num_local_experts\": 99, \"num_experts_per_tok\": 65", "to 64", WEIR_E_UNSUPPORTED},
        {"\"num_attention_heads\": 1025", "to 1024", WEIR_E_UNSUPPORTED},
        {"\"head_dim\": 1026", "to 1024", WEIR_E_UNSUPPORTED},
        {"\"max_position_embeddings\": 2147483648", "to 2147483647", WEIR_E_UNSUPPORTED},
        {"\"num_attention_heads\": 256, \"head_dim\": 1024", "131072 columns", WEIR_E_LIMIT},
        {"\"hidden_size\": 131072, \"intermediate_size\": 8192, \"head_dim\": 2", "1 GiB a record",
         WEIR_E_LIMIT},
    };
    for (size_t i = 0; i < WEIR_COUNT(cases); i++) {
        rig *r = rig_new("");
        memory_io_print(&r->disk, RIG_SOURCE "/config.json", "%.*s, %s}",
                        (int)strlen(rig_granite) - 1, rig_granite, cases[i].members);
        assert_refused(describe(r, RIG_SOURCE, &err), cases[i].status, cases[i].mentions);
        rig_free(r);
    }
}

static const char empty_shard[] = "\2\0\0\0\0\0\0\0{}";

static weir_status any_size(void *index, const char *name, uint64_t *bytes, weir_error *err)
{
    (void)err;
    *bytes = strstr(name, "index") ? strlen(index) : sizeof empty_shard - 1;
    return WEIR_OK;
}

static weir_status any_read(void *index, const char *name, uint64_t offset, void *into,
                            size_t bytes, weir_error *err)
{
    (void)err;
    memcpy(into, (strstr(name, "index") ? (const char *)index : empty_shard) + offset, bytes);
    return WEIR_OK;
}

static void lists_have_limits_of_length(void **state)
{
    (void)state;
    weir_buffer index = {0}, text = {0};
    weir_manifest manifest = {0}, parsed;
    weir_buffer_append_text(&index, "{\"weight_map\": {\"t\": \"first\"");
    for (int i = 0; i < WEIR_MAX_SHARDS; i++) weir_buffer_printf(&index, ", \"t%d\": \"%d\"", i, i);
    weir_buffer_append_text(&index, "}}");
    const weir_source source = {
        .user = index.data, .name = "many", .file_size = any_size, .read = any_read};
    weir_catalogue catalogue = {0};
    assert_refused_within(4 * WEIR_MIB, weir_checkpoint_list(&source, &catalogue, &err),
                          WEIR_E_LIMIT, "4096 shards");
    weir_catalogue_free(&catalogue);

    for (int i = 0; i <= WEIR_MAX_FILES; i++) weir_manifest_add(&manifest, "a", NULL, 0, 0);
    assert_succeeds(weir_manifest_print(&manifest, &text, &err));
    assert_refused_within(4 * WEIR_MIB, weir_manifest_parse(&parsed, text.data, text.length, &err),
                          WEIR_E_CORRUPT, "4096 files");

    weir_index built;
    weir_placed first = {.spec = &(weir_tensor_spec){.layer = WEIR_LAYER_VISION}};
    assert_refused(weir_index_build(&built, &first, WEIR_MAX_FILE_TENSORS + 1, 0, &err),
                   WEIR_E_LIMIT, "4096 tensors");
    weir_manifest_free(&manifest);
    weir_manifest_free(&parsed);
    weir_buffer_free(&index);
    weir_buffer_free(&text);
}

static void threads_and_contexts_have_limits(void **state)
{
    (void)state;
    rig *r = rig_with_model(rig_granite);
    rig_publish(r);
    weir_model *model;
    const weir_options crowd = {.n_threads = WEIR_MAX_THREADS + 1};
    assert_refused(weir_model_load(&r->disk.io, RIG_MODEL, &crowd, &model, &err), WEIR_E_ARGUMENT,
                   "256 threads");
    assert_refused(convert(r, (weir_convert_options){.n_jobs = WEIR_MAX_THREADS + 1}, &err),
                   WEIR_E_ARGUMENT, "256 jobs");
    weir_options tight = rig_floor(r);
    tight.budget_bytes--;
    assert_refused(weir_model_load(&r->disk.io, RIG_MODEL, &tight, &model, &err), WEIR_E_BUDGET,
                   weir_size(tight.budget_bytes + 1).text);
    rig_free(r);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(json_has_limits_of_size_and_values),
        cmocka_unit_test(files_have_limits_of_size),
        cmocka_unit_test(configs_have_limits_of_shape),
        cmocka_unit_test(lists_have_limits_of_length),
        cmocka_unit_test(threads_and_contexts_have_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
