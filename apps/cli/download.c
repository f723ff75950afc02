#include "download.h"

#include <stdio.h>

#include "commands.h"
#include "common/awake.h"
#include "common/interrupt.h"
#include "common/messages.h"
#include "common/terminal.h"
#include "convert.h"
#include "hub/job.h"

static weir_status check_space(const pull_job *job, weir_error *err)
{
    const uint64_t needed = job_bytes_lacking(job, job->disk_bytes),
                   available = free_bytes(job->folder);
    if (needed <= available) return WEIR_OK;
    return fail(
        err, WEIR_E_IO,
        "%s needs %s more and its drive has %s free; free some space, or name another drive "
        "as OUT or in WEIR_MODELS%s",
        job->folder, format_size((double)needed).text, format_size((double)available).text,
        job->kind == PULL_CONVERT ? ". --dry-run shows each format's size" : "");
}

static weir_status ask(const pull_job *job, weir_error *err)
{
    char question[2048];
    snprintf(question, sizeof question, "%s is a download of %s, and takes %s in %s.\n%s",
             job->wanted.repo, format_size((double)job->download_bytes).text,
             format_size((double)job->disk_bytes).text, job->folder,
             *job->journal.pinned.commit ? "Download the rest now?" : "Download it now?");
    return confirm(question) ? WEIR_OK : fail(err, WEIR_E_CANCELLED, "nothing was downloaded");
}

static void warn_of_missing_hashes(const pull_job *job)
{
    size_t n = 0;
    for (size_t i = 0; i < job->n_files; i++) n += job->files[i]->hash.kind == HASH_NONE;
    for (size_t i = 0; job->kind == PULL_CONVERT && i < job->repo.list.n_files; i++)
        n += job->checkpoint.files[i].is_used && job->repo.list.files[i].hash.kind == HASH_NONE;
    if (n)
        notice("the hub states no hash for %zu of the files, so only their sizes are checked", n);
}

/* The hub's hashes show what was uploaded, and the container's own that this was whole. */
static weir_status verify_container(const cli_args *args, const pull_job *job, weir_error *err)
{
    progress_bar bar;
    const weir_verify_options options = {
        .size = sizeof options,
        .log = notice_log,
        .progress = progress_start(&bar, "verifying", PROGRESS_BYTES, args)};
    const weir_status status = weir_verify(job->folder, &options, err);
    progress_end(&bar);
    return status;
}

static weir_status transfer(const cli_args *args, pull_job *job, weir_error *err)
{
    warn_of_missing_hashes(job);
    progress_bar bar;
    const weir_progress progress = progress_start(&bar, "pulling", PROGRESS_BYTES, args);
    weir_status status = journal_create(&job->journal, err);
    if (!status)
        status = (job->kind == PULL_CONVERT ? convert_repo : save_files)(job, progress, err);
    if (!status) status = journal_remove(&job->journal, err);
    if (!status && job->kind == PULL_READY) status = verify_container(args, job, err);
    return convert_end(args, job->folder, &bar, status);
}

/* The files are whole whatever comes of this, so it never fails the pull. */
static const char *try_model(const cli_args *args, const char *folder)
{
    weir_error err;
    weir_info info = {.size = sizeof info};
    if (args->no_smoke || args->share.n_ranks) return "skipped";
    weir_embedder_info embedder = {.size = sizeof embedder};
    if (!weir_embedder_describe(folder, NULL, &embedder, &err) && embedder.has_pooling)
        return "skipped";
    if (weir_describe(folder, &info, &err) || info.kind == WEIR_KIND_CONFIG) {
        if (!args->quiet) notice("weir cannot run these files, so it asks them nothing");
        return "skipped";
    }
    bool was_asked;
    const weir_status status = smoke_test(args, folder, &was_asked, &err);
    if (!status) return was_asked ? "passed" : "skipped";
    const bool ran = status != WEIR_E_BUDGET && status != WEIR_E_CANCELLED;
    notice("warning: the known-answer prompt %s: %s. 'weir verify --smoke' tries it again",
           ran ? "failed" : "was not run", err.message);
    return ran ? "failed" : "skipped";
}

weir_status hub_pull(const cli_args *args, const pull_options *options, pull_result *result,
                     weir_error *err)
{
    pull_job job;
    weir_status status = job_open(&job, options, err);
    if (!status) status = check_space(&job, err);
    if (!status && options->asks) status = ask(&job, err);
    const sleep_inhibitor awake =
        status || args->allow_sleep ? (sleep_inhibitor){0} : awake_begin();
    if (!status) status = transfer(args, &job, err);
    job_close(&job); /* the model needs the memory */
    pull_result own = {.smoke = status ? NULL : try_model(args, options->folder)};
    awake_end(awake);
    snprintf(own.commit, sizeof own.commit, "%s", job.wanted.commit);
    if (result) *result = own;
    return !status && interrupted() ? fail(err, WEIR_E_CANCELLED, "cancelled") : status;
}
