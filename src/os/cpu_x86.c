/* An x86 CPU answers in the same way under every system. */
#include <cpuid.h>

#include "os/cpu.h"

/* The registers that the system saves for each thread, as bits of XCR0. */
enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xe6 };

static bool has_all(uint32_t bits, uint32_t wanted) { return (bits & wanted) == wanted; }

uint32_t weir_cpu_features(void)
{
    unsigned a, b, c, d;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C))
        return 0;
    uint32_t saved, saved_high;
    __asm__("xgetbv" : "=a"(saved), "=d"(saved_high) : "c"(0));
    if (!has_all(saved, SAVES_YMM) || !__get_cpuid_count(7, 0, &a, &b, &c, &d) || !(b & bit_AVX2))
        return 0;

    uint32_t features = WEIR_CPU_AVX2;
    if (has_all(saved, SAVES_ZMM) && has_all(c, bit_AVX512VBMI | bit_AVX512VNNI) &&
        has_all(b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL))
        features |= WEIR_CPU_AVX512;
    if (a >= 1 && __get_cpuid_count(7, 1, &a, &b, &c, &d) && a >> 4 & 1)
        features |= WEIR_CPU_AVX_VNNI;
    return features;
}
