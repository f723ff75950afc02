#include "base/numbers.h"
#include "base/utf8.h"
#include "support/texts.h"

static void every_character_comes_back_and_its_prefixes_are_incomplete(void **state)
{
    (void)state;
    for (uint32_t code = 0; code <= 0x10ffff; code++) {
        char bytes[4];
        uint32_t got;
        const size_t n = weir_utf8_encode(code, bytes);
        const uint32_t want = code >> 11 == 0xd800 >> 11 ? WEIR_UTF8_REPLACEMENT : code;
        if (weir_utf8_decode(bytes, n, &got) != n || got != want) fail_msg("U+%04X", code);
        for (size_t cut = 1; cut < n; cut++)
            if (weir_utf8_decode(bytes, cut, &got) != cut || got != WEIR_UTF8_INCOMPLETE)
                fail_msg("U+%04X cut to %zu bytes", code, cut);
    }
}

static void only_the_shortest_form_decodes(void **state)
{
    (void)state;
    uint64_t random = 1;
    for (int i = 0; i < 200000; i++) {
        const uint32_t bytes = ((uint32_t)weir_random(&random) & 0xbfbfbfff) | 0x808080;
        uint32_t code;
        char again[4];
        const size_t n = weir_utf8_decode((const char *)&bytes, sizeof bytes, &code);
        if (code == WEIR_UTF8_INVALID) continue;
        if (weir_utf8_encode(code, again) != n || memcmp(again, &bytes, n)) fail_msg("%08x", bytes);
    }
}

static void bad_bytes_are_taken_by_their_longest_valid_start(void **state)
{
    (void)state;
    static const struct {
        const char *bytes;
        size_t used;
    } cases[] = {{"\x80", 1},         {"\xc0\xaf", 1},  {"\xed\xa0\x80", 1},
                 {"\xf4\x90\x80", 1}, {"\xe6\xb0!", 2}, {"\xf0\x9f\x8c!", 3}};
    for (size_t i = 0; i < WEIR_COUNT(cases); i++) {
        uint32_t code;
        assert_int_equal(weir_utf8_decode(cases[i].bytes, strlen(cases[i].bytes), &code),
                         cases[i].used);
        assert_int_equal(code, WEIR_UTF8_INVALID);
    }
}

static void files_are_read_as_editors_save_them(void **state)
{
    (void)state;
    static const struct {
        weir_span file;
        const char *want;
    } cases[] = {
        {{"a", 1}, "a"},
        {{"\xef\xbb\xbfz", 4}, "z"},
        {{"\xff\xfe", 2}, ""},
        {{"\xff\xfez\0\x3c\xd8\x0a\xdf", 8}, "z🌊"},
        {{"\xfe\xff\0z\xd8\x3c\xdf\x0a", 8}, "z🌊"},
        {{"\xff\xfe\x3c\xd8z\0z", 7}, "\ufffdz\ufffd"},
    };
    for (size_t i = 0; i < WEIR_COUNT(cases); i++) {
        weir_buffer recoded = {0};
        weir_span text = cases[i].file;
        weir_utf8_from_file(&text.text, &text.length, &recoded);
        assert_span(text, weir_span_of(cases[i].want));
        weir_buffer_free(&recoded);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_character_comes_back_and_its_prefixes_are_incomplete),
        cmocka_unit_test(only_the_shortest_form_decodes),
        cmocka_unit_test(bad_bytes_are_taken_by_their_longest_valid_start),
        cmocka_unit_test(files_are_read_as_editors_save_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
