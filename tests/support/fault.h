/* Makes the Nth of some calls fail, once or for good. A sweep tries every N in both ways:
 *
 *     for (fault_sweep sweep = {0}; fault_sweep_next(&sweep, trigger);) run_and_check(); */
#ifndef WEIR_TESTS_FAULT_H
#define WEIR_TESTS_FAULT_H

#include <stdatomic.h>
#include <stdbool.h>

typedef struct {
    atomic_bool armed, for_good, fired;
    atomic_long n_to_pass;
} fault_trigger;

static inline void fault_arm(fault_trigger *trigger, long nth, bool for_good)
{
    trigger->n_to_pass = nth;
    trigger->for_good = for_good;
    trigger->fired = false;
    trigger->armed = true;
}

/* Counts a call, and says whether it is to fail. */
static inline bool fault_fires(fault_trigger *trigger)
{
    if (!trigger->armed) return false;
    const long n_left = trigger->n_to_pass--;
    const bool fires = trigger->for_good ? n_left <= 0 : n_left == 0;
    if (fires) trigger->fired = true;
    return fires;
}

typedef struct {
    long n_runs;
} fault_sweep;

/* False, with the trigger disarmed, once a run has made too few calls to meet its fault. */
static inline bool fault_sweep_next(fault_sweep *sweep, fault_trigger *trigger)
{
    trigger->armed = false;
    if (sweep->n_runs && !trigger->fired) return false;
    fault_arm(trigger, sweep->n_runs / 2, sweep->n_runs % 2);
    sweep->n_runs++;
    return true;
}

#endif
