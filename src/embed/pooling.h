/* What a model's sentence-transformers files say, and the pooling of a text's states. */
#ifndef WEIR_EMBED_POOLING_H
#define WEIR_EMBED_POOLING_H

#include "source/folder.h"
#include "text/span.h"

typedef enum { WEIR_POOL_MEAN, WEIR_POOL_FIRST, WEIR_POOL_LAST, WEIR_POOL_MAX } weir_pooling_mode;

typedef struct {
    weir_pooling_mode mode;
    bool is_stated; /* by the files */
    bool normalises, lowers, skips_prompt;
    uint32_t max_tokens;          /* 0: not stated */
    weir_json_document *settings; /* with the prompts; may be NULL */
} weir_pooling;

/* `usual` is the mode of a model without such files. Free it in any case. */
weir_status weir_pooling_read(weir_pooling *pooling, const weir_folder *folder,
                              weir_pooling_mode usual, weir_error *err);
void weir_pooling_free(weir_pooling *pooling);

/* The text of a named prompt, or with NULL that of the default one, which may be empty. */
weir_status weir_pooling_prompt(const weir_pooling *pooling, const char *name, weir_span *text,
                                weir_error *err);

/* Takes a text's states in order, and then finishes its vector. False if that is not finite. */
void weir_pooling_add(const weir_pooling *pooling, float *vector, uint32_t n_dimensions,
                      size_t position, const float *state);
bool weir_pooling_finish(const weir_pooling *pooling, float *vector, uint32_t n_dimensions,
                         size_t n_positions);

/* Parses one of a model's small files. `*document` is NULL if there is none. */
weir_status weir_read_optional_json(const weir_folder *folder, const char *name,
                                    weir_json_document **document, weir_error *err);

#endif
