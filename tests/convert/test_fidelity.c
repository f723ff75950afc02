/* Every stored matrix must decode to its source, within the error that its format should have. */
#include <math.h>

#include "convert/convert.h"
#include "quant/rotation.h"
#include "support/rig.h"

enum { MAX_COLS = 1024 };

/* Relative RMS error. The trellis codes do a little worse on short rows than on endless ones. */
static const double bounds[WEIR_N_FORMATS] = {
    [WEIR_TRELLIS2] = 0.38, [WEIR_TRELLIS3] = 0.2, [WEIR_TRELLIS4] = 0.11, [WEIR_INT8] = 0.01};

static void decode_row(const weir_matrix *matrix, uint32_t row, float *values)
{
    float signs[2 * MAX_COLS];
    weir_rotation_signs(signs, WEIR_COUNT(signs));
    weir_matrix_row(matrix, row, values);
    if (weir_format_is_tiled(matrix->format))
        weir_unrotate(weir_kernels_at(0), signs, values, weir_padded_cols(matrix->cols));
}

/* Small columns are summed apart: where there are gains, those must be as good as the rest. */
static void check_matrix(const weir_matrix *matrix, const float *gains, const weir_origin *origin,
                         uint32_t group, uint32_t first_row)
{
    char name[WEIR_NAME_BYTES];
    rig_published_name(origin, group, name);
    const uint64_t top = origin->first_row + (uint64_t)group * origin->group_stride;
    double error[2] = {0}, energy[2] = {0};
    for (uint32_t r = 0; r < matrix->rows; r++) {
        float values[MAX_COLS];
        decode_row(matrix, r, values);
        for (uint32_t c = 0; c < matrix->cols; c++) {
            const double want = origin->transposed
                                    ? rig_published_weight(name, top + c, first_row + r)
                                    : rig_published_weight(name, top + first_row + r, c);
            const double miss = values[c] * (gains ? gains[c] : 1) - want;
            error[gains && c % 4 == 0] += miss * miss;
            energy[gains && c % 4 == 0] += want * want;
        }
    }
    for (int part = 0; part <= (gains != NULL); part++)
        if (!(sqrt(error[part] / energy[part]) <= bounds[matrix->format]))
            fail_msg("%s, group %u, as %s: error %.3f", name, group,
                     weir_format_name(matrix->format), sqrt(error[part] / energy[part]));
}

static void check_record(const weir_tensor *t, uint32_t record, const uint8_t *data)
{
    const weir_tensor_spec *spec = t->spec;
    if (spec->role == WEIR_ROLE_EXPERTS) {
        const weir_expert expert = weir_record_expert(spec, &t->storage, data);
        for (uint32_t m = 0; m < WEIR_EXPERT_MATRICES; m++)
            check_matrix(&expert.matrices[m], m == WEIR_DOWN ? expert.gains : NULL,
                         &spec->origins[m], record, 0);
        return;
    }
    for (uint32_t group = 0; group < spec->n_groups; group++) {
        weir_matrix matrix = weir_record_group(spec, t->storage.format, data, group);
        matrix.rows = weir_record_rows(spec, &t->storage, record);
        check_matrix(&matrix, NULL, spec->origins, group, record * t->storage.record_rows);
    }
}

enum { SAW_TRANSPOSED = 1, SAW_GROUPS = 2, SAW_ROW_RANGES = 4 };

static unsigned check_conversion(const char *config, uint32_t experts, uint32_t trunk)
{
    static _Alignas(WEIR_IO_ALIGNMENT) uint8_t data[1 << 18];
    const weir_convert_options options = {.n_jobs = 2, .experts = experts, .trunk = trunk};
    rig *r = rig_new(config);
    rig_publish(r);
    weir_description d;
    assert_succeeds(weir_convert_folder(&r->disk.io, RIG_SOURCE, RIG_MODEL, &options, &err));
    assert_succeeds(weir_description_open(&d, &r->disk.io, RIG_MODEL, (weir_log){0}, &err));
    unsigned seen = 0;
    for (const weir_tensor *t = d.tensors; t < d.tensors + d.n_tensors; t++) {
        assert_true(t->storage.stride <= sizeof data);
        for (uint32_t record = 0; record < t->storage.n_records; record++) {
            assert_succeeds(weir_store_read(d.store, t->first_record + record, data, &err));
            check_record(t, record, data);
        }
        seen |= (t->spec->origins[0].transposed ? SAW_TRANSPOSED : 0) |
                (t->spec->n_groups > 1 ? SAW_GROUPS : 0) |
                (t->storage.record_rows < t->spec->rows ? SAW_ROW_RANGES : 0);
    }
    weir_description_close(&d);
    rig_free(r);
    return seen;
}

static void every_matrix_decodes_to_its_source(void **state)
{
    (void)state;
    static const char long_embedding[] =
        "{\"model_type\": \"llama\", \"vocab_size\": 777, \"hidden_size\": 70, "
        "\"intermediate_size\": 33, \"num_hidden_layers\": 1, \"num_attention_heads\": 1}";
    static const uint32_t recipes[][2] = {
        {2, 8}, {3, 4}, {4, 4}, {WEIR_PRECISION_EXACT, WEIR_PRECISION_EXACT}};
    unsigned seen = check_conversion(long_embedding, 0, 0);
    for (size_t i = 0; i < WEIR_COUNT(recipes); i++)
        seen |= check_conversion(rig_k3, recipes[i][0], recipes[i][1]) |
                check_conversion(rig_granite, recipes[i][0], recipes[i][1]);
    assert_int_equal(seen, SAW_TRANSPOSED | SAW_GROUPS | SAW_ROW_RANGES);
}

static void a_weight_that_is_not_finite_is_refused(void **state)
{
    (void)state;
    static const float poisons[] = {NAN, INFINITY};
    for (size_t i = 0; i < WEIR_COUNT(poisons); i++) {
        rig *r = rig_new(rig_k3);
        rig_publish(r);
        memory_node *file = memory_io_find(&r->disk, RIG_SOURCE "/model.safetensors");
        memcpy(file->data + file->bytes - sizeof(float), &poisons[i], sizeof(float));
        const weir_convert_options options = {.n_jobs = 1};
        assert_fails(weir_convert_folder(&r->disk.io, RIG_SOURCE, RIG_MODEL, &options, &err),
                     WEIR_E_CORRUPT, "lm_head.weight");
        rig_free(r);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_matrix_decodes_to_its_source),
        cmocka_unit_test(a_weight_that_is_not_finite_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
