/* One pull: what was asked for, what an earlier run left, and what the repository holds. */
#ifndef WEIR_HUB_JOB_H
#define WEIR_HUB_JOB_H

#include "hub/checkpoint.h"
#include "hub/journal.h"
#include "hub/pull_options.h"

typedef enum {
    PULL_CONVERT, /* a published checkpoint becomes a container */
    PULL_RAW,     /* every file is copied */
    PULL_GGUF,    /* the files of one GGUF model are copied */
    PULL_READY,   /* the repository's own container is copied */
} pull_kind;

typedef struct {
    const pull_options *options;
    const char *folder;
    journal journal;
    pin wanted;
    http_client *client;
    hub_repo repo;
    pull_kind kind;
    uint64_t download_bytes, disk_bytes; /* of the whole, however much is there already */

    /* PULL_CONVERT */
    hub_checkpoint checkpoint;
    weir_info info;

    /* The others: the files to copy, in order, whose names lose their first `prefix_length` bytes.
     */
    remote_file **files; /* ends with NULL */
    size_t n_files, prefix_length;
} pull_job;

/* Pins a commit and makes every check that needs no weights, but for free space. It writes nothing
 * in the folder. Call job_close whatever the result. */
weir_status job_open(pull_job *job, const pull_options *options, weir_error *err);
void job_close(pull_job *job);

/* For converting its checkpoint. They report nothing. */
weir_convert_options job_convert_options(const pull_job *job);

/* What the folder still lacks of `bytes`. */
uint64_t job_bytes_lacking(const pull_job *job, uint64_t bytes);

/* Saves the job's files. Its journal exists. */
weir_status save_files(pull_job *job, weir_progress progress, weir_error *err);

/* Makes the container as the checkpoint arrives. The job's journal exists. */
weir_status convert_repo(pull_job *job, weir_progress progress, weir_error *err);

#endif
