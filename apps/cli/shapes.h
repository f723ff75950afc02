/* The shapes of the models that have short names, so that these are planned without a network. */
#ifndef WEIR_CLI_SHAPES_H
#define WEIR_CLI_SHAPES_H

#include "common/files.h"
#include "hub/names.h"

/* The text of a config.json, or NULL if this is no short name. */
const char *shape_named(const char *name);
/* The library plans from a path. Remove the scratch folder whatever the result. */
weir_status shape_write(const char *shape, path_text *folder, weir_error *err);

/* In the name's own formats. */
weir_status shape_plan(const short_name *name, weir_options options, weir_plan *plan,
                       weir_error *err);

#endif
