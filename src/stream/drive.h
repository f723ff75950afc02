/* One copy of a container's weight files, whole or in part. Reads are safe from any threads. */
#ifndef WEIR_STREAM_DRIVE_H
#define WEIR_STREAM_DRIVE_H

#include "format/weight_file.h"

typedef struct weir_drive weir_drive;

/* Files are numbered as in `manifest`, which must outlive the drive. */
weir_status weir_drive_new(const weir_io *io, const char *folder, const weir_manifest *manifest,
                           weir_log log, weir_drive **out, weir_error *err);
void weir_drive_free(weir_drive *drive);

const char *weir_drive_folder(const weir_drive *drive);

/* Opens a file, if it is the one that the manifest lists. Free its index in any case. */
weir_status weir_drive_open(weir_drive *drive, uint32_t nth, weir_index *index, weir_error *err);
bool weir_drive_has(const weir_drive *drive, uint32_t nth);

/* A direct read; where the file system refuses those, a buffered one, after one notice. */
weir_status weir_drive_read(weir_drive *drive, uint32_t nth, uint64_t offset, void *into,
                            size_t bytes, weir_error *err);

#endif
