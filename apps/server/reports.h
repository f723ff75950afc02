/* What the server tells of itself. Each adds a reply's body to `out`. */
#ifndef WEIR_SERVER_REPORTS_H
#define WEIR_SERVER_REPORTS_H

#include "service.h"

void report_health(service *s, byte_buffer *out);
void report_status(service *s, byte_buffer *out);
void report_metrics(service *s, byte_buffer *out);
/* These two have the fields of both OpenAI's shape and Anthropic's. */
void report_models(service *s, byte_buffer *out);
void report_model(service *s, byte_buffer *out);

#endif
