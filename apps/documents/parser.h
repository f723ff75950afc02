/* PDF and DOCX files are parsed in a process of their own, with limits on its time, memory and
 * output. That process is this program, called with a word that no user types. */
#ifndef WEIR_DOCUMENTS_PARSER_H
#define WEIR_DOCUMENTS_PARSER_H

#include "common/bytes.h"

enum { MOST_FILE_MIB = 256, MOST_TEXT_MIB = 16 };

typedef enum { PARSER_PDF, PARSER_DOCX } parser_kind;

/* Call it first in main. In a parser's process it does the work and exits. */
void parser_enter(int argc, char **argv);

/* Gives UTF-8, unchecked, in which a form feed ends a page. Free it whatever the status. */
weir_status parser_run(parser_kind kind, const char *name, const byte_buffer *file,
                       byte_buffer *text, weir_error *err);

#endif
