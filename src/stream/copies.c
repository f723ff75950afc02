#include "stream/copies.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "os/clock.h"
#include "os/file.h"
#include "stream/balance.h"

typedef struct {
    char *path;         /* NULL unless the drive has the file */
    weir_file direct;   /* closed if the file system refused it */
    weir_file buffered; /* opened, under the lock, once direct reads fail */
    atomic_bool is_buffered;
} drive_file;

/* One copy of the files, whole or in part. */
typedef struct {
    char *folder;
    drive_file *files;      /* [n_files] */
    bool told_of_buffering; /* guarded by the lock */
} drive_copy;

struct weir_copies {
    const weir_folder *folder;
    weir_log log;
    uint32_t n_shards, n_files;
    drive_copy drives[WEIR_MAX_DRIVES]; /* the model itself, then its mirrors */
    uint32_t n_drives;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t read_ended;
    weir_balance balance;
    uint32_t dropped; /* a bit for each mirror that has failed */
};

static const weir_shard *file_at(const weir_copies *c, uint32_t file)
{
    return file < c->n_shards ? weir_shard_at(&c->folder->catalogue.shards, file)
                              : weir_shard_at(&c->folder->own_files, file - c->n_shards);
}

/* Close it in any case. */
static weir_status open_drive(const weir_copies *c, drive_copy *d, const char *folder,
                              weir_error *err)
{
    *d = (drive_copy){.folder = weir_path_join(folder, NULL),
                      .files = calloc((size_t)c->n_files + 1, sizeof *d->files)};
    return d->folder && d->files ? WEIR_OK : weir_fail_memory(err);
}

static void close_drive(const weir_copies *c, drive_copy *d)
{
    for (uint32_t file = 0; d->files && file < c->n_files; file++) {
        weir_file_close(&d->files[file].direct);
        weir_file_close(&d->files[file].buffered);
        free(d->files[file].path);
    }
    free(d->files);
    free(d->folder);
}

static weir_status use_buffered_reads(weir_copies *c, drive_copy *d, drive_file *file,
                                      weir_error *err)
{
    pthread_mutex_lock(&c->lock);
    const weir_status st =
        file->is_buffered
            ? WEIR_OK
            : weir_file_open(&file->buffered, c->folder->io, file->path, NULL, WEIR_OPEN_READ, err);
    file->is_buffered = !st;
    if (!d->told_of_buffering)
        weir_notice(&c->log,
                    "%.*s does not allow direct reads; using buffered ones, which are slower and "
                    "fill the page cache",
                    (int)weir_path_folder_length(file->path), file->path);
    d->told_of_buffering = true;
    pthread_mutex_unlock(&c->lock);
    return st;
}

static weir_status open_file(weir_copies *c, drive_copy *d, uint32_t nth, const char *folder,
                             weir_error *err)
{
    drive_file *file = &d->files[nth];
    if (!(file->path = weir_path_join(folder, file_at(c, nth)->name))) return weir_fail_memory(err);
    const weir_status st =
        weir_file_open(&file->direct, c->folder->io, file->path, NULL, WEIR_OPEN_DIRECT, err);
    return st == WEIR_E_UNSUPPORTED ? use_buffered_reads(c, d, file, err) : st;
}

/* A direct read; where the file system refuses those, a buffered one, after one notice. */
static weir_status read_drive(weir_copies *c, drive_copy *d, uint32_t nth, uint64_t offset,
                              void *into, size_t bytes, weir_error *err)
{
    drive_file *file = &d->files[nth];
    if (!file->is_buffered) {
        weir_status st = weir_file_read(&file->direct, offset, into, bytes, err);
        if (st != WEIR_E_UNSUPPORTED || (st = use_buffered_reads(c, d, file, err))) return st;
    }
    return weir_file_read(&file->buffered, offset, into, bytes, err);
}

weir_status weir_copies_open(const weir_folder *folder, const bool *used, weir_log log,
                             weir_copies **out, weir_error *err)
{
    weir_copies *c = calloc(1, sizeof *c);
    if (!(*out = c)) return weir_fail_memory(err);
    c->folder = folder;
    c->log = log;
    c->n_shards = (uint32_t)weir_shard_count(&folder->catalogue.shards);
    c->n_files = c->n_shards + (uint32_t)weir_shard_count(&folder->own_files);
    pthread_mutex_init(&c->lock, NULL);
    pthread_cond_init(&c->read_ended, NULL);
    weir_status st = open_drive(c, &c->drives[c->n_drives++], folder->path, err);
    for (uint32_t file = 0; !st && file < c->n_files; file++) {
        const char *home = file < c->n_shards ? folder->source->name : folder->path;
        if (used[file]) st = open_file(c, c->drives, file, home, err);
    }
    return st;
}

void weir_copies_close(weir_copies *c)
{
    if (!c) return;
    for (uint32_t d = 0; d < c->n_drives; d++) close_drive(c, &c->drives[d]);
    pthread_cond_destroy(&c->read_ended);
    pthread_mutex_destroy(&c->lock);
    free(c);
}

static weir_status check_copy(const weir_copies *c, const char *mirror, uint32_t file,
                              weir_error *err)
{
    if (file >= c->n_shards)
        return c->folder->methods->check_copy(c->folder, mirror, file - c->n_shards, err);
    const weir_shard *own = file_at(c, file);
    weir_local_source local;
    weir_local_source_init(&local, c->folder->io, mirror);
    weir_shard copy = *own;
    const weir_status st = weir_shard_measure(&local.source, &copy, err);
    if (st || (copy.bytes == own->bytes && copy.fingerprint == own->fingerprint)) return st;
    return weir_fail(err, WEIR_E_CORRUPT, "%s/%s differs from the model's own; copy it again",
                     mirror, own->name);
}

static weir_status open_mirrored_files(weir_copies *c, drive_copy *mirror, weir_error *err)
{
    size_t n_found = 0;
    for (uint32_t file = 0; file < c->n_files; file++) {
        if (!c->drives->files[file].path) continue;
        weir_status st = check_copy(c, mirror->folder, file, err);
        if (st == WEIR_E_NOT_FOUND) continue;
        if (st || (st = open_file(c, mirror, file, mirror->folder, err))) return st;
        n_found++;
    }
    return n_found ? WEIR_OK
                   : weir_fail(err, WEIR_E_NOT_FOUND, "it has none of the model's weight files");
}

static void tell_of_dropping(const weir_copies *c, const drive_copy *mirror,
                             const weir_error *cause)
{
    weir_notice(&c->log, "dropping the mirror %s: %s", mirror->folder, cause->message);
}

weir_status weir_copies_add_mirror(weir_copies *c, const char *folder, weir_error *err)
{
    if (c->n_drives == WEIR_MAX_DRIVES)
        return weir_fail(err, WEIR_E_ARGUMENT, "the limit is %d mirrors", WEIR_MAX_DRIVES - 1);
    drive_copy *mirror = &c->drives[c->n_drives];
    weir_error cause;
    weir_status st = open_drive(c, mirror, folder, &cause);
    if (!st && !(st = open_mirrored_files(c, mirror, &cause))) {
        c->n_drives++;
        return WEIR_OK;
    }
    if (st != WEIR_E_MEMORY) tell_of_dropping(c, mirror, &cause);
    close_drive(c, mirror);
    return st == WEIR_E_MEMORY ? weir_fail_memory(err) : WEIR_OK;
}

/* Reads from the best drive that has the file, and says which that was. */
static weir_status read_somewhere(weir_copies *c, uint32_t file, uint64_t offset, void *into,
                                  size_t bytes, uint32_t *drive, weir_error *err)
{
    uint32_t candidates = 0;
    for (uint32_t d = 0; d < c->n_drives; d++)
        if (c->drives[d].files[file].path) candidates |= 1U << d;
    pthread_mutex_lock(&c->lock);
    while ((*drive = weir_balance_begin(&c->balance, candidates & ~c->dropped, bytes,
                                        weir_seconds())) == WEIR_MAX_DRIVES)
        pthread_cond_wait(&c->read_ended, &c->lock);
    pthread_mutex_unlock(&c->lock);
    const weir_status st = read_drive(c, &c->drives[*drive], file, offset, into, bytes, err);
    pthread_mutex_lock(&c->lock);
    weir_balance_end(&c->balance, *drive, bytes, weir_seconds());
    pthread_cond_broadcast(&c->read_ended);
    pthread_mutex_unlock(&c->lock);
    return st;
}

static void drop_mirror(weir_copies *c, uint32_t drive, const weir_error *cause)
{
    pthread_mutex_lock(&c->lock);
    const bool is_news = !(c->dropped >> drive & 1);
    c->dropped |= 1U << drive;
    pthread_mutex_unlock(&c->lock);
    if (is_news) tell_of_dropping(c, &c->drives[drive], cause);
}

static weir_status read_file(void *user, uint32_t file, uint64_t offset, void *into, size_t bytes,
                             weir_error *err)
{
    weir_record_reads *reads = user;
    weir_copies *c = reads->copies;
    weir_error cause;
    uint32_t drive;
    while (read_somewhere(c, file, offset, into, bytes, &drive, &cause)) {
        if (!drive) return weir_fail(err, cause.status, "%s", cause.message);
        drop_mirror(c, drive, &cause);
    }
    reads->drives |= 1U << drive;
    reads->bytes += weir_round_up(bytes, WEIR_IO_ALIGNMENT);
    reads->path = c->drives[drive].files[file].path;
    return WEIR_OK;
}

weir_shard_reader weir_copies_reader(weir_record_reads *reads)
{
    return (weir_shard_reader){reads, WEIR_IO_ALIGNMENT, read_file};
}

bool weir_copies_drop_mirrors(const weir_record_reads *reads, const weir_error *cause)
{
    for (uint32_t d = 1; d < reads->copies->n_drives; d++)
        if (reads->drives >> d & 1) drop_mirror(reads->copies, d, cause);
    return reads->drives > 1;
}
