/* Cuts a share from a container, whose records are checked and copied as they are. */
#include <stdlib.h>

#include "convert/convert.h"
#include "convert/share.h"
#include "families/reading.h"

typedef struct {
    weir_folder *folder;
    weir_blueprint blueprint;
    weir_tensor *tensors;
    weir_storage *storages;
    weir_store *store;
    weir_small_file *small_files;
    size_t n_small_files;
} container;

static const weir_tensor *tensor_of(const container *c, const weir_tensor_spec *spec)
{
    return &c->tensors[spec - weir_blueprint_tensor(&c->blueprint, 0)];
}

static void plan(void *user, const weir_placed *placed, weir_arena *scratch)
{
    (void)user, (void)placed, (void)scratch;
}

static weir_status fill(void *user, const weir_placed *placed, uint32_t record,
                        const weir_tiler *tiler, uint8_t *into, weir_arena scratch, weir_error *err)
{
    (void)tiler, (void)scratch;
    const container *c = user;
    return weir_store_read(c->store, tensor_of(c, placed->spec)->first_record + record, into, err);
}

static weir_status identify(void *user, const weir_tensor_spec *member, uint32_t *recipe,
                            weir_error *err)
{
    (void)err;
    *recipe = tensor_of(user, member)->recipe;
    return WEIR_OK;
}

typedef struct {
    uint64_t offset;
    weir_tensor_spec spec;
} stored_tensor;

static int compare_offsets(const void *left, const void *right)
{
    const uint64_t a = ((const stored_tensor *)left)->offset,
                   b = ((const stored_tensor *)right)->offset;
    return (a > b) - (a < b);
}

/* No config lists an image tower's tensors, so they are taken from its file, in that order. */
static weir_status add_tower(container *c, weir_error *err)
{
    const weir_manifest_file *listed = weir_manifest_find(
        weir_manifest_of(c->folder),
        weir_weight_file_name(&(weir_tensor_spec){.layer = WEIR_LAYER_VISION}).text);
    if (!listed) return WEIR_OK;
    weir_index index;
    weir_status st = weir_index_load(&index, c->folder->io, c->folder->path, listed, err);
    const size_t n = st ? 0 : weir_index_count(&index);
    stored_tensor *found = calloc(n + 1, sizeof *found);
    if (!st && !found) st = weir_fail_memory(err);
    for (size_t i = 0; !st && i < n; i++) {
        weir_placed placed;
        if (!(st = weir_index_at(&index, i, &found[i].spec, &placed, err)))
            found[i].offset = placed.offset;
    }
    if (!st) qsort(found, n, sizeof *found, compare_offsets);
    weir_blueprint_enter(&c->blueprint, WEIR_LAYER_VISION, "%s", "");
    for (size_t i = 0; !st && i < n; i++)
        weir_add_matrix(&c->blueprint, WEIR_ROLE_PUBLISHED, found[i].spec.name, found[i].spec.rows,
                        found[i].spec.cols);
    free(found);
    weir_index_free(&index);
    return st ? st : c->blueprint.status;
}

static weir_status open_tensors(container *c, weir_log log, weir_error *err)
{
    weir_blueprint *bp = &c->blueprint;
    bool has_own_head;
    weir_status st = weir_blueprint_open(bp, c->folder, &has_own_head, err);
    if (!st && has_own_head) st = weir_blueprint_untie(bp);
    if (!st) st = weir_add_draft_head(bp, c->folder, err);
    if (st || (st = add_tower(c, err))) return st;
    const size_t n = weir_blueprint_count(bp);
    c->tensors = calloc(n, sizeof *c->tensors);
    c->storages = calloc(n, sizeof *c->storages);
    if (!c->tensors || !c->storages) return weir_fail_memory(err);
    for (size_t t = 0; t < n; t++) c->tensors[t].spec = weir_blueprint_tensor(bp, t);
    st = weir_store_open(c->folder, c->tensors, n, WEIR_PRECISION_DEFAULT, log, &c->store, err);
    for (size_t t = 0; t < n; t++) c->storages[t] = c->tensors[t].storage;
    return st;
}

static weir_status load_small_files(container *c, weir_error *err)
{
    const weir_manifest *manifest = weir_manifest_of(c->folder);
    if (!(c->small_files = calloc(weir_manifest_count(manifest), sizeof *c->small_files)))
        return weir_fail_memory(err);
    weir_status st = WEIR_OK;
    for (size_t i = 0; !st && i < weir_manifest_count(manifest); i++) {
        const char *name = weir_manifest_at(manifest, i)->name;
        if (weir_is_weight_file(name)) continue;
        weir_small_file *file = &c->small_files[c->n_small_files++];
        file->name = name;
        st = weir_folder_read(c->folder, name, &file->contents, err);
    }
    return st;
}

static weir_status check_call(const weir_folder *folder, const weir_convert_options *o,
                              weir_error *err)
{
    if (folder->share.n_ranks)
        return weir_fail(err, WEIR_E_UNSUPPORTED,
                         "%s is a share already; cut from the whole container or the checkpoint",
                         folder->path);
    if (folder->kind == WEIR_KIND_LINKED)
        return weir_fail(err, WEIR_E_UNSUPPORTED,
                         "%s is a link; make the shares from its checkpoint, with --experts exact",
                         folder->path);
    if (o->experts || o->trunk || o->calibration || o->alias)
        return weir_fail(err, WEIR_E_ARGUMENT,
                         "%s is a container, whose shares keep its bits; leave out --experts, "
                         "--trunk and --calibration",
                         folder->path);
    return WEIR_OK;
}

weir_status weir_cut_container(weir_folder *folder, const char *out,
                               const weir_convert_options *options, weir_error *err)
{
    const weir_manifest *manifest = weir_manifest_of(folder);
    container c = {.folder = folder};
    weir_share_job *job = NULL;
    weir_status st = check_call(folder, options, err);
    if (!st) st = open_tensors(&c, options->log, err);
    if (!st) st = load_small_files(&c, err);
    if (!st) {
        weir_order order = {
            .io = folder->io,
            .folder = out,
            .source = manifest->source,
            .revision = manifest->revision,
            .specs = weir_blueprint_tensor(&c.blueprint, 0),
            .storages = c.storages,
            .n_specs = weir_blueprint_count(&c.blueprint),
            .small_files = c.small_files,
            .n_small_files = c.n_small_files,
            .supplier = {.user = &c, .plan = plan, .fill = fill, .identify = identify},
            .cut_from = manifest};
        st = weir_narrow_order(&order, &c.blueprint, options, &job, err);
        if (!st) st = weir_write_container(&order, options, err);
    }
    weir_share_job_free(job);
    for (size_t i = 0; i < c.n_small_files; i++) weir_buffer_free(&c.small_files[i].contents);
    free(c.small_files);
    weir_store_close(c.store);
    free(c.storages);
    free(c.tensors);
    weir_blueprint_free(&c.blueprint);
    return st;
}
