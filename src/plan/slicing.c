#include "plan/slicing.h"

#include <math.h>
#include <stdlib.h>

#include "base/crc32c.h"
#include "base/numbers.h"
#include "blocks/moe.h"
#include "blocks/sliced_products.h"
#include "cluster/inputs.h"
#include "os/pages.h"
#include "plan/probe.h"
#include "source/container/manifest.h"
#include "source/cut.h"

enum { LEAST_PROBE_BYTES = 32 << 20 };

bool weir_followers_may_need(const weir_blueprint *bp, weir_tensor_id id, weir_format format,
                             uint32_t n_ranks)
{
    const weir_tensor_spec *spec = weir_blueprint_tensor(bp, id);
    if (spec->layer >= bp->n_layers) return false;
    if (spec->role != WEIR_ROLE_VECTOR)
        return spec->role == WEIR_ROLE_EXPERTS || weir_can_slice_trunk(spec, format, n_ranks);
    for (const weir_block *block = bp->blocks; block; block = block->next) {
        const weir_moe_block *b = weir_as_moe(block);
        if (b &&
            (id == b->experts.paired_biases || id == b->experts.down_biases ||
             id == b->experts.apart_biases[WEIR_GATE] || id == b->experts.apart_biases[WEIR_UP]))
            return true;
    }
    return false;
}

static bool is_common(const weir_description *d, const weir_tensor *t, uint32_t n_ranks)
{
    return t->storage.n_records &&
           weir_followers_may_need(&d->blueprint, (weir_tensor_id)(t - d->tensors),
                                   t->storage.format, n_ranks);
}

weir_status weir_check_share(const weir_description *d, weir_row_slice slice, weir_error *err)
{
    const weir_row_slice share = d->folder->share;
    if (!share.n_ranks || (share.rank == slice.rank && share.n_ranks == slice.n_ranks))
        return WEIR_OK;
    if (!slice.n_ranks)
        return weir_fail(err, WEIR_E_UNSUPPORTED,
                         "%s is share %u/%u, which runs only together with the others; start "
                         "weir-mpi on %u ranks",
                         d->folder->path, share.rank, share.n_ranks, share.n_ranks);
    return weir_fail(err, WEIR_E_UNSUPPORTED,
                     "%s is share %u/%u, and this rank needs %u/%u; list the machines in the order "
                     "of their shares, one rank for each",
                     d->folder->path, share.rank, share.n_ranks, slice.rank, slice.n_ranks);
}

weir_model_marks weir_mark_model(const weir_description *d, uint32_t n_ranks)
{
    const weir_manifest *manifest = weir_manifest_of(d->folder);
    if (!manifest) return (weir_model_marks){.samples = d->identity};
    const weir_manifest_file *config = weir_manifest_find(manifest, "config.json");
    const uint32_t model[] = {config->checksum, manifest->calibration.checksum};
    weir_hasher hasher = weir_hash_start();
    weir_hash_add(&hasher, model, sizeof model);
    for (const weir_tensor *t = d->tensors; t < d->tensors + d->n_tensors; t++) {
        const uint32_t facts[] = {(uint32_t)(t - d->tensors), t->storage.format, t->recipe};
        if (is_common(d, t, n_ranks)) weir_hash_add(&hasher, facts, sizeof facts);
    }
    return (weir_model_marks){weir_hash_digest(&hasher), weir_manifest_weights(manifest),
                              weir_crc32c(0, manifest->revision, strlen(manifest->revision))};
}

bool weir_marks_agree(const weir_model_marks *a, const weir_model_marks *b)
{
    if (memcmp(&a->samples, &b->samples, sizeof a->samples) != 0) return false;
    if (a->weights && b->weights) return a->weights == b->weights;
    return !a->revision || !b->revision || a->revision == b->revision;
}

/* For each row: what the leader sends, and gets back, in a product with a sliced tensor. */
static double link_bytes(const weir_tensor *t, bool is_exact, uint32_t n_ranks)
{
    const size_t input =
        weir_sent_row_bytes(weir_sends_rounded(is_exact, t->storage.format), t->spec->cols);
    const double n_outputs = t->spec->role == WEIR_ROLE_EXPERTS ? t->spec->cols : t->spec->rows;
    return (n_ranks - 1) * ((double)input + n_outputs * sizeof(float) / n_ranks);
}

/* In decoding, where the trunk's bytes bound the speed. */
static bool pays(const weir_tensor *t, bool is_exact, uint32_t n_ranks,
                 const weir_slicing_terms *terms)
{
    if (terms->seconds_a_byte == 0 || isinf(terms->seconds_a_byte))
        return terms->seconds_a_byte > 0;
    const double bytes = (double)weir_matrix_bytes(t->storage.format, t->spec->rows, t->spec->cols);
    return bytes * (n_ranks - 1) / n_ranks * terms->seconds_a_byte >
           terms->round_trip_seconds +
               link_bytes(t, is_exact, n_ranks) / terms->link_bytes_per_second;
}

/* What reading its trunk takes the leader, if it has all of it. */
static double time_trunk(const weir_description *d, const weir_layout *layout)
{
    const weir_plan *plan = &layout->figures;
    const uint64_t slot_bytes = WEIR_MAX(layout->cache.slot_bytes, layout->ring.slot_bytes),
                   room = WEIR_MIN(plan->budget_bytes, plan->usable_bytes) / 2;
    weir_arena memory = {
        .used = WEIR_MIN(WEIR_MIN(WEIR_PROBE_BYTES / 2, room), plan->token_trunk_bytes)};
    weir_ops ops = layout->ops;
    if (memory.used < WEIR_MAX(LEAST_PROBE_BYTES, slot_bytes) || weir_arena_map(&memory, NULL))
        return 0;
    double seconds = 0;
    if (!weir_pool_new(ops.n_threads, layout->confined ? &layout->cpus : NULL, &ops.pool, NULL)) {
        weir_probe_fill(&memory);
        seconds = 1 / weir_probe_memory(&ops, &memory);
    }
    weir_rate disk = {0};
    if (plan->streamed_trunk_bytes && d->store &&
        !weir_probe_store(d, &memory, slot_bytes, &disk, NULL) && disk.mean > 0)
        seconds += (double)plan->streamed_trunk_bytes / (double)plan->token_trunk_bytes / disk.mean;
    weir_pool_free(ops.pool);
    weir_arena_unmap(&memory);
    return seconds;
}

weir_slicing_terms weir_weigh_slicing(const weir_description *d, const weir_options *o,
                                      const weir_cluster *link)
{
    weir_slicing_terms terms = {link->link_bytes_per_second, link->round_trip_seconds,
                                link->trunk_slicing == WEIR_SLICE_ALL ? INFINITY : 0};
    if (link->trunk_slicing != WEIR_SLICE_AUTO || d->folder->share.rank ||
        !(terms.link_bytes_per_second > 0))
        return terms;
    weir_layout layout;
    if (!weir_layout_plan(&layout, d, o, NULL)) terms.seconds_a_byte = time_trunk(d, &layout);
    weir_layout_free(&layout);
    return terms;
}

static weir_status refuse_odd_widths(const weir_description *d, weir_error *err)
{
    for (const weir_block *block = d->blueprint.blocks; block; block = block->next) {
        const weir_moe_block *b = weir_as_moe(block);
        if (b && b->experts.paired_biases && b->experts.hidden % 2)
            return weir_fail(err, WEIR_E_UNSUPPORTED,
                             "%s: experts of an odd width, whose gate and up rows alternate, "
                             "cannot be sliced",
                             d->folder->path);
    }
    return WEIR_OK;
}

/* Marks what is to be sliced. The bytes on disk become those of a share. */
static void choose_slices(weir_description *d, bool is_exact, const weir_slicing_terms *terms,
                          bool *is_sliced)
{
    weir_peers *peers = d->peers;
    const weir_row_slice slice = peers->slice;
    for (const weir_tensor *t = d->tensors; t < d->tensors + d->n_tensors; t++) {
        const bool is_experts = t->spec->role == WEIR_ROLE_EXPERTS,
                   can_be = is_common(d, t, slice.n_ranks) && t->spec->role != WEIR_ROLE_VECTOR;
        is_sliced[t - d->tensors] =
            can_be && (is_experts || pays(t, is_exact, slice.n_ranks, terms));
        if (!d->folder->share.n_ranks && (is_experts || slice.rank))
            d->disk_bytes = weir_saturating_sub(d->disk_bytes, t->storage.bytes) +
                            (can_be ? weir_cut_storage(t, slice).bytes : 0);
        if (!is_sliced[t - d->tensors] || is_experts) continue;
        peers->product_row_bytes =
            WEIR_MAX(peers->product_row_bytes, weir_sliced_row_bytes(t->spec));
        peers->sliced_trunk_bytes +=
            weir_matrix_bytes(t->storage.format, t->spec->rows, t->spec->cols);
    }
}

weir_status weir_description_slice(weir_description *d, weir_peers *peers, bool is_exact,
                                   const weir_slicing_terms *terms, weir_error *err)
{
    const weir_row_slice slice = peers->slice;
    weir_status st = refuse_odd_widths(d, err);
    if (st) return st;
    bool *is_sliced = calloc(2 * d->n_tensors, sizeof *is_sliced), *cuts = is_sliced + d->n_tensors;
    if (!is_sliced) return weir_fail_memory(err);
    d->peers = peers;
    choose_slices(d, is_exact, terms, is_sliced);
    bool cuts_any = false;
    for (size_t id = 0; id < d->n_tensors; id++) {
        weir_tensor *t = &d->tensors[id];
        cuts_any |= cuts[id] = is_sliced[id] && !t->storage.slice.n_ranks;
        if (cuts[id] && !d->store) t->storage = weir_cut_storage(t, slice);
    }
    if (cuts_any && d->store) st = weir_store_cut(d->store, cuts, slice, &d->held_bytes, err);
    for (size_t id = 0; !st && id < d->n_tensors; id++) {
        weir_tensor *t = &d->tensors[id];
        const bool is_bias = t->spec->role == WEIR_ROLE_VECTOR && is_common(d, t, slice.n_ranks);
        if (slice.rank && !is_sliced[id] && !is_bias) t->storage = (weir_storage){0};
    }
    free(is_sliced);
    return st;
}

/* A collective takes half a round trip. Products that one call makes share theirs, which this
 * leaves out. */
double weir_link_seconds(const weir_description *d, bool is_exact, double n_rows)
{
    const weir_cluster *c = &d->peers->cluster;
    const weir_blueprint *bp = &d->blueprint;
    double n_collectives = 0, bytes = 0;
    for (const weir_tensor *t = d->tensors; t < d->tensors + d->n_tensors; t++) {
        if (!t->storage.slice.n_ranks) continue;
        n_collectives += 2;
        bytes += n_rows * link_bytes(t, is_exact, c->n_ranks);
        if (t->spec->role != WEIR_ROLE_EXPERTS) continue;
        n_collectives += fmin(n_rows, (double)bp->n_experts / bp->n_active);
        bytes +=
            n_rows * bp->n_active * t->spec->rows * sizeof(float) * (c->n_ranks - 1) / c->n_ranks;
    }
    return n_collectives * c->round_trip_seconds / 2 +
           (c->link_bytes_per_second > 0 ? bytes / c->link_bytes_per_second : 0);
}
