/* What users call a model of the hub: a short name, a repository's id, or its page's address. */
#ifndef WEIR_HUB_NAMES_H
#define WEIR_HUB_NAMES_H

#include <stdbool.h>

#include "weir.h"

#define MAX_REPO_PART 96
#define TAG_MARK ':' /* in OWNER/NAME:TAG, which stands for one GGUF model of a repository */

typedef struct {
    const char *name, *repo;
    uint32_t experts, trunk; /* the recommended format */
} short_name;

/* Ends with a NULL name. A name never changes its repository, since downloads are found by it. */
extern const short_name short_names[];

typedef struct {
    char repo[3 * (MAX_REPO_PART + 1)]; /* [OWNER/]NAME[:TAG]; safe in a URL and in a path */
    uint32_t experts, trunk;            /* those of a short name; else 0 */
    bool is_certain;                    /* it was a short name or an address, and not a path */
} model_name;

bool model_name_parse(const char *text, model_name *name);

/* The TAG of a `repo`, or NULL. */
const char *tag_of(const char *repo);

/* The short name of a repository, or NULL. */
const char *short_name_of(const char *repo);

/* A short name that `text` could be a slip for, or NULL. */
const char *short_name_near(const char *text);

#endif
