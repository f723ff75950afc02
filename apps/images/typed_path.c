/* Paths as they arrive when no shell has read them: typed into a chat, or dragged onto a terminal.
 */
#include "images/image_file.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/system.h"

/* Each of these edits a path in place. */

static void trim(char *path)
{
    const char *start = path + strspn(path, " \t\r\n");
    size_t length = strlen(start);
    while (length && strchr(" \t\r\n", start[length - 1])) length--;
    memmove(path, start, length);
    path[length] = 0;
}

/* As a shell would, except that only a path which opens with a quote has any: "Ann's cat.jpg". */
static void unquote(char *path)
{
    const bool has_quotes = *path == '\'' || *path == '"';
    char *out = path, open = 0;
    for (const char *in = path; *in; in++) {
        const bool escapes = *in == '\\' && !is_separator(*in) && in[1] && open != '\'' &&
                             (!open || strchr("\"\\$`", in[1]));
        if (escapes)
            *out++ = *++in;
        else if (open ? *in == open : has_quotes && (*in == '\'' || *in == '"'))
            open = open ? 0 : *in;
        else
            *out++ = *in;
    }
    *out = 0;
}

static void decode_url(char *path)
{
    static const char scheme[] = "file://", host[] = "localhost";
    if (strncmp(path, scheme, strlen(scheme)) != 0) return;
    const char *in = path + strlen(scheme);
    if (strncmp(in, host, strlen(host)) == 0) in += strlen(host);
    if (*in != '/') return;      /* on another machine */
    in += path_root(in + 1) > 1; /* a drive's letter comes first */
    for (; *in; in++, path++) {
        *path = *in;
        if (*in != '%' || !isxdigit((unsigned char)in[1]) || !isxdigit((unsigned char)in[2]))
            continue;
        const long byte = strtol((char[]){in[1], in[2], 0}, NULL, 16);
        if (!byte) continue;
        *path = (char)byte;
        in += 2;
    }
    *path = 0;
}

char *typed_path(const char *typed)
{
    void (*const edits[])(char *) = {trim, unquote, decode_url};
    char *path = strdup(typed);
    for (size_t i = 0; path && i < sizeof edits / sizeof *edits; i++) {
        if (access(path, F_OK) == 0) return path;
        edits[i](path);
    }
    const char *home = getenv("HOME");
    if (!path || !home || *path != '~' || !is_separator(path[1])) return path;
    char *whole;
    if (asprintf(&whole, "%s%s", home, path + 1) < 0) whole = NULL;
    free(path);
    return whole;
}
