/* The names of snapshot files: KIND-HISTORY-LENGTH.snapshot, where the first two are digests. One
 * that holds a suspended step ends with .suspended instead. */
#ifndef WEIR_PREFIX_SNAPSHOT_NAME_H
#define WEIR_PREFIX_SNAPSHOT_NAME_H

#include "prefix/snapshot_file.h"

typedef struct {
    char text[96];
} weir_snapshot_name;

weir_snapshot_name weir_snapshot_name_of(const weir_snapshot_kind *kind, weir_history history,
                                         bool is_suspended);

/* What a name claims. */
typedef struct {
    size_t length; /* 0: it is no snapshot's name */
    bool is_of_kind, is_suspended;
    bool is_partial; /* the file is being written, or its writer was killed */
} weir_snapshot_label;

weir_snapshot_label weir_snapshot_label_of(const weir_snapshot_kind *kind, const char *name);

#endif
