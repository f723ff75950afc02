#include "budget/pressure.h"

#include "base/numbers.h"

#define STALLED_SHARE 0.1
#define FAULTS_A_SECOND 200

uint64_t weir_pressure_margin(weir_memory memory)
{
    return WEIR_MIN(memory.limit_bytes / 32, 512 * WEIR_MIB);
}

/* Filling the cache stalls too, while the kernel clears huge pages for it. And with plenty of
 * memory available, a stall is that of a neighbour under a limit of its own. */
static bool is_strained(const weir_pressure *p, double now, weir_strain strain, weir_memory memory,
                        uint64_t held_bytes)
{
    if (p->looked_at == 0 || memory.available_bytes > memory.limit_bytes / 3) return false;
    const double seconds = now - p->looked_at;
    const uint64_t stalled = weir_saturating_sub(strain.stalled_us, p->strain.stalled_us),
                   faults = weir_saturating_sub(strain.major_faults, p->strain.major_faults);
    return strain.warned || (double)faults > FAULTS_A_SECOND * seconds ||
           (held_bytes <= p->held_bytes && (double)stalled > STALLED_SHARE * seconds * 1e6);
}

void weir_pressure_look(weir_pressure *p, double now, weir_cache_extent cache)
{
    const weir_memory memory = weir_memory_probe(p->io);
    const weir_strain strain = weir_strain_probe(p->io);
    const uint64_t margin = weir_pressure_margin(memory),
                   reach = weir_saturating_add(cache.held, memory.available_bytes),
                   before = p->ceiling_bytes ? WEIR_MIN(p->ceiling_bytes, cache.most) : cache.most;
    uint64_t size = before;
    if (size + margin > reach) size = weir_saturating_sub(reach, 2 * margin);
    if (is_strained(p, now, strain, memory, cache.held)) size = WEIR_MIN(size, cache.held / 8 * 7);

    if (size < before) {
        p->shrunk_at = now;
    } else if (now - p->shrunk_at >= WEIR_CALM_SECONDS) {
        const uint64_t step = WEIR_MIN(size + cache.most / 8, cache.most);
        size = WEIR_MAX(size, WEIR_MIN(step, weir_saturating_sub(reach, 3 * margin)));
    }
    size = WEIR_MAX(size, cache.least);
    if (size < before && !p->told) {
        weir_notice(&p->log,
                    "memory is short, so the expert cache shrinks from %s to %s; it grows again "
                    "when there is room",
                    weir_size(before).text, weir_size(size).text);
        p->told = true;
    }
    p->ceiling_bytes = size < cache.most ? size : 0;
    p->looked_at = now;
    p->strain = strain;
    p->held_bytes = WEIR_MIN(cache.held, size);
}
