#include "common/clock.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

date_text local_date(void)
{
    const char *fixed = getenv("SOURCE_DATE_EPOCH");
    char *end = NULL;
    const time_t then = fixed ? (time_t)strtoll(fixed, &end, 10) : 0, now = time(NULL);
    struct tm parts = {.tm_mday = 1};
    date_text date;
    if (fixed && *fixed && !*end && gmtime_r(&then, &parts)) {
        strftime(date.text, sizeof date.text, "%Y-%m-%dT%H:%M:%S", &parts);
        return date;
    }
    static pthread_once_t zone_is_read = PTHREAD_ONCE_INIT;
    pthread_once(&zone_is_read, tzset);
    localtime_r(&now, &parts);
    strftime(date.text, sizeof date.text, "%Y-%m-%d", &parts);
    return date;
}
