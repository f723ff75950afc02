/* The tests' GPU: the real module, behind a driver that can fail or lie. It is Mesa's software
 * device, unless WEIR_GPU names another; WEIR_GPU_MODULE is another build of the module. One device
 * serves every model of a test program, since compiling shaders takes longer than the tests do. */
#ifndef WEIR_TESTS_GPU_DEVICE_H
#define WEIR_TESTS_GPU_DEVICE_H

#include <stdlib.h>

#include "gpu/driver.h"
#include "support/rig.h"
#include "support/system.h"

static struct {
    const weir_gpu_driver *real;
    weir_device *device;
    weir_device_facts facts;
    uint32_t frame;
    bool is_in_flight[WEIR_GPU_FRAMES];
    int n_allocations; /* that are yet to be released */
    uint64_t n_imports;

    /* A test sets these: */
    fault_trigger losses;   /* of launches, submissions and waits */
    fault_trigger refusals; /* of allocations */
    bool is_card;           /* it has memory of its own */
    bool refuses_imports;
    bool is_dead;       /* it runs nothing, and reports no failure */
    weir_shader broken; /* is silently not run, if it is below WEIR_N_SHADERS */
} test_gpu;

static bool test_submit(weir_device *device)
{
    test_gpu.is_in_flight[test_gpu.frame] = true;
    test_gpu.frame = (test_gpu.frame + 1) % WEIR_GPU_FRAMES;
    assert_true(test_gpu.real->submit(device));
    return !fault_fires(&test_gpu.losses);
}

static bool test_wait(weir_device *device, uint32_t frame)
{
    assert_true(test_gpu.is_in_flight[frame] && test_gpu.real->wait(device, frame));
    test_gpu.is_in_flight[frame] = false;
    return !fault_fires(&test_gpu.losses);
}

/* Runs what a model that lost the device has left, and goes on to the first frame. */
static void drain(weir_device *device)
{
    do {
        for (uint32_t i = 0; i < WEIR_GPU_FRAMES; i++)
            if (test_gpu.is_in_flight[i]) assert_true(test_gpu.real->wait(device, i));
        memset(test_gpu.is_in_flight, 0, sizeof test_gpu.is_in_flight);
        assert_true(test_gpu.real->submit(device) && test_gpu.real->wait(device, test_gpu.frame));
    } while ((test_gpu.frame = (test_gpu.frame + 1) % WEIR_GPU_FRAMES));
}

static weir_status test_open(const weir_gpu_driver *driver, const char *name, weir_device **device,
                             weir_device_facts *facts, weir_error *err)
{
    (void)driver, (void)name, (void)err;
    drain(*device = test_gpu.device);
    *facts = test_gpu.facts;
    facts->shares_ram = !test_gpu.is_card;
    return WEIR_OK;
}

static void test_close(weir_device *device)
{
    (void)device;
    assert_int_equal(test_gpu.n_allocations, 0);
}

static bool test_allocate(weir_device *device, weir_memory_kind kind, weir_device_memory *memory)
{
    if (fault_fires(&test_gpu.refusals) || (kind == WEIR_IMPORTED && test_gpu.refuses_imports) ||
        !test_gpu.real->allocate(device, kind, memory))
        return false;
    test_gpu.n_allocations++;
    test_gpu.n_imports += kind == WEIR_IMPORTED;
    return true;
}

static void test_release(weir_device *device, weir_device_memory *memory)
{
    if (test_gpu.losses.fired || test_gpu.refusals.fired) {
        const uint32_t frame = test_gpu.frame;
        drain(device);
        for (; test_gpu.frame != frame; test_gpu.frame++)
            assert_true(test_gpu.real->submit(device) &&
                        test_gpu.real->wait(device, test_gpu.frame));
    }
    test_gpu.n_allocations--;
    test_gpu.real->release(device, memory);
}

static bool test_launch(weir_device *device, const weir_launch *launch)
{
    if (launch->shader != test_gpu.broken && !test_gpu.is_dead)
        assert_true(test_gpu.real->launch(device, launch));
    return !fault_fires(&test_gpu.losses);
}

static void test_copy(weir_device *device, uint64_t to, uint64_t from, uint64_t bytes)
{
    if (!test_gpu.is_dead) test_gpu.real->copy(device, to, from, bytes);
}

/* Skips the test if there is no such device, but fails it in CI. */
static const weir_gpu_driver *test_driver(void)
{
    static weir_gpu_driver driver;
    test_gpu.losses = test_gpu.refusals = (fault_trigger){0};
    test_gpu.is_card = test_gpu.refuses_imports = test_gpu.is_dead = false;
    test_gpu.broken = WEIR_N_SHADERS;
    test_gpu.n_allocations = 0;
    if (test_gpu.device) return &driver;

    const char *name = getenv("WEIR_GPU"), *path = getenv("WEIR_GPU_MODULE");
    void *symbol = find_symbol(path ? path : WEIR_MODULE_PATH, "weir_vulkan_driver");
    weir_gpu_entry *entry;
    weir_error err = {.message = "the GPU's module was not built"};
    memcpy(&entry, &symbol, sizeof entry);
    test_gpu.real = symbol ? entry() : NULL;
    if (!test_gpu.real || test_gpu.real->open(test_gpu.real, name ? name : "llvmpipe",
                                              &test_gpu.device, &test_gpu.facts, &err)) {
        if (getenv("CI")) fail_msg("%s", err.message);
        print_message("%s\n", err.message);
        skip();
        abort(); /* not reached */
    }
    print_message("on %s, with matrix units of side %u\n", test_gpu.facts.name,
                  test_gpu.facts.matrix_side);
    driver = *test_gpu.real;
    driver.open = test_open;
    driver.close = test_close;
    driver.allocate = test_allocate;
    driver.release = test_release;
    driver.launch = test_launch;
    driver.copy = test_copy;
    driver.submit = test_submit;
    driver.wait = test_wait;
    return &driver;
}

static int close_test_gpu(void **state)
{
    (void)state;
    if (test_gpu.device) test_gpu.real->close(test_gpu.device);
    return 0;
}

#endif
