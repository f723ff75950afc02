/* What the server tells of itself. */
#ifndef WEIR_SERVER_REPORTS_H
#define WEIR_SERVER_REPORTS_H

#include "site.h"

/* Adds a reply's body to `out`, or else sets `fault`. `rest` is what follows the route's path. */
typedef void report_writer(server_site *s, const char *rest, byte_buffer *out, api_fault *fault);

report_writer report_health, report_status, report_metrics, report_reply;
/* These two have the fields of both OpenAI's shape and Anthropic's. */
report_writer report_models, report_model;

#endif
