#include "os/path.h"

#include <string.h>

#include "base/numbers.h"

bool weir_is_separator(char c) { return c == '/' || c == '\\'; }

size_t weir_path_root(const char *path)
{
    const bool has_drive = (*path | 0x20) >= 'a' && (*path | 0x20) <= 'z' && path[1] == ':';
    const size_t drive = has_drive ? 2 : 0;
    return drive + weir_is_separator(path[drive]);
}

/* A device's name stays one before blanks and a suffix: "nul .txt". */
static bool is_device(const char *name, size_t length)
{
    static const char *const devices[] = {"CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"};
    const char *dot = memchr(name, '.', length);
    size_t stem = dot ? (size_t)(dot - name) : length;
    while (stem && name[stem - 1] == ' ') stem--;
    for (size_t i = 0; i < WEIR_COUNT(devices); i++)
        if (stem == strlen(devices[i]) && !_strnicmp(name, devices[i], stem)) return true;
    const bool is_numbered = (stem == 4 && name[3] >= '0' && name[3] <= '9') ||
                             (stem == 5 && name[3] == '\xc2' && strchr("\xb9\xb2\xb3", name[4]));
    return is_numbered && (!_strnicmp(name, "COM", 3) || !_strnicmp(name, "LPT", 3));
}

bool weir_is_plain_name(const char *name, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)name[i] < ' ' || strchr("<>:\"|?*\\", name[i])) return false;
    /* Windows drops a name's last dots and blanks, which would make ".. " the folder above. */
    const bool is_trimmed = length && (name[length - 1] == ' ' || name[length - 1] == '.');
    return (!is_trimmed || (length == 1 && *name == '.')) && !is_device(name, length);
}
