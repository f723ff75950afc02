/* `weir pull --dry-run`: what a download would take. It fetches the config, and no weights. */
#ifndef WEIR_CLI_HUB_PREVIEW_H
#define WEIR_CLI_HUB_PREVIEW_H

#include "args.h"
#include "hub/repo.h"

/* Prints nothing if it fails. */
weir_status preview_pull(const cli_args *args, const hub_repo *repo, const char *folder,
                         weir_error *err);

#endif
