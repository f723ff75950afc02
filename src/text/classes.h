/* Classes of tokens whose text differs only in case, accents, compatibility forms and spacing.
 * DeepSeek's Engram hashes these in place of the ids. */
#ifndef WEIR_TEXT_CLASSES_H
#define WEIR_TEXT_CLASSES_H

#include "text/vocab.h"

/* Fills `classes`, [n_ids], numbering them in the order of their first tokens. An id without a
 * token is put in class 0. The vocabulary must be a byte-level one. */
weir_status weir_token_classes(const weir_vocab *vocab, uint32_t n_ids, uint32_t *classes,
                               uint32_t *n_classes, weir_error *err);

#endif
