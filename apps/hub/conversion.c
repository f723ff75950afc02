/* Converts a checkpoint as it arrives. A file of the container is kept only once the journal knows
 * which shards fed it, and the manifest is written only once each of those has passed its audit. A
 * shard that fails takes its files with it, and is downloaded again. */
#include "hub/job.h"

#include <stdlib.h>
#include <string.h>

#include "common/messages.h"
#include "hub/downloads.h"

#define SPARE_BYTES ((uint64_t)256 << 20) /* of the drive, which the spool leaves alone */
#define NOTABLE_BYTES ((uint64_t)64 << 20)

typedef struct {
    pull_job *job;
    weir_progress progress;
    stream *streams; /* the shards that the check read, by name */
    size_t n_streams;
    bool is_pinned, may_calibrate;
    weir_error pin_failure;
} conversion;

/* The first report means that the converter has accepted the folder. It counts the container's
 * bytes, but people compare the rate with that of their network. */
static int report(void *user, uint64_t done, uint64_t total)
{
    conversion *c = user;
    pull_job *job = c->job;
    if (!c->is_pinned && journal_pin(&job->journal, &job->wanted, &c->pin_failure)) return 1;
    c->is_pinned = true;
    const double share = total ? (double)done / (double)total : 0;
    return c->progress.report(c->progress.user, (uint64_t)(share * (double)job->download_bytes),
                              job->download_bytes);
}

/* Calibration carries a shard's bytes into every later file, so each of those counts as fed by it
 * until its hash has been confirmed. */
static weir_status record_audits(conversion *c, const char *fed, weir_error *err)
{
    prefetcher *reader = c->job->checkpoint.reader;
    weir_status status = prefetcher_pause(reader, err);
    for (stream *s = c->streams; !status && s < c->streams + c->n_streams; s++) {
        const bool is_carried =
            c->may_calibrate && json_array_size(s->audit.fed) && !audit_is_complete(&s->audit);
        if (fed && (s->was_read || is_carried)) status = audit_note_fed(&s->audit, fed, err);
        s->was_read = false;
        if (!status) status = journal_save(&c->job->journal, &s->audit, err);
    }
    prefetcher_resume(reader);
    return status;
}

/* Bytes that were damaged on the way can stop the converter before their shard's hash is known, and
 * so can a file that an earlier run made from them. This finds any such shard, which is then
 * spoilt. */
static void suspect_shards(conversion *c)
{
    weir_error ignored;
    weir_status status = WEIR_OK;
    for (stream *s = c->streams; !status && s < c->streams + c->n_streams; s++)
        if (s->was_read || json_array_size(s->audit.fed))
            status = prefetcher_settle(c->job->checkpoint.reader, s, &ignored);
}

/* What is left are tensors that the container does not hold, and blocks that had to be dropped. */
static weir_status settle_audits(conversion *c, weir_error *err)
{
    uint64_t left = 0;
    weir_status status = prefetcher_pause(c->job->checkpoint.reader, err);
    for (const stream *s = c->streams; s < c->streams + c->n_streams; s++)
        if (json_array_size(s->audit.fed))
            left += (uint64_t)(s->audit.n_blocks - s->audit.n_hashed) * BLOCK_BYTES;
    prefetcher_resume(c->job->checkpoint.reader);
    if (!status && left > NOTABLE_BYTES && !c->job->options->quiet)
        notice("reading %s more to complete the shards' hashes", format_size((double)left).text);
    for (stream *s = c->streams; !status && s < c->streams + c->n_streams; s++) {
        if (!json_array_size(s->audit.fed)) continue;
        status = prefetcher_settle(c->job->checkpoint.reader, s, err);
        if (!status) status = record_audits(c, NULL, err);
    }
    return status;
}

static weir_status commit(void *user, const char *file, weir_error *err)
{
    conversion *c = ((hub_checkpoint *)user)->owner;
    return strcmp(file, MANIFEST_NAME) ? record_audits(c, file, err) : settle_audits(c, err);
}

static weir_status open_streams(conversion *c, weir_error *err)
{
    pull_job *job = c->job;
    weir_status status = WEIR_OK;
    for (size_t i = 0; !status && i < job->repo.list.n_files; i++) {
        remote_file *file = &job->repo.list.files[i];
        checkpoint_file *kept = &job->checkpoint.files[i];
        if (!kept->is_used || !is_shard(file->name)) continue;
        stream *s = kept->weights = &c->streams[c->n_streams++];
        *s = (stream){.file = file, .head = &kept->head};
        status = audit_init(&s->audit, &file->hash, file->size, err);
        if (!status) status = journal_load(&job->journal, &s->audit, err);
    }
    if (status) return status;
    const uint64_t available = free_bytes(job->folder),
                   needed = job_bytes_lacking(job, job->disk_bytes) + SPARE_BYTES;
    return prefetcher_new(job->client, c->streams, c->n_streams, job->journal.path.text,
                          available > needed ? available - needed : 0, &job->checkpoint.reader,
                          err);
}

/* Sets `again` if a shard was spoilt, and deserves another download. */
static weir_status close_streams(conversion *c, weir_status status, bool *again, weir_error *err)
{
    pull_job *job = c->job;
    prefetcher_free(job->checkpoint.reader);
    job->checkpoint.reader = NULL;
    weir_status undone = WEIR_OK;
    for (const stream *s = c->streams; status && !undone && s < c->streams + c->n_streams; s++)
        if (s->is_spoilt) undone = journal_undo(&job->journal, &s->audit, err);
    *again = status && !undone && streams_deserve_retry(c->streams, c->n_streams);
    for (stream *s = c->streams; s < c->streams + c->n_streams; s++) {
        checkpoint_file *kept = &job->checkpoint.files[s->file - job->repo.list.files];
        kept->weights = NULL;
        if (s->is_spoilt) { /* the header may be the part that was wrong */
            free(kept->head.data);
            kept->head = (byte_buffer){0};
        }
        audit_free(&s->audit);
    }
    c->n_streams = 0;
    return undone ? undone : status;
}

/* The commit that the folder's files come from, or "". */
static const char *earlier_commit(const pull_job *job, weir_info *info)
{
    return weir_describe(job->folder, info, NULL) ? job->journal.pinned.commit : info->revision;
}

/* Whether the folder comes from another commit that has the very same shards. */
static bool has_same_weights(const pull_job *job)
{
    weir_info info = {.size = sizeof info};
    const char *commit = earlier_commit(job, &info);
    if (!*commit || !strcmp(commit, job->wanted.commit)) return false;
    hub_repo earlier;
    weir_error ignored;
    bool same = !repo_open(job->client, job->repo.id, commit, &earlier, &ignored);
    for (size_t i = 0; same && i < job->repo.list.n_files; i++) {
        remote_file *ours = &job->repo.list.files[i], *theirs;
        if (job->checkpoint.files[i].is_used && is_shard(ours->name))
            same = ours->hash.kind != HASH_NONE &&
                   !repo_find(&earlier, ours->name, &theirs, &ignored) &&
                   hash_equal(&ours->hash, &theirs->hash);
    }
    repo_close(&earlier);
    if (same && !job->options->quiet) notice("the weights are those of %s, and are kept", commit);
    return same;
}

weir_status convert_repo(pull_job *job, weir_progress progress, weir_error *err)
{
    weir_convert_options options = job_convert_options(job);
    conversion c = {.job = job,
                    .progress = progress,
                    .may_calibrate =
                        options.calibration != WEIR_CALIBRATION_OFF && !options.n_shares,
                    .streams = calloc(job->repo.list.n_files, sizeof *c.streams)};
    options.log = notice_log;
    options.progress = (weir_progress){.report = report, .user = &c};
    options.same_weights = has_same_weights(job);
    weir_source source = checkpoint_source(&job->checkpoint);
    source.commit = commit;
    job->checkpoint.owner = &c;
    weir_status status = c.streams ? WEIR_OK : fail_memory(err);
    for (bool again = !status; again;) {
        status = open_streams(&c, err);
        if (!status &&
            (status = weir_convert_source(&source, job->folder, &options, err)) == WEIR_E_CORRUPT)
            suspect_shards(&c);
        status = close_streams(&c, status, &again, err);
    }
    if (c.pin_failure.status) status = fail(err, WEIR_E_IO, "%s", c.pin_failure.message);
    job->checkpoint.owner = NULL;
    free(c.streams);
    return status;
}
