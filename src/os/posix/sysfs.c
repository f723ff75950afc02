#include "os/posix/sysfs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PATH_BYTES = 4096, TEXT_BYTES = 8192 };

bool weir_sysfs_text(const weir_io *io, const char *folder, const char *name, char *text,
                     size_t capacity)
{
    char path[PATH_BYTES + 64];
    int file;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    if (io->open(io, path, WEIR_OPEN_READ, &file)) return false;
    size_t length = 0;
    for (size_t moved = 1; moved && length + 1 < capacity; length += moved)
        if (io->read(io, file, length, text + length, capacity - 1 - length, &moved))
            length = moved = 0; /* half a number would be a wrong one */
    io->close(io, file);
    text[length] = '\0';
    return length > 0;
}

static const char *next_line(const char *line)
{
    line += strcspn(line, "\n");
    return line + (*line == '\n');
}

bool weir_sysfs_number(const weir_io *io, const char *folder, const char *name, const char *key,
                       uint64_t *number)
{
    char text[TEXT_BYTES];
    if (!weir_sysfs_text(io, folder, name, text, sizeof text)) return false;
    for (const char *line = text; *line; line = next_line(line)) {
        if (strncmp(line, key, strlen(key)) != 0) continue;
        const char *digits = line + strlen(key);
        digits += strspn(digits, " \t");
        if (*digits < '0' || *digits > '9') return false;
        *number = strtoull(digits, NULL, 10);
        return true;
    }
    return false;
}

/* Whether a comma-separated list, which ends at a colon, has `word`. */
static bool list_has(const char *list, const char *word)
{
    for (;; list++) {
        const size_t length = strcspn(list, ",:\n");
        if (length == strlen(word) && strncmp(list, word, length) == 0) return true;
        list += length;
        if (*list != ',') return false;
    }
}

void weir_cgroup_walk(const weir_io *io, const char *controller,
                      void (*visit)(const weir_io *io, const char *folder, void *user), void *user)
{
    char text[TEXT_BYTES], folder[PATH_BYTES];
    if (!weir_sysfs_text(io, "/proc/self", "cgroup", text, sizeof text)) return;
    for (const char *line = text; *line; line = next_line(line)) { /* ID:CONTROLLERS:PATH */
        const char *controllers = strchr(line, ':');
        const char *path = controllers ? strchr(++controllers, ':') : NULL;
        if (!path) return;
        const bool v2 = path++ == controllers;
        if (!v2 && !list_has(controllers, controller)) continue;
        /* In a container the hierarchy is mounted at our own group, whatever the path says; going
         * up to the mount point finds it. */
        const int root = snprintf(folder, sizeof folder, "/sys/fs/cgroup%s%s", v2 ? "" : "/",
                                  v2 ? "" : controller);
        snprintf(folder + root, sizeof folder - (size_t)root, "%.*s", (int)strcspn(path, "\n"),
                 path);
        for (;;) {
            visit(io, folder, user);
            char *slash = strrchr(folder + root, '/');
            if (!slash) break;
            *slash = '\0';
        }
    }
}
