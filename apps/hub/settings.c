#include "hub/settings.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/decimal.h"
#include "common/messages.h"
#include "common/read.h"
#include "hub/places.h"

#define DEFAULT_ENDPOINT "https://huggingface.co"
#define LEAST_STALL_SECONDS 60

static bool is_on(const char *name)
{
    const char *value = environment(name);
    return value && (!strcmp(value, "1") || !strcasecmp(value, "on") || !strcasecmp(value, "yes") ||
                     !strcasecmp(value, "true"));
}

static weir_status refuse_token(const hub_settings *settings, weir_error *err)
{
    return fail_usage(err, "%s holds something other than one token, such as hf_abc123",
                      settings->token_origin.text);
}

static weir_status take_token(hub_settings *settings, const char *text, weir_error *err)
{
    static const char blanks[] = " \t\r\n";
    text += strspn(text, blanks);
    size_t length = 0;
    while (isgraph((unsigned char)text[length])) length++;
    if (text[length + strspn(text + length, blanks)] || length >= sizeof settings->token)
        return refuse_token(settings, err);
    memcpy(settings->token, text, length);
    return WEIR_OK;
}

static weir_status find_token(hub_settings *settings, weir_error *err)
{
    if (is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return WEIR_OK;
    static const char *const names[] = {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        const char *value = environment(names[i]);
        snprintf(settings->token_origin.text, sizeof settings->token_origin.text, "%s", names[i]);
        const weir_status status = value ? take_token(settings, value, err) : WEIR_OK;
        if (status || *settings->token) return status;
    }
    settings->token_origin = hub_token_file();
    const uint64_t size = size_on_disk(settings->token_origin.text);
    if (size == UNKNOWN_SIZE) return WEIR_OK;
    if (size > 4 * sizeof settings->token) return refuse_token(settings, err);
    byte_buffer text;
    weir_status status = read_text(settings->token_origin.text, &text, err);
    if (!status && text.length) status = take_token(settings, text.data, err);
    free(text.data);
    return status;
}

weir_status settings_read(hub_settings *settings, weir_error *err)
{
    *settings = (hub_settings){.stall_seconds = LEAST_STALL_SECONDS};
    const char *offline = environment("HF_HUB_OFFLINE") ? "HF_HUB_OFFLINE" : "TRANSFORMERS_OFFLINE";
    if (is_on(offline))
        return fail(err, WEIR_E_IO, "%s is set, so nothing is downloaded; unset it", offline);

    const char *given = environment("HF_ENDPOINT");
    char *endpoint = settings->endpoint;
    snprintf(endpoint, sizeof settings->endpoint, "%s", given ? given : DEFAULT_ENDPOINT);
    for (size_t end = strlen(endpoint); end && endpoint[end - 1] == '/';) endpoint[--end] = '\0';

    const char *timeout = environment("HF_HUB_DOWNLOAD_TIMEOUT");
    uint64_t seconds;
    if (timeout && take_decimal(&timeout, INT32_MAX, &seconds) && seconds > LEAST_STALL_SECONDS)
        settings->stall_seconds = (long)seconds;

    static const char *const bundles[] = {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"};
    for (size_t i = 0; !settings->ca_file && i < sizeof bundles / sizeof *bundles; i++)
        settings->ca_file = environment(bundles[i]);
    settings->ca_folder = environment("SSL_CERT_DIR");
    /* libcurl reads every other proxy's variable in both cases. */
    const char *proxy = environment("HTTP_PROXY");
    if (proxy && setenv("http_proxy", proxy, 0)) return fail_memory(err);
    return find_token(settings, err);
}
