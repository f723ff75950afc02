/* Cuts text into the pieces within which tokens merge. Each published regular expression is written
 * out as a scanner, which takes linear time on any input. */
#ifndef WEIR_TEXT_SPLIT_H
#define WEIR_TEXT_SPLIT_H

#include "text/span.h"

/* Returns the bytes in the first piece of a text that is not empty: at least 1. */
typedef size_t (*weir_splitter)(weir_span text);

/* The scanner for a regular expression in a tokenizer.json, or NULL if there is none. Unless the
 * pattern `*matches_all` of any text, what lies between its matches makes pieces too. */
weir_splitter weir_splitter_for(weir_span pattern, bool *matches_all);
/* One of those expressions, such as "llama3"; NULL if none has that name. */
const char *weir_split_pattern(const char *name);

size_t weir_split_gpt2(weir_span text);
size_t weir_split_each_digit(weir_span text);
size_t weir_split_digit_runs(weir_span text);
size_t weir_split_before_spaces(weir_span text);

/* Kimi's three stages: slices of 400,000 characters, runs of 25,000, and its pattern. */
size_t weir_split_kimi_slices(weir_span text);
size_t weir_split_kimi_runs(weir_span text);
size_t weir_split_kimi(weir_span text);

#endif
