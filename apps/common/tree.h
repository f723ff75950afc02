/* The user's own files in and under a folder. */
#ifndef WEIR_COMMON_TREE_H
#define WEIR_COMMON_TREE_H

#include "weir.h"

typedef struct {
    char **names; /* [count] from the folder, in byte order */
    size_t count;
} file_tree;

/* Leaves out hidden files, what file managers and editors leave behind, and links to folders. A
 * link that leads nowhere and a subfolder that cannot be read are listed, so that reading them
 * gives an error. Free the tree whatever the status. */
weir_status file_tree_list(const char *folder, file_tree *tree, weir_error *err);
void file_tree_free(file_tree *tree);

#endif
