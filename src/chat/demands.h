/* What a request demands of its reply. A prompt keeps it for weir_constraint_new. */
#ifndef WEIR_CHAT_DEMANDS_H
#define WEIR_CHAT_DEMANDS_H

#include "chat/request.h"
#include "chat/tokenizer.h"

typedef struct {
    weir_span name;
    const weir_json *parameters; /* may be NULL */
    bool strict;
} weir_tool;

/* All zero if it demands nothing. */
typedef struct {
    weir_json_document *document; /* the request, if the rest points into it */
    weir_buffer tools;            /* weir_tool: those that may be called */
    weir_tool_choice tool_choice;
    weir_span chosen_tool; /* empty unless the request names one */
    bool limits_calls;     /* in any way that a model left alone could miss */
    bool is_one_call_only;
    uint32_t n_earlier_calls;
    weir_answer_format answer_format;
    const weir_json *schema;
    bool strict;
    bool may_think;
    weir_buffer written; /* of the answer, by a prompt that continues a message */
} weir_demands;

/* Fills zeroed demands, which the caller frees in any case. It may take the request's document. */
weir_status weir_demands_take(weir_demands *demands, const weir_tokenizer *tokenizer,
                              weir_request *request, weir_error *err);
void weir_demands_free(weir_demands *demands);

#endif
