/* What users of llama.cpp, Ollama, vLLM and the OpenAI API type, and what weir has for it. */
#ifndef WEIR_CLI_SYNONYMS_H
#define WEIR_CLI_SYNONYMS_H

#include <stddef.h>

typedef struct {
    const char *theirs; /* words, with a space between two; NULL ends a table */
    const char *ours;   /* NULL if weir has no such thing */
    const char *advice; /* then, what to do instead */
} synonym;

extern const synonym command_synonyms[], flag_synonyms[], slash_synonyms[];

/* NULL if the word is not listed. Dashes or a slash before it do not count, and _ is -. */
const synonym *find_synonym(const synonym *table, const char *word, size_t length);

#endif
