/* Each worker takes the next item, waits for its reply, and records it. There are a few more than
 * may run, so that the next items are ready when a place comes free. `lock` guards the runner and
 * the file of answers. `reading` lets one worker at a time hold a document that is not yet text. */
#include "batch/runner.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "batch/csv.h"
#include "common/clock.h"
#include "common/interrupt.h"
#include "progress.h"
#include "server/threads.h"

enum {
    SPARE_WORKERS = 4,
    MOST_ERRORS_SHOWN = 10,
};

#define CSV_SECONDS 10.0

typedef struct {
    const cli_args *args;
    offline *asker;
    answer_file *answers;
    pthread_mutex_t reading, lock;
    pthread_cond_t finished;
    size_t next_item, n_pending;
    uint32_t n_working;
    batch_outcome outcome;
    weir_error failure; /* that ends the batch */
} runner;

/* ---- A worker ---- */

/* Takes over the question. */
static json_t *ask(runner *r, batch_question *question, api_fault *fault)
{
    byte_buffer body = {0};
    if (!fault->status) {
        json_t *defaults = json_deep_copy(r->answers->list->defaults);
        body.failed = json_object_update_missing(question->body, defaults) != 0;
        json_decref(defaults);
        bytes_add_json(&body, json_incref(question->body));
    }
    json_decref(question->body);
    json_t *reply = fault->status
                        ? NULL
                        : offline_ask(r->asker, json_string_value(question->url), &body, fault);
    json_decref(question->url);
    return reply;
}

static json_t *answer_item(runner *r, const batch_item *item, api_fault *fault)
{
    const item_list *list = r->answers->list;
    batch_question question = {0};
    pthread_mutex_lock(&r->reading);
    if (interrupted())
        fault_stopping(fault);
    else if (item->problem)
        fault_set(fault, 400, NULL, "line %zu: %s", item->line, item->problem);
    else
        (item->path ? documents_question : requests_question)(list, item, &question, fault);
    pthread_mutex_unlock(&r->reading);
    json_t *reply = ask(r, &question, fault),
           *answer = reply && item->path ? documents_answer(list, reply, fault) : NULL,
           *line = answer_of(item, question.content, reply, answer, fault);
    json_decref(answer);
    json_decref(reply);
    return line;
}

static void record(runner *r, size_t index, const json_t *line, const api_fault *fault)
{
    if (r->failure.status || (fault->status && interrupted())) return;
    if (answers_add(r->answers, index, line, &r->failure)) return;
    batch_outcome *outcome = &r->outcome;
    outcome->n_answered += !fault->status;
    outcome->n_broken += fault->status >= 500;
    if (!fault->status || ++outcome->n_failed > MOST_ERRORS_SHOWN) return;
    const char *name = json_string_value(r->answers->list->items[index].id);
    if (!name || !strncmp(fault->message, name, strlen(name)))
        notice("%s", fault->message);
    else
        notice("%s: %s", name, fault->message);
}

bool is_pending(const answer_file *answers, size_t item)
{
    const answer_line *line = answers_line(answers, item);
    return !line || line->is_error;
}

static void *work(void *user)
{
    runner *r = user;
    const item_list *list = r->answers->list;
    pthread_mutex_lock(&r->lock);
    while (r->next_item < list->count && !r->failure.status && !interrupted()) {
        const size_t index = r->next_item++;
        if (!is_pending(r->answers, index)) continue;
        pthread_mutex_unlock(&r->lock);
        api_fault fault = {0};
        json_t *line = answer_item(r, &list->items[index], &fault);
        pthread_mutex_lock(&r->lock);
        record(r, index, line, &fault);
        json_decref(line);
    }
    if (!--r->n_working) pthread_cond_signal(&r->finished);
    pthread_mutex_unlock(&r->lock);
    return NULL;
}

/* ---- Watching them ---- */

/* Items that have not been read, and replies that have not ended, count as the mean of the others.
 */
static uint64_t guess_tokens(const runner *r, const offline_tally *t)
{
    if (!t->n_prompts) return 0;
    const double n_items = (double)(r->n_pending - r->outcome.n_failed),
                 prompt = (double)t->prompt_tokens / (double)t->n_prompts,
                 reply = t->n_replies ? (double)t->reply_tokens / (double)t->n_replies
                                      : (double)t->likely_reply_tokens / (double)t->n_prompts;
    const uint64_t guess = (uint64_t)(n_items * (prompt + reply)),
                   least = t->done_tokens + (t->n_prompts - t->n_replies);
    return guess > least ? guess : least;
}

static void watch(runner *r, const char *csv_path)
{
    char label[64] = "";
    progress_bar bar;
    const weir_progress progress = progress_start(&bar, label, PROGRESS_TOKENS, r->args);
    const size_t n_items = r->answers->list->count;
    size_t n_in_csv = 0;
    double csv_due = seconds_now();
    for (bool goes_on = true; goes_on;) {
        const offline_tally tally = offline_count(r->asker);
        pthread_mutex_lock(&r->lock);
        if (r->n_working) wait_for_signal(&r->finished, &r->lock, LOOK_SECONDS);
        const size_t n_ended = r->outcome.n_answered + r->outcome.n_failed;
        const double now = seconds_now();
        if (csv_path && n_ended > n_in_csv && now >= csv_due && !r->failure.status) {
            csv_save(r->answers, csv_path, &(weir_error){0}); /* the last one reports failures */
            n_in_csv = n_ended;
            csv_due = now + CSV_SECONDS + 100 * (seconds_now() - now);
        }
        snprintf(label, sizeof label, "%zu/%zu", n_items - r->n_pending + n_ended, n_items);
        const uint64_t total = guess_tokens(r, &tally);
        const bool has_failed = r->failure.status;
        goes_on = r->n_working;
        pthread_mutex_unlock(&r->lock);
        if (total) progress.report(progress.user, tally.done_tokens, total);
        if (has_failed || interrupted()) offline_stop(r->asker);
    }
    progress_end(&bar);
}

weir_status batch_run(const cli_args *args, offline *asker, uint32_t n_parallel,
                      answer_file *answers, const char *csv_path, batch_outcome *outcome,
                      weir_error *err)
{
    runner r = {.args = args, .asker = asker, .answers = answers};
    for (size_t i = 0; i < answers->list->count; i++) r.n_pending += is_pending(answers, i);
    const uint32_t n_wanted = n_parallel + SPARE_WORKERS;
    pthread_t *threads = calloc(n_wanted, sizeof *threads);
    if (!threads) return fail_memory(err);
    pthread_mutex_init(&r.reading, NULL);
    pthread_mutex_init(&r.lock, NULL);
    pthread_cond_init(&r.finished, NULL);
    uint32_t n = 0;
    pthread_mutex_lock(&r.lock);
    while (n < n_wanted && thread_start(&threads[n], work, &r)) n++;
    r.n_working = n;
    pthread_mutex_unlock(&r.lock);

    watch(&r, csv_path);
    for (uint32_t i = 0; i < n; i++) pthread_join(threads[i], NULL);
    free(threads);
    pthread_mutex_destroy(&r.reading);
    pthread_mutex_destroy(&r.lock);
    pthread_cond_destroy(&r.finished);
    *outcome = r.outcome;
    outcome->tally = offline_count(asker);
    if (r.failure.status) return (*err = r.failure).status;
    if (interrupted()) return fail(err, WEIR_E_CANCELLED, "interrupted");
    return n ? WEIR_OK : fail(err, WEIR_E_MEMORY, "the system refused a thread");
}
