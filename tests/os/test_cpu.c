/* Counts cores on mock machines. */
#include "os/cpu.h"
#include "support/memory_io.h"
#include "support/system.h"
#include "support/unit.h"

static void add_core(memory_io *disk, uint32_t cpu, uint32_t sibling)
{
    for (uint32_t i = 0; i < 2; i++) {
        char path[96];
        snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%u/topology/thread_siblings_list",
                 i ? sibling : cpu);
        if (sibling == cpu)
            memory_io_print(disk, path, "%u\n", cpu);
        else
            memory_io_print(disk, path, "%u%c%u\n", cpu, sibling == cpu + 1 ? '-' : ',', sibling);
    }
}

static uint32_t count_among(const memory_io *disk, uint64_t mask)
{
    if (!system_has_proc) skip();
    return weir_count_cores(&disk->io, &(weir_cpu_set){{mask}});
}

static void siblings_count_once(void **state)
{
    (void)state;
    memory_io disk;
    memory_io_init(&disk);
    assert_int_equal(count_among(&disk, 0x7), 3); /* without sysfs, every CPU is a core */
    for (uint32_t cpu = 0; cpu < 16; cpu++) add_core(&disk, cpu, cpu + 16);
    assert_int_equal(count_among(&disk, 0xffffffff), 16);
    assert_int_equal(count_among(&disk, 0x00030000), 2);
    assert_int_equal(count_among(&disk, 0x00010001), 1);
    memory_io_free(&disk);
}

static void slow_cores_count_too(void **state)
{
    (void)state;
    memory_io disk;
    memory_io_init(&disk);
    for (uint32_t cpu = 0; cpu < 16; cpu += 2) add_core(&disk, cpu, cpu + 1);
    for (uint32_t cpu = 16; cpu < 18; cpu++) add_core(&disk, cpu, cpu);
    assert_int_equal(count_among(&disk, 0x3ffff), 10);
    memory_io_free(&disk);
}

static void the_tightest_quota_above_caps_the_count(void **state)
{
    (void)state;
    memory_io disk;
    memory_io_init(&disk);
    memory_io_print(&disk, "/proc/self/cgroup", "0::/a/b\n");
    memory_io_print(&disk, "/sys/fs/cgroup/a/b/cpu.max", "max 100000\n");
    assert_int_equal(count_among(&disk, 0xffff), 16);
    memory_io_print(&disk, "/sys/fs/cgroup/a/cpu.max", "250000 100000\n");
    assert_int_equal(count_among(&disk, 0xffff), 3);

    memory_io_print(&disk, "/proc/self/cgroup", "3:cpuset:/x\n2:cpu,cpuacct:/docker/1\n");
    memory_io_print(&disk, "/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    memory_io_print(&disk, "/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(count_among(&disk, 0xffff), 16);
    memory_io_print(&disk, "/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "10000\n");
    assert_int_equal(count_among(&disk, 0xffff), 1);
    memory_io_free(&disk);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(siblings_count_once),
        cmocka_unit_test(slow_cores_count_too),
        cmocka_unit_test(the_tightest_quota_above_caps_the_count),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
