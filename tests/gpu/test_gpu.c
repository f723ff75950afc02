/* One program, so that its tests share their compiled shaders. */

#include "gpu/blocks/kinds.h"
#include "gpu/check.h"
#include "gpu/products_tests.h"
#include "gpu/steps_tests.h"

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tiled_products_have_the_bits_of_scalar_code),
        cmocka_unit_test(mxfp4_products_have_the_bits_of_scalar_code),
        cmocka_unit_test(activations_and_rounding_have_the_cpus_bits),
        cmocka_unit_test(logits_depend_on_neither_history_nor_placement),
        cmocka_unit_test(models_without_blocks_there_have_the_cpus_bits),
        cmocka_unit_test(a_cancelled_prompt_resumes_to_the_same_bits),
        cmocka_unit_test(a_prompt_that_is_always_cancelled_ends_with_the_same_bits),
        cmocka_unit_test(a_lagging_context_can_be_reused_and_saved),
        cmocka_unit_test(a_device_that_dies_silently_is_found_out),
        cmocka_unit_test(a_lost_device_leaves_the_work_to_the_cpu),
        cmocka_unit_test(refused_memory_costs_only_speed_or_the_device),
        cmocka_unit_test(a_device_that_computes_wrongly_is_not_used),
    };
    /* Mesa keeps a table of the CPU's caches for good, which looks leaked once it is unloaded. */
    find_symbol("libvulkan_lvp.so", "vk_icdGetInstanceProcAddr");
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, close_test_gpu);
}
