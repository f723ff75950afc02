#include "stream/copies.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "os/clock.h"
#include "stream/balance.h"
#include "stream/drive.h"

struct weir_copies {
    const weir_folder *folder;
    weir_log log;
    uint32_t n_shards, n_files;
    weir_drive *drives[WEIR_MAX_DRIVES]; /* the model itself, then its mirrors */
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
    weir_status st =
        weir_drive_new(folder->io, folder->path, c->n_files, log, &c->drives[c->n_drives++], err);
    for (uint32_t file = 0; !st && file < c->n_files; file++) {
        const char *home = file < c->n_shards ? folder->source->name : folder->path;
        if (used[file]) st = weir_drive_open(c->drives[0], file, home, file_at(c, file)->name, err);
    }
    return st;
}

void weir_copies_close(weir_copies *c)
{
    if (!c) return;
    for (uint32_t d = 0; d < c->n_drives; d++) weir_drive_free(c->drives[d]);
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

static weir_status open_mirrored_files(const weir_copies *c, weir_drive *mirror, weir_error *err)
{
    const char *folder = weir_drive_folder(mirror);
    size_t n_found = 0;
    for (uint32_t file = 0; file < c->n_files; file++) {
        if (!weir_drive_path(c->drives[0], file)) continue;
        weir_status st = check_copy(c, folder, file, err);
        if (st == WEIR_E_NOT_FOUND) continue;
        if (st || (st = weir_drive_open(mirror, file, folder, file_at(c, file)->name, err)))
            return st;
        n_found++;
    }
    return n_found ? WEIR_OK
                   : weir_fail(err, WEIR_E_NOT_FOUND, "it has none of the model's weight files");
}

static void tell_of_dropping(const weir_copies *c, const weir_drive *mirror,
                             const weir_error *cause)
{
    weir_notice(&c->log, "dropping the mirror %s: %s", weir_drive_folder(mirror), cause->message);
}

weir_status weir_copies_add_mirror(weir_copies *c, const char *folder, weir_error *err)
{
    if (c->n_drives == WEIR_MAX_DRIVES)
        return weir_fail(err, WEIR_E_ARGUMENT, "the limit is %d mirrors", WEIR_MAX_DRIVES - 1);
    weir_drive *mirror;
    weir_error cause;
    weir_status st = weir_drive_new(c->folder->io, folder, c->n_files, c->log, &mirror, err);
    if (st) return st;
    if (!(st = open_mirrored_files(c, mirror, &cause))) {
        c->drives[c->n_drives++] = mirror;
        return WEIR_OK;
    }
    if (st != WEIR_E_MEMORY) tell_of_dropping(c, mirror, &cause);
    weir_drive_free(mirror);
    return st == WEIR_E_MEMORY ? weir_fail_memory(err) : WEIR_OK;
}

/* Reads from the best drive that has the file, and says which that was. */
static weir_status read_somewhere(weir_copies *c, uint32_t file, uint64_t offset, void *into,
                                  size_t bytes, uint32_t *drive, weir_error *err)
{
    uint32_t candidates = 0;
    for (uint32_t d = 0; d < c->n_drives; d++)
        if (weir_drive_path(c->drives[d], file)) candidates |= 1U << d;
    pthread_mutex_lock(&c->lock);
    while ((*drive = weir_balance_begin(&c->balance, candidates & ~c->dropped, bytes,
                                        weir_seconds())) == WEIR_MAX_DRIVES)
        pthread_cond_wait(&c->read_ended, &c->lock);
    pthread_mutex_unlock(&c->lock);
    const weir_status st = weir_drive_read(c->drives[*drive], file, offset, into, bytes, err);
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
    if (is_news) tell_of_dropping(c, c->drives[drive], cause);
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
    reads->path = weir_drive_path(c->drives[drive], file);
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
