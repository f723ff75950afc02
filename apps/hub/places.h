/* Where Hugging Face's own client keeps its files. */
#ifndef WEIR_HUB_PLACES_H
#define WEIR_HUB_PLACES_H

#include "common/files.h"

/* A variable's value; NULL if it is unset or empty. */
const char *environment(const char *name);

path_text hub_token_file(void);
path_text hub_cache_folder(void);

/* The files that `hf download` fetched into a repository's folder of that cache: those of the main
 * branch, or else of the only revision there. Empty if there are none. */
path_text hub_cache_snapshot(const char *repo_folder);

#endif
