/* Stands in for weir_generate, so that a test can say what the model writes. The prompt and the
 * reply still go through the model and its prefix cache.
 *
 * Each call takes the next line of ids from the file $WEIR_SCRIPT. HOLD waits for as long as the
 * file $WEIR_HOLD exists. A turn ends where its line does. */
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "weir.h"

enum { HOLD = -1, FAIL = -2, MOST_IDS = 4096 };

weir_status scripted_generate(weir_context *context, const int32_t *prompt, size_t n_prompt,
                              const weir_generate_options *o, weir_finish *finish, weir_error *err);

static size_t next_line(int32_t *ids)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static long offset;
    char *line = NULL;
    size_t capacity = 0, n = 0;
    pthread_mutex_lock(&lock);
    const char *path = getenv("WEIR_SCRIPT");
    FILE *file = path ? fopen(path, "r") : NULL;
    if (!file || fseek(file, offset, SEEK_SET) || getline(&line, &capacity, file) < 0) abort();
    offset = ftell(file);
    fclose(file);
    pthread_mutex_unlock(&lock);
    for (char *at = line; *at != '\n' && n < MOST_IDS;) ids[n++] = (int32_t)strtol(at, &at, 10);
    free(line);
    return n;
}

static weir_status hold(const weir_progress *progress, size_t n_prompt, weir_error *err)
{
    const char *path = getenv("WEIR_HOLD");
    while (path && !access(path, F_OK)) {
        if (progress->report(progress->user, n_prompt, n_prompt))
            return err->status = WEIR_E_CANCELLED;
        nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
    }
    return WEIR_OK;
}

/* Adds what it hands over to `ids`. */
static weir_status recite(const weir_generate_options *o, int32_t *ids, size_t *n_ids,
                          weir_finish *finish, weir_error *err)
{
    int32_t script[MOST_IDS];
    const size_t n_scripted = next_line(script), n_prompt = *n_ids;
    weir_status status = WEIR_OK;
    *finish = WEIR_FINISH_STOP;
    for (size_t i = 0; i < n_scripted && !status && *finish == WEIR_FINISH_STOP; i++) {
        const weir_logprob token = {script[i], -0.5F};
        if (token.id == HOLD) {
            status = hold(&o->progress, n_prompt, err);
        } else if (token.id == FAIL) {
            *err = (weir_error){status = WEIR_E_IO, "the scripted drive has failed"};
        } else if (!o->constraint ||
                   !(status = weir_constraint_push(o->constraint, token.id, err))) {
            ids[(*n_ids)++] = token.id;
            if (o->on_logprobs) o->on_logprobs(o->user, &token, &token, o->n_top_logprobs > 0);
            if (o->on_token(o->user, token.id))
                *finish = WEIR_FINISH_CALLER;
            else if (*n_ids - n_prompt == o->max_tokens)
                *finish = WEIR_FINISH_LENGTH;
        }
    }
    return status;
}

weir_status scripted_generate(weir_context *context, const int32_t *prompt, size_t n_prompt,
                              const weir_generate_options *o, weir_finish *finish, weir_error *err)
{
    weir_feed_options feed = {.size = sizeof feed,
                              .progress = o->progress,
                              .images = o->images,
                              .n_images = o->n_images,
                              .reuse = o->reuse};
    int32_t *ids = malloc((n_prompt + MOST_IDS) * sizeof *ids);
    if (!ids) abort();
    memcpy(ids, prompt, n_prompt * sizeof *ids);
    size_t n_ids = n_prompt;
    weir_status status = weir_feed(context, ids, n_ids, &feed, err);
    if (!status) status = recite(o, ids, &n_ids, finish, err);
    weir_reuse reuse = *o->reuse;
    feed.reuse = &reuse;
    feed.progress = (weir_progress){0};
    if (!status && n_ids > n_prompt) status = weir_feed(context, ids, n_ids, &feed, err);
    free(ids);
    return status;
}
