/* A folder of snapshot files. Processes can share one: it has no index on disk, and each keeps in
 * memory a list of its files that a refresh brings up to date. The list only spares work, since a
 * file is checked whenever it is opened. Files with other names are never touched. */
#ifndef WEIR_PREFIX_SNAPSHOT_FOLDER_H
#define WEIR_PREFIX_SNAPSHOT_FOLDER_H

#include "prefix/snapshot_name.h"

/* Set the first five fields and zero the rest. */
typedef struct {
    const char *path; /* NULL: there is no folder, and the functions below find and do nothing */
    const weir_io *io;
    uint64_t cap_bytes; /* 0: there is none, and no file ever makes room for another */
    const weir_snapshot_kind *kind;
    weir_log log;
    weir_buffer files; /* weir_listed_snapshot, by name */
    size_t n_ids;      /* that those hold */
    double listed_at;  /* seconds */
} weir_snapshot_folder;

typedef struct {
    weir_snapshot_name name;
    weir_snapshot_label label;
    weir_io_info info; /* another process may have touched it since */
    bool is_there;
    int32_t *ids; /* the start of its history; NULL until it has been opened */
    size_t n_ids;
} weir_listed_snapshot;

/* Creates the folder, for this user alone, unless it is there. */
weir_status weir_snapshot_folder_create(const weir_snapshot_folder *folder, weir_error *err);
/* Frees the list. */
void weir_snapshot_folder_forget(weir_snapshot_folder *folder);

/* Lists the names, and removes what killed writers have left. It opens no snapshot. */
weir_status weir_snapshot_folder_refresh(weir_snapshot_folder *folder, weir_error *err);

/* Gives a notice if the folder has snapshots of another kind. */
void weir_snapshot_folder_report_foreign(weir_snapshot_folder *folder);

/* Shows each listed file of this kind, with the most positions that it can have in common
 * with `history`. A file is opened for this only once. The visitor may open or remove it. */
typedef void weir_snapshot_visitor(void *user, weir_snapshot_folder *folder,
                                   const weir_listed_snapshot *file, size_t most_common);
void weir_snapshot_folder_visit(weir_snapshot_folder *folder, weir_history history,
                                weir_snapshot_visitor *visit, void *user);

/* False if the file has been rejected. Close the reader in any case. */
bool weir_snapshot_folder_open(weir_snapshot_folder *folder, const weir_snapshot_name *name,
                               weir_snapshot_reader *reader);

/* Gives a notice about a file that failed to be read, and removes it if it is damaged. */
void weir_snapshot_folder_reject(weir_snapshot_folder *folder, const weir_snapshot_name *name,
                                 const weir_error *fault);

/* These two may fail without a word. Touching a file makes it the last to lose its room. */
void weir_snapshot_folder_touch(const weir_snapshot_folder *folder, const weir_snapshot_name *name);
void weir_snapshot_folder_remove(weir_snapshot_folder *folder, const weir_snapshot_name *name);

/* These two make room under the cap and on the drive, from the listed files that were least
 * recently used. A file that is there stays. */
weir_status weir_snapshot_folder_put(weir_snapshot_folder *folder, const weir_snapshot_view *view,
                                     weir_error *err);
weir_status weir_snapshot_folder_copy(weir_snapshot_folder *to, const weir_snapshot_folder *from,
                                      const weir_snapshot_name *name, weir_error *err);

/* Removes all snapshots but these. */
weir_status weir_snapshot_folder_keep_only(weir_snapshot_folder *folder,
                                           const weir_snapshot_name *names, size_t n,
                                           weir_error *err);

#endif
