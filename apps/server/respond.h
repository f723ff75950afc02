/* The responses that a connection can be given, with their headers. */
#ifndef WEIR_SERVER_RESPOND_H
#define WEIR_SERVER_RESPOND_H

#include <microhttpd.h>

#include "page.h"
#include "task.h"

#define JSON_TYPE "application/json"

typedef struct {
    struct MHD_Connection *connection;
    const char *origin; /* of a page that needs CORS headers, or NULL */
    const char *allow;  /* the route's methods */
    task *task;         /* or NULL */
    const server_options *options;
} responder;

const char *responder_header(const responder *r, const char *name);

/* Takes over `body`. */
enum MHD_Result respond_with(const responder *r, unsigned status, const char *type,
                             byte_buffer *body);
enum MHD_Result respond_with_fault(const responder *r, const api_dialect *dialect,
                                   const api_fault *fault);
enum MHD_Result respond_with_file(const responder *r, const page_file *file);
enum MHD_Result respond_to_preflight(const responder *r);
/* The responder must last until the request ends. */
enum MHD_Result respond_with_task(responder *r, const api_dialect *dialect);

/* After refusing a request whose body is still coming. Closing at once would reset the connection,
 * and a client that reads only when it has sent all would never see why. */
void responder_linger(const responder *r);

#endif
