/* The tables that scripts/make_unicode_tables.py generates. */
#ifndef WEIR_TEXT_UNICODE_TABLES_H
#define WEIR_TEXT_UNICODE_TABLES_H

#include <stddef.h>
#include <stdint.h>

/* Runs of characters with one value, ascending from U+0000: first character << 8 | value. */
extern const uint32_t weir_class_runs[], weir_category_runs[], weir_combining_runs[];
extern const size_t weir_n_class_runs, weir_n_category_runs, weir_n_combining_runs;

/* Canonical decompositions, ascending: character << 42 | first << 21 | second, or 0 for none. */
extern const uint64_t weir_decompositions[];
extern const size_t weir_n_decompositions;

/* Indexes of the decompositions that NFC puts together again, ascending by (first, second). */
extern const uint16_t weir_compositions[];
extern const size_t weir_n_compositions;

/* Runs of characters that weir_unicode_fold replaces, ascending: first << 40 | count << 32 |
 * length << 24 | target. With a length of 1 they become the characters from `target` on. Otherwise
 * there is one, and it becomes that many from place `target` of the pool. */
extern const uint64_t weir_foldings[];
extern const uint32_t weir_folding_pool[];
extern const size_t weir_n_foldings, weir_n_folding_pool;

/* Changes of case, ascending: first character << 42 | count << 22 | whether they lie two apart
 * << 21 | the first's other case. */
extern const uint64_t weir_upper_runs[], weir_lower_runs[];
extern const size_t weir_n_upper_runs, weir_n_lower_runs;

/* Characters whose other case is longer: character << 48 | third << 32 | second << 16 | first. */
extern const uint64_t weir_longer_cases[];
extern const size_t weir_n_longer_cases;

#endif
