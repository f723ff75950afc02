/* Shares reads out among drives by their measured rates. Each read goes where it should end
 * soonest, so a slow drive gets one only while the fast ones have a longer queue. Times are in
 * seconds, on any clock. The caller locks. */
#ifndef WEIR_STREAM_BALANCE_H
#define WEIR_STREAM_BALANCE_H

#include <stdint.h>

enum { WEIR_MAX_DRIVES = 8 };

typedef struct {
    uint64_t bytes_in_flight;
    double bytes, busy_seconds; /* recent: both fade with every read */
    double updated;             /* when a read last began or ended */
} weir_drive_load;

/* Zero at first. */
typedef struct {
    weir_drive_load drives[WEIR_MAX_DRIVES];
} weir_balance;

/* Picks among the drives whose bits are set in `candidates`, which is not 0. Returns
 * WEIR_MAX_DRIVES if there are several and each is still on its first read: ask again when one
 * ends. */
uint32_t weir_balance_begin(weir_balance *balance, uint32_t candidates, uint64_t bytes, double now);
void weir_balance_end(weir_balance *balance, uint32_t drive, uint64_t bytes, double now);

#endif
