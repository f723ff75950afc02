/* One copy of a model's weight files, whole or in part. Reads are safe from any threads. */
#ifndef WEIR_STREAM_DRIVE_H
#define WEIR_STREAM_DRIVE_H

#include "os/file.h"

typedef struct weir_drive weir_drive;

weir_status weir_drive_new(const weir_io *io, const char *folder, size_t n_files, weir_log log,
                           weir_drive **out, weir_error *err);
void weir_drive_free(weir_drive *drive);

const char *weir_drive_folder(const weir_drive *drive);

/* Makes folder/name the drive's nth file, unless it has that. After a failure, free the drive. */
weir_status weir_drive_open(weir_drive *drive, uint32_t nth, const char *folder, const char *name,
                            weir_error *err);
/* NULL if it does not have the file. */
const char *weir_drive_path(const weir_drive *drive, uint32_t nth);

/* A direct read; where the file system refuses those, a buffered one, after one notice. */
weir_status weir_drive_read(weir_drive *drive, uint32_t nth, uint64_t offset, void *into,
                            size_t bytes, weir_error *err);

#endif
