#include "stream/balance.h"

#include <math.h>

#define FADE 0.95
/* An idle drive is timed again after this many of its own reads' time, which bounds the cost. */
#define RETRY_READS 200

static void advance(weir_drive_load *load, double now)
{
    if (load->bytes_in_flight) load->busy_seconds += now - load->updated;
    load->updated = now;
}

static double seconds_to_finish(const weir_drive_load *load, uint64_t bytes, double now)
{
    if (load->bytes <= 0) return load->bytes_in_flight ? HUGE_VAL : 0; /* one read, to time it */
    const double seconds =
        (double)(load->bytes_in_flight + bytes) * load->busy_seconds / load->bytes;
    return !load->bytes_in_flight && now - load->updated > RETRY_READS * seconds ? 0 : seconds;
}

uint32_t weir_balance_begin(weir_balance *balance, uint32_t candidates, uint64_t bytes, double now)
{
    uint32_t best = WEIR_MAX_DRIVES;
    double soonest = 0;
    for (uint32_t d = 0; d < WEIR_MAX_DRIVES; d++) {
        if (!(candidates >> d & 1)) continue;
        const double seconds = seconds_to_finish(&balance->drives[d], bytes, now);
        if (best == WEIR_MAX_DRIVES || seconds < soonest) {
            best = d;
            soonest = seconds;
        }
    }
    if (soonest == HUGE_VAL && candidates != 1U << best) return WEIR_MAX_DRIVES;
    advance(&balance->drives[best], now);
    balance->drives[best].bytes_in_flight += bytes;
    return best;
}

void weir_balance_end(weir_balance *balance, uint32_t drive, uint64_t bytes, double now)
{
    weir_drive_load *load = &balance->drives[drive];
    advance(load, now);
    load->bytes_in_flight -= bytes;
    load->bytes = (load->bytes + (double)bytes) * FADE;
    load->busy_seconds *= FADE;
}
