/* Converts a checkpoint as it arrives. A file of the container is kept only once the journal knows
 * which shards fed it, and the manifest is written only once each of those has passed its audit. A
 * shard that fails takes its files with it, and is downloaded again. */
#ifndef WEIR_HUB_CONVERSION_H
#define WEIR_HUB_CONVERSION_H

#include "hub/job.h"

/* The job's journal exists. */
weir_status convert_repo(pull_job *job, weir_progress progress, weir_error *err);

#endif
