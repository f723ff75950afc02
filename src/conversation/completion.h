/* One reply to one prompt, as a stream of events. It joins a generation to the reader of its text,
 * and closes a thought that has spent its budget. */
#ifndef WEIR_CONVERSATION_COMPLETION_H
#define WEIR_CONVERSATION_COMPLETION_H

#include "generate/generate.h"

/* What a completion runs on. */
typedef struct {
    weir_model *model;
    const weir_tokenizer *tokenizer; /* may be NULL */
    weir_prefixes *prefixes;         /* may be NULL */
} weir_completion_parts;

typedef struct weir_completion weir_completion;

/* Computes nothing yet, and does not keep `prompt`. `options` has every field. */
weir_status weir_completion_new(const weir_completion_parts *parts, const weir_prompt *prompt,
                                const weir_turn_options *options, weir_completion **out,
                                weir_error *err);
void weir_completion_free(weir_completion *c);

/* As weir_conversation_next. The context stays the same until the completion ends, fails or is
 * suspended, and is not needed once it has ended. */
weir_status weir_completion_next(weir_completion *c, weir_context *context,
                                 const weir_event **event, weir_error *err);
void weir_completion_suspend(weir_completion *c);
/* Ends the reply where it stands, unless it has ended. */
weir_status weir_completion_stop(weir_completion *c, weir_error *err);

const weir_turn_result *weir_completion_result(const weir_completion *c);

#endif
