#include "convert/convert.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "convert/calibration_job.h"
#include "convert/published.h"
#include "convert/share.h"
#include "families/reading.h"

/* For the blocks and headers that a remote source holds. */
#define DOWNLOAD_BYTES (320 * WEIR_MIB)

typedef struct {
    weir_blueprint blueprint;
    weir_published_weights weights;
    weir_buffer linked; /* weir_shard */
    weir_order order;
    weir_calibration_job *calibration;
    weir_share_job *share;
} conversion;

/* Parts of the model that the blueprint does not run are kept, so that they need no second
 * download. */
static weir_status add_carried_tensors(weir_blueprint *bp, const weir_catalogue *catalogue)
{
    weir_blueprint_enter(bp, WEIR_LAYER_VISION, "%s", "");
    for (const char *const *prefix = bp->carried_prefixes; prefix && *prefix; prefix++) {
        for (size_t i = 0; i < weir_catalogue_count(catalogue); i++) {
            const weir_entry *e = weir_catalogue_at(catalogue, i);
            if (strncmp(e->name, *prefix, strlen(*prefix)) == 0)
                weir_add_matrix(bp, WEIR_ROLE_PUBLISHED, e->name, e->rows, e->cols);
        }
    }
    return bp->status;
}

weir_status weir_add_draft_head(weir_blueprint *bp, const weir_folder *folder, weir_error *err)
{
    weir_blueprint head;
    const weir_status st = weir_blueprint_open_draft_head(&head, bp, folder, err);
    for (size_t t = 0; !st && t < weir_blueprint_count(&head); t++)
        if (!weir_is_borrowed(&head, weir_blueprint_tensor(&head, t)))
            weir_blueprint_add(bp, weir_blueprint_tensor(&head, t));
    weir_blueprint_free(&head);
    return st ? st : bp->status;
}

/* Lists the shards that hold experts or tables. */
static weir_status list_linked(conversion *c, const weir_folder *folder, weir_error *err)
{
    const weir_catalogue *catalogue = &folder->catalogue;
    bool used[WEIR_MAX_SHARDS] = {false};
    weir_inspection unused;
    weir_status st = WEIR_OK;
    for (size_t t = 0; !st && t < c->order.n_specs; t++)
        if (weir_spec_is_linkable(&c->order.specs[t]))
            st = weir_catalogue_inspect(catalogue, &c->order.specs[t], &unused, used, err);
    for (size_t i = 0; !st && i < weir_shard_count(&catalogue->shards); i++) {
        weir_shard shard = *weir_shard_at(&catalogue->shards, i);
        if (used[i] && !(st = weir_shard_measure(folder->source, &shard, err)))
            weir_buffer_append(&c->linked, &shard, sizeof shard);
    }
    c->order.linked = &c->linked;
    c->order.linked_folder = folder->path;
    return st ? st : weir_buffer_status(&c->linked, err);
}

static bool is_local(const weir_folder *folder) { return folder->source == &folder->local.source; }

/* Of a folder, its own name only: a container may be shared, and its bytes should not depend on
 * where it was made. */
static const char *provenance_of(const weir_folder *folder)
{
    return is_local(folder) ? weir_path_name(folder->path) : folder->path;
}

/* A head that only repeats a tied table is left out; telling that takes reading both, so a
 * measurement counts it. End the conversion in any case. */
static weir_status begin(conversion *c, weir_folder *folder, const weir_convert_options *o,
                         bool only_measures, weir_error *err)
{
    *c = (conversion){.weights = {folder->source, .links = o->experts == WEIR_PRECISION_LINK}};
    weir_blueprint *bp = &c->blueprint;
    if (o->alias) return weir_fail(err, WEIR_E_ARGUMENT, "only random weights can be aliased");
    bool has_own_head, is_copy = false;
    weir_status st = weir_blueprint_open(bp, folder, &has_own_head, err);
    if (!st) st = weir_folder_require_weights(folder, err);
    if (!st && has_own_head && !only_measures)
        st = weir_published_equal(folder, weir_blueprint_tensor(bp, WEIR_EMBEDDING), &bp->own_head,
                                  &is_copy, err);
    if (!st && has_own_head && !is_copy) st = weir_blueprint_untie(bp);
    if (!st) st = weir_add_draft_head(bp, folder, err);
    if (!st) st = add_carried_tensors(bp, &folder->catalogue);
    if (!st) st = weir_encoder_init(&c->weights.encoder, &folder->catalogue, bp->max_cols, err);
    if (st) return st;
    c->order = (weir_order){.io = folder->io,
                            .source = provenance_of(folder),
                            .revision = folder->source->revision,
                            .specs = weir_blueprint_tensor(bp, 0),
                            .n_specs = weir_blueprint_count(bp),
                            .n_layers = bp->n_layers,
                            .source_bytes = weir_catalogue_footprint(&folder->catalogue) +
                                            (is_local(folder) ? 0 : DOWNLOAD_BYTES),
                            .small_files = folder->small_files,
                            .n_small_files = folder->n_small_files,
                            .supplier = weir_published_supplier(&c->weights)};
    return weir_narrow_order(&c->order, bp, o, &c->share, err);
}

static void end(conversion *c)
{
    weir_calibration_job_free(c->calibration);
    weir_share_job_free(c->share);
    weir_buffer_free(&c->linked);
    weir_encoder_free(&c->weights.encoder);
    weir_blueprint_free(&c->blueprint);
}

static void warn_of_second_rounding(const weir_folder *folder, const weir_log *log)
{
    bool is_rounded = false;
    for (size_t i = 0; i < weir_catalogue_count(&folder->catalogue); i++) {
        const uint8_t type = weir_catalogue_at(&folder->catalogue, i)->type;
        is_rounded |= type < WEIR_N_FORMATS && weir_format_is_ggml(type);
    }
    if (is_rounded)
        weir_notice(log,
                    "warning: %s is quantised already, so this quantises twice and the errors add "
                    "up. It runs as it is, and the published checkpoint makes a better container",
                    folder->path);
}

weir_status weir_convert_checkpoint(weir_folder *checkpoint, const char *out,
                                    const weir_convert_options *options, weir_error *err)
{
    if (options->experts == WEIR_PRECISION_LINK && !is_local(checkpoint))
        return weir_fail(err, WEIR_E_ARGUMENT,
                         "only a folder on this machine can be linked; download %s as it is "
                         "published, and convert that folder",
                         checkpoint->path);
    const bool is_quantised = checkpoint->methods->is_quantised;
    if (is_quantised && options->experts >= WEIR_PRECISION_EXACT)
        return weir_fail(err, WEIR_E_ARGUMENT,
                         "%s runs in place, with its experts as they are; convert it only to give "
                         "them 2, 3 or 4 bits",
                         checkpoint->path);
    conversion c;
    weir_status st = begin(&c, checkpoint, options, false, err);
    if (!st && is_quantised) warn_of_second_rounding(checkpoint, &options->log);
    c.order.folder = out;
    if (!st && c.weights.links) st = list_linked(&c, checkpoint, err);
    if (!st) st = weir_calibration_job_new(checkpoint, &c.blueprint, options, &c.calibration, err);
    c.order.calibration = c.calibration;
    if (!st) st = weir_write_container(&c.order, options, err);
    end(&c);
    return st;
}

weir_status weir_measure_checkpoint(weir_folder *checkpoint, const weir_convert_options *options,
                                    uint64_t *container_bytes, weir_error *err)
{
    conversion c;
    weir_status st = begin(&c, checkpoint, options, true, err);
    if (!st) st = weir_measure_container(&c.order, options, container_bytes, err);
    end(&c);
    return st;
}

weir_status weir_plan_checkpoint(weir_folder *checkpoint, const weir_convert_options *options,
                                 weir_conversion_plan *plan, weir_error *err)
{
    conversion c;
    weir_status st = begin(&c, checkpoint, options, true, err);
    if (!st) st = weir_calibration_job_new(checkpoint, &c.blueprint, options, &c.calibration, err);
    c.order.calibration = c.calibration;
    if (!st) st = weir_plan_container(&c.order, options, plan, err);
    end(&c);
    return st;
}

weir_status weir_convert_folder(const weir_io *io, const char *path, const char *out,
                                const weir_convert_options *options, weir_error *err)
{
    weir_folder *folder;
    weir_status st;
    if (options->n_shares && !weir_folder_open(io, path, &folder, NULL)) {
        const bool is_container = weir_manifest_of(folder);
        st = is_container ? weir_cut_container(folder, out, options, err) : WEIR_OK;
        weir_folder_close(folder);
        if (is_container) return st;
    }
    st = weir_folder_open_source(io, NULL, path, &folder, err);
    if (!st) st = weir_convert_checkpoint(folder, out, options, err);
    if (st == WEIR_E_NOT_FOUND && folder && folder->no_weights.status && weir_can_mend(io, out))
        st = weir_mend(folder, out, &options->log, err);
    if (st) weir_folder_reword(folder, err);
    weir_folder_close(folder);
    return st;
}
