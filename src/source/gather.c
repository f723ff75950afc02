#include "source/gather.h"

#include "base/crc32c.h"
#include "base/numbers.h"

typedef struct {
    uint32_t shard;
    uint64_t offset, bytes;
    const uint8_t **place; /* is told where it landed */
} extent;

static uint64_t extent_room(uint64_t bytes)
{
    return bytes ? weir_round_up(bytes, WEIR_IO_ALIGNMENT) + WEIR_IO_ALIGNMENT : 0;
}

uint64_t weir_gather_room(weir_format format, uint64_t rows, uint32_t cols)
{
    const uint64_t for_values = extent_room(weir_value_bytes(format, rows, cols));
    if (!weir_format_is_fp8(format))
        return for_values + extent_room(weir_scale_bytes(format, rows, cols));
    /* The rows may start inside a block, and short scales are widened into a place of their own. */
    return for_values +
           2 * extent_room(weir_scale_bytes(format, rows + weir_fp8_side(format), cols));
}

/* Keeps the list in the order of the files. Returns its new length. */
static size_t insert(extent *list, size_t n, extent e)
{
    if (!e.bytes) return n;
    size_t at = n;
    for (; at && (list[at - 1].shard == e.shard ? list[at - 1].offset > e.offset
                                                : list[at - 1].shard > e.shard);
         at--)
        list[at] = list[at - 1];
    list[at] = e;
    return n + 1;
}

/* One read for each run of extents that no whole block separates. Advances `room` past them. */
static weir_status read_runs(const weir_shard_reader *reader, const extent *list, size_t n,
                             uint8_t **room, weir_error *err)
{
    for (const extent *e = list; e < list + n;) {
        const uint32_t shard = e->shard;
        const uint64_t start = e->offset / reader->alignment * reader->alignment;
        uint64_t end = e->offset;
        for (; e < list + n && e->shard == shard &&
               e->offset <= weir_round_up(end, reader->alignment);
             e++) {
            *e->place = *room + (e->offset - start);
            end = WEIR_MAX(end, e->offset + e->bytes);
        }
        const weir_status st = reader->read(reader->user, shard, start, *room, end - start, err);
        if (st) return st;
        *room += weir_round_up(end - start, WEIR_IO_ALIGNMENT);
    }
    return WEIR_OK;
}

weir_status weir_gather(const weir_shard_reader *reader, const weir_published *wanted, size_t n,
                        uint8_t *room, weir_matrix *views, weir_error *err)
{
    extent list[WEIR_MAX_EXTENTS];
    size_t n_extents = 0;
    for (size_t i = 0; i < n; i++) {
        const weir_published *p = &wanted[i];
        views[i] = weir_matrix_at(p->format, p->rows, p->cols, NULL);
        views[i].skipped_rows = p->skipped_rows;
        n_extents = insert(list, n_extents,
                           (extent){p->values.shard, p->values.offset,
                                    weir_value_bytes(p->format, p->rows, p->cols), &views[i].data});
        n_extents = insert(list, n_extents,
                           (extent){p->scales.shard, p->scales.offset,
                                    weir_published_scale_bytes(p), &views[i].scales});
    }
    const weir_status st = read_runs(reader, list, n_extents, &room, err);
    for (size_t i = 0; !st && i < n; i++) {
        const weir_scale_type type = wanted[i].scale_type;
        if (type == WEIR_USUAL_SCALES) continue;
        const uint32_t count =
            (uint32_t)(weir_published_scale_bytes(&wanted[i]) / (sizeof(float) >> type));
        const weir_matrix halves = weir_matrix_at(WEIR_BF16, 1, count, views[i].scales);
        float *widened = (void *)room;
        if (type == WEIR_BF16_SCALES) weir_matrix_row(&halves, 0, widened);
        for (uint32_t s = 0; type == WEIR_E8M0_SCALES && s < count; s++)
            widened[s] = weir_e8m0_to_float(views[i].scales[s]);
        views[i].scales = room;
        room += count * sizeof(float);
    }
    return st;
}

uint64_t weir_gather_expert_room(const weir_tensor_spec *spec, weir_format format)
{
    uint64_t room = 0;
    for (uint32_t m = 0; m < WEIR_EXPERT_MATRICES; m++)
        room += weir_gather_room(format, weir_spec_rows(spec, m), weir_spec_cols(spec, m));
    return room;
}

weir_status weir_gather_expert(const weir_shard_reader *reader, const weir_catalogue *catalogue,
                               const weir_tensor_spec *spec, uint32_t number, uint8_t *room,
                               weir_expert *expert, weir_error *err)
{
    weir_published wanted[WEIR_EXPERT_MATRICES];
    weir_status st = WEIR_OK;
    for (uint32_t m = 0; !st && m < WEIR_EXPERT_MATRICES; m++)
        st = weir_catalogue_find(catalogue, spec, m, number, &wanted[m], err);
    expert->gains = NULL;
    return st ? st : weir_gather(reader, wanted, WEIR_EXPERT_MATRICES, room, expert->matrices, err);
}

size_t weir_expert_shards(const weir_catalogue *catalogue, const weir_tensor_spec *spec,
                          uint32_t number, uint32_t shards[WEIR_MAX_EXTENTS])
{
    size_t n = 0;
    for (uint32_t i = 0; i < WEIR_MAX_EXTENTS; i++) {
        weir_published p;
        if (weir_catalogue_find(catalogue, spec, i / 2, number, &p, NULL)) continue;
        shards[n] = i % 2 ? p.scales.shard : p.values.shard;
        size_t first = 0;
        while (shards[first] != shards[n]) first++;
        n += first == n;
    }
    return n;
}

uint32_t weir_expert_checksum(const weir_expert *expert)
{
    uint32_t crc = 0;
    for (const weir_matrix *m = expert->matrices; m < expert->matrices + WEIR_EXPERT_MATRICES;
         m++) {
        crc = weir_crc32c(crc, m->data, weir_value_bytes(m->format, m->rows, m->cols));
        if (m->scales)
            crc = weir_crc32c(crc, m->scales,
                              weir_scale_bytes(m->format, m->skipped_rows + m->rows, m->cols));
    }
    return crc;
}
