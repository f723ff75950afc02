/* Guesses at what a mistyped word meant. */
#ifndef WEIR_COMMON_SUGGEST_H
#define WEIR_COMMON_SUGGEST_H

#include <stddef.h>

typedef struct {
    const char *typed;
    size_t length;
    const char *best; /* NULL until a name is near enough */
    size_t best_distance;
} suggestion;

void suggestion_consider(suggestion *nearest, const char *name);

#endif
