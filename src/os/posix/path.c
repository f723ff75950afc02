#include "os/path.h"

bool weir_is_separator(char c) { return c == '/'; }

size_t weir_path_root(const char *path) { return *path == '/'; }

bool weir_is_plain_name(const char *name, size_t length)
{
    (void)name, (void)length;
    return true;
}
