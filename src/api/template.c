/* The public function that renders a template by itself. */
#include "api/sized.h"
#include "base/numbers.h"
#include "jinja/jinja.h"

static jinja_value read_variables(jinja *j, const void *object)
{
    return weir_jinja_from_json(j, object, JINJA_ORIGIN_CLOCK + 1);
}

static weir_status render(const weir_jinja_template *parsed, const weir_json *variables,
                          const weir_chat_options *options, weir_buffer *text, weir_error *err)
{
    const uint64_t n_bytes = variables->source_length, most = 64 * WEIR_MIB + 256 * n_bytes;
    weir_quota quota = {.most = options->max_bytes ? WEIR_MIN(options->max_bytes, most) : most};
    weir_jinja_job job = {read_variables, variables, .most_steps = weir_jinja_steps_for(n_bytes),
                          .most_text = 8 * WEIR_MIB + 16 * n_bytes, .quota = &quota};
    weir_jinja_output out = {0};
    weir_status st = weir_jinja_read_date(options->date, &job.now, err);
    if (!st) st = weir_jinja_render(parsed, &job, &out, err);
    if (quota.was_exceeded)
        return weir_fail(err, quota.most < most ? WEIR_E_BUDGET : WEIR_E_LIMIT,
                         "the template needs more than %s of memory", weir_size(quota.most).text);
    weir_buffer_free(&out.origins);
    *text = out.text;
    text->quota = NULL;
    return st;
}

weir_status weir_render_template(const char *source, size_t source_length, const char *variables,
                                 size_t variables_length, const weir_chat_options *options,
                                 char **text, size_t *length, weir_error *err)
{
    weir_chat_options o;
    weir_json_document *document = NULL;
    weir_jinja_template *parsed = NULL;
    weir_buffer out = {0};
    weir_status st = weir_sized_read(&o, sizeof o, options, "weir_chat_options", err);
    if (!st && (st = weir_json_parse(variables, variables_length, &document, err)))
        weir_error_prefix(err, "the variables");
    if (!st && !weir_json_is(weir_json_root(document), WEIR_JSON_OBJECT))
        st = weir_fail(err, WEIR_E_CORRUPT, "the variables must be a JSON object");
    if (!st) st = weir_jinja_parse((weir_span){source, source_length}, &parsed, err);
    if (!st) st = render(parsed, weir_json_root(document), &o, &out, err);
    if (!st && !weir_buffer_extend(&out, 0)) st = weir_fail_memory(err);
    if (st) weir_buffer_free(&out);
    *text = out.data;
    if (length) *length = out.length;
    weir_jinja_free(parsed);
    weir_json_free(document);
    return st;
}
