/* JSON as editors save it. Every string and every value's own source must parse again alike. */
#include "fuzz/harness.h"

static void check_alone(weir_span text, const weir_json *want)
{
    weir_json_document *document;
    REQUIRE(!weir_json_parse(text.text, text.length, &document, NULL));
    const weir_json *got = weir_json_root(document);
    REQUIRE(got->type == want->type && got->length == want->length);
    REQUIRE(weir_span_equal(weir_span_of_json(got), weir_span_of_json(want)));
    weir_json_free(document);
}

/* `source` is NULL if the text had to be recoded. */
static void visit(const weir_json *value, const char *source)
{
    double real;
    uint64_t whole;
    if (weir_json_uint(value, &whole))
        REQUIRE(weir_json_double(value, &real) && real == (double)whole);
    if (value->key) REQUIRE(value->key[value->key_length] == '\0');
    if (value->type >= WEIR_JSON_ARRAY) {
        for (uint32_t i = 0; i < value->length; i++) visit(&value->items[i], source);
    } else if (source) {
        check_alone((weir_span){source + value->source_offset, value->source_length}, value);
    }
    if (!weir_json_string(value)) return;
    weir_buffer quoted = {0};
    weir_json_quote(&quoted, value->text, value->length);
    check_alone(weir_span_of_buffer(&quoted), value);
    weir_buffer_free(&quoted);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *text = (const char *)data;
    weir_json_document *document;
    weir_error err;
    const bool plain = accepted(weir_json_parse(text, size, &document, &err), &err);
    if (plain || accepted(weir_json_parse_file(text, size, &document, &err), &err))
        visit(weir_json_root(document), plain ? text : NULL);
    weir_json_free(document);
    return 0;
}
