/* The seam through which all file I/O goes. Tests wrap it to inject faults.
 * Each entry returns 0 or an errno value, and may be called from several threads at once. */
#ifndef WEIR_OS_IO_H
#define WEIR_OS_IO_H

#include <stddef.h>
#include <stdint.h>

/* Direct reads need their offset, length and buffer on multiples of this. */
enum { WEIR_IO_ALIGNMENT = 4096 };

typedef enum {
    WEIR_OPEN_READ,
    WEIR_OPEN_DIRECT, /* read past the page cache; EINVAL, here or on a read, if unsupported */
    WEIR_OPEN_CREATE, /* write a new or emptied file */
    WEIR_OPEN_LOCK,   /* a folder, locked until closed; EWOULDBLOCK if it is taken */
} weir_open_mode;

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
    int (*make_folder)(const weir_io *io, const char *path);
    int (*free_space)(const weir_io *io, int file, uint64_t *bytes);
};

extern const weir_io weir_io_system;

#endif
