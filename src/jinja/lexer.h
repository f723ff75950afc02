/* Cuts a template into text and the tokens of its tags, and does all the control of white space. */
#ifndef WEIR_JINJA_LEXER_H
#define WEIR_JINJA_LEXER_H

#include "jinja/value.h"

typedef enum {
    JINJA_TOKEN_END, /* of the template */
    JINJA_TOKEN_TEXT,
    JINJA_TOKEN_PRINT,     /* {{ */
    JINJA_TOKEN_STATEMENT, /* {% */
    JINJA_TOKEN_CLOSE,     /* the end of either */
    JINJA_TOKEN_NAME,
    JINJA_TOKEN_SIGN,
    JINJA_TOKEN_LITERAL,
} jinja_token_kind;

typedef struct {
    jinja_token_kind kind;
    uint32_t line;
    weir_span spelling;
    jinja_value value; /* of text or a literal */
} jinja_token;

/* Set the first three, and zero the rest. A copy can look ahead. */
typedef struct {
    jinja *j;
    weir_span source, rest; /* with bare line feeds, and a NUL after it */
    const char *counted;    /* NULL, or up to where `n_line_feeds` counts */
    uint32_t n_line_feeds;
    char closer;    /* '}' or '%' within a tag; else 0 */
    int n_brackets; /* open in this tag */
} jinja_lexer;

jinja_token weir_jinja_lex(jinja_lexer *lexer);

#endif
