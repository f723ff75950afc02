#include "stream/drive.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    char *path;         /* NULL unless the drive has the file */
    weir_file direct;   /* closed if the file system refused it */
    weir_file buffered; /* opened, under the drive's lock, once direct reads fail */
    atomic_bool is_buffered;
} drive_file;

struct weir_drive {
    const weir_io *io;
    char *folder;
    weir_log log;
    pthread_mutex_t lock;
    bool told_of_buffering; /* guarded by `lock` */
    size_t n_files;
    drive_file files[];
};

weir_status weir_drive_new(const weir_io *io, const char *folder, size_t n_files, weir_log log,
                           weir_drive **out, weir_error *err)
{
    char *path = weir_path_join(folder, NULL);
    weir_drive *drive = path ? calloc(1, sizeof *drive + n_files * sizeof(drive_file)) : NULL;
    if (!(*out = drive)) {
        free(path);
        return weir_fail_memory(err);
    }
    drive->io = io;
    drive->folder = path;
    drive->n_files = n_files;
    drive->log = log;
    pthread_mutex_init(&drive->lock, NULL);
    return WEIR_OK;
}

void weir_drive_free(weir_drive *drive)
{
    if (!drive) return;
    for (drive_file *file = drive->files; file < drive->files + drive->n_files; file++) {
        weir_file_close(&file->direct);
        weir_file_close(&file->buffered);
        free(file->path);
    }
    pthread_mutex_destroy(&drive->lock);
    free(drive->folder);
    free(drive);
}

const char *weir_drive_folder(const weir_drive *drive) { return drive->folder; }
const char *weir_drive_path(const weir_drive *drive, uint32_t nth)
{
    return drive->files[nth].path;
}

static weir_status use_buffered_reads(weir_drive *drive, uint32_t nth, weir_error *err)
{
    drive_file *file = &drive->files[nth];
    pthread_mutex_lock(&drive->lock);
    const weir_status st =
        file->is_buffered
            ? WEIR_OK
            : weir_file_open(&file->buffered, drive->io, file->path, NULL, WEIR_OPEN_READ, err);
    file->is_buffered = !st;
    const char *slash = strrchr(file->path, '/');
    if (!drive->told_of_buffering)
        weir_notice(&drive->log,
                    "%.*s does not allow direct reads; using buffered ones, which are slower and "
                    "fill the page cache",
                    slash ? (int)(slash - file->path) : 0, file->path);
    drive->told_of_buffering = true;
    pthread_mutex_unlock(&drive->lock);
    return st;
}

weir_status weir_drive_open(weir_drive *drive, uint32_t nth, const char *folder, const char *name,
                            weir_error *err)
{
    drive_file *file = &drive->files[nth];
    if (file->path) return WEIR_OK;
    if (!(file->path = weir_path_join(folder, name))) return weir_fail_memory(err);
    const weir_status st =
        weir_file_open(&file->direct, drive->io, file->path, NULL, WEIR_OPEN_DIRECT, err);
    return st == WEIR_E_UNSUPPORTED ? use_buffered_reads(drive, nth, err) : st;
}

weir_status weir_drive_read(weir_drive *drive, uint32_t nth, uint64_t offset, void *into,
                            size_t bytes, weir_error *err)
{
    const drive_file *file = &drive->files[nth];
    if (!file->is_buffered) {
        weir_status st = weir_file_read(&file->direct, offset, into, bytes, err);
        if (st != WEIR_E_UNSUPPORTED || (st = use_buffered_reads(drive, nth, err))) return st;
    }
    return weir_file_read(&file->buffered, offset, into, bytes, err);
}
