/* Paths as they arrive when no shell has read them: typed into a chat, or dragged onto a terminal.
 */
#ifndef WEIR_IMAGES_TYPED_PATH_H
#define WEIR_IMAGES_TYPED_PATH_H

/* The path that `typed` means, malloc'd; NULL without memory. If something has exactly that name,
 * it is meant. Otherwise spaces around it, quotes, backslashes, "~/" and file: URLs are read. */
char *typed_path(const char *typed);

#endif
