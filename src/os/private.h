/* Files that only their user may read. These need a real file system, so they have no seam. */
#ifndef WEIR_OS_PRIVATE_H
#define WEIR_OS_PRIVATE_H

#include "os/file.h"

/* Creates the folder with mode 0700, and any missing parents. One that exists keeps its mode. */
weir_status weir_private_folder(const char *path, weir_error *err);

/* weir_file_begin, with mode 0600. */
weir_status weir_private_begin(weir_file *file, const char *folder, const char *name,
                               weir_error *err);

typedef struct {
    char name[96];
    uint64_t bytes;
    uint64_t touched; /* nanoseconds since 1970 */
} weir_private_file;

/* Appends the plain files of this user whose names fit. A missing folder has none. */
weir_status weir_private_list(const char *folder, weir_buffer *files, weir_error *err);

/* These two may fail without a word. */
void weir_private_touch(const char *folder, const char *name);
void weir_private_remove(const char *folder, const char *name);

#endif
