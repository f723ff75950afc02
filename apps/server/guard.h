/* Who may ask: the checks of a request's Host, Origin and key. Each header may be NULL. */
#ifndef WEIR_SERVER_GUARD_H
#define WEIR_SERVER_GUARD_H

#include "fault.h"
#include "server.h"

/* A web page can have its own name resolve to this machine, so a name must be known. */
void guard_host(const server_options *options, const char *host, api_fault *fault);

/* Returns true for another site's page that is allowed, and so needs CORS headers. */
bool guard_origin(const server_options *options, const char *origin, const char *host,
                  api_fault *fault);

/* The headers Authorization and X-Api-Key. */
void guard_key(const server_options *options, const char *authorization, const char *key,
               api_fault *fault);

#endif
