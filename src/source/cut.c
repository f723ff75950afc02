#include "source/cut.h"

#include <assert.h>
#include <string.h>

#include "base/numbers.h"

enum { CACHE_LINE = 64 };

bool weir_can_slice_trunk(const weir_tensor_spec *spec, weir_format format, uint32_t n_ranks)
{
    return spec->role == WEIR_ROLE_TRUNK && !weir_spec_is_grouped(spec) &&
           weir_slice_rows((weir_row_slice){0, n_ranks}, format, spec->rows).count;
}

/* An expert in place keeps its views, since its matrices can need codebooks, or differ in format.
 * For the same reason its room is a fraction of the whole one's. */
weir_storage weir_cut_storage(const weir_tensor *whole, weir_row_slice slice)
{
    const weir_tensor_spec *spec = whole->spec;
    if (spec->role != WEIR_ROLE_EXPERTS || whole->storage.kind != WEIR_RECORD_IN_PLACE)
        return weir_storage_slice(spec, &whole->storage, slice);
    weir_storage part = whole->storage;
    part.slice = slice;
    double fraction = 0;
    uint64_t spare = WEIR_VIEW_BYTES;
    for (uint32_t m = 0; m < WEIR_EXPERT_MATRICES; m++) {
        const uint64_t n_rows = weir_round_up(weir_stored_rows(spec, &part, m).count,
                                              weir_format_row_unit(part.format));
        fraction = WEIR_MAX(fraction, (double)n_rows / weir_spec_rows(spec, m));
        spare += 2 * weir_scale_bytes(part.format, 1, weir_spec_cols(spec, m)) + CACHE_LINE;
    }
    part.stride =
        weir_round_up((uint64_t)(fraction * (double)part.stride) + spare, WEIR_IO_ALIGNMENT);
    part.bytes = (uint64_t)(fraction * (double)part.bytes);
    return part;
}

static void cut_expert(const weir_tensor_spec *spec, const weir_expert *whole,
                       const weir_storage *part, uint8_t *into)
{
    const bool has_views = part->kind == WEIR_RECORD_IN_PLACE;
    weir_expert cut = has_views ? (weir_expert){0} : weir_record_expert(spec, part, into);
    uint8_t *room = into + WEIR_VIEW_BYTES;
    for (uint32_t m = 0; m < WEIR_EXPERT_MATRICES; m++) {
        const weir_run rows = weir_stored_rows(spec, part, m);
        const weir_matrix from = weir_matrix_rows(&whole->matrices[m], rows.first, rows.count);
        if (has_views) {
            cut.matrices[m] = from;
            cut.matrices[m].data = room;
            cut.matrices[m].scales = room + weir_value_bytes(from.format, from.rows, from.cols);
            room = (uint8_t *)cut.matrices[m].scales +
                   weir_scale_bytes(from.format, from.skipped_rows + from.rows, from.cols);
            room += -(uintptr_t)room % CACHE_LINE;
        }
        assert(!has_views || room <= into + part->stride);
        if (rows.count) weir_matrix_copy(&cut.matrices[m], &from);
    }
    if (cut.gains) memcpy((float *)cut.gains, whole->gains, spec->rows * sizeof(float));
    if (has_views) memcpy(into, &cut, sizeof cut);
}

weir_status weir_cut_record(const weir_tensor *whole, const weir_storage *part, uint32_t record,
                            weir_whole_reader *read, void *user, uint8_t *room, uint8_t *into,
                            weir_error *err)
{
    const weir_tensor_spec *spec = whole->spec;
    weir_status st;
    if (spec->role == WEIR_ROLE_EXPERTS) {
        if ((st = read(user, record, room, err))) return st;
        const weir_expert expert = weir_tensor_expert(whole, room);
        cut_expert(spec, &expert, part, into);
        return WEIR_OK;
    }
    const weir_matrix cut =
        weir_matrix_at(part->format, weir_record_rows(spec, part, record), spec->cols, into);
    const uint32_t first = weir_stored_rows(spec, part, 0).first + record * part->record_rows;
    for (uint32_t done = 0; done < cut.rows;) {
        const uint32_t source = (first + done) / whole->storage.record_rows,
                       skipped = (first + done) % whole->storage.record_rows;
        if ((st = read(user, source, room, err))) return st;
        const weir_matrix rows = weir_tensor_rows(whole, source, room);
        const uint32_t n = WEIR_MIN(cut.rows - done, rows.rows - skipped);
        const weir_matrix to = weir_matrix_rows(&cut, done, n),
                          from = weir_matrix_rows(&rows, skipped, n);
        weir_matrix_copy(&to, &from);
        done += n;
    }
    return WEIR_OK;
}
