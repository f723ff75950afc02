#include "stream/drive.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

typedef struct {
    bool is_open;
    weir_file direct;   /* closed if the file system refused it */
    weir_file buffered; /* opened, under the drive's lock, once direct reads fail */
    atomic_bool is_buffered;
} drive_file;

struct weir_drive {
    const weir_io *io;
    char *folder;
    const weir_manifest *manifest;
    weir_log log;
    pthread_mutex_t lock;
    bool told_of_buffering; /* guarded by `lock` */
    drive_file files[];
};

weir_status weir_drive_new(const weir_io *io, const char *folder, const weir_manifest *manifest,
                           weir_log log, weir_drive **out, weir_error *err)
{
    char *path = weir_path_join(folder, NULL);
    weir_drive *drive =
        path ? calloc(1, sizeof *drive + weir_manifest_count(manifest) * sizeof(drive_file)) : NULL;
    if (!(*out = drive)) {
        free(path);
        return weir_fail_memory(err);
    }
    drive->io = io;
    drive->folder = path;
    drive->manifest = manifest;
    drive->log = log;
    pthread_mutex_init(&drive->lock, NULL);
    return WEIR_OK;
}

void weir_drive_free(weir_drive *drive)
{
    if (!drive) return;
    for (size_t f = 0; f < weir_manifest_count(drive->manifest); f++) {
        weir_file_close(&drive->files[f].direct);
        weir_file_close(&drive->files[f].buffered);
    }
    pthread_mutex_destroy(&drive->lock);
    free(drive->folder);
    free(drive);
}

const char *weir_drive_folder(const weir_drive *drive) { return drive->folder; }
bool weir_drive_has(const weir_drive *drive, uint32_t nth) { return drive->files[nth].is_open; }

static weir_status open_as(const weir_drive *drive, uint32_t nth, weir_open_mode mode,
                           weir_file *file, weir_error *err)
{
    return weir_file_open(file, drive->io, drive->folder,
                          weir_manifest_at(drive->manifest, nth)->stored_as, mode, err);
}

static weir_status use_buffered_reads(weir_drive *drive, uint32_t nth, weir_error *err)
{
    drive_file *file = &drive->files[nth];
    pthread_mutex_lock(&drive->lock);
    const weir_status st =
        file->is_buffered ? WEIR_OK : open_as(drive, nth, WEIR_OPEN_READ, &file->buffered, err);
    file->is_buffered = !st;
    if (!drive->told_of_buffering)
        weir_notice(&drive->log,
                    "%s does not allow direct reads; using buffered ones, which are slower and "
                    "fill the page cache",
                    drive->folder);
    drive->told_of_buffering = true;
    pthread_mutex_unlock(&drive->lock);
    return st;
}

weir_status weir_drive_open(weir_drive *drive, uint32_t nth, weir_index *index, weir_error *err)
{
    weir_file plain;
    weir_status st = weir_weight_file_open(&plain, index, drive->io, drive->folder,
                                           weir_manifest_at(drive->manifest, nth), err);
    weir_file_close(&plain);
    if (!st && (st = open_as(drive, nth, WEIR_OPEN_DIRECT, &drive->files[nth].direct, err)) ==
                   WEIR_E_UNSUPPORTED)
        st = use_buffered_reads(drive, nth, err);
    drive->files[nth].is_open = !st;
    return st;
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
