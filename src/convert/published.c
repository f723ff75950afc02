#include "convert/published.h"

#include <stdlib.h>
#include <string.h>

#include "base/crc32c.h"
#include "base/numbers.h"

static weir_status read_shard(void *user, uint32_t shard, uint64_t offset, void *into, size_t bytes,
                              weir_error *err)
{
    const weir_published_weights *w = user;
    return w->source->read(w->source->user,
                           weir_shard_at(&w->encoder.catalogue->shards, shard)->name, offset, into,
                           bytes, err);
}

static weir_status inspect(void *user, const weir_tensor_spec *spec, weir_format *lossless,
                           weir_error *err)
{
    const weir_published_weights *w = user;
    weir_inspection found;
    const weir_status st = weir_catalogue_inspect(w->encoder.catalogue, spec, &found, NULL, err);
    if (st) return st;
    const bool linked = w->links && weir_spec_is_linkable(spec);
    if (linked && !found.usable_in_place)
        return weir_fail(err, WEIR_E_UNSUPPORTED,
                         "%s: the experts of layer %u are not all of one type, so they cannot be "
                         "linked; convert with --experts exact",
                         w->source->name, spec->layer);
    *lossless = linked ? found.published : found.lossless;
    return WEIR_OK;
}

static void plan(void *user, const weir_placed *placed, weir_arena *scratch)
{
    const weir_published_weights *w = user;
    if (placed->storage.kind == WEIR_RECORD_STORED)
        weir_encoder_plan(&w->encoder, placed->spec, &placed->storage, scratch);
    else if (placed->spec->role == WEIR_ROLE_EXPERTS)
        weir_arena_take(scratch, 1, weir_gather_expert_room(placed->spec, placed->storage.format));
}

static weir_status fill(void *user, const weir_placed *placed, uint32_t record,
                        const weir_tiler *tiler, uint8_t *into, weir_arena scratch, weir_error *err)
{
    const weir_published_weights *w = user;
    const weir_shard_reader reader = {user, 1, read_shard};
    return weir_encoder_fill(&w->encoder, &reader, placed->spec, &placed->storage, record, tiler,
                             into, scratch, err);
}

static weir_status check_linked(void *user, const weir_placed *placed, uint32_t record,
                                uint32_t *checksum, weir_arena scratch, weir_error *err)
{
    const weir_published_weights *w = user;
    const weir_shard_reader reader = {user, 1, read_shard};
    /* A row is read alone, so only a checksum for each would vouch for a table. */
    if (placed->spec->role == WEIR_ROLE_TABLE) return WEIR_OK;
    weir_expert expert;
    const weir_status st = weir_gather_expert(&reader, w->encoder.catalogue, placed->spec, record,
                                              scratch.base + scratch.used, &expert, err);
    if (!st) *checksum = weir_expert_checksum(&expert);
    return st;
}

static uint64_t position(void *user, const weir_placed *placed, uint32_t record)
{
    enum { OFFSET_BITS = 52 }; /* which leaves room for WEIR_MAX_SHARDS */
    const weir_published_weights *w = user;
    weir_published p = {0};
    weir_encoder_find(&w->encoder, placed->spec, &placed->storage, record, 0,
                      placed->spec->role == WEIR_ROLE_EXPERTS ? record : 0, &p, NULL);
    return (uint64_t)p.values.shard << OFFSET_BITS | p.values.offset;
}

/* Adds all of a vector to the checksum, or the start of a matrix's first row. */
static weir_status sample_group(void *user, const weir_tensor_spec *spec, uint32_t matrix,
                                uint32_t group, uint32_t *checksum, weir_error *err)
{
    const weir_published_weights *w = user;
    uint8_t piece[32 << 10];
    weir_published p;
    weir_status st = weir_catalogue_find(w->encoder.catalogue, spec, matrix, group, &p, err);
    if (st) return st;
    const uint64_t total = WEIR_MIN(weir_value_bytes(p.format, 1, p.cols),
                                    spec->role == WEIR_ROLE_VECTOR ? UINT64_MAX : 1024);
    for (uint64_t done = 0; !st && done < total; done += sizeof piece) {
        const size_t bytes = WEIR_MIN(total - done, sizeof piece);
        if (!(st = read_shard(user, p.values.shard, p.values.offset + done, piece, bytes, err)))
            *checksum = weir_crc32c(*checksum, piece, bytes);
    }
    return st;
}

/* Only a few groups, from the first to the last: over a network each sample is a request. */
static weir_status sample(void *user, const weir_tensor_spec *spec, uint32_t *checksum,
                          weir_error *err)
{
    const uint32_t n = WEIR_MIN(spec->n_groups, 4);
    weir_status st = WEIR_OK;
    for (uint32_t i = 0; !st && i < n * weir_spec_matrices(spec); i++)
        st = sample_group(user, spec, i / n, i % n * (spec->n_groups - 1) / WEIR_MAX(n - 1, 1),
                          checksum, err);
    return st;
}

static weir_status commit(void *user, const char *file, weir_error *err)
{
    const weir_source *source = ((const weir_published_weights *)user)->source;
    return source->commit ? source->commit(source->user, file, err) : WEIR_OK;
}

weir_supplier weir_published_supplier(weir_published_weights *weights)
{
    return (weir_supplier){weights,      inspect,  plan,   sample, fill,
                           check_linked, position, commit, NULL};
}

weir_status weir_published_equal(const weir_folder *folder, const weir_tensor_spec *a,
                                 const weir_tensor_spec *b, bool *equal, weir_error *err)
{
    enum { PIECE_BYTES = 4 << 20 };
    weir_published p[2];
    weir_status st = weir_catalogue_find(&folder->catalogue, a, 0, 0, &p[0], err);
    if (st || (st = weir_catalogue_find(&folder->catalogue, b, 0, 0, &p[1], err))) return st;
    if (!(*equal = p[0].format == p[1].format && weir_format_is_float(p[0].format))) return WEIR_OK;
    const uint64_t total = weir_value_bytes(p[0].format, a->rows, a->cols),
                   most = WEIR_MIN(total, PIECE_BYTES);
    uint8_t *pieces = malloc(2 * most);
    if (!pieces) return weir_fail_memory(err);
    for (uint64_t done = 0; !st && *equal && done < total; done += most) {
        const size_t bytes = WEIR_MIN(total - done, most);
        for (size_t i = 0; !st && i < 2; i++)
            st = folder->source->read(
                folder->source->user,
                weir_shard_at(&folder->catalogue.shards, p[i].values.shard)->name,
                p[i].values.offset + done, pieces + i * most, bytes, err);
        *equal = !st && memcmp(pieces, pieces + most, bytes) == 0;
    }
    free(pieces);
    return st;
}
