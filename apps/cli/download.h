/* Brings a repository from the hub into a folder. In a build without the hub's libraries,
 * download_missing.c stands in for these functions. */
#ifndef WEIR_CLI_DOWNLOAD_H
#define WEIR_CLI_DOWNLOAD_H

#include "args.h"
#include "common/files.h"
#include "hub/pull_options.h"

typedef struct {
    char commit[72];
    const char *smoke; /* what became of the known-answer prompt */
} pull_result;

/* `result` may be NULL. */
weir_status hub_pull(const cli_args *args, const pull_options *options, pull_result *result,
                     weir_error *err);

/* Prints what the pull would take. It fetches no weights, and leaves no files. */
weir_status hub_preview(const cli_args *args, const pull_options *options, weir_error *err);

/* Saves what a plan needs of a repository in a new scratch folder. Remove it whatever the result.
 */
weir_status hub_fetch_config(const char *id, path_text *folder, weir_error *err);

#endif
