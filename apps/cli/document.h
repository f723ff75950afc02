/* The files and folders that are attached to a prompt. */
#ifndef WEIR_CLI_DOCUMENT_H
#define WEIR_CLI_DOCUMENT_H

#include "common/encoding.h"

/* The text of a file, or of all the files in a folder, each under its name. Without `is_named`, a
 * text file is given as it is. Free the text whatever the status. */
weir_status read_document(const char *path, bool is_named, byte_buffer *text, weir_error *err);

/* In a chat, the newlines that end a file are not part of the question. */
void trim_newlines(byte_buffer *text);

/* Appends a blank line, unless `text` is empty, and then `more`. */
weir_status append_paragraph(byte_buffer *text, const char *more, size_t length, weir_error *err);

#endif
