/* The public functions that plan, open and ask about models. */
#include "engine/model.h"

#include <stdlib.h>

#include "api/sized.h"
#include "draft/drafters.h"
#include "engine/follower.h"
#include "plan/image_config.h"
#include "plan/probe.h"
#include "plan/slicing.h"

weir_status weir_describe(const char *path, weir_info *info, weir_error *err)
{
    if (weir_sized_check(info, "weir_info", err)) return WEIR_E_ARGUMENT;
    weir_description d;
    const weir_status st = weir_description_open(&d, &weir_io_system, path, (weir_log){0}, err);
    if (!st) {
        const weir_info ours = weir_description_info(&d);
        weir_sized_write(info, &ours, sizeof ours);
    }
    weir_description_close(&d);
    return st;
}

/* Points `ours` at `cluster`, if there is one. */
static weir_status read_options(weir_options *ours, weir_cluster *cluster,
                                const weir_options *theirs, weir_error *err)
{
    weir_status st = weir_sized_read(ours, sizeof *ours, theirs, "weir_options", err);
    if (st || !ours->cluster) return st;
    st = weir_sized_read(cluster, sizeof *cluster, ours->cluster, "weir_cluster", err);
    ours->cluster = cluster;
    return st;
}

static weir_status check_role(const weir_cluster *c, bool follows, weir_error *err)
{
    if (!c || !c->broadcast || !c->gather || !c->all_gather)
        return weir_fail(err, WEIR_E_ARGUMENT, "it needs a weir_cluster with all three functions");
    if (follows == (c->rank > 0)) return WEIR_OK;
    return weir_fail(err, WEIR_E_ARGUMENT,
                     "rank 0 of a cluster opens the model, and the others call weir_follow");
}

typedef struct {
    weir_options options;
    weir_cluster cluster;
    weir_peers *peers;
    weir_description description;
    weir_layout layout;
    weir_guest_plan guests[WEIR_N_GUESTS];
} unloaded_model;

/* A share is planned as its rank, if no cluster says otherwise, with all that it holds. */
static weir_status take_rank(unloaded_model *m, weir_error *err)
{
    weir_description *d = &m->description;
    if (!m->options.cluster)
        m->cluster = (weir_cluster){.rank = d->folder->share.rank,
                                    .n_ranks = d->folder->share.n_ranks,
                                    .trunk_slicing =
                                        d->folder->share.rank ? WEIR_SLICE_ALL : WEIR_SLICE_NONE};
    if (!m->options.cluster && !m->cluster.n_ranks) return WEIR_OK;
    weir_status st = weir_peers_new(&m->cluster, &m->peers, err);
    if (st || (st = weir_check_share(d, m->peers->slice, err))) return st;
    const weir_slicing_terms terms = weir_weigh_slicing(d, &m->options, &m->cluster);
    return weir_description_slice(d, m->peers, m->options.exact, &terms, err);
}

/* Close it in any case. */
static weir_status open_unloaded(unloaded_model *m, const char *path, const weir_options *options,
                                 weir_error *err)
{
    *m = (unloaded_model){0};
    weir_status st = read_options(&m->options, &m->cluster, options, err);
    if (!st)
        st = weir_description_open_for(&m->description, &weir_io_system, path, &m->options, err);
    if (!st) st = weir_description_adjust(&m->description, &m->options, err);
    if (!st) st = take_rank(m, err);
    if (!st) st = weir_description_open_gpu(&m->description, &m->options, err);
    return st ? st
              : weir_layout_plan_with_guests(&m->layout, m->guests, &m->description, &m->options,
                                             err);
}

static void close_unloaded(unloaded_model *m)
{
    weir_guests_free(m->guests);
    weir_layout_free(&m->layout);
    weir_description_close(&m->description);
    free(m->peers);
}

weir_status weir_make_plan(const char *path, const weir_options *options, weir_plan *plan,
                           weir_error *err)
{
    if (weir_sized_check(plan, "weir_plan", err)) return WEIR_E_ARGUMENT;
    unloaded_model m;
    const weir_status st = open_unloaded(&m, path, options, err);
    if (!st) weir_sized_write(plan, &m.layout.figures, sizeof m.layout.figures);
    close_unloaded(&m);
    return st;
}

weir_status weir_make_forecast(const char *path, const weir_options *options,
                               const char *probe_folder, uint32_t prefill_tokens,
                               weir_forecast *forecast, weir_error *err)
{
    if (weir_sized_check(forecast, "weir_forecast", err)) return WEIR_E_ARGUMENT;
    unloaded_model m;
    weir_forecast ours = {.prefill_tokens = prefill_tokens ? prefill_tokens : 512};
    if (forecast->size >= sizeof ours) ours.depth = forecast->depth;
    weir_status st = open_unloaded(&m, path, options, err);
    if (!st)
        st =
            weir_forecast_speed(&m.description, &m.layout, probe_folder, m.options.log, &ours, err);
    if (!st) weir_sized_write(forecast, &ours, sizeof ours);
    close_unloaded(&m);
    return st;
}

weir_status weir_model_open(const char *path, const weir_options *options, weir_model **model,
                            weir_error *err)
{
    weir_options o;
    weir_cluster cluster;
    *model = NULL;
    weir_status st = read_options(&o, &cluster, options, err);
    if (!st && o.cluster) st = check_role(o.cluster, false, err);
    if (st || (st = weir_model_load(&weir_io_system, path, &o, model, err))) return st;
    st = weir_drafters_open(*model, err);
    if (!st && (*model)->experts) st = weir_idle_watch_new(*model, 1, &(*model)->idle_watch, err);
    if (st) {
        weir_model_close(*model);
        *model = NULL;
    }
    return st;
}

weir_status weir_follow(const char *path, const weir_options *options, weir_error *err)
{
    weir_options o;
    weir_cluster cluster;
    weir_status st = read_options(&o, &cluster, options, err);
    if (!st) st = check_role(o.cluster, true, err);
    return st ? st : weir_follow_leader(&weir_io_system, path, &o, err);
}

weir_status weir_dismiss(const weir_cluster *cluster, weir_error *err)
{
    weir_cluster ours;
    weir_status st = weir_sized_read(&ours, sizeof ours, cluster, "weir_cluster", err);
    if (!st) st = check_role(&ours, false, err);
    return st ? st : weir_dismiss_followers(&ours, err);
}

void weir_model_close(weir_model *model)
{
    if (model) weir_drafters_close(model);
    weir_model_unload(model);
}

void weir_model_info(const weir_model *model, weir_info *info)
{
    const weir_info ours = weir_description_info(&model->description);
    weir_sized_write(info, &ours, sizeof ours);
}

void weir_model_plan(const weir_model *model, weir_plan *plan)
{
    weir_sized_write(plan, &model->layout.figures, sizeof model->layout.figures);
}

void weir_model_stats(weir_model *model, weir_stats *stats)
{
    const weir_stats ours = weir_model_counters(model);
    weir_sized_write(stats, &ours, sizeof ours);
}

void weir_model_sampling(const weir_model *model, weir_sampling *sampling)
{
    weir_sized_write(sampling, &model->description.blueprint.sampling, sizeof(weir_sampling));
}

weir_status weir_model_capabilities(const weir_model *model, weir_capabilities *capabilities,
                                    weir_error *err)
{
    if (weir_sized_check(capabilities, "weir_capabilities", err)) return WEIR_E_ARGUMENT;
    const weir_blueprint *bp = &model->description.blueprint;
    weir_vision_config vision;
    /* A tower that is broken says so when it is given an image. */
    const weir_status tower = weir_image_config_read(&model->description, &vision, NULL);
    const weir_capabilities ours = {.takes_images = tower != WEIR_E_UNSUPPORTED,
                                    .is_recurrent = bp->state_bytes > 0,
                                    .window = bp->window,
                                    .hidden_size = bp->width,
                                    .max_positions = model->layout.max_positions};
    weir_sized_write(capabilities, &ours, sizeof ours);
    return WEIR_OK;
}

weir_status weir_model_measure(weir_model *model, weir_rates *rates, weir_error *err)
{
    if (weir_sized_check(rates, "weir_rates", err)) return WEIR_E_ARGUMENT;
    weir_rates ours = {0};
    const weir_status st = weir_model_probe(model, &ours, err);
    if (!st) weir_sized_write(rates, &ours, sizeof ours);
    return st;
}
