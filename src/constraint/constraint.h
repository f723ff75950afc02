/* Holds one reply to a grammar, token by token. */
#ifndef WEIR_CONSTRAINT_CONSTRAINT_H
#define WEIR_CONSTRAINT_CONSTRAINT_H

#include "constraint/triggers.h"

/* In place of a token's id. */
enum { WEIR_FREE_CHOICE = -1, WEIR_REPLY_OVER = -2 };

/* Zero-initialise it, then initialise and build its grammar and set the first fields. */
struct weir_constraint {
    weir_grammar grammar;
    weir_triggers triggers;
    const weir_lexicon *lexicon;
    /* Appends the int32_t ids that the tokenizer gives a text. Its user is the lexicon's. */
    weir_status (*encode)(const void *user, const char *text, size_t length, weir_buffer *ids);

    weir_matcher matcher;
    weir_match settled;              /* after the tokens pushed */
    weir_match match;                /* and after those tried since */
    weir_watch settled_watch, watch; /* likewise */
    weir_buffer mask;
    uint8_t *allowed;   /* by rank; in `mask` */
    bool knows_allowed; /* for `match` */
    weir_buffer ids;
};

/* `written` is the start of the reply, if the prompt already holds it. */
weir_status weir_constraint_start(weir_constraint *c, weir_rule_id reply,
                                  const weir_buffer *written, weir_error *err);

/* Fails with WEIR_E_BUDGET. */
weir_status weir_quota_refusal(const weir_quota *quota, weir_error *err);

/* weir.h has weir_constraint_free, _bytes, _push and _filter. */

/* Works out the next mask ahead of weir_constraint_filter. A failure shows there. */
void weir_constraint_prepare(weir_constraint *c);

/* Takes a token until the next weir_constraint_rewind or weir_constraint_push. */
weir_status weir_constraint_try(weir_constraint *c, int32_t id, weir_error *err);
void weir_constraint_rewind(weir_constraint *c);

/* Whether the reply is free, since no call is open. */
static inline bool weir_constraint_is_idle(const weir_constraint *c)
{
    return c->watch.phase != WEIR_PHASE_CALL;
}

bool weir_constraint_is_end(const weir_constraint *c, int32_t id);

/* Where the grammar dictates the text, gives the token that the tokenizer would start it with,
 * unless a longer one could run on into a choice. Else WEIR_FREE_CHOICE, or WEIR_REPLY_OVER if only
 * the end is left. It depends on nothing but the text so far. Calls that the model opened itself
 * are left in its own tokens. */
weir_status weir_constraint_forced(weir_constraint *c, int32_t *id, weir_error *err);

#endif
