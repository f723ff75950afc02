#include "queue.h"

void queue_init(request_queue *queue, uint32_t n_parallel, uint32_t n_queued)
{
    *queue = (request_queue){.n_parallel = n_parallel, .n_queued = n_queued};
    pthread_mutex_init(&queue->lock, NULL);
    pthread_cond_init(&queue->changed, NULL);
}

void queue_destroy(request_queue *queue)
{
    pthread_mutex_destroy(&queue->lock);
    pthread_cond_destroy(&queue->changed);
}

static void announce_and_unlock(request_queue *queue)
{
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
}

static queue_entry **link_to(request_queue *queue, const queue_entry *entry)
{
    queue_entry **link = &queue->first;
    while (*link != entry) link = &(*link)->next;
    return link;
}

bool queue_join(request_queue *queue, queue_entry *entry)
{
    pthread_mutex_lock(&queue->lock);
    const bool has_room = queue->n_entries < queue->n_parallel + queue->n_queued;
    if (has_room) {
        entry->most_running = queue->n_parallel;
        *link_to(queue, NULL) = entry;
        queue->n_entries++;
    }
    pthread_mutex_unlock(&queue->lock);
    return has_room;
}

static bool is_loan_awaited(const request_queue *queue)
{
    for (const queue_entry *each = queue->first; each; each = each->next)
        if (each->awaits_loan) return true;
    return false;
}

static bool may_run(const request_queue *queue, const queue_entry *entry)
{
    if (entry->awaits_loan && queue->has_loan) return false;
    bool is_before = !(entry->is_borrower && is_loan_awaited(queue));
    for (const queue_entry *each = queue->first; each; each = each->next) {
        is_before &= each != entry;
        if (is_before && !each->is_running) return false;
        if ((each == entry || each->is_running) && queue->n_running >= each->most_running)
            return false;
    }
    return true;
}

bool queue_wait(request_queue *queue, queue_entry *entry)
{
    pthread_mutex_lock(&queue->lock);
    while (!entry->is_cancelled && !queue->is_closed && !may_run(queue, entry))
        pthread_cond_wait(&queue->changed, &queue->lock);
    const bool runs = entry->is_running = !entry->is_cancelled && !queue->is_closed;
    entry->has_shared = false;
    entry->has_met_loan = queue->has_loan && !entry->is_borrower;
    queue->n_running += runs;
    queue->n_starts++;
    for (queue_entry *each = queue->first; each; each = each->next)
        each->has_shared |= queue->n_running > 1;
    announce_and_unlock(queue);
    return runs;
}

bool queue_preempt(request_queue *queue, queue_entry *entry)
{
    pthread_mutex_lock(&queue->lock);
    const bool may_help = entry->has_shared || entry->has_met_loan;
    if (may_help) {
        entry->is_running = false;
        entry->awaits_loan |= !entry->has_shared;
        entry->most_running = --queue->n_running ? queue->n_running : 1;
    }
    announce_and_unlock(queue);
    return may_help;
}

bool queue_borrow(request_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    const bool lends = !queue->has_loan && !is_loan_awaited(queue);
    queue->has_loan |= lends;
    for (queue_entry *each = queue->first; each; each = each->next) each->has_met_loan |= lends;
    pthread_mutex_unlock(&queue->lock);
    return lends;
}

void queue_repay(request_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->has_loan = false;
    announce_and_unlock(queue);
}

uint64_t queue_idle_mark(request_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    const uint64_t mark = queue->n_running ? 0 : queue->n_starts + 1;
    pthread_mutex_unlock(&queue->lock);
    return mark;
}

void queue_leave(request_queue *queue, queue_entry *entry)
{
    pthread_mutex_lock(&queue->lock);
    *link_to(queue, entry) = entry->next;
    queue->n_entries--;
    queue->n_running -= entry->is_running;
    announce_and_unlock(queue);
}

void queue_cancel(request_queue *queue, queue_entry *entry)
{
    pthread_mutex_lock(&queue->lock);
    entry->is_cancelled = true;
    announce_and_unlock(queue);
}

void queue_close(request_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->is_closed = true;
    announce_and_unlock(queue);
}

void queue_count(request_queue *queue, uint32_t *n_running, uint32_t *n_waiting)
{
    pthread_mutex_lock(&queue->lock);
    *n_running = queue->n_running;
    *n_waiting = queue->n_entries - queue->n_running;
    pthread_mutex_unlock(&queue->lock);
}
