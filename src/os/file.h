/* Whole reads and writes over the I/O seam, with retries and with errors that name the file. */
#ifndef WEIR_OS_FILE_H
#define WEIR_OS_FILE_H

#include "base/buffer.h"
#include "os/io.h"
#include "os/path.h"

#define WEIR_PARTIAL_SUFFIX ".partial"

typedef struct {
    const weir_io *io; /* NULL when closed */
    int handle;
    bool direct;
    uint64_t bytes; /* when it was opened */
    char *path;
    size_t suffix_length; /* of a begun file: what its path loses when it is published */
} weir_file;

/* A malloc'd "folder/name"; either may be NULL, and the result is NULL without memory. */
char *weir_path_join(const char *folder, const char *name);

/* Whether a name taken from a file stays inside the folder that it is joined to. */
bool weir_path_is_inside(const char *name);

/* Appends a path that starts at the root and names the same thing; failing that, `path` itself. */
void weir_path_append_full(const weir_io *io, weir_buffer *out, const char *path);

/* Of folder/name, or of the folder if the name is empty; all zero if that cannot be told. */
weir_io_info weir_path_info(const weir_io *io, const char *folder, const char *name);

/* Marks folder/name as modified now, if it can. */
void weir_path_touch(const weir_io *io, const char *folder, const char *name);

/* Opens folder/name. A missing file is WEIR_E_NOT_FOUND; a folder, unless it is being locked, is
 * WEIR_E_ARGUMENT; a refused direct open is WEIR_E_UNSUPPORTED. */
weir_status weir_file_open(weir_file *file, const weir_io *io, const char *folder, const char *name,
                           weir_open_mode mode, weir_error *err);
void weir_file_close(weir_file *file);

/* Reads all of a range. For a direct file, `offset` and `into` are aligned, and `into` has room up
 * to the next alignment; a refused direct read is WEIR_E_UNSUPPORTED. */
weir_status weir_file_read(const weir_file *file, uint64_t offset, void *into, size_t bytes,
                           weir_error *err);
weir_status weir_file_write(const weir_file *file, uint64_t offset, const void *from, size_t bytes,
                            weir_error *err);
weir_status weir_file_sync(const weir_file *file, weir_error *err);

/* Appends folder/name to `contents`, to its real end: the kernel's own files report no size. */
weir_status weir_file_load(const weir_io *io, const char *folder, const char *name, size_t limit,
                           weir_buffer *contents, weir_error *err);

/* A new file is written as NAME.partial, and has its own name only once complete and synced. */
weir_status weir_file_begin(weir_file *file, const weir_io *io, const char *folder,
                            const char *name, weir_error *err);
/* The same, for a file that only this user may read. It is written as NAME-DIGITS.partial, so any
 * number of processes may be making NAME at once. */
weir_status weir_file_begin_private(weir_file *file, const weir_io *io, const char *folder,
                                    const char *name, weir_error *err);
/* Closes a begun file: publishes it if `outcome` is WEIR_OK, else removes it. Returns the result.
 */
weir_status weir_file_end(weir_file *file, weir_status outcome, weir_error *err);
weir_status weir_file_save(const weir_io *io, const char *folder, const char *name,
                           const void *data, size_t bytes, weir_error *err);

/* Removes a partial private file, unless its writer is still alive. */
void weir_file_remove_abandoned(const weir_io *io, const char *folder, const char *name);

/* Whether a failure of these functions was for want of space or quota. */
bool weir_error_is_full_drive(const weir_error *err);

/* Succeeds if there is no such file. */
weir_status weir_file_remove(const weir_io *io, const char *folder, const char *name,
                             weir_error *err);

/* Creates a folder and any missing parents. One that exists keeps its mode. */
weir_status weir_make_folders(const weir_io *io, const char *path, bool is_private,
                              weir_error *err);

/* Visits each name in a folder, in any order. A missing folder has none. */
weir_status weir_list_folder(const weir_io *io, const char *path, weir_io_visitor *visit,
                             void *user, weir_error *err);

#endif
