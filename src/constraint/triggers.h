/* For a reply that is free until the model opens a call. It is in one of three phases:
 *
 *   TEXT     A trigger leads to CALL, and `thought_begin` to THOUGHT, unless a backtick has just
 *            opened a quotation. Anything may come but a token that runs on into a wrong call.
 *   THOUGHT  Anything may come. `thought_end` leads to TEXT.
 *   CALL     The grammar holds, from the trigger's first symbol on, until the calls are over.
 *
 * Such a grammar is a list of: calls, any bytes, WEIR_END. Outside CALL the matcher waits between
 * two of its items. */
#ifndef WEIR_CONSTRAINT_TRIGGERS_H
#define WEIR_CONSTRAINT_TRIGGERS_H

#include "constraint/lexicon.h"
#include "constraint/matcher.h"

/* Each rule is a text, or WEIR_NEVER. One that starts with WEIR_END counts at the reply's start. */
typedef struct {
    bool is_lazy; /* if not, the rest is zero and all of the reply is in CALL */
    bool starts_thinking;
    weir_rule_id calls[4], thought_begin, thought_end;
    unsigned spelled_markers; /* a bit for each that may stand for its name, as within a string */
} weir_triggers;

typedef enum { WEIR_PHASE_CALL, WEIR_PHASE_TEXT, WEIR_PHASE_THOUGHT } weir_reply_phase;

enum { WEIR_MOST_RECENT = 32 };

typedef struct {
    weir_reply_phase phase;
    int16_t recent[WEIR_MOST_RECENT]; /* symbols, the newest first */
} weir_watch;

weir_watch weir_watch_start(const weir_triggers *triggers);

/* The state after a token, or none if it cannot come next. */
weir_match weir_watch_step(weir_watch *watch, const weir_triggers *triggers, weir_matcher *m,
                           weir_match from, weir_lexeme token);
/* The same for a marker or the end, in CALL. */
weir_match weir_step_symbol(const weir_triggers *triggers, weir_matcher *m, weir_match from,
                            int symbol);

/* In TEXT: the bytes that would complete a trigger that has begun. Gives their count, or 0. */
size_t weir_watch_rest(const weir_watch *watch, const weir_grammar *g, weir_rule_id trigger,
                       char rest[WEIR_MOST_RECENT]);

#endif
