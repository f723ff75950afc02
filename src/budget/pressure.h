/* Decides how large the expert cache may be while other programs want the RAM.
 *
 * The cache, were it full, must leave a margin of available memory. When it would not, it shrinks
 * until it leaves twice that. Available memory counts page cache that may be in hard use, so the
 * cache also shrinks while the system stalls. It grows again after a calm spell, and only into
 * memory beyond three margins, so that it does not swing. */
#ifndef WEIR_BUDGET_PRESSURE_H
#define WEIR_BUDGET_PRESSURE_H

#include "base/status.h"
#include "os/memory.h"

#define WEIR_LOOK_SECONDS 0.25
#define WEIR_CALM_SECONDS 10.0

/* Set the first two fields and zero the rest. */
typedef struct {
    const weir_io *io;
    weir_log log;
    uint64_t ceiling_bytes; /* of the cache; 0: none */
    double looked_at, shrunk_at;
    weir_strain strain; /* these two as they were at the last look */
    uint64_t held_bytes;
    bool told;
} weir_pressure;

/* The cache's bytes. */
typedef struct {
    uint64_t least;
    uint64_t held; /* in RAM now */
    uint64_t most; /* that the budget leaves it */
} weir_cache_extent;

uint64_t weir_pressure_margin(weir_memory memory);

/* Probes the system and sets `ceiling_bytes`. `now` is in seconds. */
void weir_pressure_look(weir_pressure *pressure, double now, weir_cache_extent cache);

#endif
