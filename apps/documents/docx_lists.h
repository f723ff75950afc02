/* The numbers of a Word file's lists and headings. It stores only the rules that give them, yet a
 * contract's text refers to its clauses by them. */
#ifndef WEIR_DOCUMENTS_DOCX_LISTS_H
#define WEIR_DOCUMENTS_DOCX_LISTS_H

#include "documents/xml_tree.h"

/* Zero-initialise it, and set the parts that the file has. It owns them. */
typedef struct {
    xml_node *numbering, *styles;
    byte_buffer counters; /* of each list that has begun */
} docx_lists;

/* Counts the paragraph that has these properties, and appends its label, if it has one. */
void docx_lists_label(docx_lists *lists, const xml_node *properties, byte_buffer *text);
void docx_lists_free(docx_lists *lists);

#endif
