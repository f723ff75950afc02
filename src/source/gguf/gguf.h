/* GGUF files, as llama.cpp's converter writes them. The metadata is turned back into the published
 * small files, and each of a model's tensors is pointed at where the converter put it. */
#ifndef WEIR_SOURCE_GGUF_GGUF_H
#define WEIR_SOURCE_GGUF_GGUF_H

#include "source/gguf/header.h"

/* What a small file is written from, and into. Failures stick in the reader. */
typedef struct {
    weir_gguf_reader reader; /* of the first file */
    const weir_gguf_metadata *metadata;
    const weir_catalogue *catalogue;
    weir_buffer *out;
} weir_gguf_writer;

typedef struct {
    char text[64];
} weir_gguf_word;

/* A short text of the metadata, such as a name; empty if there is none. */
weir_gguf_word weir_gguf_read_word(weir_gguf_writer *writer, const char *key);

/* Appends a JSON number, whatever the locale. It reads back as the same float32. */
void weir_gguf_write_number(weir_buffer *out, double number);

/* Each writes the file that it is named for, or nothing if the model has none. */
void weir_gguf_config_json(weir_gguf_writer *writer);
void weir_gguf_generation_config_json(weir_gguf_writer *writer);
void weir_gguf_tokenizer_json(weir_gguf_writer *writer);
void weir_gguf_tokenizer_config_json(weir_gguf_writer *writer);
void weir_gguf_tiktoken_model(weir_gguf_writer *writer);
void weir_gguf_chat_template_jinja(weir_gguf_writer *writer);

/* The `respell` method. It refuses a file with a tensor that none of `specs` accounts for. */
weir_status weir_gguf_respell(const weir_catalogue *catalogue, weir_tensor_spec *specs,
                              size_t n_specs, weir_error *err);

#endif
