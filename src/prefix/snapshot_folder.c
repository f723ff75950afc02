#include "prefix/snapshot_folder.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/numbers.h"

#define SUFFIX ".snapshot"

enum { KIND_DIGITS = 16, TRAIL_DIGITS = 32, MAX_FILES = 1024, COPY_BYTES = 1 << 18 };

static char *put_digits(char *text, const weir_digest *digest, size_t n_digits)
{
    for (size_t i = 0; i < n_digits / 2; i++) snprintf(text + 2 * i, 3, "%02x", digest->bytes[i]);
    text[n_digits] = '-';
    return text + n_digits + 1;
}

weir_snapshot_name weir_snapshot_name_of(const weir_snapshot_kind *kind, weir_trail trail)
{
    const weir_digest digest = weir_trail_digest(trail);
    weir_snapshot_name name = {0};
    char *end =
        put_digits(put_digits(name.text, &kind->identity, KIND_DIGITS), &digest, TRAIL_DIGITS);
    snprintf(end, sizeof name.text - (size_t)(end - name.text), "%zu" SUFFIX, trail.length);
    return name;
}

/* The positions that a name claims; 0 unless it is a snapshot's, finished or not. */
static size_t length_in(const char *name, bool *is_finished)
{
    static const char digits[] = "0123456789abcdef";
    if (strspn(name, digits) != KIND_DIGITS || name[KIND_DIGITS] != '-') return 0;
    name += KIND_DIGITS + 1;
    if (strspn(name, digits) != TRAIL_DIGITS || name[TRAIL_DIGITS] != '-') return 0;
    char *rest;
    const size_t length = strtoull(name + TRAIL_DIGITS + 1, &rest, 10);
    *is_finished = strcmp(rest, SUFFIX) == 0;
    return *is_finished || strcmp(rest, SUFFIX WEIR_PARTIAL_SUFFIX) == 0 ? length : 0;
}

static bool is_of_kind(const weir_shelf *shelf, const char *name)
{
    char ours[KIND_DIGITS + 1];
    put_digits(ours, &shelf->kind->identity, KIND_DIGITS);
    return memcmp(name, ours, sizeof ours) == 0;
}

typedef struct {
    weir_private_file *files; /* malloc'd; least recently used first */
    size_t count;
} listing;

static int by_use(const void *left, const void *right)
{
    const weir_private_file *a = left, *b = right;
    return (a->touched > b->touched) - (a->touched < b->touched);
}

/* Free its files in any case. */
static weir_status list(const weir_shelf *shelf, listing *found, weir_error *err)
{
    weir_buffer all = {0};
    const weir_status st = shelf->path ? weir_private_list(shelf->path, &all, err) : WEIR_OK;
    *found = (listing){.files = (void *)all.data};
    bool is_finished;
    for (size_t i = 0; !st && i < all.length / sizeof *found->files; i++)
        if (length_in(found->files[i].name, &is_finished))
            found->files[found->count++] = found->files[i];
    if (found->count) qsort(found->files, found->count, sizeof *found->files, by_use);
    return st;
}

void weir_shelf_report_foreign(const weir_shelf *shelf)
{
    listing found;
    size_t n = 0;
    list(shelf, &found, NULL);
    for (size_t i = 0; i < found.count; i++) n += !is_of_kind(shelf, found.files[i].name);
    free(found.files);
    if (n)
        weir_notice(&shelf->log,
                    "ignoring %zu snapshot%s in %s, made by another model or version, or with "
                    "other kernels or settings",
                    n, n == 1 ? "" : "s", shelf->path);
}

void weir_shelf_reject(const weir_shelf *shelf, const weir_snapshot_name *name,
                       const weir_error *fault)
{
    if (fault->status == WEIR_E_NOT_FOUND) return; /* another process needed the room */
    weir_notice(&shelf->log, "ignoring a snapshot: %s", fault->message);
    if (fault->status == WEIR_E_CORRUPT) weir_private_remove(shelf->path, name->text);
}

static void visit_file(const weir_shelf *shelf, const weir_private_file *file,
                       weir_shelf_visitor *visit, void *user)
{
    weir_snapshot_name name;
    weir_snapshot_reader reader;
    weir_error fault;
    memcpy(name.text, file->name, sizeof name.text);
    weir_status st = weir_snapshot_open(&reader, shelf->kind, shelf->path, name.text, &fault);
    if (!st && strcmp(weir_snapshot_name_of(shelf->kind, reader.trail).text, name.text) != 0)
        st = weir_fail(&fault, WEIR_E_CORRUPT, "%s is damaged: it holds another file's contents",
                       reader.file.path);
    if (st)
        weir_shelf_reject(shelf, &name, &fault);
    else
        visit(user, shelf, &name, &reader);
    weir_snapshot_close(&reader);
}

void weir_shelf_visit(const weir_shelf *shelf, size_t least, weir_shelf_visitor *visit, void *user)
{
    listing found;
    weir_error fault;
    if (list(shelf, &found, &fault))
        weir_notice(&shelf->log, "ignoring saved snapshots: %s", fault.message);
    for (size_t i = 0; i < found.count; i++) {
        const weir_private_file *file = &found.files[i];
        bool is_finished = false;
        if (length_in(file->name, &is_finished) > least && is_finished &&
            is_of_kind(shelf, file->name))
            visit_file(shelf, file, visit, user);
    }
    free(found.files);
}

/* Begins a file, after making room for it. `file` stays closed if the folder has one already. One
 * that is smaller lacks the logits, and is replaced. */
static weir_status begin(const weir_shelf *shelf, const weir_snapshot_name *name, uint64_t bytes,
                         weir_file *file, weir_error *err)
{
    *file = (weir_file){0};
    if (bytes > shelf->cap_bytes)
        return weir_fail(err, WEIR_E_LIMIT, "one takes %s, and %s is capped at %s; raise the cap",
                         weir_size(bytes).text, shelf->path, weir_size(shelf->cap_bytes).text);
    listing found;
    weir_status st = list(shelf, &found, err);
    uint64_t total = bytes;
    bool is_there = false;
    for (size_t i = 0; i < found.count; i++) {
        total += found.files[i].bytes;
        is_there |= strcmp(found.files[i].name, name->text) == 0 && found.files[i].bytes >= bytes;
    }
    for (size_t i = 0; !is_there && i < found.count; i++) {
        if (total <= shelf->cap_bytes && found.count - i < MAX_FILES) break;
        weir_private_remove(shelf->path, found.files[i].name);
        total -= found.files[i].bytes;
    }
    free(found.files);
    if (st || is_there || (st = weir_private_folder(shelf->path, err))) return st;
    return weir_private_begin(file, shelf->path, name->text, err);
}

static weir_status end(const weir_shelf *shelf, const weir_snapshot_name *name, weir_file *file,
                       weir_status outcome, weir_error *err)
{
    const weir_status st = weir_file_end(file, outcome, err);
    if (!st) weir_private_touch(shelf->path, name->text);
    return st;
}

weir_status weir_shelf_put(const weir_shelf *shelf, const weir_snapshot_view *view, weir_error *err)
{
    const weir_snapshot_name name = weir_snapshot_name_of(shelf->kind, view->trail);
    weir_file file;
    weir_status st = begin(shelf, &name, weir_snapshot_bytes(shelf->kind, view), &file, err);
    if (!st && file.io) st = weir_snapshot_write(&file, shelf->kind, view, err);
    return end(shelf, &name, &file, st, err);
}

static weir_status copy_bytes(const weir_file *to, const weir_file *from, weir_error *err)
{
    void *piece = malloc(COPY_BYTES);
    weir_status st = piece ? WEIR_OK : weir_fail_memory(err);
    for (uint64_t done = 0; !st && done < from->bytes; done += COPY_BYTES) {
        const size_t bytes = WEIR_MIN(COPY_BYTES, from->bytes - done);
        st = weir_file_read(from, done, piece, bytes, err);
        if (!st) st = weir_file_write(to, done, piece, bytes, err);
    }
    free(piece);
    return st;
}

weir_status weir_shelf_copy(const weir_shelf *to, const weir_shelf *from,
                            const weir_snapshot_name *name, weir_error *err)
{
    weir_file source, file = {0};
    weir_status st =
        weir_file_open(&source, &weir_io_system, from->path, name->text, WEIR_OPEN_READ, err);
    if (!st) st = begin(to, name, source.bytes, &file, err);
    if (!st && file.io) st = copy_bytes(&file, &source, err);
    weir_file_close(&source);
    return end(to, name, &file, st, err);
}

weir_status weir_shelf_keep_only(const weir_shelf *shelf, const weir_snapshot_name *names, size_t n,
                                 weir_error *err)
{
    listing found;
    const weir_status st = list(shelf, &found, err);
    for (size_t i = 0; i < found.count; i++) {
        bool is_wanted = false;
        for (size_t k = 0; k < n; k++) is_wanted |= strcmp(names[k].text, found.files[i].name) == 0;
        if (!is_wanted) weir_private_remove(shelf->path, found.files[i].name);
    }
    free(found.files);
    return st;
}
