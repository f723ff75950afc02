#include "hub/http.h"

#include <ctype.h>
#include <curl/curl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "common/interrupt.h"
#include "common/messages.h"
#include "common/sockets.h"

#define MAX_IDLE_HANDLES 16
#define MAX_REDIRECTS 10
#define CONNECT_SECONDS 30L

struct http_client {
    hub_settings settings;
    time_t opened;
    char *hub_origin;
    struct curl_slist *authorization; /* NULL without a token */
    atomic_bool stopped, reached, token_refused;
    pthread_mutex_t lock;
    CURL *idle[MAX_IDLE_HANDLES]; /* each keeps its connections open; guarded by `lock` */
    size_t n_idle;
};

/* "scheme://host:port", malloc'd; NULL unless `url` is a valid HTTP or HTTPS address. */
static char *origin_of(const char *url)
{
    CURLU *parsed = curl_url();
    char *scheme = NULL, *host = NULL, *port = NULL, *origin = NULL;
    if (parsed && !curl_url_set(parsed, CURLUPART_URL, url, 0) &&
        !curl_url_get(parsed, CURLUPART_SCHEME, &scheme, 0) &&
        (!strcmp(scheme, "https") || !strcmp(scheme, "http")) &&
        !curl_url_get(parsed, CURLUPART_HOST, &host, 0) &&
        !curl_url_get(parsed, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT))
        origin = format_new("%s://%s:%s", scheme, host, port);
    curl_free(scheme);
    curl_free(host);
    curl_free(port);
    curl_url_cleanup(parsed);
    return origin;
}

weir_status http_open(http_client **client, weir_error *err)
{
    /* TLS libraries write to closed sockets, and libcurl guards against that only in one thread. */
    sockets_prepare();
    if (curl_global_init(CURL_GLOBAL_DEFAULT)) return fail(err, WEIR_E_IO, "cannot start libcurl");
    http_client *made = *client = calloc(1, sizeof *made);
    if (!made) {
        curl_global_cleanup();
        return fail_memory(err);
    }
    made->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    made->opened = time(NULL);
    const weir_status status = settings_read(&made->settings, err);
    if (status) return status;
    if (!(made->hub_origin = origin_of(made->settings.endpoint)))
        return fail_usage(err, "HF_ENDPOINT is not an address such as https://huggingface.co");
    if (!*made->settings.token) return WEIR_OK;
    char *header = format_new("Authorization: Bearer %s", made->settings.token);
    if (header) made->authorization = curl_slist_append(NULL, header);
    free(header);
    return made->authorization ? WEIR_OK : fail_memory(err);
}

void http_close(http_client *client)
{
    if (!client) return;
    while (client->n_idle) curl_easy_cleanup(client->idle[--client->n_idle]);
    curl_slist_free_all(client->authorization);
    pthread_mutex_destroy(&client->lock);
    free(client->hub_origin);
    free(client);
    curl_global_cleanup();
}

const hub_settings *http_settings(const http_client *client) { return &client->settings; }
void http_set_stopped(http_client *client, bool stopped) { client->stopped = stopped; }
bool http_stopped(const http_client *client) { return client->stopped || interrupted(); }
bool http_reached(const http_client *client) { return client->reached; }
bool http_token_refused(const http_client *client) { return client->token_refused; }
double http_age(const http_client *client) { return difftime(time(NULL), client->opened); }

static size_t on_header(char *bytes, size_t size, size_t count, void *user)
{
    headers_take(user, bytes, size * count);
    return size * count;
}

static size_t on_body(char *bytes, size_t size, size_t count, void *user)
{
    const http_exchange *exchange = user;
    const bool wanted = exchange->headers.status / 100 == 2 && exchange->on_body;
    return !wanted || exchange->on_body(exchange, bytes, size * count) ? size * count : 0;
}

static int on_tick(void *user, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
    (void)a, (void)b, (void)c, (void)d;
    return http_stopped(user);
}

static CURL *take_handle(http_client *client)
{
    pthread_mutex_lock(&client->lock);
    CURL *handle = client->n_idle ? client->idle[--client->n_idle] : NULL;
    pthread_mutex_unlock(&client->lock);
    if (handle || !(handle = curl_easy_init())) return handle;

    curl_easy_setopt(handle, CURLOPT_USERAGENT, "weir/" WEIR_VERSION);
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, 256L * 1024);
    curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
    curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, client->settings.stall_seconds);
    curl_easy_setopt(handle, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, on_tick);
    curl_easy_setopt(handle, CURLOPT_XFERINFODATA, client);
    curl_easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
#ifdef CURLSSLOPT_REVOKE_BEST_EFFORT /* since libcurl 7.70 */
    /* Schannel would otherwise refuse a private authority that publishes no revocations. */
    curl_easy_setopt(handle, CURLOPT_SSL_OPTIONS, (long)CURLSSLOPT_REVOKE_BEST_EFFORT);
#endif
    if (client->settings.ca_file)
        curl_easy_setopt(handle, CURLOPT_CAINFO, client->settings.ca_file);
    if (client->settings.ca_folder)
        curl_easy_setopt(handle, CURLOPT_CAPATH, client->settings.ca_folder);
    return handle;
}

static void return_handle(http_client *client, CURL *handle)
{
    pthread_mutex_lock(&client->lock);
    const bool kept = client->n_idle < MAX_IDLE_HANDLES;
    if (kept) client->idle[client->n_idle++] = handle;
    pthread_mutex_unlock(&client->lock);
    if (!kept) curl_easy_cleanup(handle);
}

static void give_up(http_exchange *exchange, const char *why)
{
    exchange->failure = why;
    exchange->hopeless = true;
}

/* Asks at exchange->location, and follows no redirect. Returns whether it sent the token. */
static bool send_request(http_client *client, CURL *handle, http_exchange *exchange)
{
    exchange->headers = (http_headers){0};
    char *origin = origin_of(exchange->location);
    const bool valid = origin, at_hub = origin && !strcasecmp(origin, client->hub_origin);
    free(origin);
    if (!valid) {
        give_up(exchange, "it redirects to something that is not an HTTP address");
        return false;
    }
    if (!strncmp(client->hub_origin, "https", 5) && strncasecmp(exchange->location, "https", 5)) {
        give_up(exchange, "it redirects from HTTPS to plain HTTP");
        return false;
    }
    const bool has_token = at_hub && client->authorization && !client->token_refused;
    char range[48];
    snprintf(range, sizeof range, "%" PRIu64 "-%" PRIu64, exchange->offset,
             exchange->offset + exchange->length - 1);
    CURLcode code = curl_easy_setopt(handle, CURLOPT_URL, exchange->location);
    if (!code) code = curl_easy_setopt(handle, CURLOPT_RANGE, exchange->length ? range : NULL);
    curl_easy_setopt(handle, exchange->head ? CURLOPT_NOBODY : CURLOPT_HTTPGET, 1L);
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, has_token ? client->authorization : NULL);
    curl_easy_setopt(handle, CURLOPT_HEADERDATA, &exchange->headers);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, exchange);
    if (!code) code = curl_easy_perform(handle);

    curl_off_t retry_after = 0;
    curl_easy_getinfo(handle, CURLINFO_RETRY_AFTER, &retry_after);
    const http_headers *answer = &exchange->headers;
    exchange->retry_after = answer->status == 429 && answer->reset_seconds
                                ? (double)answer->reset_seconds
                                : (double)retry_after;
    if (at_hub && exchange->hash.kind == HASH_NONE &&
        (*answer->linked_etag || answer->status == 200))
        exchange->hash = hash_parse(*answer->linked_etag ? answer->linked_etag : answer->etag);
    exchange->failure = code ? curl_easy_strerror(code) : NULL;
    exchange->hopeless = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;
    if (exchange->headers.status) client->reached = true;
    return has_token;
}

weir_status http_perform(http_client *client, http_exchange *exchange, weir_error *err)
{
    CURL *handle = take_handle(client);
    exchange->location = handle ? format_new("%s", exchange->url) : NULL;
    for (int n_redirects = 0; exchange->location && !http_stopped(client); n_redirects++) {
        if (n_redirects > MAX_REDIRECTS) {
            give_up(exchange, "it redirects too many times");
            break;
        }
        /* The hub refuses a stale token even for a public model. */
        if (send_request(client, handle, exchange) && exchange->headers.status == 401) {
            if (!atomic_exchange(&client->token_refused, true))
                notice("the hub refused the token in %s; trying without it",
                       client->settings.token_origin.text);
            continue;
        }
        char *next = NULL;
        if (!exchange->failure) curl_easy_getinfo(handle, CURLINFO_REDIRECT_URL, &next);
        if (!next) break;
        free(exchange->location);
        exchange->location = format_new("%s", next);
        if (exchange->head && exchange->headers.linked_size != UNKNOWN_SIZE) break;
    }
    if (handle) return_handle(client, handle);
    if (!exchange->location) return fail_memory(err);
    return http_stopped(client) ? fail(err, WEIR_E_CANCELLED, "cancelled") : WEIR_OK;
}

char *http_escape(const char *text, bool keep_slashes)
{
    char *escaped = malloc(3 * strlen(text) + 1), *out = escaped;
    if (!escaped) return NULL;
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (isalnum(*c) || strchr("-._~", *c) || (*c == '/' && keep_slashes))
            *out++ = (char)*c;
        else
            out += snprintf(out, 4, "%%%02X", *c);
    }
    *out = '\0';
    return escaped;
}
