/* A repository may hold one model as many GGUF files. A tag, such as Q4_K_M, tells them apart. */
#ifndef WEIR_HUB_TAGS_H
#define WEIR_HUB_TAGS_H

#include <stdbool.h>

#include "weir.h"

#define GGUF_SUFFIX ".gguf"

/* Whether a file is a model's only or first one. Image towers, importance matrices and draft heads
 * are not models. */
bool starts_gguf_model(const char *name);

/* How many files such a model has; 0 if its name does not say, and so there is one. */
unsigned gguf_part_count(const char *name);

/* The length of such a name without its part numbers and suffix. */
size_t gguf_stem_length(const char *name);

/* Chooses among such names, whatever the case. If there is no tag, or it fits none or several, the
 * error lists the tags to choose from. `id` is the repository's. */
weir_status tag_choose(const char *id, const char *tag, const char *const *names, size_t n_names,
                       size_t *chosen, weir_error *err);

#endif
