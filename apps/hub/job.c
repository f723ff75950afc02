#include "hub/job.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/messages.h"
#include "hub/downloads.h"
#include "hub/repo.h"

static uint32_t first_given(uint32_t a, uint32_t b) { return a ? a : b; }

static uint32_t precision_of(const char *format)
{
    if (!strncmp(format, "trellis", 7)) return (uint32_t)(format[7] - '0');
    if (!strcmp(format, "int8")) return WEIR_PRECISION_8;
    return *format ? WEIR_PRECISION_EXACT : WEIR_PRECISION_DEFAULT;
}

static bool copies_all(const pull_options *options)
{
    return options->raw && !tag_of(options->name.repo);
}

/* A container that is being mended keeps its format. */
static pin fresh_pin(const pull_options *options)
{
    weir_info info = {.size = sizeof info};
    const bool exists = !weir_describe(options->folder, &info, NULL) &&
                        info.kind == WEIR_KIND_CONTAINER &&
                        !strcasecmp(info.source, options->name.repo);
    return (pin){.revision = "main",
                 .experts = exists ? precision_of(info.expert_format) : options->name.experts,
                 .trunk = exists ? precision_of(info.trunk_format) : options->name.trunk,
                 .raw = copies_all(options)};
}

/* An unfinished pull goes on as it began, wherever its branch has moved since. */
static weir_status choose_pin(pull_job *job, const pull_options *options, const char **revision,
                              weir_error *err)
{
    const pin *earlier = &job->journal.pinned;
    const bool resumes = *earlier->commit;
    if (resumes &&
        (strcasecmp(earlier->repo, options->name.repo) || earlier->raw != copies_all(options)))
        return fail(err, WEIR_E_IO,
                    "%s holds an unfinished 'weir pull %s%s'; choose another OUT, or delete it",
                    job->folder, earlier->repo, earlier->raw ? " --raw" : "");
    pin *wanted = &job->wanted;
    *wanted = resumes ? *earlier : fresh_pin(options);
    wanted->experts = first_given(options->experts, wanted->experts);
    wanted->trunk = first_given(options->trunk, wanted->trunk);
    snprintf(wanted->repo, sizeof wanted->repo, "%s", resumes ? earlier->repo : options->name.repo);
    if (options->revision && (size_t)snprintf(wanted->revision, sizeof wanted->revision, "%s",
                                              options->revision) >= sizeof wanted->revision)
        return fail_usage(err, "--revision is too long");
    *revision = resumes && !strcmp(wanted->revision, earlier->revision) ? earlier->commit
                                                                        : wanted->revision;
    return WEIR_OK;
}

/* An upload of a folder that was being pulled may hold files of ours. */
static bool is_reserved(const char *name)
{
    return !strncasecmp(name, JOURNAL_NAME, strlen(JOURNAL_NAME)) ||
           !strcasecmp(name, UNFINISHED_NAME) || strstr(name, PARTIAL_SUFFIX);
}

static void choose_all_files(pull_job *job)
{
    for (size_t i = 0; i < job->repo.list.n_files; i++) {
        remote_file *file = &job->repo.list.files[i];
        if (is_reserved(file->name))
            notice("leaving out %s, a name that pull itself uses", file->name);
        else
            job->files[job->n_files++] = file;
    }
}

/* An embedding model runs as it was published. Its repository also has copies for other engines. */
static bool choose_embedding_files(pull_job *job)
{
    remote_file *found;
    weir_error absent;
    if (repo_find(&job->repo, "modules.json", &found, &absent)) return false;
    for (size_t i = 0; i < job->repo.list.n_files; i++) {
        remote_file *file = &job->repo.list.files[i];
        const char *slash = strchr(file->name, '/'), *extension = strrchr(file->name, '.');
        const bool is_of_module = slash && *file->name >= '0' && *file->name <= '9',
                   is_read = is_shard(file->name) || (extension && !strcmp(extension, ".json"));
        if (is_read && (!slash || is_of_module) && !is_reserved(file->name))
            job->files[job->n_files++] = file;
    }
    return true;
}

static weir_status add_up_files(pull_job *job, weir_error *err)
{
    for (remote_file **file = job->files; *file; file++) {
        const weir_status status = remote_describe(job->client, *file, err);
        if (status) return status;
        job->download_bytes += (*file)->size;
    }
    job->disk_bytes = job->download_bytes;
    return WEIR_OK;
}

weir_convert_options job_convert_options(const pull_job *job)
{
    weir_convert_options options = job->options->calibration;
    options.size = sizeof options;
    options.n_jobs = job->options->n_jobs;
    options.experts = job->wanted.experts;
    options.trunk = job->wanted.trunk;
    return options;
}

static weir_status check_checkpoint(pull_job *job, weir_error *err)
{
    weir_status status = checkpoint_init(&job->checkpoint, &job->repo, err);
    if (status) return status;
    const weir_source source = checkpoint_source(&job->checkpoint);
    weir_convert_options options = job_convert_options(job);
    if (job->options->dry_run) options.log = notice_log;
    job->info.size = sizeof job->info;
    status = weir_check_source(&source, &options, &job->info, &job->disk_bytes, err);
    job->download_bytes = checkpoint_bytes(&job->checkpoint);
    return status;
}

static weir_status survey_gguf(pull_job *job, weir_error *err)
{
    job->kind = PULL_GGUF;
    weir_status status = gguf_find(&job->repo, tag_of(job->wanted.repo), job->files, &job->n_files,
                                   &job->prefix_length, err);
    if (!status) status = add_up_files(job, err);
    if (status || job->options->raw) return status;
    return gguf_check(&job->repo, job->files, job->n_files, job->prefix_length, err);
}

static weir_status survey(pull_job *job, const pull_options *options, weir_error *err)
{
    if (!(job->files = calloc(job->repo.list.n_files + 1, sizeof(remote_file *))))
        return fail_memory(err);
    if (tag_of(job->wanted.repo)) return survey_gguf(job, err);
    if (options->raw) choose_all_files(job);
    if (options->raw || (!options->experts && !options->trunk && !options->calibration.n_shares &&
                         choose_embedding_files(job))) {
        job->kind = PULL_RAW;
        return add_up_files(job, err);
    }
    weir_status status =
        ready_find(&job->repo, job->files, &job->n_files, &job->prefix_length, err);
    if (!status && !job->n_files) status = gguf_refuse_untagged(&job->repo, err);
    if (status || !job->n_files) return status ? status : check_checkpoint(job, err);
    job->kind = PULL_READY;
    if (options->calibration.n_shares)
        return fail_usage(err,
                          "%s holds a ready container; pull it whole, and cut the shares with "
                          "'weir convert MODEL OUT --share I/N'",
                          job->repo.id);
    if (options->experts || options->trunk || options->calibration.calibration)
        return fail_usage(
            err, "%s holds a ready container, so it takes no --experts, --trunk or --calibration",
            job->repo.id);
    return add_up_files(job, err);
}

weir_status job_open(pull_job *job, const pull_options *options, weir_error *err)
{
    *job = (pull_job){.options = options, .folder = options->folder};
    const char *revision = NULL;
    weir_status status = journal_open(&job->journal, job->folder, err);
    if (!status) status = choose_pin(job, options, &revision, err);
    if (!status) status = http_open(&job->client, err);
    if (!status) status = repo_open(job->client, job->wanted.repo, revision, &job->repo, err);
    if (status) return status;
    snprintf(job->wanted.commit, sizeof job->wanted.commit, "%s", job->repo.list.commit);
    if (!options->quiet) notice("checking %s at %s", job->repo.id, job->wanted.commit);
    status = survey(job, options, err);
    for (size_t i = 0; !status && i < job->n_files; i++)
        status = repo_check_name(&job->repo, job->files[i]->name + job->prefix_length, err);
    return status;
}

void job_close(pull_job *job)
{
    free(job->files);
    checkpoint_free(&job->checkpoint);
    repo_close(&job->repo);
    http_close(job->client);
    journal_close(&job->journal);
}

/* Only a folder of this model's counts. The converter, which knows each file, checks again. */
uint64_t job_bytes_lacking(const pull_job *job, uint64_t bytes)
{
    uint64_t present = 0;
    if (job->kind == PULL_CONVERT &&
        (folder_holds(job->folder, UNFINISHED_NAME) || folder_holds(job->folder, MANIFEST_NAME)))
        present = folder_bytes(job->folder);
    for (size_t i = 0; i < job->n_files; i++) {
        const path_text path = path_in(job->folder, job->files[i]->name + job->prefix_length);
        uint64_t size = size_on_disk(path.text);
        if (size == UNKNOWN_SIZE) size = size_on_disk(partial_path(path.text).text);
        if (size <= job->files[i]->size) present += size;
    }
    return present < bytes ? bytes - present : 0;
}
