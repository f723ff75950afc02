#include "common/clock.h"

#include <time.h>

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

date_text local_date(void)
{
    const time_t now = time(NULL);
    struct tm parts = {.tm_mday = 1};
    tzset();
    localtime_r(&now, &parts);
    date_text date;
    strftime(date.text, sizeof date.text, "%Y-%m-%d", &parts);
    return date;
}
