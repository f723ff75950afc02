/* The public functions that make and check containers. */
#include "convert/convert.h"
#include "api/sized.h"

weir_status weir_convert(const char *checkpoint_folder, const char *out,
                         const weir_convert_options *options, weir_error *err)
{
    weir_convert_options o;
    const weir_status st = weir_sized_read(&o, sizeof o, options, "weir_convert_options", err);
    return st ? st : weir_convert_folder(&weir_io_system, checkpoint_folder, out, &o, err);
}

typedef struct {
    weir_convert_options options;
    weir_source source;
    weir_description description; /* of the container that would result */
    weir_error err;               /* the source's callbacks can count on one */
} vetted_source;

/* Close it in any case. */
static weir_status open_vetted(vetted_source *v, const weir_source *source,
                               const weir_convert_options *options)
{
    *v = (vetted_source){0};
    weir_error *err = &v->err;
    weir_folder *folder;
    weir_status st;
    if ((st = weir_sized_read(&v->options, sizeof v->options, options, "weir_convert_options",
                              err)) ||
        (st = weir_sized_read(&v->source, sizeof v->source, source, "weir_source", err)))
        return st;
    if (!v->source.name || !v->source.file_size || !v->source.read)
        return weir_fail(err, WEIR_E_ARGUMENT, "a weir_source needs a name and both callbacks");
    const weir_options formats = {.experts =
                                      v->options.experts ? v->options.experts : WEIR_PRECISION_3,
                                  .trunk = v->options.trunk};
    if ((st = weir_folder_open_source(&weir_io_system, &v->source, NULL, &folder, err)) ||
        (st = weir_description_adopt(&v->description, folder, &formats, err)))
        return st;
    return weir_vet(&v->description, &v->options.log, err);
}

static weir_status close_vetted(vetted_source *v, weir_status st, weir_error *err)
{
    weir_description_close(&v->description);
    if (st && err) *err = v->err;
    return st;
}

weir_status weir_convert_source(const weir_source *source, const char *out,
                                const weir_convert_options *options, weir_error *err)
{
    vetted_source v;
    weir_status st = open_vetted(&v, source, options);
    if (!st) st = weir_convert_checkpoint(v.description.folder, out, &v.options, &v.err);
    return close_vetted(&v, st, err);
}

weir_status weir_check_source(const weir_source *source, const weir_convert_options *options,
                              weir_info *info, uint64_t *container_bytes, weir_error *err)
{
    if (info && weir_sized_check(info, "weir_info", err)) return WEIR_E_ARGUMENT;
    vetted_source v;
    uint64_t bytes = 0;
    weir_status st = open_vetted(&v, source, options);
    if (!st) st = weir_measure_checkpoint(v.description.folder, &v.options, &bytes, &v.err);
    if (!st && info) {
        const weir_info ours = weir_description_info(&v.description);
        weir_sized_write(info, &ours, sizeof ours);
    }
    if (container_bytes) *container_bytes = bytes;
    return close_vetted(&v, st, err);
}

weir_status weir_plan_conversion(const weir_source *source, const weir_convert_options *options,
                                 weir_conversion_plan *plan, weir_error *err)
{
    if (weir_sized_check(plan, "weir_conversion_plan", err)) return WEIR_E_ARGUMENT;
    vetted_source v;
    weir_conversion_plan ours = {0};
    weir_status st = open_vetted(&v, source, options);
    if (!st) st = weir_plan_checkpoint(v.description.folder, &v.options, &ours, &v.err);
    if (!st) weir_sized_write(plan, &ours, sizeof ours);
    return close_vetted(&v, st, err);
}

weir_status weir_synth(const char *config_path, const char *out,
                       const weir_convert_options *options, weir_error *err)
{
    weir_convert_options o;
    const weir_status st = weir_sized_read(&o, sizeof o, options, "weir_convert_options", err);
    return st ? st : weir_convert_random(&weir_io_system, config_path, out, &o, err);
}

weir_status weir_verify(const char *path, const weir_verify_options *options, weir_error *err)
{
    weir_verify_options o;
    const weir_status st = weir_sized_read(&o, sizeof o, options, "weir_verify_options", err);
    return st ? st : weir_verify_model(&weir_io_system, path, &o, err);
}
