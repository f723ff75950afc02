/* The time and the date. */
#ifndef WEIR_COMMON_CLOCK_H
#define WEIR_COMMON_CLOCK_H

/* Seconds on a clock that never jumps. */
double seconds_now(void);

/* Today in the user's time zone, such as "2025-01-31". If SOURCE_DATE_EPOCH is a count of seconds,
 * that moment in UTC instead, such as "2025-01-31T09:05:00". */
typedef struct {
    char text[32];
} date_text;
date_text local_date(void);

#endif
