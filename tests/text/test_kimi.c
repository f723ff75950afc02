/* Kimi's tokenizer and the Unicode classes against the shared cases. */
#include <stdlib.h>

#include "base/numbers.h"
#include "support/texts.h"
#include "text/unicode.h"

static void check_both_ways(const weir_tokenizer *t, weir_span text, weir_buffer *want,
                            const char *label)
{
    weir_buffer got = {0}, decoded = {0};
    assert_int_equal(weir_encode(&t->encoding, text, &got, NULL), WEIR_OK);
    assert_buffers_equal(&got, want, label);
    show_ids(t, (const void *)got.data, got.length / sizeof(int32_t), &decoded);
    assert_span(weir_span_of_buffer(&decoded), text);
    weir_buffer_free(&got);
    weir_buffer_free(&decoded);
    weir_buffer_free(want);
}

static void check_short(const weir_tokenizer *t, const weir_json *c, const char *line)
{
    weir_buffer want = {0};
    append_json_ids(weir_json_get(c, "ids"), &want);
    check_both_ways(t, weir_span_of_json(weir_json_get(c, "text")), &want, line);
}

static void expand_runs(const weir_json *runs, weir_buffer *out)
{
    for (uint32_t i = 0; i < runs->length; i++) {
        const weir_json *value = &runs->items[i].items[0];
        uint64_t count = 0, id;
        assert_true(weir_json_uint(&runs->items[i].items[1], &count));
        while (count--) {
            if (weir_json_uint(value, &id))
                weir_buffer_append(out, &(int32_t){(int32_t)id}, sizeof(int32_t));
            else
                weir_buffer_append(out, value->text, value->length);
        }
    }
}

static void check_long(const weir_tokenizer *t, const weir_json *c, const char *line)
{
    weir_buffer text = {0}, want = {0};
    expand_runs(weir_json_get(c, "text_runs"), &text);
    expand_runs(weir_json_get(c, "id_runs"), &want);
    check_both_ways(t, weir_span_of_buffer(&text), &want, line);
    weir_buffer_free(&text);
}

static void every_case_matches(void **state)
{
    (void)state;
    weir_tokenizer t;
    load_shared_tokenizer(&t, "published/kimi-k3");
    assert_int_equal(t.encoding.vocab.n_tokens, 163840);
    assert_true(for_each_case(&t, "conformance/text/kimi-tokenize.jsonl", check_short) > 0);
    assert_true(for_each_case(&t, "conformance/text/kimi-tokenize-long.jsonl", check_long) > 0);
    assert_span(weir_vocab_bytes(&t.encoding.vocab, 163592),
                weir_span_of("<|reserved_token_163592|>"));
    weir_tokenizer_unload(&t);
}

static void control_ids_follow_the_ranks(void **state)
{
    (void)state;
    weir_tokenizer t;
    load_shared_tokenizer(&t, "conformance/text/tiny-tokenizer");
    assert_ptr_equal(t.format, &weir_chat_k3);
    assert_int_equal(t.n_stop_ids, 2);
    assert_int_equal(t.stop_ids[0], 498);
    assert_int_equal(t.stop_ids[1], 497);
    assert_int_equal(t.encoding.start_id, WEIR_NO_TOKEN);
    weir_tokenizer_unload(&t);
}

static unsigned class_named(weir_span name)
{
    static const struct {
        const char *name;
        unsigned bit;
    } classes[] = {
        {"Lu", WEIR_UNICODE_UPPER},          {"Lt", WEIR_UNICODE_UPPER},
        {"Ll", WEIR_UNICODE_LOWER},          {"Lm", WEIR_UNICODE_CASELESS},
        {"Lo", WEIR_UNICODE_CASELESS},       {"M", WEIR_UNICODE_MARK},
        {"N", WEIR_UNICODE_NUMBER},          {"Han", WEIR_UNICODE_HAN},
        {"White_Space", WEIR_UNICODE_SPACE},
    };
    for (size_t i = 0; i < WEIR_COUNT(classes); i++)
        if (weir_span_is(name, classes[i].name)) return classes[i].bit;
    fail_msg("unknown class %.*s", WEIR_SPAN_QUOTED(name));
    return 0;
}

static void every_character_has_its_classes(void **state)
{
    (void)state;
    static uint8_t want[0x110002];
    weir_buffer file = {0};
    read_shared_file("conformance/text/unicode-classes.txt", &file);
    for (weir_span rest = weir_span_of_buffer(&file), line, name; rest.length;) {
        weir_span_cut(&rest, "\n", &line);
        if (weir_span_take(&line, "#")) continue;
        weir_span_cut(&line, " ", &name);
        char *end;
        const unsigned long first = strtoul(line.text, &end, 16), last = strtoul(end, NULL, 16);
        const unsigned bit = class_named(name);
        for (unsigned long code = first; code <= last; code++) want[code] |= bit;
    }
    weir_buffer_free(&file);
    for (uint32_t code = 0; code < WEIR_COUNT(want); code++)
        if ((weir_unicode_classes(code) & ~(unsigned)WEIR_UNICODE_SIGN) !=
            want[code]) /* not listed */
            fail_msg("U+%04X", code);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_case_matches),
        cmocka_unit_test(control_ids_follow_the_ranks),
        cmocka_unit_test(every_character_has_its_classes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
