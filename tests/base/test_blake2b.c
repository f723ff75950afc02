/* The digests are those of Python's hashlib.blake2b(digest_size=32). */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>

#include <cmocka.h>

#include "base/blake2b.h"
#include "base/numbers.h"

static void test_known_digests_in_any_pieces(void **state)
{
    (void)state;
    static const struct {
        size_t length;
        const char *digest;
    } cases[] = {
        {0, "0e5751c026e543b2e8ab2eb06099daa1d1e5df47778f7787faab45cdf12fe3a8"},
        {3, "3d8c3d594928271f44aad7a04b177154806867bcf918e1549c0bc16f9da2b09b"},
        {128, "c3582f71ebb2be66fa5dd750f80baae97554f3b015663c8be377cfcb2488c1d1"},
        {129, "f7f3c46ba2564ff4c4c162da1f5b605f9f1c4aa6a20652a9f9a337c1a2f5b9c9"},
        {256, "582f782226018ec33076bd8d1c42413530ac7e1126260ffc0f306ba3befc3f24"},
        {1000, "b372d0608f720c8c3dd41e9c8eecb10143b41abe520b616607e754bf79c08331"},
    };
    uint8_t message[1000];
    for (size_t i = 0; i < sizeof message; i++) message[i] = (uint8_t)(i % 251);
    for (size_t c = 0; c < WEIR_COUNT(cases); c++) {
        for (size_t piece = 1; piece < 300; piece++) {
            weir_hasher hasher = weir_hash_start();
            for (size_t at = 0; at < cases[c].length; at += piece)
                weir_hash_add(&hasher, message + at, WEIR_MIN(piece, cases[c].length - at));
            const weir_digest digest = weir_hash_digest(&hasher);
            char text[2 * sizeof digest + 1];
            for (size_t i = 0; i < sizeof digest; i++)
                snprintf(text + 2 * i, 3, "%02x", digest.bytes[i]);
            assert_string_equal(text, cases[c].digest);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_known_digests_in_any_pieces)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
