/* The steps that a tokenizer.json puts around its model: normaliser, pre-tokenizer, post-processor
 * and decoder. Whatever would change the ids and is not implemented is refused by name. */
#ifndef WEIR_TEXT_PIPELINE_JSON_H
#define WEIR_TEXT_PIPELINE_JSON_H

#include "text/encoding.h"

/* Sets all of an encoding but its vocabulary, merges and words. */
weir_status weir_pipeline_read(weir_encoding *encoding, const weir_json *root, weir_error *err);

/* Sets the ids that a post-processor puts around a text. They start as WEIR_NO_TOKEN. */
weir_status weir_pipeline_read_template(const weir_json *step, int32_t *start_id, int32_t *end_id,
                                        weir_error *err);

/* Refuses `setting`, or its `value` if that is a string. */
weir_status weir_pipeline_refuse(const char *setting, const weir_json *value, weir_error *err);

#endif
