/* Tokenizers, texts and assertions for the tests of text and chat. */
#ifndef WEIR_TESTS_TEXTS_H
#define WEIR_TESTS_TEXTS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "chat/tokenizer.h"

typedef struct {
    const char *name; /* NULL ends a list */
    const char *text;
} memory_file;

/* Loads from files in memory; the caller unloads in any case. */
weir_status load_memory_files(weir_tokenizer *t, const memory_file *files, weir_error *err);

/* Ids 0 to 255 are the bytes, and a few dozen short words follow. */
void write_toy_ranks(weir_buffer *file);

/* The toy ranks with a format's markers, and a template that is not escaped for JSON yet. */
void load_toy(weir_tokenizer *t, const weir_chat_format *format, const char *chat_template);

/* These use ../shared, and may skip the test. */
void load_shared_tokenizer(weir_tokenizer *t, const char *folder);
void read_shared_file(const char *name, weir_buffer *contents);
/* Returns how many lines there were. */
size_t for_each_case(const weir_tokenizer *t, const char *jsonl,
                     void (*check)(const weir_tokenizer *t, const weir_json *c, const char *line));

/* Appends valid UTF-8 made of awkward fragments, every format's markers among them. */
void append_random_text(uint64_t *random, size_t n_fragments, weir_buffer *text);

void append_json_ids(const weir_json *array, weir_buffer *ids);
weir_json_document *parse_or_fail(weir_span json);
void assert_span(weir_span got, weir_span want);
void assert_buffers_equal(const weir_buffer *got, const weir_buffer *want, const char *label);
void assert_error(weir_status st, const weir_error *err, weir_status want, const char *mentions);

/* Ids as text, with markers between « and », and the reverse. */
void show_ids(const weir_tokenizer *t, const int32_t *ids, size_t n_ids, weir_buffer *shown);
void encode_shown(const weir_tokenizer *t, const char *shown, weir_buffer *ids);

#endif
