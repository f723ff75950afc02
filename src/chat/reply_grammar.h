/* The rules for a whole reply: thought, answer and calls, as a request demands them. */
#ifndef WEIR_CHAT_REPLY_GRAMMAR_H
#define WEIR_CHAT_REPLY_GRAMMAR_H

#include "chat/writer.h"
#include "constraint/triggers.h"

/* In one reply, so that it ends even if the model would go on calling. */
enum { WEIR_MAX_CONSTRAINED_CALLS = 64 };

typedef struct {
    const weir_json *schema; /* NULL for any JSON object, or for prose */
    bool is_json, strict;
    const char *source; /* for messages */
} weir_answer;

/* Fills and finishes an empty grammar, which the caller frees in any case, and zeroed triggers. If
 * the request only offers tools, the grammar is lazy. */
weir_status weir_reply_grammar(weir_grammar *g, weir_triggers *triggers,
                               const weir_tokenizer *tokenizer, const weir_prompt *prompt,
                               const weir_answer *answer, weir_rule_id *reply, weir_error *err);

#endif
