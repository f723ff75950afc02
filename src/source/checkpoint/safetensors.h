/* The header of a safetensors file: an 8-byte length, then JSON that places each tensor. */
#ifndef WEIR_SOURCE_CHECKPOINT_SAFETENSORS_H
#define WEIR_SOURCE_CHECKPOINT_SAFETENSORS_H

#include "base/json.h"

enum { WEIR_SAFETENSORS_PREFIX = 8, WEIR_SAFETENSORS_MAX_HEADER = 100000000, WEIR_MAX_RANK = 8 };

typedef struct {
    const char *name; /* these two point into the header's document */
    const char *dtype;
    uint64_t rows; /* the product of all dimensions but the last */
    uint64_t cols;
    uint64_t offset; /* from the start of the file */
    uint64_t bytes;
} weir_safetensor;

typedef struct {
    weir_json_document *document;
    const weir_json *metadata; /* may be NULL */
    weir_safetensor *tensors;  /* sorted by name */
    size_t n_tensors;
} weir_safetensors;

/* From a file's first 8 bytes, where its tensors start. Errors lack the file's name. */
weir_status weir_safetensors_data_start(const uint8_t *prefix, uint64_t file_bytes, uint64_t *start,
                                        weir_error *err);

/* Parses the file's first `data_start` bytes. Every tensor is checked to lie inside the file. */
weir_status weir_safetensors_parse(weir_safetensors *header, const uint8_t *bytes,
                                   uint64_t data_start, uint64_t file_bytes, weir_error *err);
void weir_safetensors_free(weir_safetensors *header);

const weir_safetensor *weir_safetensors_find(const weir_safetensors *header, const char *name);

#endif
