/* The public functions that plan, open and ask about models. */
#include "engine/model.h"
#include "api/sized.h"
#include "engine/measure.h"

weir_status weir_describe(const char *path, weir_info *info, weir_error *err)
{
    weir_description d;
    const weir_status st = weir_description_open(&d, &weir_io_system, path, (weir_log){0}, err);
    if (!st) {
        const weir_info ours = weir_description_info(&d);
        weir_sized_write(info, &ours, sizeof ours);
    }
    weir_description_close(&d);
    return st;
}

weir_status weir_make_plan(const char *path, const weir_options *options, weir_plan *plan,
                           weir_error *err)
{
    weir_options o;
    weir_description d = {0};
    weir_layout layout = {0};
    weir_status st = weir_sized_read(&o, sizeof o, options, "weir_options", err);
    if (!st) st = weir_description_open(&d, &weir_io_system, path, o.log, err);
    if (!st) st = weir_description_adjust(&d, &o, err);
    if (!st) st = weir_layout_plan(&layout, &d, &o, err);
    if (!st) weir_sized_write(plan, &layout.figures, sizeof layout.figures);
    weir_layout_free(&layout);
    weir_description_close(&d);
    return st;
}

weir_status weir_model_open(const char *path, const weir_options *options, weir_model **model,
                            weir_error *err)
{
    weir_options o;
    *model = NULL;
    const weir_status st = weir_sized_read(&o, sizeof o, options, "weir_options", err);
    return st ? st : weir_model_load(&weir_io_system, path, &o, model, err);
}

void weir_model_close(weir_model *model) { weir_model_unload(model); }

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

weir_status weir_model_measure(weir_model *model, weir_rates *rates, weir_error *err)
{
    weir_rates ours = {0};
    const weir_status st = weir_measure_model(model, &ours, err);
    if (!st) weir_sized_write(rates, &ours, sizeof ours);
    return st;
}
