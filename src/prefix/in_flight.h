/* The prompts that are being computed through one prefix cache, so that those that share a long
 * start compute it once: the later ones wait for the snapshot that the earliest leaves where they
 * part.
 *
 * A prompt WAITS from its beginning until it resumes from a snapshot, and then COMPUTES until its
 * end. It waits only for prompts that began before it, so there is no circle, and every call ends
 * its prompt, whatever the outcome. Waiting promises nothing: afterwards a prompt takes whatever
 * the cache has, such as the suspended step of one that was cancelled.
 *
 * `mutex` guards the list and its prompts. It may be taken with the model's lock held, but never
 * the other way round, so a waiting call can be cancelled in the middle of another's step. */
#ifndef WEIR_PREFIX_IN_FLIGHT_H
#define WEIR_PREFIX_IN_FLIGHT_H

#include <pthread.h>
#include <stdatomic.h>

#include "pass/history.h"
#include "pass/suspension.h"

/* The fewest positions that packed prompts wait for. Fewer they may share by chance. */
enum { WEIR_LEAST_START = 16 };

/* Where a prompt is still to leave snapshots. */
typedef struct {
    size_t settled;               /* it leaves one wherever it is asked to beyond this position */
    size_t marks[WEIR_MAX_MARKS]; /* and at these, in the step under way */
    uint32_t n_marks;
} weir_snapshot_outlook;

typedef struct weir_prompt_in_flight weir_prompt_in_flight;
struct weir_prompt_in_flight {
    weir_prompt_in_flight *next;
    weir_history history; /* borrowed until its end */
    size_t awaited;       /* the snapshot that it last waited for */
    bool computes;
    weir_snapshot_outlook outlook;
    atomic_size_t n_done; /* its progress, which needs no lock */
};

typedef struct {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    uint64_t n_changes;
    weir_prompt_in_flight *first; /* oldest first */
    bool is_patient;   /* steps are packed, so no prompt could run sooner by not waiting */
    uint32_t max_rows; /* of a step */
} weir_in_flight;

void weir_in_flight_init(weir_in_flight *all, uint32_t max_rows, bool is_patient);
void weir_in_flight_destroy(weir_in_flight *all);

void weir_in_flight_begin(weir_in_flight *all, weir_prompt_in_flight *prompt, weir_history history);
void weir_in_flight_end(weir_in_flight *all, weir_prompt_in_flight *prompt);

/* Whether an earlier prompt will leave a snapshot that is worth waiting for, beside one of `depth`.
 */
bool weir_in_flight_has_leader(weir_in_flight *all, const weir_prompt_in_flight *prompt,
                               size_t depth);
/* Without the model's lock: if so, waits for any change, and meanwhile tells `progress` how far
 * that prompt has come. */
weir_status weir_in_flight_wait(weir_in_flight *all, weir_prompt_in_flight *prompt, size_t depth,
                                const weir_progress *progress, weir_error *err);

/* The first position after `position` at which a waiting prompt would like to resume from this
 * one; SIZE_MAX if there is none. */
size_t weir_in_flight_next_fork(weir_in_flight *all, const weir_prompt_in_flight *prompt,
                                size_t position);

/* Says that the prompt computes, and what it will still leave. */
void weir_in_flight_announce(weir_in_flight *all, weir_prompt_in_flight *prompt,
                             const weir_snapshot_outlook *outlook);

#endif
