/* A parsed template. */
#ifndef WEIR_JINJA_TREE_H
#define WEIR_JINJA_TREE_H

#include "jinja/builtins.h"

/* With what each kind keeps in its fields. Those in the plural are chains. */
typedef enum {
    JINJA_NODE_CONSTANT,  /* value */
    JINJA_NODE_NAME,      /* value: the name; as a macro's parameter, a: its default */
    JINJA_NODE_ARRAY,     /* a: items; variant: the type */
    JINJA_NODE_DICT,      /* a: keys and values in turn */
    JINJA_NODE_ATTRIBUTE, /* a.value */
    JINJA_NODE_SUBSCRIPT, /* a[b] */
    JINJA_NODE_SLICE,     /* a; b: three bounds */
    JINJA_NODE_CALL,      /* a; b: arguments */
    JINJA_NODE_APPLY,     /* a filter or test, named by value, of a; b: arguments */
    JINJA_NODE_KEYWORD,   /* the argument value=a */
    JINJA_NODE_SPREAD,    /* the arguments *a or **a; variant: the stars */
    JINJA_NODE_NOT,       /* a */
    JINJA_NODE_SIGN,      /* a; variant: 1 or -1 */
    JINJA_NODE_AND,       /* a, b */
    JINJA_NODE_OR,        /* a, b */
    JINJA_NODE_OPERATE,   /* a; b: operands, applied from left to right */
    JINJA_NODE_COMPARE,   /* the same, but each is compared with the one before */
    JINJA_NODE_OPERAND,   /* a; variant: the operator */
    JINJA_NODE_CHOICE,    /* b if a else c */
    JINJA_NODE_CAPTURE,   /* body, as a string */
    JINJA_NODE_MACRO,     /* value: the name; a: parameters; body; variant: the extras it uses */

    JINJA_NODE_PRINT, /* a */
    JINJA_NODE_IF,    /* a, body; b: the next branch. An `else` has no condition */
    JINJA_NODE_FOR,   /* a in b if c, body; `else` is the `next` of a; variant: recursive */
    JINJA_NODE_SET,   /* a = b */
    JINJA_NODE_SCOPE, /* a: assignments, which hold for body */
    JINJA_NODE_BREAK,
    JINJA_NODE_CONTINUE,
} jinja_node_kind;

enum { JINJA_USES_VARARGS = 1, JINJA_USES_KWARGS = 2, JINJA_USES_CALLER = 4 };

struct jinja_node {
    jinja_node_kind kind;
    int variant;
    uint32_t line;
    jinja_value value;
    const jinja_builtin *builtin; /* NULL if there is none of that name */
    jinja_node *a, *b, *c, *body;
    jinja_node *next; /* in a chain */
};

struct weir_jinja_template {
    jinja_chunk *chunks;
    const jinja_node *body;
};

#endif
