/* From what a user typed for MODEL to a path. */
#ifndef WEIR_CLI_RESOLVE_H
#define WEIR_CLI_RESOLVE_H

#include "args.h"
#include "hub/names.h"

/* A path that exists wins over a name, and the models folder over the hub's cache. `*path`, which
 * the caller frees, is NULL for a model of the hub that is not downloaded; `name` then says which.
 */
weir_status model_locate(const char *typed, model_use use, model_name *name, char **path,
                         weir_error *err);

/* Looks in that cache alone, for a model with weights. */
weir_status model_locate_cached(const model_name *name, char **path, weir_error *err);

/* As model_locate, but a model that is not downloaded is a failure or, with MODEL_FETCHED and the
 * user's consent, is pulled. */
weir_status model_resolve(const cli_args *args, const char *typed, model_use use, char **path,
                          weir_error *err);

#endif
