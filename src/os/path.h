/* How this system spells paths. Every system takes '/' between a path's parts. */
#ifndef WEIR_OS_PATH_H
#define WEIR_OS_PATH_H

#include <stdbool.h>
#include <stddef.h>

bool weir_is_separator(char c);

/* The bytes that say where a path starts from, such as "/" or "C:\"; 0 if it is relative. */
size_t weir_path_root(const char *path);

/* Whether the system takes these bytes for a file's name, and not for a drive or a device. */
bool weir_is_plain_name(const char *name, size_t length);

/* What follows the last separator. */
static inline const char *weir_path_name(const char *path)
{
    const char *name = path + weir_path_root(path);
    for (const char *c = name; *c; c++)
        if (weir_is_separator(*c)) name = c + 1;
    return name;
}

/* The length of the folder that holds `path`; 0 if it names none. */
static inline size_t weir_path_folder_length(const char *path)
{
    const size_t length = (size_t)(weir_path_name(path) - path);
    return length - (length > weir_path_root(path));
}

#endif
