#include <stdio.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "chat/json_style.h"
#include "support/texts.h"

/* In the spaced style, with no key twice. */
static void append_random_value(uint64_t *random, int depth, weir_buffer *out)
{
    static const char *const atoms[] = {"null", "true", "false", "0", "-12", "2.5", "1e-07"};
    const uint64_t kind = weir_random(random) % (depth ? 4 : 2), n = weir_random(random) % 7;
    if (kind == 0) {
        weir_buffer_append_text(out, atoms[n]);
    } else if (kind == 1) {
        weir_buffer text = {0};
        append_random_text(random, n, &text);
        weir_json_quote(out, text.data, text.length);
        weir_buffer_free(&text);
    } else {
        weir_buffer_append_text(out, kind == 2 ? "[" : "{");
        for (uint64_t i = 0; i < n; i++) {
            if (i) weir_buffer_append_text(out, ", ");
            if (kind == 3) weir_buffer_printf(out, "\"\\n%d\": ", (int)(n - i));
            append_random_value(random, depth - 1, out);
        }
        weir_buffer_append_text(out, kind == 2 ? "]" : "}");
    }
}

static void assert_written_as_in_source(const weir_json *value, const char *source)
{
    weir_buffer written = {0};
    weir_json_write(&written, value, WEIR_STYLE_SPACED);
    assert_span(weir_span_of_buffer(&written),
                (weir_span){source + value->source_offset, value->source_length});
    weir_buffer_free(&written);
    for (uint32_t i = 0; value->type >= WEIR_JSON_ARRAY && i < value->length; i++)
        assert_written_as_in_source(&value->items[i], source);
}

static void every_value_comes_back_and_knows_its_source(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 500; seed++) {
        weir_buffer text = {0};
        append_random_value(&(uint64_t){seed}, 4, &text);
        weir_json_document *document = parse_or_fail(weir_span_of_buffer(&text));
        assert_int_equal(weir_json_root(document)->source_length, text.length);
        assert_written_as_in_source(weir_json_root(document), text.data);
        weir_json_free(document);
        weir_buffer_free(&text);
    }
}

static void assert_refused(weir_span text, weir_status want, const char *mentions)
{
    weir_json_document *document;
    weir_error err;
    assert_error(weir_json_parse(text.text, text.length, &document, &err), &err, want, mentions);
    assert_null(document);
}

static void a_cut_or_spoiled_document_is_refused(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 2000; seed++) {
        uint64_t random = seed;
        weir_buffer text = {0};
        weir_buffer_append_text(&text, "[");
        append_random_value(&random, 3, &text);
        weir_buffer_append_text(&text, "]");
        const size_t at = weir_random(&random) % text.length;
        assert_refused((weir_span){text.data, at}, WEIR_E_CORRUPT, "line 1");
        text.data[at] = "\0\x01\xff"[seed % 3];
        assert_refused(weir_span_of_buffer(&text), WEIR_E_CORRUPT, "line 1");
        weir_buffer_free(&text);
    }
}

static void near_misses_are_refused(void **state)
{
    (void)state;
    static const char *const texts[] = {"01",     "1.",      ".5",          "+1",      "1e",
                                        "-",      "NaN",     "nul",         "[1,]",    "{\"a\":1,}",
                                        "{a:1}",  "{\"a\"}", "'a'",         "\"\\x\"", "\"\\u12\"",
                                        "\"\t\"", "1 2",     "\"\xc0\xaf\""};
    for (size_t i = 0; i < WEIR_COUNT(texts); i++)
        assert_refused(weir_span_of(texts[i]), WEIR_E_CORRUPT, "bad JSON");
    assert_refused(weir_span_of("[\"\\n\",\n  x]"), WEIR_E_CORRUPT, "line 2, column 3");
}

static void nesting_stops_at_its_limit(void **state)
{
    (void)state;
    char text[2 * (WEIR_JSON_MAX_DEPTH + 1)];
    for (size_t i = 0; i < sizeof text; i++) text[i] = i < sizeof text / 2 ? '[' : ']';
    weir_json_free(parse_or_fail((weir_span){text + 1, sizeof text - 2}));
    assert_refused((weir_span){text, sizeof text}, WEIR_E_LIMIT, "nested");
}

static void numbers_round_as_strtod_does(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 5000; seed++) {
        uint64_t random = seed;
        const unsigned long long whole = weir_random(&random) >> seed % 64 >> seed % 3;
        const unsigned long long fraction = weir_random(&random) >> seed % 61;
        char text[96];
        snprintf(text, sizeof text, "%s%llu.%020llue%d", seed % 2 ? "-" : "", whole, fraction,
                 (int)(weir_random(&random) % 700) - 350);
        weir_json_document *document = parse_or_fail(weir_span_of(text));
        double got = 0;
        if (!weir_json_double(weir_json_root(document), &got) || got != strtod(text, NULL))
            fail_msg("%s", text);
        weir_json_free(document);
    }
}

static void members_are_looked_up(void **state)
{
    (void)state;
    weir_json_document *document =
        parse_or_fail(weir_span_of("{\"n\": 1, \"n\": 2.5e1, \"half\": 0.5, \"no\": null, \"s\": "
                                   "\"\\ud83c\\udf0a\\ud83c\\/\"}"));
    const weir_json *root = weir_json_root(document);
    uint64_t n = 0;
    assert_true(weir_json_uint(weir_json_get(root, "n"), &n));
    assert_int_equal(n, 25);
    assert_false(weir_json_uint(weir_json_get(root, "half"), &n));
    assert_null(weir_json_get(weir_json_get(root, "no"), "deeper"));
    assert_true(weir_json_equals(weir_json_get(root, "s"), "🌊\ufffd/"));
    weir_json_free(document);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_value_comes_back_and_knows_its_source),
        cmocka_unit_test(a_cut_or_spoiled_document_is_refused),
        cmocka_unit_test(near_misses_are_refused),
        cmocka_unit_test(nesting_stops_at_its_limit),
        cmocka_unit_test(numbers_round_as_strtod_does),
        cmocka_unit_test(members_are_looked_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
