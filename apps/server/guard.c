#include "guard.h"

#include <string.h>
#include <strings.h>

#include "common/sockets.h"

enum { MAX_NAME = 255 };

static bool is_listed(const char *name, const char *const *list, uint32_t n)
{
    for (uint32_t i = 0; i < n; i++) {
        const size_t length =
            strlen(list[i]) - (strrchr(list[i], '/') && !strrchr(list[i], '/')[1]);
        if (!strcmp(list[i], "*") ||
            (strlen(name) == length && !strncasecmp(name, list[i], length)))
            return true;
    }
    return false;
}

/* Takes the brackets and the port off. False if `host` is malformed. */
static bool split_host(const char *host, char name[MAX_NAME + 1])
{
    const bool is_bracketed = *host == '[';
    const size_t length = strcspn(host += is_bracketed, is_bracketed ? "]" : ":");
    if (length > MAX_NAME || (is_bracketed && !host[length])) return false;
    memcpy(name, host, length);
    name[length - (length && name[length - 1] == '.')] = '\0';
    const char *port = host + length + is_bracketed;
    return !*port || (*port == ':' && !port[1 + strspn(port + 1, "0123456789")]);
}

static bool is_own_name(const server_options *options, const char *name)
{
    struct in6_addr address;
    char machine[MAX_NAME + 1] = "";
    return inet_pton(AF_INET, name, &address) == 1 || inet_pton(AF_INET6, name, &address) == 1 ||
           !strcasecmp(name, "localhost") || !strcasecmp(name, options->host) ||
           (!gethostname(machine, MAX_NAME) && !strcasecmp(name, machine));
}

void guard_host(const server_options *options, const char *host, api_fault *fault)
{
    char name[MAX_NAME + 1];
    if (!host || is_listed(host, options->hosts, options->n_hosts) ||
        (split_host(host, name) &&
         (is_own_name(options, name) || is_listed(name, options->hosts, options->n_hosts))))
        return;
    fault_set(fault, 403, "host_not_allowed",
              "the Host header is not a name of this server; allow it with --allow-host");
}

bool guard_origin(const server_options *options, const char *origin, const char *host,
                  api_fault *fault)
{
    if (!origin) return false;
    if (is_listed(origin, options->origins, options->n_origins)) return true;
    const char *site = !strncmp(origin, "http://", 7)    ? origin + 7
                       : !strncmp(origin, "https://", 8) ? origin + 8
                                                         : NULL;
    if (!site || !host || strcasecmp(site, host))
        fault_set(fault, 403, "origin_not_allowed",
                  "pages of this Origin may not use the server; allow it with --allow-origin");
    return false;
}

/* The time depends on `given` alone. */
static bool is_key(const char *given, const char *key)
{
    given += strspn(given, " \t");
    size_t length = strlen(given);
    while (length && strchr(" \t", given[length - 1])) length--;
    const size_t key_length = strlen(key);
    volatile size_t difference = length ^ key_length;
    for (size_t i = 0; i < length; i++)
        difference = difference | (unsigned char)(given[i] ^ key[i % key_length]);
    return !difference;
}

void guard_key(const server_options *options, const char *authorization, const char *key,
               api_fault *fault)
{
    static const char scheme[] = "Bearer ";
    if (!options->api_key || (key && is_key(key, options->api_key))) return;
    if (authorization && !strncasecmp(authorization, scheme, strlen(scheme)) &&
        is_key(authorization + strlen(scheme), options->api_key))
        return;
    fault_set(fault, 401, "invalid_api_key",
              "the API key is missing or wrong; send it as \"Authorization: Bearer KEY\" or as "
              "\"X-Api-Key: KEY\"");
}
