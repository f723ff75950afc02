/* The public functions that make and check containers. */
#include "convert/convert.h"
#include "api/sized.h"
#include "format/verify.h"

static weir_status read_options(weir_convert_options *ours, const weir_convert_options *theirs,
                                weir_error *err)
{
    return weir_sized_read(ours, sizeof *ours, theirs, "weir_convert_options", err);
}

weir_status weir_convert(const char *checkpoint_folder, const char *out,
                         const weir_convert_options *options, weir_error *err)
{
    weir_convert_options o;
    const weir_status st = read_options(&o, options, err);
    return st ? st : weir_convert_folder(&weir_io_system, checkpoint_folder, out, &o, err);
}

weir_status weir_convert_source(const weir_source *source, const char *out,
                                const weir_convert_options *options, weir_error *err)
{
    weir_convert_options o;
    weir_source s;
    weir_status st;
    if ((st = read_options(&o, options, err)) ||
        (st = weir_sized_read(&s, sizeof s, source, "weir_source", err)))
        return st;
    if (!s.name || !s.file_size || !s.read)
        return weir_fail(err, WEIR_E_ARGUMENT, "a weir_source needs a name and both callbacks");
    weir_error own; /* the callbacks can count on one */
    return weir_convert_checkpoint(&weir_io_system, &s, s.name, out, &o, err ? err : &own);
}

weir_status weir_synth(const char *config_path, const char *out,
                       const weir_convert_options *options, weir_error *err)
{
    weir_convert_options o;
    const weir_status st = read_options(&o, options, err);
    return st ? st : weir_convert_random(&weir_io_system, config_path, out, &o, err);
}

weir_status weir_verify(const char *path, const weir_verify_options *options, weir_error *err)
{
    weir_verify_options o;
    const weir_status st = weir_sized_read(&o, sizeof o, options, "weir_verify_options", err);
    return st ? st : weir_verify_container(&weir_io_system, path, o.log, o.progress, err);
}
