/* A struct whose size was never set is refused, not left empty. */
#include "support/unit.h"

static void a_size_of_zero_is_a_wrong_call(void **state)
{
    (void)state;
    assert_int_equal(weir_describe("model", &(weir_info){0}, NULL), WEIR_E_ARGUMENT);
    assert_int_equal(weir_make_plan("model", NULL, &(weir_plan){0}, NULL), WEIR_E_ARGUMENT);
    assert_int_equal(weir_make_forecast("model", NULL, NULL, 0, &(weir_forecast){0}, NULL),
                     WEIR_E_ARGUMENT);
    assert_int_equal(weir_verify("model", &(weir_verify_options){0}, NULL), WEIR_E_ARGUMENT);
    assert_int_equal(weir_verify("model", NULL, NULL), WEIR_E_NOT_FOUND);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_size_of_zero_is_a_wrong_call)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
