#include "convert/share.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "plan/slicing.h"
#include "source/cut.h"

struct weir_share_job {
    weir_order whole;
    weir_tensor *tensors; /* [whole.n_specs] */
    /* [the share's tensors] */
    weir_tensor_spec *specs;
    weir_storage *storages;
    const weir_tensor **origins;
    weir_small_file small_files[2];
};

static const weir_tensor *origin_of(const weir_share_job *job, const weir_tensor_spec *spec)
{
    return job->origins[spec - job->specs];
}

static weir_placed as_placed(const weir_tensor *t)
{
    return (weir_placed){.spec = t->spec, .storage = t->storage};
}

static void plan(void *user, const weir_placed *placed, weir_arena *scratch)
{
    const weir_share_job *job = user;
    const weir_placed whole = as_placed(origin_of(job, placed->spec));
    if (placed->storage.slice.n_ranks) weir_arena_take(scratch, 1, whole.storage.stride);
    job->whole.supplier.plan(job->whole.supplier.user, &whole, scratch);
}

typedef struct {
    const weir_supplier *supplier;
    weir_placed whole;
    weir_arena scratch;
} whole_filler;

static weir_status fill_whole(void *user, uint32_t record, uint8_t *room, weir_error *err)
{
    const whole_filler *f = user;
    memset(room, 0, weir_record_bytes(&f->whole.storage, record));
    return f->supplier->fill(f->supplier->user, &f->whole, record, NULL, room, f->scratch, err);
}

static weir_status fill(void *user, const weir_placed *placed, uint32_t record,
                        const weir_tiler *tiler, uint8_t *into, weir_arena scratch, weir_error *err)
{
    (void)tiler;
    const weir_share_job *job = user;
    const weir_tensor *whole = origin_of(job, placed->spec);
    whole_filler filler = {&job->whole.supplier, as_placed(whole), scratch};
    if (!placed->storage.slice.n_ranks) return fill_whole(&filler, record, into, err);
    uint8_t *room = weir_arena_take(&filler.scratch, 1, whole->storage.stride);
    return weir_cut_record(whole, &placed->storage, record, fill_whole, &filler, room, into, err);
}

/* A share's file has the recipe of the whole one, by which ranks recognise each other's weights. */
static weir_status identify(void *user, const weir_tensor_spec *member, uint32_t *recipe,
                            weir_error *err)
{
    const weir_share_job *job = user;
    const weir_supplier *supplier = &job->whole.supplier;
    if (supplier->identify)
        return supplier->identify(supplier->user, origin_of(job, member)->spec, recipe, err);
    const weir_file_name name = weir_weight_file_name(member);
    weir_status st = WEIR_OK;
    *recipe = 0;
    for (uint32_t t = 0, place = 0; !st && t < job->whole.n_specs; t++) {
        const weir_tensor_spec *spec = &job->whole.specs[t];
        uint32_t part = 0;
        if (spec->layer == member->layer && !strcmp(weir_weight_file_name(spec).text, name.text))
            st = weir_sample_tensor(supplier, spec, place++, &part, err);
        *recipe += part;
    }
    return st;
}

static uint64_t position(void *user, const weir_placed *placed, uint32_t record)
{
    const weir_share_job *job = user;
    const weir_placed whole = as_placed(origin_of(job, placed->spec));
    if (placed->spec->role != WEIR_ROLE_EXPERTS)
        record +=
            weir_stored_rows(placed->spec, &placed->storage, 0).first / whole.storage.record_rows;
    return job->whole.supplier.position(job->whole.supplier.user, &whole, record);
}

static weir_status commit(void *user, const char *file, weir_error *err)
{
    return weir_commit(&((const weir_share_job *)user)->whole.supplier, file, err);
}

/* The leader keeps all the trunk, since how much of it is sliced depends on the link. */
static weir_status choose_tensors(weir_share_job *job, const weir_blueprint *bp, weir_recipe recipe,
                                  weir_order *order, weir_error *err)
{
    const weir_row_slice slice = order->share;
    order->n_specs = 0;
    for (weir_tensor_id id = 0; id < job->whole.n_specs; id++) {
        weir_tensor *t = &job->tensors[id];
        t->spec = &job->whole.specs[id];
        const weir_status st = weir_order_storage(&job->whole, id, recipe, &t->storage, err);
        if (st) return st;
        const bool is_common = weir_followers_may_need(bp, id, t->storage.format, slice.n_ranks),
                   is_sliced = is_common && t->storage.n_records &&
                               (t->spec->role == WEIR_ROLE_EXPERTS ||
                                (slice.rank && t->spec->role == WEIR_ROLE_TRUNK));
        if (slice.rank && !is_common) continue;
        job->specs[order->n_specs] = *t->spec;
        job->origins[order->n_specs] = t;
        job->storages[order->n_specs++] =
            is_sliced ? weir_storage_slice(t->spec, &t->storage, slice) : t->storage;
    }
    if (order->n_specs) return WEIR_OK;
    return weir_fail(err, WEIR_E_ARGUMENT, "%s is too small to cut into %u shares",
                     job->whole.source, slice.n_ranks);
}

static void choose_small_files(weir_share_job *job, weir_order *order)
{
    const weir_order *whole = &job->whole;
    order->small_files = job->small_files;
    order->n_small_files = 0;
    for (const weir_small_file *f = whole->small_files;
         f < whole->small_files + whole->n_small_files; f++)
        if (!strcmp(f->name, "config.json") || !strcmp(f->name, "LICENSE"))
            job->small_files[order->n_small_files++] = *f;
}

static weir_status check_options(const weir_convert_options *o, weir_error *err)
{
    if (o->n_shares < 2 || o->n_shares > WEIR_MAX_RANKS || o->share_rank >= o->n_shares)
        return weir_fail(err, WEIR_E_ARGUMENT, "there are 2 to %d shares, numbered from 0",
                         WEIR_MAX_RANKS);
    if (o->experts == WEIR_PRECISION_LINK)
        return weir_fail(err, WEIR_E_ARGUMENT,
                         "a share holds its experts, so they cannot be linked; --experts exact "
                         "keeps them as published");
    if (o->calibration == WEIR_CALIBRATION_AUTO || o->calibration == WEIR_CALIBRATION_TEXT)
        return weir_fail(err, WEIR_E_ARGUMENT,
                         "calibration runs the whole model, so a share cannot have it; calibrate a "
                         "whole container, and cut the shares from that");
    return WEIR_OK;
}

weir_status weir_narrow_order(weir_order *order, const weir_blueprint *bp,
                              const weir_convert_options *o, weir_share_job **out, weir_error *err)
{
    *out = NULL;
    if (!o->n_shares && !o->share_rank) return WEIR_OK;
    weir_recipe recipe;
    weir_status st;
    if ((st = check_options(o, err)) || (st = weir_recipe_init(&recipe, o->experts, o->trunk, err)))
        return st;
    weir_share_job *job = *out = calloc(1, sizeof *job);
    if (!job) return weir_fail_memory(err);
    job->whole = *order;
    job->tensors = calloc(order->n_specs, sizeof *job->tensors);
    order->specs = job->specs = calloc(order->n_specs, sizeof *job->specs);
    order->storages = job->storages = calloc(order->n_specs, sizeof *job->storages);
    job->origins = calloc(order->n_specs, sizeof(weir_tensor *));
    if (!job->tensors || !job->specs || !job->storages || !job->origins)
        return weir_fail_memory(err);
    order->share = (weir_row_slice){o->share_rank, o->n_shares};
    order->n_layers = 0; /* that could be calibrated */
    order->supplier = (weir_supplier){.user = job,
                                      .plan = plan,
                                      .fill = fill,
                                      .position = job->whole.supplier.position ? position : NULL,
                                      .commit = commit,
                                      .identify = identify};
    if (o->share_rank) choose_small_files(job, order);
    return choose_tensors(job, bp, recipe, order, err);
}

void weir_share_job_free(weir_share_job *job)
{
    if (!job) return;
    free(job->tensors);
    free(job->specs);
    free(job->storages);
    free(job->origins);
    free(job);
}
