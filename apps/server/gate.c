#include "gate.h"

void gate_init(request_gate *gate, uint32_t n_parallel, uint32_t n_queued)
{
    *gate = (request_gate){.n_parallel = n_parallel, .n_queued = n_queued};
    pthread_mutex_init(&gate->lock, NULL);
    pthread_cond_init(&gate->changed, NULL);
}

void gate_destroy(request_gate *gate)
{
    pthread_mutex_destroy(&gate->lock);
    pthread_cond_destroy(&gate->changed);
}

static void announce_and_unlock(request_gate *gate)
{
    pthread_cond_broadcast(&gate->changed);
    pthread_mutex_unlock(&gate->lock);
}

static gate_ticket **link_to(request_gate *gate, const gate_ticket *ticket)
{
    gate_ticket **link = &gate->first;
    while (*link != ticket) link = &(*link)->next;
    return link;
}

bool gate_join(request_gate *gate, gate_ticket *ticket)
{
    pthread_mutex_lock(&gate->lock);
    const bool has_room = gate->n_tickets < gate->n_parallel + gate->n_queued;
    if (has_room) {
        ticket->room = gate->n_parallel;
        *link_to(gate, NULL) = ticket;
        gate->n_tickets++;
    }
    pthread_mutex_unlock(&gate->lock);
    return has_room;
}

static bool may_enter(const request_gate *gate, const gate_ticket *ticket)
{
    bool is_before = true;
    for (const gate_ticket *each = gate->first; each; each = each->next) {
        is_before &= each != ticket;
        if (is_before && !each->is_running) return false;
        if ((each == ticket || each->is_running) && gate->n_running >= each->room) return false;
    }
    return true;
}

bool gate_enter(request_gate *gate, gate_ticket *ticket)
{
    pthread_mutex_lock(&gate->lock);
    while (!ticket->is_void && !gate->is_closed && !may_enter(gate, ticket))
        pthread_cond_wait(&gate->changed, &gate->lock);
    const bool enters = ticket->is_running = !ticket->is_void && !gate->is_closed;
    ticket->had_company = false;
    gate->n_running += enters;
    for (gate_ticket *each = gate->first; each; each = each->next)
        each->had_company |= gate->n_running > 1;
    announce_and_unlock(gate);
    return enters;
}

bool gate_step_back(request_gate *gate, gate_ticket *ticket)
{
    pthread_mutex_lock(&gate->lock);
    const bool may_help = ticket->had_company;
    if (may_help) {
        ticket->is_running = false;
        ticket->room = --gate->n_running ? gate->n_running : 1;
    }
    announce_and_unlock(gate);
    return may_help;
}

void gate_leave(request_gate *gate, gate_ticket *ticket)
{
    pthread_mutex_lock(&gate->lock);
    *link_to(gate, ticket) = ticket->next;
    gate->n_tickets--;
    gate->n_running -= ticket->is_running;
    announce_and_unlock(gate);
}

void gate_void(request_gate *gate, gate_ticket *ticket)
{
    pthread_mutex_lock(&gate->lock);
    ticket->is_void = true;
    announce_and_unlock(gate);
}

void gate_close(request_gate *gate)
{
    pthread_mutex_lock(&gate->lock);
    gate->is_closed = true;
    announce_and_unlock(gate);
}

void gate_count(request_gate *gate, uint32_t *n_running, uint32_t *n_waiting)
{
    pthread_mutex_lock(&gate->lock);
    *n_running = gate->n_running;
    *n_waiting = gate->n_tickets - gate->n_running;
    pthread_mutex_unlock(&gate->lock);
}
