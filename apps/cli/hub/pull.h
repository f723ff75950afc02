/* Brings a repository from the hub into a folder. */
#ifndef WEIR_CLI_HUB_PULL_H
#define WEIR_CLI_HUB_PULL_H

#include "args.h"

weir_status hub_pull(const cli_args *args, const char *folder, weir_error *err);

#endif
