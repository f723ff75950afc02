/* Copies files as they are. A file gets its name only once its hash is right, and an interrupted
 * one goes on from its last whole block. */
#ifndef WEIR_HUB_SAVE_H
#define WEIR_HUB_SAVE_H

#include "hub/job.h"

/* Saves the job's files. Its journal exists. */
weir_status save_files(pull_job *job, weir_progress progress, weir_error *err);

#endif
