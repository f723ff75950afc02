#include "hub/settings.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/decimal.h"
#include "common/messages.h"
#include "common/read.h"

#define DEFAULT_ENDPOINT "https://huggingface.co"
#define LEAST_STALL_SECONDS 60

/* NULL if it is unset or empty. */
static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static bool is_on(const char *name)
{
    const char *value = variable(name);
    return value && (!strcmp(value, "1") || !strcasecmp(value, "on") || !strcasecmp(value, "yes") ||
                     !strcasecmp(value, "true"));
}

/* A path from a service's or a container's settings has met no shell that would expand its "~". */
static path_text expanded(const char *path)
{
    const char *home = variable("HOME"), *rest = NULL;
    if (!strncmp(path, "~/", 2) || !strncmp(path, "$HOME/", 6)) rest = strchr(path, '/') + 1;
    if (rest) return path_in(home ? home : "", rest);
    path_text same;
    snprintf(same.text, sizeof same.text, "%s", path);
    return same;
}

static path_text token_file(void)
{
    const char *path = variable("HF_TOKEN_PATH"), *home = variable("HF_HOME"),
               *cache = variable("XDG_CACHE_HOME");
    if (path) return expanded(path);
    if (home) return path_in(expanded(home).text, "token");
    return path_in(expanded(cache ? cache : "~/.cache").text, "huggingface/token");
}

static weir_status take_token(hub_settings *settings, const char *text, weir_error *err)
{
    static const char blanks[] = " \t\r\n";
    text += strspn(text, blanks);
    size_t length = 0;
    while (isgraph((unsigned char)text[length])) length++;
    if (text[length + strspn(text + length, blanks)] || length >= sizeof settings->token)
        return fail_usage(err, "%s holds something other than one token, such as hf_abc123",
                          settings->token_origin.text);
    memcpy(settings->token, text, length);
    return WEIR_OK;
}

static weir_status find_token(hub_settings *settings, weir_error *err)
{
    if (is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return WEIR_OK;
    static const char *const names[] = {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        const char *value = variable(names[i]);
        settings->token_origin = expanded(names[i]);
        const weir_status status = value ? take_token(settings, value, err) : WEIR_OK;
        if (status || *settings->token) return status;
    }
    settings->token_origin = token_file();
    if (size_on_disk(settings->token_origin.text) == UNKNOWN_SIZE) return WEIR_OK;
    byte_buffer text;
    weir_status status = read_text(settings->token_origin.text, &text, err);
    if (!status && text.length) status = take_token(settings, text.data, err);
    free(text.data);
    return status;
}

weir_status settings_read(hub_settings *settings, weir_error *err)
{
    *settings = (hub_settings){.stall_seconds = LEAST_STALL_SECONDS};
    const char *offline = variable("HF_HUB_OFFLINE") ? "HF_HUB_OFFLINE" : "TRANSFORMERS_OFFLINE";
    if (is_on(offline))
        return fail(err, WEIR_E_IO, "%s is set, so nothing is downloaded; unset it", offline);

    const char *given = variable("HF_ENDPOINT");
    char *endpoint = settings->endpoint;
    snprintf(endpoint, sizeof settings->endpoint, "%s", given ? given : DEFAULT_ENDPOINT);
    for (size_t end = strlen(endpoint); end && endpoint[end - 1] == '/';) endpoint[--end] = '\0';

    const char *timeout = variable("HF_HUB_DOWNLOAD_TIMEOUT");
    uint64_t seconds;
    if (timeout && take_decimal(&timeout, INT32_MAX, &seconds) && seconds > LEAST_STALL_SECONDS)
        settings->stall_seconds = (long)seconds;

    static const char *const bundles[] = {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"};
    for (size_t i = 0; !settings->ca_file && i < sizeof bundles / sizeof *bundles; i++)
        settings->ca_file = variable(bundles[i]);
    settings->ca_folder = variable("SSL_CERT_DIR");
    /* libcurl reads every other proxy's variable in both cases. */
    const char *proxy = variable("HTTP_PROXY");
    if (proxy && setenv("http_proxy", proxy, 0)) return fail_memory(err);
    return find_token(settings, err);
}
