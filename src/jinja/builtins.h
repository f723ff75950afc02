/* Filters, tests, methods and global functions, which are all called alike. */
#ifndef WEIR_JINJA_BUILTINS_H
#define WEIR_JINJA_BUILTINS_H

#include "jinja/value.h"

typedef struct {
    jinja_value self;  /* what is filtered or tested, or whose method it is */
    jinja_value *args; /* a builtin with named parameters has them all, some of them absent */
    uint32_t n_args;
    int variant;          /* the builtin's */
    jinja_value keywords; /* a dict, or absent */
} jinja_call;

enum { JINJA_MAX_PARAMETERS = 4 };

struct jinja_builtin {
    const char *name; /* NULL ends a table */
    jinja_value (*run)(jinja *j, const jinja_call *call);
    int variant;            /* tells apart those that share a function */
    const char *parameters; /* names with a space between, and '?' before the first optional one;
                             * NULL for none, "*" for any */
};

extern const jinja_builtin weir_jinja_filters[], weir_jinja_tests[], weir_jinja_functions[];

/* NULL if the table has none of that name. */
const jinja_builtin *weir_jinja_builtin(const jinja_builtin *table, weir_span name);
jinja_value weir_jinja_run(jinja *j, const jinja_builtin *builtin, const jinja_call *call);
/* Absent if the call has none of that name. */
jinja_value weir_jinja_keyword(jinja *j, const jinja_call *call, const char *name);

/* The method of that name, bound to `self`, or absent. */
jinja_value weir_jinja_method(jinja *j, jinja_value self, weir_span name);
jinja_value weir_jinja_bind(jinja *j, const jinja_builtin *method, jinja_value self);
jinja_value weir_jinja_loop_attribute(jinja *j, jinja_value self, weir_span name);

/* What filters and methods share. */
jinja_value weir_jinja_join(jinja *j, jinja_value items, jinja_value separator);
jinja_value weir_jinja_replace(jinja *j, const jinja_call *call);
jinja_value weir_jinja_split_lines(jinja *j, jinja_value s, bool keeps_ends);
/* `alignment` is '<', '>' or '^'. */
void weir_jinja_put_padded(jinja *j, jinja_value s, int64_t width, char alignment,
                           jinja_value fill);

/* format % values, format.format(...), and strftime. */
jinja_value weir_jinja_interpolate(jinja *j, jinja_value format, jinja_value values);
jinja_value weir_jinja_format(jinja *j, const jinja_call *call);
jinja_value weir_jinja_format_now(jinja *j, const jinja_call *call);

#endif
