/* The chat page's files. The build makes this table from page/ and the system's libraries. */
#ifndef WEIR_SERVER_PAGE_H
#define WEIR_SERVER_PAGE_H

#include <stddef.h>

typedef struct {
    const char *name; /* NULL ends the table */
    const char *type;
    const unsigned char *bytes;
    size_t n_bytes;
} page_file;

extern const page_file page_files[];

#endif
