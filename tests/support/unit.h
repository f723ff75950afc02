/* cmocka, with assertions on statuses and a log that keeps its notices. */
#ifndef WEIR_TESTS_UNIT_H
#define WEIR_TESTS_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "base/numbers.h"
#include "weir.h"

/* These two declare the `err` that `call` is to fill. */
#define assert_succeeds(call)                                                                      \
    do {                                                                                           \
        weir_error err;                                                                            \
        if (call) fail_msg("%s: %s", #call, err.message);                                          \
    } while (0)

#define assert_fails(call, want, mentions)                                                         \
    do {                                                                                           \
        weir_error err = {0};                                                                      \
        if ((call) != (want) || !strstr(err.message, mentions))                                    \
            fail_msg("%s: wanted %s with \"%s\"; got %d: %s", #call, #want, mentions, err.status,  \
                     err.message);                                                                 \
    } while (0)

typedef struct {
    const char *topic;
    atomic_int count; /* of the notices that mention it */
} notice_counter;

static inline void count_notice(void *user, const char *notice)
{
    notice_counter *counter = user;
    counter->count += strstr(notice, counter->topic) != NULL;
}

/* From 0 to `limit` - 1. */
static inline uint32_t random_below(uint64_t *random, uint64_t limit)
{
    return (uint32_t)(weir_random(random) % limit);
}

#endif
