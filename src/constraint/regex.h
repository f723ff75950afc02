/* Reads the regular part of ECMA-262's patterns, by code points, with lookarounds. It also takes
 * what Python's and Rust's users add: (?i), (?m), (?s), (?x), (?P<name>), \A, \z and \x{...}.
 *
 * Validators disagree on \d, \s, \w, \b, "." and "$" outside plain ASCII text. So a pattern has a
 * narrow language, which they all match, and a wide one, outside of which none does. The same
 * two bound a pattern with backreferences, though far less closely: it sets `is_inexact`. */
#ifndef WEIR_CONSTRAINT_REGEX_H
#define WEIR_CONSTRAINT_REGEX_H

#include "constraint/nfa.h"

enum { WEIR_MAX_REGEX_DEPTH = 64 };

/* The texts in which the pattern finds a match. If it cannot be read, sets `*fault` to a phrase
 * that starts with a verb, and else to NULL. */
weir_node weir_regex(weir_nfa *n, const char *pattern, size_t length, bool is_wide,
                     const char **fault);

#endif
