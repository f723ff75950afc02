#include "support/memory_io.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "support/system.h"

/* A handle is a node's index, plus this if it was opened for direct reads. */
enum { DIRECT = MEMORY_IO_FILES };

static memory_io *enter(const weir_io *io)
{
    memory_io *disk = (memory_io *)io;
    pthread_mutex_lock(&disk->lock);
    return disk;
}

static int leave(memory_io *disk, int code)
{
    pthread_mutex_unlock(&disk->lock);
    return code;
}

memory_node *memory_io_find(memory_io *disk, const char *path)
{
    for (memory_node *node = disk->nodes; node < disk->nodes + MEMORY_IO_FILES; node++)
        if (node->path[0] && strcmp(node->path, path) == 0) return node;
    return NULL;
}

static memory_node *create(memory_io *disk, const char *path)
{
    memory_node *node = memory_io_find(disk, path);
    for (memory_node *spare = disk->nodes; !node && spare < disk->nodes + MEMORY_IO_FILES; spare++)
        if (!spare->path[0] && !spare->n_open) node = spare;
    if (!node || strlen(path) >= sizeof node->path) abort();
    snprintf(node->path, sizeof node->path, "%s", path);
    node->bytes = node->touched = 0;
    node->is_private = false;
    return node;
}

static void store(memory_node *node, size_t offset, const void *from, size_t bytes)
{
    const size_t end = offset + bytes;
    if (!node->data || end > node->capacity) {
        node->capacity = weir_round_up(2 * end + 1, 64);
        uint8_t *larger = allocate_unwatched(node->capacity);
        if (!larger) abort();
        if (node->data) memcpy(larger, node->data, node->bytes);
        free(node->data);
        node->data = larger;
    }
    if (offset > node->bytes) memset(node->data + node->bytes, 0, offset - node->bytes);
    if (bytes) memcpy(node->data + offset, from, bytes);
    node->bytes = WEIR_MAX(node->bytes, end);
}

static int memory_open(const weir_io *io, const char *path, weir_open_mode mode, int *file)
{
    memory_io *disk = enter(io);
    memory_node *node = memory_io_find(disk, path);
    if (node && mode == WEIR_OPEN_PRIVATE) return leave(disk, EEXIST);
    if (mode == WEIR_OPEN_CREATE || mode == WEIR_OPEN_PRIVATE) node = create(disk, path);
    if (mode == WEIR_OPEN_PRIVATE) node->is_private = true;
    if (!node) return leave(disk, ENOENT);
    if ((mode == WEIR_OPEN_LOCK || mode == WEIR_OPEN_ABANDONED) && node->n_open)
        return leave(disk, EWOULDBLOCK);
    node->n_open++;
    disk->n_opens++;
    *file = (int)(node - disk->nodes) + (mode == WEIR_OPEN_DIRECT ? DIRECT : 0);
    return leave(disk, 0);
}

static void memory_close(const weir_io *io, int file)
{
    memory_io *disk = enter(io);
    if (disk->nodes[file % DIRECT].n_open-- == 0) abort();
    leave(disk, 0);
}

static int memory_size(const weir_io *io, int file, uint64_t *bytes)
{
    memory_io *disk = enter(io);
    *bytes = disk->nodes[file % DIRECT].bytes;
    return leave(disk, disk->nodes[file % DIRECT].is_folder ? EISDIR : 0);
}

static int memory_read(const weir_io *io, int file, uint64_t offset, void *into, size_t bytes,
                       size_t *moved)
{
    if (file >= DIRECT && (offset | bytes | (uintptr_t)into) % WEIR_IO_ALIGNMENT) abort();
    memory_io *disk = enter(io);
    const memory_node *node = &disk->nodes[file % DIRECT];
    *moved = offset < node->bytes ? WEIR_MIN(bytes, node->bytes - offset) : 0;
    if (*moved) memcpy(into, node->data + offset, *moved);
    return leave(disk, 0);
}

static uint64_t room_left(const memory_io *disk)
{
    uint64_t room = disk->private_bytes;
    for (const memory_node *node = disk->nodes;
         room < UINT64_MAX && node < disk->nodes + MEMORY_IO_FILES; node++)
        if (node->path[0] && node->is_private) room = weir_saturating_sub(room, node->bytes);
    return room;
}

static int memory_write(const weir_io *io, int file, uint64_t offset, const void *from,
                        size_t bytes, size_t *moved)
{
    memory_io *disk = enter(io);
    if (weir_saturating_sub(offset + bytes, disk->nodes[file].bytes) > room_left(disk))
        return leave(disk, ENOSPC);
    store(&disk->nodes[file], offset, from, bytes);
    *moved = bytes;
    return leave(disk, 0);
}

static int memory_sync(const weir_io *io, int file)
{
    (void)io, (void)file;
    return 0;
}

static int memory_rename(const weir_io *io, const char *from, const char *to)
{
    memory_io *disk = enter(io);
    memory_node *node = memory_io_find(disk, from), *replaced = memory_io_find(disk, to);
    if (!node) return leave(disk, ENOENT);
    if (replaced) replaced->path[0] = '\0';
    snprintf(node->path, sizeof node->path, "%s", to);
    return leave(disk, 0);
}

static int memory_remove(const weir_io *io, const char *path)
{
    memory_io *disk = enter(io);
    memory_node *node = memory_io_find(disk, path);
    if (node) node->path[0] = '\0';
    return leave(disk, node ? 0 : ENOENT);
}

static int memory_make_folder(const weir_io *io, const char *path, bool is_private)
{
    memory_io *disk = enter(io);
    if (memory_io_find(disk, path)) return leave(disk, EEXIST);
    memory_node *node = create(disk, path);
    node->is_folder = true;
    node->is_private = is_private;
    return leave(disk, 0);
}

static int memory_free_space(const weir_io *io, const char *folder, uint64_t *bytes)
{
    (void)folder;
    memory_io *disk = enter(io);
    *bytes = disk->is_quota ? disk->free_bytes : WEIR_MIN(disk->free_bytes, room_left(disk));
    return leave(disk, 0);
}

static int memory_list(const weir_io *io, const char *folder, weir_io_visitor *visit, void *user)
{
    const size_t length = strlen(folder);
    for (size_t i = 0; i < MEMORY_IO_FILES; i++) {
        memory_io *disk = enter(io);
        const memory_node node = disk->nodes[i];
        leave(disk, 0); /* the visitor may use the disk */
        if (strncmp(node.path, folder, length) == 0 && node.path[length] == '/')
            visit(user, node.path + length + 1);
    }
    return 0;
}

static int memory_info(const weir_io *io, const char *path, weir_io_info *info)
{
    memory_io *disk = enter(io);
    const memory_node *node = memory_io_find(disk, path);
    if (node) *info = (weir_io_info){node->bytes, node->touched, node->is_folder, !node->is_folder};
    return leave(disk, node ? 0 : ENOENT);
}

static int memory_touch(const weir_io *io, const char *path)
{
    memory_io *disk = enter(io);
    memory_node *node = memory_io_find(disk, path);
    if (node) node->touched = ++disk->clock;
    return leave(disk, node ? 0 : ENOENT);
}

static int memory_resolve(const weir_io *io, const char *path, char **full)
{
    (void)io, (void)path, (void)full;
    return ENOENT; /* it has no root */
}

void memory_io_init(memory_io *disk)
{
    *disk = (memory_io){.io = {.open = memory_open,
                               .close = memory_close,
                               .size = memory_size,
                               .read = memory_read,
                               .write = memory_write,
                               .sync = memory_sync,
                               .rename = memory_rename,
                               .remove = memory_remove,
                               .make_folder = memory_make_folder,
                               .free_space = memory_free_space,
                               .list = memory_list,
                               .info = memory_info,
                               .touch = memory_touch,
                               .resolve = memory_resolve},
                        .free_bytes = UINT64_MAX,
                        .private_bytes = UINT64_MAX};
    pthread_mutex_init(&disk->lock, NULL);
}

void memory_io_free(memory_io *disk)
{
    for (memory_node *node = disk->nodes; node < disk->nodes + MEMORY_IO_FILES; node++) {
        if (node->n_open) {
            fprintf(stderr, "%s was left open\n", node->path);
            abort();
        }
        free(node->data);
    }
    pthread_mutex_destroy(&disk->lock);
}

void memory_io_put(memory_io *disk, const char *path, const void *data, size_t bytes)
{
    enter(&disk->io);
    store(create(disk, path), 0, data, bytes);
    leave(disk, 0);
}

void memory_io_print(memory_io *disk, const char *path, const char *format, ...)
{
    char text[4096];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    memory_io_put(disk, path, text, strlen(text));
}

size_t memory_io_resize(memory_io *disk, memory_node *file, size_t bytes)
{
    enter(&disk->io);
    const size_t before = file->bytes;
    file->bytes = bytes;
    leave(disk, 0);
    return before;
}

static bool is_within(memory_io *part, memory_io *whole, const char *prefix)
{
    for (const memory_node *node = part->nodes; node < part->nodes + MEMORY_IO_FILES; node++) {
        if (!node->path[0] || strncmp(node->path, prefix, strlen(prefix)) != 0) continue;
        const memory_node *twin = memory_io_find(whole, node->path);
        if (!twin || twin->bytes != node->bytes ||
            (node->bytes && memcmp(twin->data, node->data, node->bytes) != 0))
            return false;
    }
    return true;
}

bool memory_io_equal(memory_io *a, memory_io *b, const char *prefix)
{
    return is_within(a, b, prefix) && is_within(b, a, prefix);
}
