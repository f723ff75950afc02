/* Copies files as they are. A file gets its name only once its hash is right, and an interrupted
 * one goes on from its last whole block. */
#include "hub/job.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/interrupt.h"
#include "common/messages.h"
#include "hub/downloads.h"

#define NOTE "This download is not finished. Run the command that began it again.\n"

typedef struct {
    pull_job *job;
    weir_progress progress;
    char *block;     /* [BLOCK_BYTES] */
    stream *streams; /* the files that are still to come */
    uint64_t *kept;  /* for each of them, the bytes that its partial file has */
    size_t n_streams;
    uint64_t done;
} saver;

static path_text path_of(const saver *s, const remote_file *file)
{
    return path_in(s->job->folder, file->name + s->job->prefix_length);
}

/* Puts the file's first whole blocks through a fresh audit, and says how many bytes passed. */
static weir_status audit_local(const saver *s, const char *path, audit *a, uint64_t *n_passed,
                               weir_error *err)
{
    FILE *file = fopen(path, "rb");
    *n_passed = 0;
    for (size_t i = 0; file && i < a->n_blocks && !interrupted(); i++) {
        const size_t n = audit_block_bytes(a, i);
        if (fread(s->block, 1, n, file) < n) break;
        hasher after = a->running;
        hasher_add(&after, s->block, n);
        const bool passes = a->expected.kind == HASH_NONE || audit_advance(a, &after);
        *n_passed += n;
        if (passes) continue;
        *n_passed = a->n_hashed = 0;
        a->running = hasher_begin(a->expected.kind, a->size);
    }
    if (file) fclose(file);
    return interrupted() ? fail(err, WEIR_E_CANCELLED, "cancelled") : WEIR_OK;
}

static weir_status is_same_file(const saver *s, const remote_file *file, bool *same,
                                weir_error *err)
{
    const path_text path = path_of(s, file);
    *same = size_on_disk(path.text) == file->size;
    if (!*same || file->hash.kind == HASH_NONE) return WEIR_OK;
    audit a;
    uint64_t n_passed = 0;
    weir_status status = audit_init(&a, &file->hash, file->size, err);
    if (!status) status = audit_local(s, path.text, &a, &n_passed, err);
    *same = n_passed == file->size;
    audit_free(&a);
    return status;
}

/* Files that no pull of this commit wrote are kept if they are the hub's. One that differs may be
 * somebody's own, unless the manifest beside it shows that this is a damaged copy of the container.
 */
static weir_status adopt_files(const saver *s, weir_error *err)
{
    const pull_job *job = s->job;
    bool is_copy = false;
    weir_status status = job->kind == PULL_READY && job->files[job->n_files - 1]->hash.kind
                             ? is_same_file(s, job->files[job->n_files - 1], &is_copy, err)
                             : WEIR_OK;
    for (size_t i = 0; !status && i < job->n_files; i++) {
        const path_text path = path_of(s, job->files[i]);
        bool same;
        if (access(path.text, F_OK)) continue;
        if (job->files[i]->size >> 30 && !job->options->quiet) notice("checking %s", path.text);
        if ((status = is_same_file(s, job->files[i], &same, err)) || same) continue;
        if (!is_copy)
            return fail(err, WEIR_E_IO,
                        "%s is not the file of %s at %s; delete it, or choose another OUT",
                        path.text, job->repo.id, job->wanted.commit);
        notice("%s is damaged; downloading it again", path.text);
        status = remove_tree(path.text, err);
    }
    return status;
}

static weir_status claim_folder(const saver *s, weir_error *err)
{
    pull_job *job = s->job;
    const char *earlier = job->journal.pinned.commit;
    if (*earlier && strcmp(earlier, job->wanted.commit))
        return fail(
            err, WEIR_E_IO,
            "%s holds files of another commit; go on with --revision %s, or choose another OUT",
            job->folder, earlier);
    if (!*earlier && folder_holds(job->folder, UNFINISHED_NAME))
        return fail(err, WEIR_E_IO, "%s holds other unfinished work; choose another OUT",
                    job->folder);
    weir_status status = *earlier ? WEIR_OK : adopt_files(s, err);
    if (!status) status = journal_pin(&job->journal, &job->wanted, err);
    return status ? status
                  : save_file(path_in(job->folder, UNFINISHED_NAME).text, NOTE, strlen(NOTE), 0666,
                              err);
}

static weir_status open_streams(saver *s, weir_error *err)
{
    weir_status status = WEIR_OK;
    s->done = 0;
    for (size_t i = 0; !status && i < s->job->n_files; i++) {
        remote_file *file = s->job->files[i];
        const path_text path = path_of(s, file);
        uint64_t *kept = &s->kept[s->n_streams];
        *kept = file->size;
        if (size_on_disk(path.text) != file->size) {
            stream *next = &s->streams[s->n_streams++];
            *next = (stream){.file = file};
            status = audit_init(&next->audit, &file->hash, file->size, err);
            if (!status)
                status = audit_local(s, partial_path(path.text).text, &next->audit, kept, err);
        }
        s->done += *kept;
    }
    return status;
}

static weir_status copy_rest(saver *s, prefetcher *reader, stream *from, uint64_t offset, FILE *out,
                             weir_error *err)
{
    const remote_file *file = from->file;
    if (ftruncate(fileno(out), (off_t)offset)) return fail_errno(err, "write", file->name);
    for (size_t n; offset < file->size; offset += n, s->done += n) {
        if (s->progress.report(s->progress.user, s->done, s->job->download_bytes))
            return fail(err, WEIR_E_CANCELLED, "cancelled");
        n = audit_block_bytes(&from->audit, offset / BLOCK_BYTES);
        const weir_status status = prefetcher_read(reader, from, offset, s->block, n, err);
        if (status) return status;
        if (fwrite(s->block, 1, n, out) < n) return fail_errno(err, "write", file->name);
    }
    if (!sync_file(out)) return fail_errno(err, "write", file->name);
    return prefetcher_settle(reader, from, err);
}

static weir_status save_stream(saver *s, prefetcher *reader, size_t nth, weir_error *err)
{
    const path_text path = path_of(s, s->streams[nth].file), partial = partial_path(path.text);
    weir_status status = make_parents(partial.text, err);
    if (status) return status;
    FILE *out = fopen(partial.text, "ab");
    if (!out) return fail_errno(err, "create", partial.text);
    status = copy_rest(s, reader, &s->streams[nth], s->kept[nth], out, err);
    if (fclose(out) && !status) return fail_errno(err, "write", partial.text);
    return !status && rename(partial.text, path.text) ? fail_errno(err, "create", path.text)
                                                      : status;
}

/* Sets `again` if a file was spoilt, and deserves another download. */
static weir_status save_streams(saver *s, bool *again, weir_error *err)
{
    prefetcher *reader = NULL;
    weir_status status = open_streams(s, err);
    if (!status)
        status = prefetcher_new(s->job->client, s->streams, s->n_streams, "", 0, &reader, err);
    for (size_t i = 0; !status && i < s->n_streams; i++) status = save_stream(s, reader, i, err);
    prefetcher_free(reader);
    for (stream *each = s->streams; each < s->streams + s->n_streams; each++)
        if (each->is_spoilt) unlink(partial_path(path_of(s, each->file).text).text);
    *again = status && streams_deserve_retry(s->streams, s->n_streams);
    while (s->n_streams) audit_free(&s->streams[--s->n_streams].audit);
    return status;
}

weir_status save_files(pull_job *job, weir_progress progress, weir_error *err)
{
    saver s = {.job = job,
               .progress = progress,
               .block = malloc(BLOCK_BYTES),
               .streams = calloc(job->n_files + 1, sizeof *s.streams),
               .kept = calloc(job->n_files + 1, sizeof *s.kept)};
    int lock = -1;
    weir_status status = s.block && s.streams && s.kept ? WEIR_OK : fail_memory(err);
    if (!status && !lock_folder(job->folder, &lock))
        status = fail(err, WEIR_E_IO, "another weir is writing to %s", job->folder);
    if (!status) status = claim_folder(&s, err);
    for (bool again = !status; again;) status = save_streams(&s, &again, err);
    if (!status) sync_folder(job->folder);
    if (!status) status = remove_tree(path_in(job->folder, UNFINISHED_NAME).text, err);
    unlock_folder(lock);
    free(s.kept);
    free(s.streams);
    free(s.block);
    return status;
}
