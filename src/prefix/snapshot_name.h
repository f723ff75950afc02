/* The names of snapshot files: KIND-KEY-LENGTH.ROLE. KEY is the digest of a history's first LENGTH
 * positions, so a name alone says whether the file is of use to a prompt. */
#ifndef WEIR_PREFIX_SNAPSHOT_NAME_H
#define WEIR_PREFIX_SNAPSHOT_NAME_H

#include <stdbool.h>

#include "base/blake2b.h"

typedef enum {
    WEIR_EXTENT,    /* the cache entries of some positions; its key goes through the first */
    WEIR_STATE,     /* all else that a sequence has at one position; its key ends there */
    WEIR_SUSPENDED, /* the same, with a suspended step; its key goes through half of that */
    WEIR_N_FILE_ROLES
} weir_file_role;

typedef struct {
    char text[96];
} weir_snapshot_name;

weir_snapshot_name weir_snapshot_name_of(const weir_digest *kind, const weir_digest *key,
                                         size_t length, weir_file_role role);

/* What a name claims. */
typedef struct {
    size_t length; /* 0: it is no snapshot's name */
    weir_file_role role;
    bool is_of_kind;
    bool is_partial; /* the file is being written, or its writer was killed */
} weir_snapshot_label;

weir_snapshot_label weir_snapshot_label_of(const weir_digest *kind, const char *name);

#endif
