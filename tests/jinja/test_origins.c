/* Bytes keep their origin through every operation, and a lack of memory leaks nothing. */
#include <string.h>

#include "jinja/jinja.h"
#include "support/fault_alloc.h"
#include "support/unit.h"

/* The request's letters are x, y and z, and its digit is 7. No template below writes those. */
static jinja_value variables(jinja *j, const void *object)
{
    return weir_jinja_from_json(j, object, 2);
}

static weir_status render(const char *source, weir_quota *quota, weir_jinja_output *out,
                          weir_error *err)
{
    static const char json[] = "{\"s\": \" xy,Z \", \"d\": {\"x\": [7, \"yz\"], \"z\": 7.7}}";
    weir_json_document *document;
    weir_jinja_template *parsed = NULL;
    *out = (weir_jinja_output){0};
    weir_status st = weir_json_parse(json, strlen(json), &document, err);
    if (!st) st = weir_jinja_parse(weir_span_of(source), &parsed, err);
    if (!st) {
        const weir_jinja_job job = {variables, weir_json_root(document), .most_steps = 1 << 20,
                                    .most_text = 1 << 20, .quota = quota};
        st = weir_jinja_render(parsed, &job, out, err);
    }
    weir_jinja_free(parsed);
    weir_json_free(document);
    return st;
}

static const char every_operation[] =
    "{% set t = 'a' + s + 'b' ~ s %}{{ t, t[1:4], t[::-1], t[2], t * 2, t.split(','), t | list }}"
    "{{ t | upper | trim, t.title(), t | e, t | indent(2, true), t | center(30), t | sort | join }}"
    "{{ t.replace('a', s), t.partition(','), s.join('ab'), t | truncate(5, leeway=0) }}"
    "{{ d, d | tojson(indent=1), d | dictsort, d.x | map('string') | join('c') }}"
    "{{ '%s %r %d' % (s, d, d.x[0]), (t + '{:>9}').format(t), t | safe + t }}"
    "{% macro m(v) %}a{{ v }}{% endmacro %}{% set c %}{{ m(s) }}b{% endset %}{{ c + c }}"
    "{% set n = namespace(v='') %}{% for k in d %}{% set n.v = n.v + k + 'a' %}{% endfor %}"
    "{{ n.v }}";

static void origins_follow_bytes(void **state)
{
    (void)state;
    weir_quota quota = {.most = 1 << 20};
    weir_jinja_output out;
    assert_succeeds(render(every_operation, &quota, &out, &err));
    assert_true(out.text.length > 400);
    for (size_t i = 0; i < out.text.length; i++) {
        if (strchr("xyzXYZ7", out.text.data[i])) assert_int_equal(out.origins.data[i], 2);
        if (strchr("abcABC", out.text.data[i])) assert_int_equal(out.origins.data[i], 0);
    }
    weir_jinja_output_free(&out);
    assert_int_equal(quota.held, 0);
}

static void a_replacement_takes_the_origin_of_what_it_replaces(void **state)
{
    (void)state;
    weir_quota quota = {.most = 1 << 20};
    weir_jinja_output out;
    assert_succeeds(render("{{ ('x' + s | trim).replace('x', '<a>') }}", &quota, &out, &err));
    assert_string_equal(out.text.data, "<a><a>y,Z");
    assert_memory_equal(out.origins.data, "\0\0\0\2\2\2\2\2\2", 9);
    weir_jinja_output_free(&out);
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    fault_trigger *trigger = fault_alloc_trigger();
    for (fault_sweep sweep = {0}; fault_sweep_next(&sweep, trigger);) {
        weir_quota quota = {.most = 1 << 20};
        weir_jinja_output out;
        const weir_status st = render(every_operation, &quota, &out, NULL);
        assert_int_equal(st, trigger->fired ? WEIR_E_MEMORY : WEIR_OK);
        weir_jinja_output_free(&out);
        assert_int_equal(quota.held, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(origins_follow_bytes),
        cmocka_unit_test(a_replacement_takes_the_origin_of_what_it_replaces),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
