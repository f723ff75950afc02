/* How each chat format lays out a reply, for constraints. Its reader must take whatever fits:
 *
 *   [thought_begin THOUGHT thought_end] answer_begin ANSWER answer_end [CALLS] turn_end
 *   CALLS = calls_begin CALL {between_calls CALL} calls_end
 *   CALL  = call_begin NAME name_end ARGUMENTS call_end
 *
 * All texts are patterns, as in constraint/grammar.h. */
#ifndef WEIR_CHAT_SYNTAX_H
#define WEIR_CHAT_SYNTAX_H

#include "chat/format.h"
#include "constraint/spelling.h"

struct weir_reply_syntax {
    const char *thought_begin; /* NULL if only a prompt can open one */
    const char *thought_end, *answer_begin, *answer_end, *turn_end;
    const char *calls_begin, *between_calls, *calls_end;
    /* NULL, or plain text that a reply may start with instead, to make calls; then the rest of
     * calls_begin. */
    const char *spelled_marker, *after_spelled_marker;
    const char *call_begin, *name_end, *call_end;
    weir_text_writer *write_name;
    const weir_spelling *arguments; /* NULL if the format has no calls */
    bool numbers_through_history;   /* from 0; else from 1 in each reply */
    bool call_is_whole_reply;       /* so there is one at most, and nothing before it */

    /* The rest is for calls that the model makes of its own accord.
     * What opens one: a text with a marker, the likeliest first, or after WEIR_END a reply's first
     * text. */
    const char *triggers[4];
    /* NULL, or a chain of looser syntaxes for CALLS that then replace this one. */
    const weir_reply_syntax *unforced;
    /* A marker after call_end, which may follow stray closing tags, or be left out at the end. */
    const char *closer;
    bool calls_end_turn;
    unsigned structural_markers; /* a bit for each that is no text even within a string */
    /* How a call's text starts, blanks apart. A line that starts so may be a call that lacks its
     * marker, unless it `needs_marker`. */
    const char *call_starts[3];
    bool needs_marker;
};

#define WEIR_TOOL_NAME "\1" /* ends a call start: the name of a declared tool */

enum {
    WEIR_NOT_IN_JSON = WEIR_CLASS_CONTROL | WEIR_CLASS_QUOTE,
    WEIR_NOT_IN_NAMES = WEIR_NOT_IN_JSON | WEIR_CLASS_ANGLE | WEIR_CLASS_SPACE | WEIR_CLASS_SIGN,
};

#define WEIR_EVERY_TYPE(pattern)                                                                   \
    {                                                                                              \
        pattern, pattern, pattern, pattern, pattern, pattern, pattern                              \
    }

/* Nor any control character. */
bool weir_has_none_of(const char *text, size_t length, const char *signs);
weir_text_writer weir_write_bare_name;

#endif
