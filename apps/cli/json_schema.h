/* --json-schema: a reply that is JSON of a given shape. */
#ifndef WEIR_CLI_JSON_SCHEMA_H
#define WEIR_CLI_JSON_SCHEMA_H

#include "weir.h"

/* A keyword that is not enforced gets a notice. */
weir_status constraint_from_file(const char *path, const weir_tokenizer *tokenizer,
                                 const weir_prompt *prompt, weir_constraint **constraint,
                                 weir_error *err);

#endif
