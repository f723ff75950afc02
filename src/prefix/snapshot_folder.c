#include "prefix/snapshot_folder.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/numbers.h"

#define SUFFIX ".snapshot"

enum { KIND_DIGITS = 16, HISTORY_DIGITS = 32, MAX_FILES = 1024, COPY_BYTES = 1 << 18 };

static char *put_digits(char *text, const weir_digest *digest, size_t n_digits)
{
    for (size_t i = 0; i < n_digits / 2; i++) snprintf(text + 2 * i, 3, "%02x", digest->bytes[i]);
    text[n_digits] = '-';
    return text + n_digits + 1;
}

weir_snapshot_name weir_snapshot_name_of(const weir_snapshot_kind *kind, weir_history history)
{
    const weir_digest digest = weir_history_digest(history);
    weir_snapshot_name name = {0};
    char *end =
        put_digits(put_digits(name.text, &kind->identity, KIND_DIGITS), &digest, HISTORY_DIGITS);
    snprintf(end, sizeof name.text - (size_t)(end - name.text), "%zu" SUFFIX, history.length);
    return name;
}

/* The positions that a name claims; 0 unless it is a snapshot's, finished or not. */
static size_t length_in(const char *name, bool *is_finished)
{
    static const char digits[] = "0123456789abcdef";
    if (strspn(name, digits) != KIND_DIGITS || name[KIND_DIGITS] != '-') return 0;
    name += KIND_DIGITS + 1;
    if (strspn(name, digits) != HISTORY_DIGITS || name[HISTORY_DIGITS] != '-') return 0;
    char *rest;
    const size_t length = strtoull(name + HISTORY_DIGITS + 1, &rest, 10);
    *is_finished = strcmp(rest, SUFFIX) == 0;
    return *is_finished || strcmp(rest, SUFFIX WEIR_PARTIAL_SUFFIX) == 0 ? length : 0;
}

static bool is_of_kind(const weir_snapshot_folder *folder, const char *name)
{
    char ours[KIND_DIGITS + 1];
    put_digits(ours, &folder->kind->identity, KIND_DIGITS);
    return memcmp(name, ours, sizeof ours) == 0;
}

weir_status weir_snapshot_folder_create(const weir_snapshot_folder *folder, weir_error *err)
{
    const weir_status st = weir_make_folders(folder->io, folder->path, true, err);
    if (st || weir_path_info(folder->io, folder->path, "").is_folder) return st;
    return weir_fail(err, WEIR_E_IO, "%s is not a folder; name another", folder->path);
}

void weir_snapshot_folder_touch(const weir_snapshot_folder *folder, const weir_snapshot_name *name)
{
    if (folder->path) weir_path_touch(folder->io, folder->path, name->text);
}

void weir_snapshot_folder_remove(const weir_snapshot_folder *folder, const weir_snapshot_name *name)
{
    weir_file_remove(folder->io, folder->path, name->text, NULL);
}

typedef struct {
    weir_snapshot_name name;
    weir_io_info info;
} listed_file;

typedef struct {
    const weir_snapshot_folder *folder;
    weir_buffer memory;
    listed_file *files; /* in that memory; least recently used first */
    size_t count;
} listing;

static void add_file(void *user, const char *name)
{
    listing *found = user;
    listed_file file = {0};
    bool is_finished;
    if (strlen(name) >= sizeof file.name || !length_in(name, &is_finished)) return;
    memcpy(file.name.text, name, strlen(name));
    file.info = weir_path_info(found->folder->io, found->folder->path, name);
    if (file.info.is_own) weir_buffer_append(&found->memory, &file, sizeof file);
}

static int by_use(const void *left, const void *right)
{
    const listed_file *a = left, *b = right;
    return (a->info.modified > b->info.modified) - (a->info.modified < b->info.modified);
}

/* Free its files in any case. */
static weir_status list(const weir_snapshot_folder *folder, listing *found, weir_error *err)
{
    *found = (listing){.folder = folder};
    if (!folder->path) return WEIR_OK;
    weir_status st = weir_list_folder(folder->io, folder->path, add_file, found, err);
    if (!st) st = weir_buffer_status(&found->memory, err);
    found->files = (void *)found->memory.data;
    found->count = st ? 0 : found->memory.length / sizeof *found->files;
    if (found->count) qsort(found->files, found->count, sizeof *found->files, by_use);
    return st;
}

void weir_snapshot_folder_report_foreign(const weir_snapshot_folder *folder)
{
    listing found;
    size_t n = 0;
    list(folder, &found, NULL);
    for (size_t i = 0; i < found.count; i++) n += !is_of_kind(folder, found.files[i].name.text);
    free(found.files);
    if (n)
        weir_notice(&folder->log,
                    "ignoring %zu snapshot%s in %s, made by another model or version, or with "
                    "other kernels or settings",
                    n, n == 1 ? "" : "s", folder->path);
}

void weir_snapshot_folder_reject(const weir_snapshot_folder *folder, const weir_snapshot_name *name,
                                 const weir_error *fault)
{
    if (fault->status == WEIR_E_NOT_FOUND) return; /* another process needed the room */
    weir_notice(&folder->log, "ignoring a snapshot: %s", fault->message);
    if (fault->status == WEIR_E_CORRUPT) weir_snapshot_folder_remove(folder, name);
}

static void visit_file(const weir_snapshot_folder *folder, const weir_snapshot_name *name,
                       weir_snapshot_folder_visitor *visit, void *user)
{
    weir_snapshot_reader reader;
    weir_error fault;
    weir_status st =
        weir_snapshot_open(&reader, folder->kind, folder->io, folder->path, name->text, &fault);
    if (!st && strcmp(weir_snapshot_name_of(folder->kind, reader.history).text, name->text) != 0)
        st = weir_fail(&fault, WEIR_E_CORRUPT, "%s is damaged: it holds another file's contents",
                       reader.file.path);
    if (st)
        weir_snapshot_folder_reject(folder, name, &fault);
    else
        visit(user, folder, name, &reader);
    weir_snapshot_close(&reader);
}

void weir_snapshot_folder_visit(const weir_snapshot_folder *folder, size_t least,
                                weir_snapshot_folder_visitor *visit, void *user)
{
    listing found;
    weir_error fault;
    if (list(folder, &found, &fault))
        weir_notice(&folder->log, "ignoring saved snapshots: %s", fault.message);
    for (size_t i = 0; i < found.count; i++) {
        const weir_snapshot_name *name = &found.files[i].name;
        bool is_finished = false;
        if (length_in(name->text, &is_finished) > least && is_finished &&
            is_of_kind(folder, name->text))
            visit_file(folder, name, visit, user);
    }
    free(found.files);
}

/* Begins a file, after making room for it. `file` stays closed if the folder has one already. One
 * that is smaller lacks the logits, and is replaced. */
static weir_status begin(const weir_snapshot_folder *folder, const weir_snapshot_name *name,
                         uint64_t bytes, weir_file *file, weir_error *err)
{
    *file = (weir_file){0};
    if (bytes > folder->cap_bytes)
        return weir_fail(err, WEIR_E_LIMIT, "one takes %s, and %s is capped at %s; raise the cap",
                         weir_size(bytes).text, folder->path, weir_size(folder->cap_bytes).text);
    listing found;
    weir_status st = list(folder, &found, err);
    uint64_t total = bytes;
    bool is_there = false;
    for (size_t i = 0; i < found.count; i++) {
        total += found.files[i].info.bytes;
        is_there |=
            strcmp(found.files[i].name.text, name->text) == 0 && found.files[i].info.bytes >= bytes;
    }
    for (size_t i = 0; !is_there && i < found.count; i++) {
        if (total <= folder->cap_bytes && found.count - i < MAX_FILES) break;
        weir_snapshot_folder_remove(folder, &found.files[i].name);
        total -= found.files[i].info.bytes;
    }
    free(found.files);
    if (st || is_there || (st = weir_make_folders(folder->io, folder->path, true, err))) return st;
    return weir_file_begin_private(file, folder->io, folder->path, name->text, err);
}

static weir_status end(const weir_snapshot_folder *folder, const weir_snapshot_name *name,
                       weir_file *file, weir_status outcome, weir_error *err)
{
    const weir_status st = weir_file_end(file, outcome, err);
    if (!st) weir_snapshot_folder_touch(folder, name);
    return st;
}

weir_status weir_snapshot_folder_put(const weir_snapshot_folder *folder,
                                     const weir_snapshot_view *view, weir_error *err)
{
    const weir_snapshot_name name = weir_snapshot_name_of(folder->kind, view->history);
    weir_file file;
    weir_status st = begin(folder, &name, weir_snapshot_bytes(folder->kind, view), &file, err);
    if (!st && file.io) st = weir_snapshot_write(&file, folder->kind, view, err);
    return end(folder, &name, &file, st, err);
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

weir_status weir_snapshot_folder_copy(const weir_snapshot_folder *to,
                                      const weir_snapshot_folder *from,
                                      const weir_snapshot_name *name, weir_error *err)
{
    weir_file source, file = {0};
    weir_status st = weir_file_open(&source, from->io, from->path, name->text, WEIR_OPEN_READ, err);
    if (!st) st = begin(to, name, source.bytes, &file, err);
    if (!st && file.io) st = copy_bytes(&file, &source, err);
    weir_file_close(&source);
    return end(to, name, &file, st, err);
}

weir_status weir_snapshot_folder_keep_only(const weir_snapshot_folder *folder,
                                           const weir_snapshot_name *names, size_t n,
                                           weir_error *err)
{
    listing found;
    const weir_status st = list(folder, &found, err);
    for (size_t i = 0; i < found.count; i++) {
        bool is_wanted = false;
        for (size_t k = 0; k < n; k++)
            is_wanted |= strcmp(names[k].text, found.files[i].name.text) == 0;
        if (!is_wanted) weir_snapshot_folder_remove(folder, &found.files[i].name);
    }
    free(found.files);
    return st;
}
