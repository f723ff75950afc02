/* Containers of random weights, for measuring speed at real sizes. Any bits are a valid tile, so
 * nothing is encoded; the scales keep activations near unit size. */
#include <math.h>

#include "base/crc32c.h"
#include "base/numbers.h"
#include "convert/convert.h"
#include "convert/share.h"
#include "families/family.h"
#include "quant/trellis.h"
#include "source/table.h"

static float level_rms(weir_format format)
{
    if (format == WEIR_INT8) return 73.9F; /* of uniform bytes */
    const uint32_t bits = weir_format_bits(format), n_levels = 2U << bits;
    const int8_t *levels = weir_trellis(bits)->levels;
    int sum = 0;
    for (uint32_t i = 0; i < n_levels; i++) sum += levels[i] * levels[i];
    return sqrtf((float)sum / (float)n_levels);
}

static void fill_tiles(const weir_matrix *m, float rms, uint64_t *seed)
{
    const float scale = rms / level_rms(m->format);
    const size_t tile_bytes = weir_tile_bytes(m->format, m->cols);
    uint8_t *tile = (uint8_t *)m->data;
    for (uint32_t row = 0; row < m->rows; row += WEIR_TILE_ROWS, tile += tile_bytes) {
        for (size_t r = 0; r < WEIR_TILE_ROWS; r++)
            memcpy(tile + r * sizeof scale, &scale, sizeof scale);
        for (size_t i = WEIR_TILE_HEADER_BYTES; i < tile_bytes; i += sizeof(uint64_t)) {
            const uint64_t bits = weir_random(seed);
            memcpy(tile + i, &bits, sizeof bits);
        }
    }
}

static void fill_matrix(const weir_matrix *m, float mean, float rms, float *row, uint64_t *seed)
{
    if (weir_format_is_tiled(m->format)) {
        fill_tiles(m, rms, seed);
        return;
    }
    for (uint32_t r = 0; r < m->rows; r++) {
        for (uint32_t c = 0; c < m->cols; c++)
            row[c] = mean + rms * sqrtf(12) * ((float)weir_random_unit(seed) - 0.5F);
        weir_row_store(m->format, row, m->cols,
                       (uint8_t *)m->data + weir_matrix_bytes(m->format, r, m->cols));
    }
}

typedef struct {
    float *values;
    uint32_t cols;
    uint64_t seed;
} table_rows;

static const float *make_table_row(void *user)
{
    table_rows *rows = user;
    for (uint32_t c = 0; c < rows->cols; c++)
        rows->values[c] = (float)weir_random_unit(&rows->seed) - 0.5F;
    return rows->values;
}

static float *layout(const weir_placed *placed, weir_arena *arena)
{
    return weir_arena_f32(arena, 1,
                          placed->spec->role == WEIR_ROLE_TABLE
                              ? placed->spec->cols
                              : WEIR_MAX(placed->spec->rows, placed->spec->cols));
}

static void plan(void *user, const weir_placed *placed, weir_arena *scratch)
{
    (void)user;
    layout(placed, scratch);
}

static weir_status inspect(void *user, const weir_tensor_spec *spec, weir_format *published,
                           weir_error *err)
{
    (void)user, (void)spec, (void)err;
    *published = WEIR_BF16;
    return WEIR_OK;
}

static uint64_t seed_of(const uint64_t *seed, const weir_tensor_spec *spec, uint32_t record)
{
    uint64_t state = *seed;
    state = weir_random(&state) ^
            ((uint64_t)weir_crc32c(spec->layer, spec->name, strlen(spec->name)) << 32 | record);
    return weir_random(&state);
}

static weir_status sample(void *user, const weir_tensor_spec *spec, uint32_t *checksum,
                          weir_error *err)
{
    (void)err;
    *checksum = (uint32_t)seed_of(user, spec, 0);
    return WEIR_OK;
}

static weir_status fill(void *user, const weir_placed *placed, uint32_t record,
                        const weir_tiler *tiler, uint8_t *into, weir_arena scratch, weir_error *err)
{
    (void)tiler, (void)err;
    const weir_tensor_spec *spec = placed->spec;
    uint64_t seed = seed_of(user, spec, record);
    float *row = layout(placed, &scratch);
    if (spec->role == WEIR_ROLE_TABLE) {
        const weir_storage *s = &placed->storage;
        weir_table_make(spec, s->format, record * s->record_rows, weir_record_rows(spec, s, record),
                        make_table_row, &(table_rows){row, spec->cols, seed}, into);
        return WEIR_OK;
    }
    if (spec->role == WEIR_ROLE_EXPERTS) {
        const weir_expert expert = weir_record_expert(spec, &placed->storage, into);
        for (const weir_matrix *m = expert.matrices; m < expert.matrices + WEIR_EXPERT_MATRICES;
             m++)
            fill_matrix(m, 0, 1 / sqrtf((float)m->cols), row, &seed);
        for (uint32_t i = 0; expert.gains && i < spec->rows; i++) ((float *)expert.gains)[i] = 1;
        return WEIR_OK;
    }
    /* A large embedding keeps tokens apart through the layers, so that routing stays near uniform.
     */
    const float rms = spec->role == WEIR_ROLE_VECTOR      ? 0.002F
                      : spec->role == WEIR_ROLE_EMBEDDING ? 1
                                                          : 1 / sqrtf((float)spec->cols);
    for (uint32_t group = 0; group < spec->n_groups; group++) {
        weir_matrix matrix = weir_record_group(spec, placed->storage.format, into, group);
        matrix.rows = weir_record_rows(spec, &placed->storage, record);
        fill_matrix(&matrix, spec->typical, rms, row, &seed);
    }
    return WEIR_OK;
}

weir_status weir_convert_random(const weir_io *io, const char *config_path, const char *out,
                                const weir_convert_options *options, weir_error *err)
{
    weir_folder *folder;
    weir_small_file config = {.name = "config.json"};
    weir_blueprint bp = {0};
    uint64_t seed = options->seed;
    weir_status st = weir_folder_open(io, config_path, &folder, err);
    if (!st) st = weir_folder_read(folder, config.name, &config.contents, err);
    if (!st) st = weir_blueprint_build(&bp, &config.contents, NULL, config_path, err);
    if (!st) {
        weir_order order = {
            .io = io,
            .folder = out,
            .source = WEIR_RANDOM_ORIGIN,
            .specs = weir_blueprint_tensor(&bp, 0),
            .n_specs = weir_blueprint_count(&bp),
            .small_files = &config,
            .n_small_files = 1,
            .supplier = {
                .user = &seed, .inspect = inspect, .plan = plan, .sample = sample, .fill = fill}};
        weir_share_job *share;
        st = weir_narrow_order(&order, &bp, options, &share, err);
        if (!st) st = weir_write_container(&order, options, err);
        weir_share_job_free(share);
    }
    weir_blueprint_free(&bp);
    weir_buffer_free(&config.contents);
    weir_folder_close(folder);
    return st;
}
