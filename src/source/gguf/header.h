/* The header of a GGUF file: its metadata, and its list of tensors. Only keys and single numbers
 * are kept in memory. Texts and lists, which hold the tokenizer, are read again when they are
 * wanted. */
#ifndef WEIR_SOURCE_GGUF_HEADER_H
#define WEIR_SOURCE_GGUF_HEADER_H

#include "source/catalogue.h"

#define WEIR_GGUF_REMEDY "download it again"

enum {
    WEIR_GGUF_MAX_HEADER_BYTES = 64 << 20,
    WEIR_GGUF_MAX_KEYS = 4096,
    WEIR_GGUF_MAX_TENSORS = 1 << 16, /* in all files together */
    WEIR_GGUF_KEY_BYTES = 256,
};

typedef struct {
    size_t key_at; /* in `keys` */
    uint32_t type; /* of the value, or of a list's items */
    bool is_list;
    uint64_t count;  /* of items; 1 unless it is a list */
    uint64_t offset; /* of the first */
    double number;   /* of a single one */
} weir_gguf_value;

typedef struct {
    weir_buffer keys, values;
} weir_gguf_metadata;

void weir_gguf_metadata_free(weir_gguf_metadata *metadata);

/* NULL if there is no such key. */
const weir_gguf_value *weir_gguf_find(const weir_gguf_metadata *metadata, const char *key);

bool weir_gguf_is_text(const weir_gguf_value *value);
bool weir_gguf_is_flag(const weir_gguf_value *value);
/* A single number or flag; `fallback` for anything else, and for NULL. */
double weir_gguf_single(const weir_gguf_value *value, double fallback);

/* Reads a file from any offset on. The first failure sticks in `status`, and what is read after it
 * is zero, so that a caller checks once. Errors do not name the file. */
typedef struct {
    const weir_source *source;
    const weir_shard *file;
    uint64_t offset;
    uint8_t *window; /* the file's bytes from `start` to `end` */
    uint64_t start, end;
    weir_status status;
    weir_error *err;
} weir_gguf_reader;

weir_gguf_reader weir_gguf_reader_open(const weir_source *source, const weir_shard *file,
                                       weir_error *err);
/* Returns its status. */
weir_status weir_gguf_reader_close(weir_gguf_reader *reader);
void weir_gguf_fail(weir_gguf_reader *reader, weir_status status, const char *format, ...)
    WEIR_PRINTF(3);

/* The nth number of a list. A single one stands for every n. */
double weir_gguf_number(weir_gguf_reader *reader, const weir_gguf_metadata *metadata,
                        const weir_gguf_value *value, uint64_t nth);
/* Appends the text at the reader's offset, and passes it. */
void weir_gguf_read_text(weir_gguf_reader *reader, weir_buffer *out);
/* The nth value of a float32 tensor of the reader's file. */
float weir_gguf_float(weir_gguf_reader *reader, const weir_entry *tensor, uint64_t nth);

/* Parses the reader's file, which is shard number `shard` of the catalogue, and adds its tensors.
 * Each of them then lies inside the file, and has a type that weir reads. */
void weir_gguf_read_header(weir_gguf_reader *reader, uint16_t shard, weir_gguf_metadata *metadata,
                           weir_catalogue *catalogue);

#endif
