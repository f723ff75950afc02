/* The seam through which all file I/O goes. Tests wrap it to inject faults.
 * Each entry returns 0 or an errno value, and may be called from several threads at once. */
#ifndef WEIR_OS_IO_H
#define WEIR_OS_IO_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Direct reads need their offset, length and buffer on multiples of this. */
enum { WEIR_IO_ALIGNMENT = 4096 };

typedef enum {
    WEIR_OPEN_READ,
    WEIR_OPEN_DIRECT, /* read past the page cache; EINVAL, here or on a read, if unsupported */
    WEIR_OPEN_CREATE, /* write a new or emptied file */
    /* Write a new file that only this user may read; EEXIST if there is one. */
    WEIR_OPEN_PRIVATE,
    WEIR_OPEN_ABANDONED, /* read; EWOULDBLOCK while any process has it open as WEIR_OPEN_PRIVATE */
    WEIR_OPEN_LOCK,      /* a folder, locked until closed; EWOULDBLOCK if it is taken */
} weir_open_mode;

typedef struct {
    uint64_t bytes;
    uint64_t modified; /* nanoseconds since 1970 */
    bool is_folder;
    bool is_own; /* a plain file of this user's, and not a link to one */
} weir_io_info;

typedef void weir_io_visitor(void *user, const char *name);

typedef struct weir_io weir_io;
struct weir_io {
    int (*open)(const weir_io *io, const char *path, weir_open_mode mode, int *file);
    void (*close)(const weir_io *io, int file);
    int (*size)(const weir_io *io, int file, uint64_t *bytes); /* EISDIR for a folder */
    /* These two may move fewer bytes than asked. A read of none is the end of the file. */
    int (*read)(const weir_io *io, int file, uint64_t offset, void *into, size_t bytes,
                size_t *moved);
    int (*write)(const weir_io *io, int file, uint64_t offset, const void *from, size_t bytes,
                 size_t *moved);
    int (*sync)(const weir_io *io, int file);
    int (*rename)(const weir_io *io, const char *from, const char *to);
    int (*remove)(const weir_io *io, const char *path);
    int (*make_folder)(const weir_io *io, const char *path, bool is_private);
    int (*free_space)(const weir_io *io, const char *folder, uint64_t *bytes);
    int (*list)(const weir_io *io, const char *folder, weir_io_visitor *visit, void *user);
    int (*info)(const weir_io *io, const char *path, weir_io_info *info); /* follows links */
    int (*touch)(const weir_io *io, const char *path);                    /* modified now */
    /* The path from the root, without links. The caller frees it. */
    int (*resolve)(const weir_io *io, const char *path, char **full);
};

extern const weir_io weir_io_system;

#endif
