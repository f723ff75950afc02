/* Lets requests run in the order of their arrival, a few at a time.
 *
 * An entry is WAITING or RUNNING from queue_join to queue_leave, and keeps its place in the list
 * throughout. Only its own thread changes its state: to RUNNING in queue_wait, and back in
 * queue_preempt. It starts to run when every entry before it runs, and there is room for one more
 * by its own `most_running` and by that of each running entry. Being preempted lowers that number,
 * so a request that lacks memory ends up running alone.
 *
 * One request at a time may have the loan: memory that a running request might need (charge.h). An
 * entry that ran alone, and lacked memory while another had the loan, waits for its return. No new
 * loan is made until that entry leaves, and the borrower goes ahead of all who wait, or neither
 * could run. So an entry that fails alone and without a loan cannot be helped.
 *
 * queue->lock guards every field of the queue and of its entries. It is held only briefly, and no
 * other lock is taken under it. */
#ifndef WEIR_SERVER_QUEUE_H
#define WEIR_SERVER_QUEUE_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* Zero-initialise it. */
typedef struct queue_entry {
    struct queue_entry *next;
    uint32_t most_running; /* the most requests that may run while this one does, itself included */
    bool is_running, is_cancelled;
    bool has_shared;   /* another has run beside it since it last started */
    bool has_met_loan; /* another has had the loan since then */
    bool is_borrower;  /* set before it joins */
    bool awaits_loan;
} queue_entry;

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    queue_entry *first;
    uint32_t n_parallel, n_queued; /* limits */
    uint32_t n_entries, n_running;
    uint64_t n_starts;
    bool has_loan, is_closed;
} request_queue;

void queue_init(request_queue *queue, uint32_t n_parallel, uint32_t n_queued);
void queue_destroy(request_queue *queue);

/* False if the queue is full. Otherwise call queue_leave in the end. */
bool queue_join(request_queue *queue, queue_entry *entry);
/* Waits for the entry's turn. False if it is cancelled, or the queue is closed. */
bool queue_wait(request_queue *queue, queue_entry *entry);
/* For a request that ran out of memory: it keeps its place, and will run again beside fewer others.
 * False if waiting cannot help. */
bool queue_preempt(request_queue *queue, queue_entry *entry);
void queue_leave(request_queue *queue, queue_entry *entry);

/* Takes the loan, unless another has it or waits for its return. */
bool queue_borrow(request_queue *queue);
void queue_repay(request_queue *queue);
/* 0 while an entry runs. Two equal values that are not 0 show that none ran in between. */
uint64_t queue_idle_mark(request_queue *queue);

void queue_cancel(request_queue *queue, queue_entry *entry);
void queue_close(request_queue *queue);
void queue_count(request_queue *queue, uint32_t *n_running, uint32_t *n_waiting);

#endif
