/* The tools of a request to /v1/responses, as functions. A custom tool becomes a function of one
 * string, `input`; one in a namespace other than the default, `functions`, becomes NAMESPACE__NAME;
 * and a tool search that the client runs becomes the function SEARCH_TOOL. */
#ifndef WEIR_SERVER_RESPONSES_TOOLS_H
#define WEIR_SERVER_RESPONSES_TOOLS_H

#include "request.h"

#define SEARCH_TOOL "tool_search"

typedef struct {
    api_request *request;
    json_t *allowed;    /* NULL, or has a key for each name that tool_choice allows */
    bool has_search;    /* without one, nothing could load a deferred tool */
    const char *hosted; /* the type of a tool that was left out, or NULL */
} responses_tools;

/* Reads the request's `tools`. */
responses_tools responses_tools_begin(api_request *r);
/* Reads the tools that an item of the input brings. The model sees them in `message`, or with the
 * request's own if that is NULL. */
void responses_tools_add(responses_tools *tools, const json_t *item, json_t *message);
/* Reads the choice among them all. */
void responses_tools_end(responses_tools *tools);

/* The name by which the model knows what a call or a choice names: a new string, or NULL. */
json_t *responses_tool_name(const json_t *holder);

#endif
