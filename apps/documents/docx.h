/* The text of a Word file (ECMA-376), as its reader sees it with all changes accepted. */
#ifndef WEIR_DOCUMENTS_DOCX_H
#define WEIR_DOCUMENTS_DOCX_H

#include "common/bytes.h"

/* Appends to `text`, with a form feed between pages. A message is to follow the file's name. */
weir_status docx_read(const byte_buffer *file, byte_buffer *text, weir_error *err);

#endif
