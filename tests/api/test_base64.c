#include <string.h>

#include "support/unit.h"

static void every_spelling_decodes_in_place(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", ""},
        {"d2Vpcg==", "weir"},
        {"d2Vpcg", "weir"},
        {"d2Vpcg=====", "weir"},
        {" d2\tVp\r\ncg=\n=\n", "weir"},
        {"d2Vpc", "wei"},
        {"+/+/", "\xfb\xff\xbf"},
        {"-_-_", "\xfb\xff\xbf"},
    };
    for (size_t i = 0; i < WEIR_COUNT(cases); i++) {
        char text[32];
        size_t n = strlen(cases[i][0]);
        memcpy(text, cases[i][0], n);
        assert_int_equal(weir_decode_base64(text, n, text, &n, NULL), WEIR_OK);
        assert_int_equal(n, strlen(cases[i][1]));
        assert_memory_equal(text, cases[i][1], n);
    }
}

static void other_text_is_refused(void **state)
{
    (void)state;
    static const char cases[][5] = {"d2*p", "d2=p", "d2\0p", "d2\xc3\xa9"};
    for (size_t i = 0; i < WEIR_COUNT(cases); i++) {
        char bytes[4];
        size_t n;
        assert_int_equal(weir_decode_base64(cases[i], 4, bytes, &n, NULL), WEIR_E_ARGUMENT);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_spelling_decodes_in_place),
                                       cmocka_unit_test(other_text_is_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
