#include "prefix/in_flight.h"

#include "base/numbers.h"
#include "os/wait.h"

/* A short prompt can run between the blocks of a long one. It gives that up only to save at least
 * the first of these, and either the second or a quarter of the step that it would wait for. */
enum { LEAST_SAVED = 64, ALWAYS_WORTH_SAVING = 256 };

#define POLL_SECONDS 0.1

void weir_in_flight_init(weir_in_flight *all, uint32_t max_rows, bool is_patient)
{
    *all = (weir_in_flight){.max_rows = max_rows, .is_patient = is_patient};
    pthread_mutex_init(&all->mutex, NULL);
    pthread_cond_init(&all->changed, NULL);
}

void weir_in_flight_destroy(weir_in_flight *all)
{
    pthread_cond_destroy(&all->changed);
    pthread_mutex_destroy(&all->mutex);
}

static void unlock_changed(weir_in_flight *all)
{
    all->n_changes++;
    pthread_cond_broadcast(&all->changed);
    pthread_mutex_unlock(&all->mutex);
}

static weir_prompt_in_flight **link_to(weir_in_flight *all, const weir_prompt_in_flight *prompt)
{
    weir_prompt_in_flight **link = &all->first;
    while (*link != prompt) link = &(*link)->next;
    return link;
}

void weir_in_flight_begin(weir_in_flight *all, weir_prompt_in_flight *prompt, weir_history history)
{
    *prompt = (weir_prompt_in_flight){.history = history};
    pthread_mutex_lock(&all->mutex);
    *link_to(all, NULL) = prompt;
    pthread_mutex_unlock(&all->mutex);
}

void weir_in_flight_end(weir_in_flight *all, weir_prompt_in_flight *prompt)
{
    pthread_mutex_lock(&all->mutex);
    *link_to(all, prompt) = prompt->next;
    unlock_changed(all);
}

void weir_in_flight_announce(weir_in_flight *all, weir_prompt_in_flight *prompt,
                             const weir_snapshot_outlook *outlook)
{
    pthread_mutex_lock(&all->mutex);
    prompt->computes = true;
    prompt->outlook = *outlook;
    unlock_changed(all);
}

static size_t least_saved(const weir_in_flight *all)
{
    return all->is_patient ? WEIR_LEAST_START : LEAST_SAVED;
}

/* Only the snapshot at a prompt's end has logits, so short of that the follower computes a row. */
static size_t fork_of(const weir_prompt_in_flight *leader, const weir_prompt_in_flight *follower)
{
    const size_t common = weir_history_common(leader->history, follower->history);
    return common && common == follower->history.length && common < leader->history.length
               ? common - 1
               : common;
}

size_t weir_in_flight_next_fork(weir_in_flight *all, const weir_prompt_in_flight *prompt,
                                size_t position)
{
    size_t next = SIZE_MAX;
    pthread_mutex_lock(&all->mutex);
    for (const weir_prompt_in_flight *later = prompt->next; later; later = later->next) {
        const size_t fork = later->computes ? 0 : fork_of(prompt, later);
        if (fork > position && fork >= least_saved(all)) next = WEIR_MIN(next, fork);
    }
    pthread_mutex_unlock(&all->mutex);
    return next;
}

/* The earliest prompt that is worth waiting for, or NULL, and the snapshot that it will leave. */
static const weir_prompt_in_flight *find_leader(const weir_in_flight *all,
                                                const weir_prompt_in_flight *prompt, size_t depth,
                                                size_t *position)
{
    for (const weir_prompt_in_flight *leader = all->first; leader != prompt;
         leader = leader->next) {
        const weir_snapshot_outlook *outlook = &leader->outlook;
        const size_t fork = fork_of(leader, prompt);
        *position = fork > outlook->settled ? fork : 0;
        for (uint32_t i = 0; i < outlook->n_marks; i++)
            if (outlook->marks[i] <= fork) *position = WEIR_MAX(*position, outlook->marks[i]);
        const size_t n_saved = weir_saturating_sub(*position, depth),
                     step = WEIR_MIN(weir_saturating_sub(leader->history.length, depth),
                                     all->max_rows);
        if (n_saved && *position == prompt->awaited) return leader;
        if (n_saved >= least_saved(all) &&
            (all->is_patient || n_saved >= WEIR_MIN(ALWAYS_WORTH_SAVING, step / 4)))
            return leader;
    }
    return NULL;
}

bool weir_in_flight_has_leader(weir_in_flight *all, const weir_prompt_in_flight *prompt,
                               size_t depth)
{
    size_t position;
    pthread_mutex_lock(&all->mutex);
    const bool has = find_leader(all, prompt, depth, &position);
    pthread_mutex_unlock(&all->mutex);
    return has;
}

weir_status weir_in_flight_wait(weir_in_flight *all, weir_prompt_in_flight *prompt, size_t depth,
                                const weir_progress *progress, weir_error *err)
{
    weir_status st = WEIR_OK;
    size_t position;
    pthread_mutex_lock(&all->mutex);
    const uint64_t n_changes = all->n_changes;
    /* It stays in the list for as long as nothing changes. */
    const weir_prompt_in_flight *leader = find_leader(all, prompt, depth, &position);
    if (leader) prompt->awaited = position;
    while (!st && leader && all->n_changes == n_changes) {
        const size_t n_done = leader->n_done, done = WEIR_MAX(depth, WEIR_MIN(n_done, position));
        pthread_mutex_unlock(&all->mutex);
        st = weir_report(progress, done, prompt->history.length, err);
        pthread_mutex_lock(&all->mutex);
        if (!st && all->n_changes == n_changes)
            weir_wait_until(&all->changed, &all->mutex, weir_deadline(POLL_SECONDS));
    }
    pthread_mutex_unlock(&all->mutex);
    return st;
}
