/* Sets of code points, as buffers of weir_interval. A failure sticks in the buffer. */
#ifndef WEIR_CONSTRAINT_CHARSET_H
#define WEIR_CONSTRAINT_CHARSET_H

#include "base/buffer.h"

enum { WEIR_LAST_CODE = 0x10ffff };

typedef struct {
    uint32_t first, last;
} weir_interval;

void weir_charset_add(weir_buffer *set, uint32_t first, uint32_t last);
/* Frees `other`. */
void weir_charset_absorb(weir_buffer *set, weir_buffer *other);
/* Leaves the intervals ascending and apart. */
void weir_charset_normalise(weir_buffer *set);
void weir_charset_invert(weir_buffer *set);

/* \d, \s or \w: as ECMA-262 has them, or else as Python and Rust do. */
void weir_charset_add_shorthand(weir_buffer *set, char letter, bool is_unicode);
/* \p{name}, into an empty set. Where the tables cannot tell it exactly: a superset if `is_wide`,
 * else a subset. */
void weir_charset_add_property(weir_buffer *set, const char *name, size_t length, bool is_wide);
/* Adds the other case of each ASCII letter, and if `is_wide` whatever may be one of the rest. */
void weir_charset_fold_case(weir_buffer *set, bool is_wide);

#endif
