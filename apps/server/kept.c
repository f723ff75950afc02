/* A reply is RUNNING while it has a task, which a thread of its own drives as a connection would,
 * and then ENDED. A listed one can be found by its id. One that is deleted while it runs leaves the
 * list at once, and its thread frees it.
 *
 * all->lock guards the list and every reply's fields, except that `response` belongs to the thread
 * while it runs. The site's lock may be taken under it. */
#include "kept.h"

#include <stdlib.h>
#include <string.h>

#include "threads.h"

enum {
    LEAST_ID = 16,
    MOST_ID = 64,
    /* Of the ended ones. The plan's allowance for the program holds this much. */
    MOST_KEPT_BYTES = 2 << 20,
    MOST_KEPT_SECONDS = 7 * 24 * 60 * 60,
};

typedef struct kept_reply {
    struct kept_reply *next;
    kept_replies *all;
    char id[MOST_ID + 1];
    task *task;
    atomic_bool is_deleted;
    byte_buffer response;
    double ended_at;
} kept_reply;

struct kept_replies {
    server_site *site;
    pthread_mutex_t lock;
    pthread_cond_t ended;
    kept_reply *first; /* ended ones are in the order of their ending, the latest first */
    uint32_t n_threads;
};

kept_replies *kept_new(server_site *site)
{
    kept_replies *all = calloc(1, sizeof *all);
    if (!all) return NULL;
    all->site = site;
    pthread_mutex_init(&all->lock, NULL);
    pthread_cond_init(&all->ended, NULL);
    return all;
}

static void free_reply(kept_reply *reply)
{
    bytes_free(&reply->response);
    free(reply);
}

/* ---- With the lock held ---- */

static kept_reply **link_to(kept_replies *all, const char *id)
{
    kept_reply **link = &all->first;
    while (*link && strcmp((*link)->id, id)) link = &(*link)->next;
    return link;
}

static void forget(kept_reply **link)
{
    kept_reply *reply = *link;
    *link = reply->next;
    reply->is_deleted = true;
    if (!reply->task) free_reply(reply);
}

static void move_to_front(kept_replies *all, kept_reply *reply)
{
    *link_to(all, reply->id) = reply->next;
    reply->next = all->first;
    all->first = reply;
}

/* A reply that is past the limit by itself displaces only an earlier such one. */
static void forget_old(kept_replies *all)
{
    uint64_t kept_bytes = 0;
    bool has_oversized = false;
    for (kept_reply **link = &all->first, *reply; (reply = *link);) {
        if (!reply->task) {
            const uint64_t bytes = sizeof *reply + reply->response.length;
            const bool is_oversized = bytes > MOST_KEPT_BYTES;
            if ((is_oversized ? has_oversized : kept_bytes + bytes > MOST_KEPT_BYTES) ||
                seconds_now() - reply->ended_at > MOST_KEPT_SECONDS) {
                forget(link);
                continue;
            }
            has_oversized |= is_oversized;
            if (!is_oversized) kept_bytes += bytes;
        }
        link = &reply->next;
    }
}

/* ---- A reply's thread ---- */

static void collect(kept_reply *reply, task *t)
{
    byte_buffer *response = &reply->response;
    const reply_form form = task_await(t, 0, response);
    if (form == REPLY_REFUSED) bytes_add_json(response, fault_for_openai(task_fault(t)));
    char block[4096];
    for (ssize_t n = 0; form == REPLY_SLOW && n >= 0 && !reply->is_deleted;) {
        n = task_take(t, block, sizeof block);
        const bool is_keep_alive = n == 1 && *block == '\n';
        if (n > 0 && !is_keep_alive) bytes_add(response, block, (size_t)n);
    }
}

static void *run(void *user)
{
    kept_reply *reply = user;
    kept_replies *all = reply->all;
    task *t = reply->task;
    collect(reply, t);
    pthread_mutex_lock(&all->lock);
    reply->task = NULL;
    reply->ended_at = seconds_now();
    if (reply->is_deleted)
        free_reply(reply);
    else
        move_to_front(all, reply);
    forget_old(all);
    pthread_mutex_unlock(&all->lock);
    task_end(t);
    pthread_mutex_lock(&all->lock);
    all->n_threads--;
    pthread_cond_broadcast(&all->ended);
    pthread_mutex_unlock(&all->lock);
    return NULL;
}

/* ---- For connections ---- */

bool kept_start(kept_replies *all, const char *id, task *t)
{
    const server_options *options = &all->site->options;
    api_fault *fault = task_fault(t);
    const size_t length =
        strspn(id, "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-_");
    if (id[length] || length < LEAST_ID || length > MOST_ID)
        fault_set(fault, 400, NULL, "a reply's id must be %d to %d random letters and digits",
                  LEAST_ID, MOST_ID);
    pthread_mutex_lock(&all->lock);
    if (*link_to(all, id)) fault_set(fault, 409, NULL, "there already is a reply with this id");
    if (all->n_threads >= options->n_parallel + options->n_queued)
        fault_set(fault, 429, "rate_limit_exceeded", "the queue is full; try again later");
    kept_reply *reply = fault->status ? NULL : malloc(sizeof *reply);
    pthread_t thread;
    if (reply) {
        *reply = (kept_reply){.next = all->first, .all = all, .task = t};
        memcpy(reply->id, id, length);
    }
    const bool has_started = reply && thread_start(&thread, run, reply);
    if (has_started) {
        pthread_detach(thread);
        all->first = reply;
        all->n_threads++;
    } else {
        fault_memory(fault);
        free(reply);
    }
    pthread_mutex_unlock(&all->lock);
    return has_started;
}

void kept_report(kept_replies *all, const char *id, byte_buffer *out, api_fault *fault)
{
    pthread_mutex_lock(&all->lock);
    forget_old(all);
    const kept_reply *reply = *link_to(all, id);
    if (!reply) {
        fault_set(fault, 404, "reply_not_found", "the server does not have this reply");
    } else if (reply->task) {
        pthread_mutex_lock(&all->site->lock);
        bytes_add_json(out, task_describe(reply->task, true));
        pthread_mutex_unlock(&all->site->lock);
    } else if (reply->response.failed || !reply->response.length) {
        fault_memory(fault);
    } else {
        bytes_printf(out, "{\"state\":\"ended\",\"response\":%s}", reply->response.data);
    }
    pthread_mutex_unlock(&all->lock);
}

void kept_delete(kept_replies *all, const char *id)
{
    pthread_mutex_lock(&all->lock);
    kept_reply **link = link_to(all, id);
    if (*link) forget(link);
    pthread_mutex_unlock(&all->lock);
}

void kept_free(kept_replies *all)
{
    if (!all) return;
    pthread_mutex_lock(&all->lock);
    while (all->first) forget(&all->first);
    while (all->n_threads) pthread_cond_wait(&all->ended, &all->lock);
    pthread_mutex_unlock(&all->lock);
    pthread_mutex_destroy(&all->lock);
    pthread_cond_destroy(&all->ended);
    free(all);
}
