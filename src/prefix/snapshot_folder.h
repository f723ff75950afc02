/* A folder of snapshot files. Processes can share one: it has no index on disk, and each keeps in
 * memory a list of its files that a refresh brings up to date. The list only spares work, since a
 * file is checked whenever it is opened. Files with other names are never touched. */
#ifndef WEIR_PREFIX_SNAPSHOT_FOLDER_H
#define WEIR_PREFIX_SNAPSHOT_FOLDER_H

#include "prefix/snapshot_file.h"

/* Set the first five fields and zero the rest. */
typedef struct {
    const char *path; /* NULL: there is no folder, and the functions below find and do nothing */
    const weir_io *io;
    uint64_t cap_bytes; /* 0: there is none, and no file ever makes room for another */
    const weir_snapshot_kind *kind;
    weir_log log;
    weir_buffer files; /* the list, by name */
    double listed_at;  /* seconds */
} weir_snapshot_folder;

/* Creates the folder, for this user alone, unless it is there. */
weir_status weir_snapshot_folder_create(const weir_snapshot_folder *folder, weir_error *err);
/* Frees the list. */
void weir_snapshot_folder_forget(weir_snapshot_folder *folder);

/* Lists the names, and removes what killed writers have left. It opens no snapshot. */
weir_status weir_snapshot_folder_refresh(weir_snapshot_folder *folder, weir_error *err);

/* Gives a notice if the folder has snapshots of another kind. */
void weir_snapshot_folder_report_foreign(weir_snapshot_folder *folder);

/* A byte for each length of key up to `most`, with bit `role` set if such a file is listed. Empty
 * if none is, or without memory. */
weir_buffer weir_snapshot_folder_roles(const weir_snapshot_folder *folder, size_t most);
bool weir_snapshot_folder_lists(const weir_snapshot_folder *folder, const weir_snapshot_name *name);

/* False if the file has been rejected. Close the reader in any case. */
bool weir_snapshot_folder_open(weir_snapshot_folder *folder, const weir_snapshot_name *name,
                               weir_snapshot_reader *reader);

/* Gives a notice about a failure to read, and removes the named file if it is damaged. */
void weir_snapshot_folder_reject(weir_snapshot_folder *folder, const weir_snapshot_name *name,
                                 const weir_error *fault);

/* These two may fail without a word. Touching a file makes it the last to lose its room. */
void weir_snapshot_folder_touch(const weir_snapshot_folder *folder, const weir_snapshot_name *name);
void weir_snapshot_folder_remove(weir_snapshot_folder *folder, const weir_snapshot_name *name);

/* Makes room under the cap and on the drive, from the listed files that were least recently used,
 * but for those with the `needed` names. */
weir_status weir_snapshot_folder_put(weir_snapshot_folder *folder, const weir_snapshot_name *name,
                                     const weir_snapshot_part *part, const weir_buffer *needed,
                                     weir_error *err);

/* Removes all snapshot files but those with these names. */
weir_status weir_snapshot_folder_keep_only(weir_snapshot_folder *folder, const weir_buffer *names,
                                           weir_error *err);

#endif
