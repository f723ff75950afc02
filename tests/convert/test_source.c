/* What a weir_source is promised: how little is read, and when it is asked. */
#include "convert/convert.h"
#include "source/container/manifest.h"
#include "support/rig.h"

typedef struct {
    rig *r;
    uint64_t data_start; /* of the one shard */
    uint64_t weight_bytes;
    int n_commits;
    const char *refused;
    char last_commit[WEIR_FILE_NAME_BYTES];
    const char *revision;
} watched;

static memory_node *find(const watched *w, const char *folder, const char *name)
{
    char path[100];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return memory_io_find(&w->r->disk, path);
}

static weir_status file_size(void *user, const char *name, uint64_t *bytes, weir_error *err)
{
    const memory_node *file = find(user, RIG_SOURCE, name);
    if (!file) return weir_fail(err, WEIR_E_NOT_FOUND, "no %s", name);
    *bytes = file->bytes;
    return WEIR_OK;
}

static weir_status read_range(void *user, const char *name, uint64_t offset, void *into,
                              size_t bytes, weir_error *err)
{
    (void)err;
    watched *w = user;
    memcpy(into, find(w, RIG_SOURCE, name)->data + offset, bytes);
    if (strstr(name, ".safetensors") && offset >= w->data_start) w->weight_bytes += bytes;
    return WEIR_OK;
}

static weir_status commit(void *user, const char *file, weir_error *err)
{
    watched *w = user;
    assert_true(!find(w, RIG_MODEL, file) || strcmp(file, WEIR_MANIFEST_NAME) == 0);
    snprintf(w->last_commit, sizeof w->last_commit, "%s", file);
    w->n_commits++;
    return w->refused && strcmp(file, w->refused) == 0 ? weir_fail(err, WEIR_E_CORRUPT, "bad hash")
                                                       : WEIR_OK;
}

static watched watch(void)
{
    watched w = {.r = rig_new(rig_k3), .revision = "one"};
    rig_publish(w.r);
    memcpy(&w.data_start, find(&w, RIG_SOURCE, "model.safetensors")->data, sizeof w.data_start);
    w.data_start += sizeof w.data_start;
    return w;
}

static weir_source source_of(watched *w)
{
    return (weir_source){sizeof(weir_source), 0,         w,          "hub",
                         w->revision,         file_size, read_range, commit};
}

static weir_status convert(watched *w, weir_convert_options options, weir_error *err)
{
    const weir_source source = source_of(w);
    weir_folder *folder;
    w->weight_bytes = 0;
    w->n_commits = 0;
    options.n_jobs = 1;
    weir_status st = weir_folder_open_source(&w->r->disk.io, &source, NULL, &folder, err);
    if (!st) st = weir_convert_checkpoint(folder, RIG_MODEL, &options, err);
    weir_folder_close(folder);
    return st;
}

static weir_status check(watched *w, weir_info *info, uint64_t *bytes, weir_error *err)
{
    const weir_source source = source_of(w);
    const weir_convert_options options = {.size = sizeof options, .experts = WEIR_PRECISION_4};
    return weir_check_source(&source, &options, info, bytes, err);
}

static void a_check_reads_no_weight_and_knows_the_size(void **state)
{
    (void)state;
    watched w = watch();
    weir_info info = {.size = sizeof info};
    uint64_t bytes;
    assert_succeeds(check(&w, &info, &bytes, &err));
    assert_int_equal(w.weight_bytes + w.n_commits, 0);
    assert_string_equal(info.expert_format, "trellis4");
    assert_succeeds(convert(&w, (weir_convert_options){.experts = WEIR_PRECISION_4}, &err));
    assert_int_equal(bytes, rig_plan(w.r, (weir_options){0}).disk_bytes);

    memory_io_print(&w.r->disk, RIG_SOURCE "/tokenizer.json", "{\"model\": 1}");
    assert_int_not_equal(check(&w, NULL, NULL, NULL), WEIR_OK);
    char *header = (char *)find(&w, RIG_SOURCE, "model.safetensors")->data + 8;
    strstr(header, "lm_head")[0] = 'x';
    assert_fails(check(&w, NULL, NULL, &err), WEIR_E_NOT_FOUND, "lm_head.weight");
    rig_free(w.r);
}

static void a_file_that_is_not_vouched_for_is_not_kept(void **state)
{
    (void)state;
    static const char *const files[] = {"experts-001.safetensors", WEIR_MANIFEST_NAME};
    watched w = watch();
    for (size_t i = 0; i < WEIR_COUNT(files); i++) {
        w.refused = files[i];
        assert_fails(convert(&w, (weir_convert_options){0}, &err), WEIR_E_CORRUPT, "bad hash");
        assert_string_equal(w.last_commit, files[i]);
        assert_null(find(&w, RIG_MODEL, files[i]));
    }
    w.refused = NULL;
    assert_succeeds(convert(&w, (weir_convert_options){0}, &err));
    assert_int_equal(w.n_commits, 1);
    rig_free(w.r);
}

static void new_small_files_need_no_weights(void **state)
{
    (void)state;
    watched w = watch();
    assert_succeeds(convert(&w, (weir_convert_options){0}, &err));
    for (uint32_t same_weights = 0; same_weights < 2; same_weights++) {
        memory_io_print(&w.r->disk, RIG_SOURCE "/LICENSE", "%u", same_weights);
        w.revision = same_weights ? "two" : "one";
        assert_succeeds(convert(&w, (weir_convert_options){.same_weights = same_weights}, &err));
        assert_int_equal(w.weight_bytes, 0);
        assert_int_equal(find(&w, RIG_MODEL, "LICENSE")->data[0], '0' + same_weights);
    }
    assert_fails(convert(&w, (weir_convert_options){.trunk = 8}, &err), WEIR_E_IO, "other options");
    assert_fails(convert(&w, (weir_convert_options){.experts = WEIR_PRECISION_LINK}, &err),
                 WEIR_E_ARGUMENT, "only a folder");
    rig_reference(w.r, 0, 2);
    rig_free(w.r);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_check_reads_no_weight_and_knows_the_size),
        cmocka_unit_test(a_file_that_is_not_vouched_for_is_not_kept),
        cmocka_unit_test(new_small_files_need_no_weights),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
