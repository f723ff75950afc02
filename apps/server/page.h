/* The chat page. The build makes these from page/index.html. */
#ifndef WEIR_SERVER_PAGE_H
#define WEIR_SERVER_PAGE_H

#include <stddef.h>

extern const unsigned char server_page[];
extern const size_t server_page_bytes;

#endif
