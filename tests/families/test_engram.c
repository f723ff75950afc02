/* What DeepSeek's Engram hashes: the classes of tokens, and the factors that multiply them. */
#include "base/numbers.h"
#include "families/engram_config.h"
#include "support/unit.h"
#include "text/classes.h"

static void the_factors_are_numpys(void **state)
{
    (void)state;
    static const uint64_t first[] = {76632096046245, 4839876093313, 35959672319349, 73987337458391},
                          second[] = {67716810739261, 51510806800915, 30921347202721,
                                      82619226485591};
    uint64_t got[4];
    weir_engram_factors(1, 99092, got, 4);
    assert_memory_equal(got, first, sizeof got);
    weir_engram_factors(14, 99092, got, 4);
    assert_memory_equal(got, second, sizeof got);
}

static void tokens_that_normalise_alike_share_a_class(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        uint32_t class;
    } tokens[] = {
        {"the", 0},
        {" Th\u00c9\n", 0},
        {"\uff34he\u0301\u3000", 0}, /* a wide letter, a mark and a wide space */
        {"\n\n", 1},
        {"\u00a0\t", 1},
        {"\u0301", 2}, /* nothing is left of these, so they stay as they are */
        {"\u0302", 3},
        {"\ufb01 \r\n1", 4},
        {"FI \u2460", 4},
        {"\ud55c", 5},
        {"\u1112\u1161\u11ab", 5},
        {"\u00c6", 6},
        {"\xe6", 6}, /* a lone byte goes by its spelling */
        {"\xc6", 7},
        {NULL, 0},
        {"fi1", 8},
    };
    weir_vocab vocab = {0};
    for (size_t id = 0; id < WEIR_COUNT(tokens); id++)
        if (tokens[id].text)
            assert_succeeds(weir_vocab_define(&vocab, id, weir_span_of(tokens[id].text),
                                              WEIR_TOKEN_ORDINARY, &err));
    uint32_t classes[WEIR_COUNT(tokens)], n_classes;
    assert_succeeds(weir_token_classes(&vocab, WEIR_COUNT(tokens), classes, &n_classes, &err));
    for (size_t id = 0; id < WEIR_COUNT(tokens); id++)
        if (classes[id] != tokens[id].class) fail_msg("token %zu is in class %u", id, classes[id]);
    assert_int_equal(n_classes, 9);
    weir_vocab_free(&vocab);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_factors_are_numpys),
                                       cmocka_unit_test(tokens_that_normalise_alike_share_a_class)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
