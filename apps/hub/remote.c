/* A file's `location` is NULL until the hub has been asked for it, and again once it has been
 * refused, since signed addresses expire. `generation` counts those refusals: of the threads that
 * were refused at one address, only the first drops it. Whoever next finds none asks the hub, and
 * holds the file's lock meanwhile, so the others wait for that one answer. */
#include "hub/remote.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "common/clock.h"
#include "common/messages.h"

/* Waits double from a quarter of a second up to the longest: ten tries span 90 seconds. A pull that
 * has run for longer, or has slept, goes on trying for as long again, up to LONGEST_PATIENCE. */
#define MAX_TRIES 10
#define MAX_DOUBTFUL_TRIES 4 /* when no server ever answered, or one answers wrongly */
#define LONGEST_WAIT 30.0
#define LONGEST_PATIENCE 3600.0
#define MAX_RENEWALS 3  /* in a row, before addresses from HEAD count as useless */
#define MAX_DOWNLOADS 3 /* of a file whose hash is wrong */
#define MAX_DOCUMENT_BYTES ((size_t)64 << 20)
#define MAX_SMALL_FILE_BYTES ((size_t)256 << 20)

typedef struct {
    http_client *client;
    const char *what;
    int n_failures;
    double waited; /* seconds, between those failures */
} attempts;

static weir_status pause_for(const http_client *client, double seconds, weir_error *err)
{
    const struct timespec tick = {.tv_nsec = 50000000};
    for (const double end = seconds_now() + seconds; seconds_now() < end; nanosleep(&tick, NULL))
        if (http_stopped(client)) return fail(err, WEIR_E_CANCELLED, "cancelled");
    return WEIR_OK;
}

static const char *remedy_for(const http_headers *answer, bool has_token)
{
    if (answer->status == 404) return "check its name and revision";
    if (answer->status == 407) return "give the proxy's user and password in https_proxy";
    if (answer->status != 401 && answer->status != 403) return "check HF_ENDPOINT";
    if (!strcmp(answer->code, "GatedRepo"))
        return has_token
                   ? "it is gated: ask for access on its page, with the account of the token in "
                   : "it is gated: ask for access on its page, then set HF_TOKEN or run 'hf auth "
                     "login'";
    return has_token
               ? "check its name, and the access of the token in "
               : "check its name; if it is gated or private, ask for access on its page, then "
                 "set HF_TOKEN or run 'hf auth login'";
}

static weir_status explain_refusal(const attempts *tries, const http_headers *answer,
                                   weir_error *err)
{
    const hub_settings *settings = http_settings(tries->client);
    const bool names_token = *settings->token && (answer->status == 401 || answer->status == 403);
    const char *remedy = names_token && http_token_refused(tries->client)
                             ? "check its name; if it is gated or private, run 'hf auth login' or "
                               "replace the expired or invalid token in "
                             : remedy_for(answer, names_token);
    return fail(err, WEIR_E_IO, "cannot download %s: HTTP %ld%s%s; %s%s", tries->what,
                answer->status, *answer->explanation ? ", " : "", answer->explanation, remedy,
                names_token ? settings->token_origin.text : "");
}

static bool is_refusal(long status) { return status / 100 == 4 && status != 408 && status != 429; }

/* After a failed exchange: waits and returns WEIR_OK if another try is worthwhile. `fault` says
 * what was wrong with an answer that claimed success. */
static weir_status wait_to_retry(attempts *tries, const http_exchange *exchange, const char *fault,
                                 weir_error *err)
{
    if (is_refusal(exchange->headers.status))
        return explain_refusal(tries, &exchange->headers, err);
    char code[32];
    snprintf(code, sizeof code, "HTTP %ld", exchange->headers.status);
    const char *cause = fault ? fault : exchange->failure ? exchange->failure : code;
    if (!tries->n_failures++) tries->waited = 0;
    const bool is_spent =
        fault || !http_reached(tries->client)
            ? tries->n_failures >= MAX_DOUBTFUL_TRIES
            : tries->n_failures >= MAX_TRIES &&
                  tries->waited >= fmin(http_age(tries->client) - tries->waited, LONGEST_PATIENCE);
    if (exchange->hopeless || is_spent)
        return fail(err, WEIR_E_IO,
                    "cannot download %s: %s; check the network, any proxy and HF_ENDPOINT, then "
                    "run the same command again",
                    tries->what, cause);
    const double seconds = fmax(fmin(ldexp(0.125, tries->n_failures), LONGEST_WAIT),
                                fmin(exchange->retry_after, LONGEST_PATIENCE));
    if (seconds >= 2) notice("%s: %s; trying again in %.0f s", tries->what, cause, seconds);
    tries->waited += seconds;
    return pause_for(tries->client, seconds, err);
}

/* ---- Documents ---- */

static bool append_body(const http_exchange *exchange, const char *bytes, size_t length)
{
    byte_buffer *body = exchange->user;
    weir_error ignored;
    return body->length + length <= MAX_DOCUMENT_BYTES &&
           !text_append(body, bytes, length, &ignored);
}

weir_status remote_get(http_client *client, const char *url, const char *what, byte_buffer *body,
                       weir_error *err)
{
    *body = (byte_buffer){0};
    attempts tries = {.client = client, .what = what};
    for (;;) {
        body->length = 0;
        http_exchange exchange = {.url = url, .on_body = append_body, .user = body};
        weir_status status = http_perform(client, &exchange, err);
        free(exchange.location);
        if (status || (exchange.headers.status == 200 && !exchange.failure)) return status;
        const char *fault = body->length > MAX_DOCUMENT_BYTES / 2 ? "it is over 64 MiB" : NULL;
        if ((status = wait_to_retry(&tries, &exchange, fault, err))) return status;
    }
}

/* ---- Finding a file ---- */

static uint64_t stated_size(const http_exchange *exchange)
{
    const http_headers *answer = &exchange->headers;
    if (exchange->failure || answer->status >= 400) return UNKNOWN_SIZE;
    if (answer->linked_size != UNKNOWN_SIZE) return answer->linked_size;
    return answer->status == 200 ? answer->content_length : UNKNOWN_SIZE;
}

/* By HEAD, since the address that answers a ranged request may be signed for that range alone.
 * The caller holds the file's lock. */
static weir_status locate(http_client *client, remote_file *file, weir_error *err)
{
    attempts tries = {.client = client, .what = file->name};
    while (!file->location) {
        http_exchange exchange = {.url = file->url, .head = true};
        weir_status status = http_perform(client, &exchange, err);
        const uint64_t size = status ? UNKNOWN_SIZE : stated_size(&exchange);
        if (file->size == UNKNOWN_SIZE) file->size = size;
        /* The listing's size will do where a mirror states none, or does not know HEAD. */
        const long code = exchange.headers.status;
        const bool answered = size != UNKNOWN_SIZE || code == 200 || code == 405 || code == 501;
        if (!status && answered && file->size != UNKNOWN_SIZE) {
            file->location = exchange.location;
            if (file->hash.kind == HASH_NONE) file->hash = exchange.hash;
            break;
        }
        free(exchange.location);
        if (!status)
            status =
                wait_to_retry(&tries, &exchange, answered ? "its size is not stated" : NULL, err);
        if (status) return status;
    }
    return WEIR_OK;
}

weir_status remote_describe(http_client *client, remote_file *file, weir_error *err)
{
    pthread_mutex_lock(&file->lock);
    const bool is_known = file->size != UNKNOWN_SIZE && file->hash.kind != HASH_NONE;
    const weir_status status = is_known ? WEIR_OK : locate(client, file, err);
    pthread_mutex_unlock(&file->lock);
    return status;
}

/* ---- Ranges ---- */

typedef struct {
    remote_file *file;
    char *into;
    size_t received;
    const char *fault; /* why the answer's bytes were not taken */
} range_sink;

static const char *check_answer(const http_exchange *exchange, remote_file *file)
{
    const http_headers *answer = &exchange->headers;
    const bool partial = answer->status == 206;
    if (!partial && exchange->offset) return "the server ignores requests for a range";
    if (partial && answer->range_first != exchange->offset)
        return "the server sent the wrong range";
    const uint64_t size = partial ? answer->range_total : answer->content_length;

    pthread_mutex_lock(&file->lock);
    const bool resized = size != UNKNOWN_SIZE && size != file->size;
    if (!resized && !*file->etag) memcpy(file->etag, answer->etag, sizeof file->etag);
    const bool changed = *answer->etag && strcmp(file->etag, answer->etag);
    pthread_mutex_unlock(&file->lock);
    if (resized) return "its size is not the one that the hub stated";
    return changed ? "it changed during the download (its ETag differs)" : NULL;
}

static bool fill_range(const http_exchange *exchange, const char *bytes, size_t length)
{
    range_sink *sink = exchange->user;
    if (!sink->received && (sink->fault = check_answer(exchange, sink->file))) return false;
    const size_t room = exchange->length - sink->received, taken = length < room ? length : room;
    memcpy(sink->into + sink->received, bytes, taken);
    sink->received += taken;
    return taken == length;
}

/* Takes over `location`, which may be NULL. False if another thread has already replaced it. */
static bool replace_location(remote_file *file, uint64_t generation, char *location)
{
    pthread_mutex_lock(&file->lock);
    const bool is_first = file->generation == generation;
    free(is_first ? file->location : location);
    if (is_first) file->location = location;
    file->generation += is_first;
    pthread_mutex_unlock(&file->lock);
    return is_first;
}

/* One try, at an address that has not expired. */
static weir_status fetch_range(http_client *client, remote_file *file, http_exchange *exchange,
                               weir_error *err)
{
    for (int n_renewals = 0;;) {
        pthread_mutex_lock(&file->lock);
        weir_status status = locate(client, file, err);
        /* Some mirrors sign an address for the method that asked for it. */
        const char *address = n_renewals < MAX_RENEWALS ? file->location : file->url;
        char *url = status ? NULL : format_new("%s", address);
        const uint64_t generation = file->generation;
        pthread_mutex_unlock(&file->lock);
        if (!url) return status ? status : fail_memory(err);

        exchange->url = url;
        status = http_perform(client, exchange, err);
        const long code = status ? 0 : exchange->headers.status;
        const bool has_expired = is_refusal(code) && strcmp(url, file->url);
        if (code == 206 && strcmp(url, exchange->location))
            replace_location(file, generation, exchange->location);
        else
            free(exchange->location);
        free(url);
        if (!has_expired) return status;
        n_renewals += replace_location(file, generation, NULL);
    }
}

weir_status remote_read(http_client *client, remote_file *file, uint64_t offset, char *into,
                        size_t length, weir_error *err)
{
    attempts tries = {.client = client, .what = file->name};
    for (size_t done = 0; done < length;) {
        range_sink sink = {.file = file, .into = into + done};
        http_exchange exchange = {
            .offset = offset + done, .length = length - done, .on_body = fill_range, .user = &sink};
        weir_status status = fetch_range(client, file, &exchange, err);
        done += sink.received;
        if (sink.received) tries.n_failures = 0;
        if (!status && !sink.received) status = wait_to_retry(&tries, &exchange, sink.fault, err);
        if (status) return status;
    }
    return WEIR_OK;
}

/* ---- Hashes ---- */

weir_status remote_fail_hash(const remote_file *file, weir_error *err)
{
    return fail(
        err, WEIR_E_CORRUPT,
        "%s does not match the hub's hash (%s), and nothing of it was kept; check any proxy "
        "or mirror and this machine's memory, then run the same command again",
        file->name, file->hash.kind == HASH_GIT_BLOB ? "git blob id" : "SHA-256");
}

bool remote_may_repeat(remote_file *file)
{
    pthread_mutex_lock(&file->lock);
    const bool may = ++file->n_spoilt < MAX_DOWNLOADS;
    pthread_mutex_unlock(&file->lock);
    if (may) notice("%s arrived damaged; downloading it again", file->name);
    return may;
}

weir_status remote_load(http_client *client, remote_file *file, byte_buffer *contents,
                        weir_error *err)
{
    *contents = (byte_buffer){0};
    if (file->size > MAX_SMALL_FILE_BYTES)
        return fail(err, WEIR_E_LIMIT, "%s is past the limit of 256 MiB", file->name);
    *contents = (byte_buffer){.data = calloc(file->size + 1, 1), .length = file->size};
    if (!contents->data) return fail_memory(err);
    do {
        const weir_status status = remote_read(client, file, 0, contents->data, file->size, err);
        if (status) return status;
        const file_hash found = hash_of(file->hash.kind, contents->data, contents->length);
        if (hash_equal(&found, &file->hash)) return WEIR_OK;
    } while (remote_may_repeat(file));
    return remote_fail_hash(file, err);
}
