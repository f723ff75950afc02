#include "source/records.h"

#include "base/numbers.h"
#include "os/io.h"
#include "source/table.h"

enum { CACHE_LINE = 64 };

weir_status weir_recipe_init(weir_recipe *recipe, uint32_t experts, uint32_t trunk, weir_error *err)
{
    *recipe = (weir_recipe){experts ? experts : WEIR_PRECISION_3, trunk ? trunk : WEIR_PRECISION_4};
    if (experts && experts != WEIR_PRECISION_EXACT && experts != WEIR_PRECISION_LINK &&
        (experts < 2 || experts > 4))
        return weir_fail(err, WEIR_E_ARGUMENT,
                         "experts can have 2, 3 or 4 bits, be exact, or be linked");
    if (trunk && trunk != WEIR_PRECISION_EXACT && trunk != 4 && trunk != 8)
        return weir_fail(err, WEIR_E_ARGUMENT, "the trunk can have 4 or 8 bits, or be exact");
    return WEIR_OK;
}

const char *weir_precision_name(weir_precision precision)
{
    switch (precision) {
    case WEIR_PRECISION_2: return "2";
    case WEIR_PRECISION_3: return "3";
    case WEIR_PRECISION_4: return "4";
    case WEIR_PRECISION_8: return "8";
    case WEIR_PRECISION_LINK: return "link";
    default: return "exact";
    }
}

static weir_format choose_format(weir_tensor_role role, weir_recipe recipe, weir_format lossless)
{
    if (role == WEIR_ROLE_VECTOR) return WEIR_F32;
    if (role == WEIR_ROLE_TABLE) {
        if (recipe.experts == WEIR_PRECISION_LINK || lossless == WEIR_FP8) return lossless;
        if (recipe.experts != WEIR_PRECISION_EXACT) return WEIR_INT8;
        return weir_table_takes(lossless) ? lossless : WEIR_F32;
    }
    if (role == WEIR_ROLE_EXPERTS)
        return recipe.experts == WEIR_PRECISION_2   ? WEIR_TRELLIS2
               : recipe.experts == WEIR_PRECISION_3 ? WEIR_TRELLIS3
               : recipe.experts == WEIR_PRECISION_4 ? WEIR_TRELLIS4
                                                    : lossless;
    if (role == WEIR_ROLE_PUBLISHED || recipe.trunk == WEIR_PRECISION_EXACT) return lossless;
    return role == WEIR_ROLE_TRUNK && recipe.trunk == WEIR_PRECISION_4 ? WEIR_TRELLIS4 : WEIR_INT8;
}

/* A tensor is cut only at multiples of this many rows. */
static uint32_t cut_unit(const weir_tensor_spec *spec, weir_format format)
{
    if (spec->role == WEIR_ROLE_TABLE) return weir_table_page_rows(format, spec->cols);
    return weir_format_is_fp8(format) ? weir_fp8_side(format) : WEIR_TILE_ROWS;
}

static uint64_t rows_bytes(const weir_tensor_spec *spec, weir_format format, uint32_t n_rows)
{
    return (spec->role == WEIR_ROLE_TABLE ? weir_table_bytes : weir_matrix_bytes)(format, n_rows,
                                                                                  spec->cols);
}

weir_run weir_slice_rows(weir_row_slice slice, weir_format format, uint32_t n_rows)
{
    if (!slice.n_ranks) return (weir_run){0, n_rows};
    const uint64_t unit = weir_format_is_fp8(format)
                              ? weir_fp8_side(format)
                              : WEIR_MAX(WEIR_TILE_ROWS, weir_format_row_unit(format)),
                   n_units = weir_ceil_div(n_rows, unit),
                   first = n_units * slice.rank / slice.n_ranks * unit,
                   end = n_units * (slice.rank + 1) / slice.n_ranks * unit;
    return (weir_run){(uint32_t)first, (uint32_t)(WEIR_MIN(end, n_rows) - first)};
}

static weir_storage pad_records(const weir_tensor_spec *spec, weir_storage storage)
{
    const uint64_t payload = WEIR_MAX(weir_record_payload(spec, &storage, 0), 1);
    const bool large = spec->role == WEIR_ROLE_EXPERTS && payload >= 8 * WEIR_MIB;
    storage.stride = weir_round_up(payload, large ? 64 * WEIR_KIB : WEIR_IO_ALIGNMENT);
    if (!weir_storage_complete(&storage, spec)) storage.n_records = 0;
    return storage;
}

weir_storage weir_storage_slice(const weir_tensor_spec *spec, const weir_storage *whole,
                                weir_row_slice slice)
{
    weir_storage part = {
        .format = whole->format, .record_rows = whole->record_rows, .slice = slice};
    if (spec->role != WEIR_ROLE_EXPERTS)
        part.record_rows = WEIR_MIN(part.record_rows, weir_stored_rows(spec, &part, 0).count);
    return pad_records(spec, part);
}

weir_storage weir_storage_cut(const weir_tensor_spec *spec, weir_format format,
                              uint64_t record_bytes)
{
    uint64_t n_units = record_bytes / rows_bytes(spec, format, cut_unit(spec, format));
    n_units = n_units > 1 ? n_units / 2 * 2 : 1; /* kernels take tiles in pairs */
    weir_storage storage = {.format = format, .record_rows = spec->rows};
    if (!weir_spec_is_grouped(spec))
        storage.record_rows = (uint32_t)WEIR_MIN(n_units * cut_unit(spec, format), spec->rows);
    return pad_records(spec, storage);
}

weir_storage weir_storage_choose(const weir_tensor_spec *spec, weir_recipe recipe,
                                 weir_format lossless)
{
    const weir_tensor_role role = spec->follows_trunk ? WEIR_ROLE_TRUNK : spec->role;
    /* Large enough to stream at a drive's full rate; an embedding's is read for a single row. */
    const uint64_t record_bytes = spec->role == WEIR_ROLE_EMBEDDING ? 64 * WEIR_KIB
                                  : spec->role == WEIR_ROLE_TIED    ? WEIR_MIB
                                                                    : 4 * WEIR_MIB;
    if (role == WEIR_ROLE_TABLE && recipe.experts == WEIR_PRECISION_LINK)
        return (weir_storage){lossless, WEIR_RECORD_IN_PLACE, spec->rows, .n_records = 1};
    const weir_format format = choose_format(role, recipe, lossless);
    weir_storage storage = weir_storage_cut(
        spec, spec->is_fine && weir_format_is_tiled(format) ? WEIR_INT8 : format, record_bytes);
    if (role == WEIR_ROLE_EXPERTS && recipe.experts == WEIR_PRECISION_LINK) {
        storage.kind = WEIR_RECORD_IN_PLACE;
        storage.stride = storage.bytes = 0;
    }
    return storage;
}

bool weir_storage_complete(weir_storage *storage, const weir_tensor_spec *spec)
{
    const bool experts = spec->role == WEIR_ROLE_EXPERTS;
    const uint32_t n_rows = experts ? spec->rows : weir_stored_rows(spec, storage, 0).count;
    const bool whole = storage->record_rows == n_rows;
    if (!storage->record_rows || storage->record_rows > n_rows) return false;
    if (storage->slice.n_ranks && !experts &&
        (spec->role != WEIR_ROLE_TRUNK || weir_spec_is_grouped(spec)))
        return false;
    if (spec->role == WEIR_ROLE_TABLE &&
        (spec->n_groups > 1 ||
         (storage->kind == WEIR_RECORD_STORED ? !weir_table_takes(storage->format) : !whole)))
        return false;
    if (!whole &&
        (weir_spec_is_grouped(spec) || storage->record_rows % cut_unit(spec, storage->format)))
        return false;
    if (spec->role == WEIR_ROLE_VECTOR && storage->format != WEIR_F32) return false;
    if (weir_format_is_vq(storage->format)) return false; /* a record has no codebooks */
    if (weir_format_scales_blocks(storage->format) &&
        (spec->cols % WEIR_BLOCK_COLS || (experts && spec->rows % WEIR_BLOCK_COLS)))
        return false;
    if (weir_format_is_ggml(storage->format) &&
        (spec->cols | (experts ? spec->rows : 0)) % weir_formats[storage->format].block_cols)
        return false;
    if (storage->kind == WEIR_RECORD_IN_PLACE) {
        storage->n_records = spec->n_groups;
        storage->bytes = 0;
        return weir_spec_is_linkable(spec) && !storage->stride;
    }
    const uint64_t payload = weir_record_payload(spec, storage, 0);
    if (storage->stride < payload || storage->stride - payload >= 64 * WEIR_KIB ||
        storage->stride % WEIR_IO_ALIGNMENT || storage->stride > WEIR_MAX_RECORD_BYTES)
        return false;

    storage->n_records =
        experts ? spec->n_groups : (uint32_t)weir_ceil_div(n_rows, storage->record_rows);
    const uint32_t last = storage->n_records - 1;
    storage->bytes =
        last * storage->stride +
        (whole ? storage->stride
               : weir_round_up(weir_record_payload(spec, storage, last), WEIR_IO_ALIGNMENT));
    return true;
}

uint32_t weir_record_rows(const weir_tensor_spec *spec, const weir_storage *storage,
                          uint32_t record)
{
    if (spec->role == WEIR_ROLE_EXPERTS) return spec->rows;
    return WEIR_MIN(storage->record_rows,
                    weir_stored_rows(spec, storage, 0).count - record * storage->record_rows);
}

/* Where a record holds several matrices, each starts on a cache line. */
static uint64_t spaced_bytes(weir_format format, uint32_t rows, uint32_t cols)
{
    return weir_round_up(weir_matrix_bytes(format, rows, cols), CACHE_LINE);
}

uint64_t weir_record_payload(const weir_tensor_spec *spec, const weir_storage *storage,
                             uint32_t record)
{
    const weir_format format = storage->format;
    if (spec->role == WEIR_ROLE_EXPERTS)
        return 2 * spaced_bytes(format, weir_stored_rows(spec, storage, WEIR_GATE).count,
                                spec->cols) +
               spaced_bytes(format, weir_stored_rows(spec, storage, WEIR_DOWN).count, spec->rows) +
               (weir_format_is_tiled(format) ? spec->rows * sizeof(float) : 0);
    if (spec->n_groups > 1) return spec->n_groups * spaced_bytes(format, spec->rows, spec->cols);
    return rows_bytes(spec, format, weir_record_rows(spec, storage, record));
}

uint64_t weir_record_bytes(const weir_storage *storage, uint32_t record)
{
    return WEIR_MIN(storage->stride, storage->bytes - record * storage->stride);
}

uint64_t weir_tensor_payload(const weir_tensor_spec *spec, const weir_storage *storage)
{
    const uint32_t last = storage->n_records - 1;
    return last * weir_record_payload(spec, storage, 0) + weir_record_payload(spec, storage, last);
}

void weir_matrix_copy(const weir_matrix *to, const weir_matrix *from)
{
    const weir_matrix a = weir_matrix_rows(to, 0, to->rows),
                      b = weir_matrix_rows(from, 0, to->rows);
    memcpy((uint8_t *)a.data, b.data, weir_value_bytes(a.format, a.rows, a.cols));
    memcpy((uint8_t *)a.scales, b.scales,
           weir_scale_bytes(a.format, a.skipped_rows + a.rows, a.cols));
}

weir_matrix weir_record_group(const weir_tensor_spec *spec, weir_format format,
                              const uint8_t *record, uint32_t group)
{
    return weir_matrix_at(format, spec->rows, spec->cols,
                          record + group * spaced_bytes(format, spec->rows, spec->cols));
}

weir_expert weir_record_expert(const weir_tensor_spec *spec, const weir_storage *storage,
                               const uint8_t *record)
{
    const weir_format format = storage->format;
    weir_expert expert = {0};
    for (uint32_t m = 0; m < WEIR_EXPERT_MATRICES; m++) {
        const uint32_t rows = weir_stored_rows(spec, storage, m).count,
                       cols = weir_spec_cols(spec, m);
        expert.matrices[m] = weir_matrix_at(format, rows, cols, record);
        record += spaced_bytes(format, rows, cols);
    }
    if (weir_format_is_tiled(format)) expert.gains = (const void *)record;
    return expert;
}
