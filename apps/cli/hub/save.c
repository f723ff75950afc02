#include "hub/save.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "messages.h"

#define CHUNK_BYTES ((size_t)1 << 20)
#define MARKER_NAME ".weir-commit" /* holds the commit that the folder's files come from */

typedef struct {
    const hub_repo *repo;
    prefetcher *reader;
    const char *folder;
    char *chunk; /* [CHUNK_BYTES] */
    weir_progress progress;
    uint64_t done, total;
} saver;

typedef struct {
    char final[4096], partial[4096];
} file_paths;

static weir_status make_paths(const saver *s, const char *name, file_paths *paths, weir_error *err)
{
    snprintf(paths->final, sizeof paths->final, "%s/%s", s->folder, name);
    const int length =
        snprintf(paths->partial, sizeof paths->partial, "%s/%s" PARTIAL_SUFFIX, s->folder, name);
    if (length >= 0 && (size_t)length < sizeof paths->partial) return WEIR_OK;
    return fail(err, WEIR_E_LIMIT, "the path of %s is too long", name);
}

/* Files that are there already can be trusted only if this commit's download wrote them. */
static weir_status check_unclaimed(const saver *s, weir_error *err)
{
    for (size_t i = 0; i < s->repo->n_files; i++) {
        file_paths paths;
        const weir_status status = make_paths(s, s->repo->files[i].name, &paths, err);
        if (status) return status;
        if (!access(paths.final, F_OK) || !access(paths.partial, F_OK))
            return fail(err, WEIR_E_IO, "%s exists, and pull did not write it; choose another OUT",
                        paths.final);
    }
    return WEIR_OK;
}

/* The lock lasts until `*marker` is closed. */
static weir_status claim_folder(const saver *s, FILE **marker, weir_error *err)
{
    file_paths paths;
    weir_status status = make_paths(s, MARKER_NAME, &paths, err);
    if (!status) status = make_parents(paths.final, err);
    if (!status && access(paths.final, F_OK)) status = check_unclaimed(s, err);
    if (status) return status;
    if (!(*marker = fopen(paths.final, "a+"))) return fail_errno(err, "create", paths.final);
    if (flock(fileno(*marker), LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
        return fail(err, WEIR_E_IO, "another pull is writing to %s", s->folder);

    char commit[sizeof s->repo->commit];
    rewind(*marker);
    if (!fgets(commit, sizeof commit, *marker)) {
        const bool written = fputs(s->repo->commit, *marker) >= 0 && !fflush(*marker);
        return written ? WEIR_OK : fail_errno(err, "write", paths.final);
    }
    if (!strcmp(commit, s->repo->commit)) return WEIR_OK;
    return fail(err, WEIR_E_IO,
                "%s holds files of another commit; go on with --revision %s, or choose another OUT",
                s->folder, commit);
}

static uint64_t bytes_kept(const file_paths *paths, uint64_t size)
{
    if (size_on_disk(paths->final) == size) return size;
    const uint64_t partial = size_on_disk(paths->partial);
    return partial <= size ? partial : 0;
}

static weir_status count_file(saver *s, remote_file *file, weir_error *err)
{
    file_paths paths;
    uint64_t size;
    weir_status status = make_paths(s, file->name, &paths, err);
    if (!status) status = remote_size(s->repo->client, file, &size, err);
    if (status) return status;
    s->total += size;
    s->done += bytes_kept(&paths, size);
    return WEIR_OK;
}

static weir_status copy_rest(saver *s, remote_file *file, uint64_t offset, uint64_t size, FILE *out,
                             weir_error *err)
{
    while (offset < size) {
        if (s->progress.report(s->progress.user, s->done, s->total))
            return fail(err, WEIR_E_CANCELLED, "cancelled");
        const size_t n = size - offset < CHUNK_BYTES ? size - offset : CHUNK_BYTES;
        const weir_status status = prefetcher_read(s->reader, file, offset, s->chunk, n, err);
        if (status) return status;
        if (fwrite(s->chunk, 1, n, out) < n) return fail_errno(err, "write", file->name);
        offset += n;
        s->done += n;
    }
    return fflush(out) || fsync(fileno(out)) ? fail_errno(err, "write", file->name) : WEIR_OK;
}

static weir_status save_one(saver *s, remote_file *file, weir_error *err)
{
    file_paths paths;
    uint64_t size;
    weir_status status = make_paths(s, file->name, &paths, err);
    if (!status) status = remote_size(s->repo->client, file, &size, err);
    if (!status) status = make_parents(paths.partial, err);
    if (status || size_on_disk(paths.final) == size) return status;

    const uint64_t kept = bytes_kept(&paths, size);
    FILE *out = fopen(paths.partial, kept ? "ab" : "wb");
    if (!out) return fail_errno(err, "create", paths.partial);
    status = copy_rest(s, file, kept, size, out, err);
    if (fclose(out) && !status) return fail_errno(err, "write", paths.partial);
    if (!status && rename(paths.partial, paths.final))
        return fail_errno(err, "create", paths.final);
    return status;
}

/* The marker is ours, even if an upload of such a folder has published one. */
static weir_status
for_each_file(saver *s, weir_status (*visit)(saver *, remote_file *, weir_error *), weir_error *err)
{
    weir_status status = WEIR_OK;
    for (size_t i = 0; !status && i < s->repo->n_files; i++)
        if (strcmp(s->repo->files[i].name, MARKER_NAME)) status = visit(s, &s->repo->files[i], err);
    return status;
}

weir_status save_repo(const hub_repo *repo, prefetcher *reader, const char *folder,
                      weir_progress progress, weir_error *err)
{
    saver s = {.repo = repo, .reader = reader, .folder = folder, .progress = progress};
    FILE *marker = NULL;
    s.chunk = malloc(CHUNK_BYTES);
    weir_status status = s.chunk ? claim_folder(&s, &marker, err) : fail_memory(err);
    if (!status) status = for_each_file(&s, count_file, err);
    if (!status) status = for_each_file(&s, save_one, err);
    if (marker) fclose(marker);
    free(s.chunk);
    return status;
}
