/* A file system in memory, behind the I/O seam: for mock /proc and /sys trees, and for tests that
 * write thousands of containers. It insists on the alignment of direct reads, as a drive does. Its
 * own memory is out of fault_alloc's reach. */
#ifndef WEIR_TESTS_MEMORY_IO_H
#define WEIR_TESTS_MEMORY_IO_H

#include <pthread.h>
#include <stdbool.h>

#include "os/io.h"

enum { MEMORY_IO_FILES = 128 };

typedef struct {
    char path[160]; /* empty once removed */
    bool is_folder, is_private;
    uint64_t touched; /* by the disk's clock; 0 until then, whatever is written */
    uint8_t *data;
    size_t bytes, capacity;
    int n_open;
} memory_node;

typedef struct {
    weir_io io;
    pthread_mutex_t lock;
    uint64_t free_bytes;    /* what it claims to have */
    uint64_t private_bytes; /* that private files can take before a write fails */
    bool is_quota;          /* that limit does not show in the free space */
    uint64_t n_opens;
    uint64_t clock; /* counts touches */
    memory_node nodes[MEMORY_IO_FILES];
} memory_io;

void memory_io_init(memory_io *disk);
/* Aborts if a file is still open. */
void memory_io_free(memory_io *disk);

/* These make or replace a file. Its folders need not exist, but are not made. */
void memory_io_put(memory_io *disk, const char *path, const void *data, size_t bytes);
void memory_io_print(memory_io *disk, const char *path, const char *format, ...)
    __attribute__((format(__printf__, 3, 4)));

/* NULL if there is no such file. The caller may change its bytes while nothing reads them. */
memory_node *memory_io_find(memory_io *disk, const char *path);

/* Cuts a file short, or undoes that, at any time. Returns the size it had. */
size_t memory_io_resize(memory_io *disk, memory_node *file, size_t bytes);

/* Whether both have the same files, with the same bytes, under `prefix`. */
bool memory_io_equal(memory_io *a, memory_io *b, const char *prefix);

#endif
