/* Stands in for the sampling of a conversation's tokens, so that a test can say what the model
 * writes. The prompt and the reply still go through the model and its prefix cache.
 *
 * Each reply takes the next line of ids from the file $WEIR_SCRIPT, and another after its thought
 * was closed for it. HOLD waits for as long as the file $WEIR_HOLD exists. A turn ends where its
 * line does. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "generate/generate.h"

enum { HOLD = -1, FAIL = -2, MOST_IDS = 4096 };

weir_status scripted_next(weir_generation *g, const weir_pick **pick, weir_error *err);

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

weir_status scripted_next(weir_generation *g, const weir_pick **pick, weir_error *err)
{
    /* Each reply has a thread of its own. */
    static _Thread_local int32_t script[MOST_IDS];
    static _Thread_local size_t n_scripted, n_recited, known_bytes;
    static _Thread_local weir_pick picked;
    const weir_generate_options *o = g->options;
    *pick = NULL;
    if (o->max_tokens && g->n_sampled == o->max_tokens)
        return weir_generation_end(g, WEIR_FINISH_LENGTH, err);
    if (known_bytes != g->ids.length) n_scripted = next_line(script), n_recited = 0;
    weir_status status = WEIR_OK;
    while (!status && n_recited < n_scripted && script[n_recited] == HOLD)
        status = hold(&o->progress, g->n_started, err), n_recited++;
    if (status) return status;
    if (n_recited == n_scripted) return weir_generation_end(g, WEIR_FINISH_STOP, err);
    const weir_logprob token = {script[n_recited++], -0.5F};
    if (token.id == FAIL) return weir_fail(err, WEIR_E_IO, "the scripted drive has failed");
    if ((status = weir_generation_insert(g, &token.id, 1, err))) return status;
    known_bytes = g->ids.length;
    g->n_sampled++;
    picked = (weir_pick){token, o->n_top_logprobs > 0, {token}};
    *pick = &picked;
    return WEIR_OK;
}
