/* All that a model's small files say about text: its encoding, chat format and stop tokens. */
#ifndef WEIR_CHAT_TOKENIZER_H
#define WEIR_CHAT_TOKENIZER_H

#include "chat/template.h"
#include "constraint/lexicon.h"
#include "text/encoding.h"

enum { WEIR_MAX_STOP_IDS = 64 };

struct weir_tokenizer {
    weir_encoding encoding;
    const weir_chat_format *format; /* NULL: unknown */
    int32_t marker_ids[WEIR_MAX_MARKERS];
    unsigned traits; /* see format.h */
    weir_chat_template chat_template;
    char model_type[32];
    int32_t stop_ids[WEIR_MAX_STOP_IDS];
    size_t n_stop_ids;
    weir_lexicon *_Atomic lexicon; /* NULL until the first constraint */
};

typedef struct {
    /* Fills an empty buffer; WEIR_E_NOT_FOUND if there is no such file. */
    weir_status (*read)(const void *user, const char *name, weir_buffer *contents, weir_error *err);
    const void *user;
    const char *location;    /* for messages */
    weir_span chat_template; /* replaces theirs, unless its text is NULL */
} weir_text_files;

/* Fills a zeroed tokenizer, which the caller unloads in any case. */
weir_status weir_tokenizer_load(weir_tokenizer *tokenizer, const weir_text_files *files,
                                weir_error *err);
void weir_tokenizer_unload(weir_tokenizer *tokenizer);

bool weir_tokenizer_stops_at(const weir_tokenizer *tokenizer, int32_t id);
/* The token's place among its format's markers, or -1. */
int weir_tokenizer_marker(const weir_tokenizer *tokenizer, int32_t id);

#endif
