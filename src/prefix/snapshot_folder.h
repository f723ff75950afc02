/* A folder of snapshot files, named KIND-HISTORY-LENGTH.snapshot. There is no index, so processes
 * can share one. Files with other names are never touched. */
#ifndef WEIR_PREFIX_SNAPSHOT_FOLDER_H
#define WEIR_PREFIX_SNAPSHOT_FOLDER_H

#include "prefix/snapshot_file.h"

typedef struct {
    const char *path; /* NULL: there is no folder, and the functions below find and do nothing */
    const weir_io *io;
    uint64_t cap_bytes;
    const weir_snapshot_kind *kind;
    weir_log log;
} weir_snapshot_folder;

typedef struct {
    char text[96];
} weir_snapshot_name;

weir_snapshot_name weir_snapshot_name_of(const weir_snapshot_kind *kind, weir_history history);

/* Creates the folder, for this user alone, unless it is there. */
weir_status weir_snapshot_folder_create(const weir_snapshot_folder *folder, weir_error *err);

/* These two may fail without a word. Touching a file makes it the last to lose its room. */
void weir_snapshot_folder_touch(const weir_snapshot_folder *folder, const weir_snapshot_name *name);
void weir_snapshot_folder_remove(const weir_snapshot_folder *folder,
                                 const weir_snapshot_name *name);

/* Gives a notice if the folder has snapshots of another kind. */
void weir_snapshot_folder_report_foreign(const weir_snapshot_folder *folder);

/* Opens each sound file of this kind that has more than `least` positions. */
typedef void weir_snapshot_folder_visitor(void *user, const weir_snapshot_folder *folder,
                                          const weir_snapshot_name *name,
                                          const weir_snapshot_reader *reader);
void weir_snapshot_folder_visit(const weir_snapshot_folder *folder, size_t least,
                                weir_snapshot_folder_visitor *visit, void *user);

/* Gives a notice about a file that failed to be read, and removes it if it is damaged. */
void weir_snapshot_folder_reject(const weir_snapshot_folder *folder, const weir_snapshot_name *name,
                                 const weir_error *fault);

/* These two make room under the cap, least recently used first. A file that is there stays. */
weir_status weir_snapshot_folder_put(const weir_snapshot_folder *folder,
                                     const weir_snapshot_view *view, weir_error *err);
weir_status weir_snapshot_folder_copy(const weir_snapshot_folder *to,
                                      const weir_snapshot_folder *from,
                                      const weir_snapshot_name *name, weir_error *err);

/* Removes all snapshots but these. */
weir_status weir_snapshot_folder_keep_only(const weir_snapshot_folder *folder,
                                           const weir_snapshot_name *names, size_t n,
                                           weir_error *err);

#endif
