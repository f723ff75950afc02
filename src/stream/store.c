#include "stream/store.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "source/table.h"
#include "stream/copies.h"
#include "stream/cutter.h"

struct weir_store {
    weir_placement placement;
    weir_copies *copies;
    weir_cutter *cutter; /* NULL unless it gives slices of what its files hold */
    atomic_uint_fast64_t read_bytes;
};

uint64_t weir_store_footprint(uint64_t n_records)
{
    return n_records * sizeof(weir_record) * 3 / 2;
}

uint32_t weir_store_count(const weir_store *store)
{
    return (uint32_t)(store->placement.records.length / sizeof(weir_record));
}

uint64_t weir_store_read_bytes(const weir_store *store) { return store->read_bytes; }

weir_status weir_store_open(const weir_folder *folder, weir_tensor *tensors, size_t n_tensors,
                            weir_precision trunk, weir_log log, weir_store **out, weir_error *err)
{
    weir_store *store = calloc(1, sizeof *store);
    if (!(*out = store)) return weir_fail_memory(err);
    store->placement = (weir_placement){folder, tensors, n_tensors, .trunk = trunk};
    weir_status st = weir_placement_init(&store->placement, err);
    if (!st) st = weir_copies_open(folder, store->placement.used, log, &store->copies, err);
    if (st) {
        weir_store_close(store);
        *out = NULL;
    }
    return st;
}

void weir_store_close(weir_store *store)
{
    if (!store) return;
    weir_cutter_free(store->cutter);
    weir_copies_close(store->copies);
    weir_placement_free(&store->placement);
    free(store);
}

weir_status weir_store_add_mirror(weir_store *store, const char *folder, weir_error *err)
{
    return weir_copies_add_mirror(store->copies, folder, err);
}

uint64_t weir_store_time_read(weir_store *store, uint32_t number, void *into)
{
    const weir_placement *p = &store->placement;
    const weir_tensor *t = &p->tensors[weir_record_at(p, number)->tensor];
    if (store->cutter && weir_cutter_cuts(store->cutter, number))
        return weir_cutter_time_read(store->cutter, number);
    weir_record_reads reads = {.copies = store->copies};
    const weir_shard_reader reader = weir_copies_reader(&reads);
    const weir_status st =
        p->folder->methods->fetch(p, &reader, t, number - t->first_record, true, into, NULL);
    return st ? 0 : reads.bytes;
}

/* The fp8 kernels take that format's two codes for NaN as 480 and -480. Pieces stay in the cache
 * for the second search. */
static weir_status check_fp8(const weir_tensor *t, uint32_t nth, const void *record,
                             weir_error *err)
{
    enum { PIECE_BYTES = 16 << 10 };
    if (t->spec->role == WEIR_ROLE_TABLE) return WEIR_OK; /* its pages are no matrix */
    const bool is_expert = t->spec->role == WEIR_ROLE_EXPERTS;
    for (uint32_t i = 0; i < (is_expert ? WEIR_EXPERT_MATRICES : t->spec->n_groups); i++) {
        weir_matrix m = is_expert ? weir_tensor_expert(t, record).matrices[i]
                                  : weir_tensor_rows(t, nth, record);
        if (!is_expert && i) m = weir_record_group(t->spec, t->storage.format, record, i);
        const uint64_t bytes = weir_value_bytes(WEIR_FP8, m.rows, m.cols);
        for (uint64_t at = 0; at < bytes; at += PIECE_BYTES) {
            const size_t n = WEIR_MIN(PIECE_BYTES, bytes - at);
            if (memchr(m.data + at, 0x7f, n) || memchr(m.data + at, 0xff, n))
                return weir_fail(err, WEIR_E_CORRUPT,
                                 "%s holds a number that is not finite" WEIR_DAMAGED_WEIGHTS,
                                 t->spec->origins[is_expert ? i : 0].name);
        }
    }
    return WEIR_OK;
}

static weir_status read_whole(void *user, uint32_t number, void *into, weir_error *err)
{
    weir_store *store = user;
    const weir_placement *p = &store->placement;
    const weir_source_methods *methods = p->folder->methods;
    const weir_tensor *t = &p->tensors[weir_record_at(p, number)->tensor];
    const uint32_t nth = number - t->first_record;
    weir_error cause;
    /* A second read tells a fault on the way from one on the drive. */
    for (int n_mismatches = 0; n_mismatches < 2;) {
        weir_record_reads reads = {.copies = store->copies};
        const weir_shard_reader reader = weir_copies_reader(&reads);
        const weir_status st = methods->fetch(p, &reader, t, nth, false, into, err);
        store->read_bytes += reads.bytes;
        if (st) return st;
        if (!methods->check || !methods->check(p, t, nth, reads.path, into, &cause))
            return weir_format_is_fp8(t->storage.format) ? check_fp8(t, nth, into, err) : WEIR_OK;
        n_mismatches += !weir_copies_drop_mirrors(&reads, &cause);
    }
    return weir_fail(err, cause.status, "%s", cause.message);
}

static bool read_range(void *user, uint32_t number, uint64_t offset, void *into, size_t bytes)
{
    weir_store *store = user;
    const weir_record *record = weir_record_at(&store->placement, number);
    weir_record_reads reads = {.copies = store->copies};
    const weir_shard_reader reader = weir_copies_reader(&reads);
    const weir_status st = reader.read(reader.user, store->placement.tensors[record->tensor].file,
                                       record->offset + offset, into, bytes, NULL);
    store->read_bytes += reads.bytes;
    return !st;
}

weir_status weir_store_cut(weir_store *store, const bool *cuts, weir_row_slice slice,
                           uint64_t *held_bytes, weir_error *err)
{
    const weir_whole_reads reads = {store, read_whole, read_range};
    const weir_status st =
        weir_cutter_new(&store->placement, cuts, slice, reads, &store->cutter, err);
    if (!st) *held_bytes += weir_cutter_footprint(store->cutter);
    return st;
}

weir_status weir_store_read(weir_store *store, uint32_t number, void *into, weir_error *err)
{
    return store->cutter && weir_cutter_cuts(store->cutter, number)
               ? weir_cutter_read(store->cutter, number, into, err)
               : read_whole(store, number, into, err);
}

weir_status weir_store_read_row(weir_store *store, const weir_tensor *t, uint32_t row, void *room,
                                float *values, weir_error *err)
{
    const weir_placement *p = &store->placement;
    weir_error cause;
    for (int n_mismatches = 0; n_mismatches < 2;) {
        weir_record_reads reads = {.copies = store->copies};
        const weir_shard_reader reader = weir_copies_reader(&reads);
        bool is_intact = true;
        const weir_status st =
            t->storage.kind == WEIR_RECORD_STORED
                ? weir_table_read_stored(&reader, t, weir_record_at(p, t->first_record)->offset,
                                         row, room, values, &is_intact, err)
                : weir_table_read_published(&reader, &p->folder->catalogue, t->spec, row, room,
                                            values, err);
        store->read_bytes += reads.bytes;
        if (st || is_intact) return st;
        weir_error_set(&cause, WEIR_E_CORRUPT, "%s: %s, row %u: bad checksum; " WEIR_DAMAGE_REMEDY,
                       reads.path, t->spec->name, row);
        n_mismatches += !weir_copies_drop_mirrors(&reads, &cause);
    }
    return weir_fail(err, cause.status, "%s", cause.message);
}
