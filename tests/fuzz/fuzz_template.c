/* A Jinja template and its variables. It must render alike twice, and give all its memory back. */
#include "fuzz/harness.h"
#include "jinja/jinja.h"

static jinja_value variables(jinja *j, const void *json)
{
    return weir_json_is(json, WEIR_JSON_OBJECT) ? weir_jinja_from_json(j, json, 2)
                                                : weir_jinja_dict(j, 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    weir_span input = {(const char *)data, size};
    weir_jinja_template *parsed;
    weir_json_document *document;
    weir_error err;
    if (!accepted(weir_jinja_parse(next_part(&input), &parsed, &err), &err)) return 0;
    weir_json_parse(input.text, input.length, &document, NULL);
    weir_quota quota = {.most = 8 << 20};
    weir_jinja_job job = {variables, document ? weir_json_root(document) : NULL,
                          .most_steps = 50000, .most_text = 1 << 16, .quota = &quota};
    REQUIRE(!weir_jinja_read_date("2024-02-29T13:00:00", &job.now, NULL));
    weir_jinja_output first, second = {0};
    const weir_status st = weir_jinja_render(parsed, &job, &first, &err);
    if (!quota.was_exceeded && accepted(st, &err)) {
        REQUIRE(!weir_jinja_render(parsed, &job, &second, NULL) || quota.was_exceeded);
        REQUIRE(quota.was_exceeded || weir_span_equal(weir_span_of_buffer(&first.text),
                                                      weir_span_of_buffer(&second.text)));
        REQUIRE(first.origins.length == first.text.length);
        for (size_t i = 0; i < first.origins.length; i++)
            REQUIRE((uint8_t)first.origins.data[i] <= 2);
    }
    weir_jinja_output_free(&first);
    weir_jinja_output_free(&second);
    REQUIRE(!quota.held);
    weir_json_free(document);
    weir_jinja_free(parsed);
    return 0;
}
