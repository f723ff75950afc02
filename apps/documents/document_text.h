/* The text of a PDF, DOCX or text file, as a model is shown it. docs/documents.md has the rules. */
#ifndef WEIR_DOCUMENTS_DOCUMENT_TEXT_H
#define WEIR_DOCUMENTS_DOCUMENT_TEXT_H

#include "common/bytes.h"

typedef struct {
    bool is_plain;        /* a text file */
    size_t n_blank_pages; /* of a PDF */
} document_facts;

/* Refuses, from its size and first bytes, a text file past the limit on a parser's text, or another
 * past that on a parser's input. */
weir_status document_check_size(const char *name, const char *path, weir_error *err);

/* Replaces a file's bytes with its text, in UTF-8. The kind of file shows in its bytes: `name` is
 * for messages. Only a text file may give no text. Any thread may call it. */
weir_status document_to_text(const char *name, byte_buffer *file, document_facts *facts,
                             weir_error *err);

/* Appends a text under its name, which may be NULL or hold any bytes. */
void document_enclose(byte_buffer *out, const char *name, const byte_buffer *text);
/* Borrows what is inside such a text. Any other text is given whole. */
byte_buffer document_inside(const byte_buffer *text);

#endif
