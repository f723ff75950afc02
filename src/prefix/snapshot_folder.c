#include "prefix/snapshot_folder.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "os/clock.h"

enum {
    MAX_FILES = 1024,
    /* The list holds whole histories up to this many ids in all, and then only the start of each.
     */
    MAX_LISTED_IDS = 1 << 19,
    START_IDS = 128,
    COPY_BYTES = 1 << 18,
};

weir_status weir_snapshot_folder_create(const weir_snapshot_folder *folder, weir_error *err)
{
    const weir_status st = weir_make_folders(folder->io, folder->path, true, err);
    if (st || weir_path_info(folder->io, folder->path, "").is_folder) return st;
    return weir_fail(err, WEIR_E_IO, "%s is not a folder; name another", folder->path);
}

/* ---- The list ---- */

static weir_listed_snapshot *files_of(const weir_snapshot_folder *folder)
{
    return (void *)folder->files.data;
}

static size_t count_of(const weir_snapshot_folder *folder)
{
    return folder->files.length / sizeof(weir_listed_snapshot);
}

/* The file of that name, or NULL. `place` is where it is, or would be. */
static weir_listed_snapshot *find(const weir_snapshot_folder *folder, const char *name,
                                  size_t *place)
{
    *place = 0;
    for (size_t end = count_of(folder); *place < end;) {
        const size_t middle = (*place + end) / 2;
        const int order = strcmp(files_of(folder)[middle].name.text, name);
        if (order == 0) return &files_of(folder)[*place = middle];
        if (order < 0)
            *place = middle + 1;
        else
            end = middle;
    }
    return NULL;
}

static void add_name(void *user, const char *name)
{
    weir_snapshot_folder *folder = user;
    size_t place;
    weir_listed_snapshot *known = find(folder, name, &place);
    if (known) {
        known->is_there = true;
        return;
    }
    weir_listed_snapshot file = {.label = weir_snapshot_label_of(folder->kind, name),
                                 .is_there = true};
    if (!file.label.length) return;
    file.info = weir_path_info(folder->io, folder->path, name);
    if (!file.info.is_own) return;
    if (file.label.is_partial) {
        weir_file_remove_abandoned(folder->io, folder->path, name);
    } else if (weir_buffer_extend(&folder->files, sizeof file)) {
        memcpy(file.name.text, name, strlen(name));
        weir_listed_snapshot *at = files_of(folder) + place;
        memmove(at + 1, at, (count_of(folder) - 1 - place) * sizeof file);
        *at = file;
    }
}

static void drop_missing(weir_snapshot_folder *folder)
{
    size_t n = 0;
    for (size_t i = 0; i < count_of(folder); i++) {
        const weir_listed_snapshot *file = &files_of(folder)[i];
        if (!file->is_there) {
            folder->n_ids -= file->n_ids;
            free(file->ids);
        } else if (n++ < i) {
            files_of(folder)[n - 1] = *file;
        }
    }
    weir_buffer_truncate(&folder->files, n * sizeof(weir_listed_snapshot));
}

weir_status weir_snapshot_folder_refresh(weir_snapshot_folder *folder, weir_error *err)
{
    if (!folder->path) return WEIR_OK;
    folder->listed_at = weir_seconds();
    drop_missing(folder);
    for (size_t i = 0; i < count_of(folder); i++) files_of(folder)[i].is_there = false;
    folder->files.failed = false; /* a failed append leaves the list intact */
    const weir_status st = weir_list_folder(folder->io, folder->path, add_name, folder, err);
    drop_missing(folder);
    return st ? st : weir_buffer_status(&folder->files, err);
}

void weir_snapshot_folder_forget(weir_snapshot_folder *folder)
{
    for (size_t i = 0; i < count_of(folder); i++) free(files_of(folder)[i].ids);
    weir_buffer_free(&folder->files);
    folder->n_ids = 0;
}

void weir_snapshot_folder_report_foreign(weir_snapshot_folder *folder)
{
    size_t n = 0;
    weir_snapshot_folder_refresh(folder, NULL);
    for (size_t i = 0; i < count_of(folder); i++) n += !files_of(folder)[i].label.is_of_kind;
    if (n)
        weir_notice(&folder->log,
                    "ignoring %zu snapshot%s in %s, made by another model or version, or with "
                    "other kernels or settings",
                    n, n == 1 ? "" : "s", folder->path);
}

void weir_snapshot_folder_touch(const weir_snapshot_folder *folder, const weir_snapshot_name *name)
{
    if (folder->path) weir_path_touch(folder->io, folder->path, name->text);
}

/* The list keeps its order until the next refresh, so a visit can go on. */
static void mark_missing(weir_snapshot_folder *folder, const weir_snapshot_name *name)
{
    size_t place;
    weir_listed_snapshot *file = find(folder, name->text, &place);
    if (file) file->is_there = false;
}

void weir_snapshot_folder_remove(weir_snapshot_folder *folder, const weir_snapshot_name *name)
{
    weir_file_remove(folder->io, folder->path, name->text, NULL);
    mark_missing(folder, name);
}

weir_status weir_snapshot_folder_keep_only(weir_snapshot_folder *folder,
                                           const weir_snapshot_name *names, size_t n,
                                           weir_error *err)
{
    const weir_status st = weir_snapshot_folder_refresh(folder, err);
    for (size_t i = 0; i < count_of(folder); i++) {
        const weir_snapshot_name *name = &files_of(folder)[i].name;
        bool is_wanted = false;
        for (size_t k = 0; k < n; k++) is_wanted |= strcmp(names[k].text, name->text) == 0;
        if (!is_wanted) weir_snapshot_folder_remove(folder, name);
    }
    return st;
}

/* ---- Reading ---- */

void weir_snapshot_folder_reject(weir_snapshot_folder *folder, const weir_snapshot_name *name,
                                 const weir_error *fault)
{
    if (fault->status == WEIR_E_NOT_FOUND) return; /* another process needed the room */
    weir_notice(&folder->log, "ignoring a snapshot: %s", fault->message);
    if (fault->status == WEIR_E_CORRUPT) weir_snapshot_folder_remove(folder, name);
}

bool weir_snapshot_folder_open(weir_snapshot_folder *folder, const weir_snapshot_name *name,
                               weir_snapshot_reader *reader)
{
    weir_error fault;
    weir_status st =
        weir_snapshot_open(reader, folder->kind, folder->io, folder->path, name->text, &fault);
    if (!st &&
        strcmp(weir_snapshot_name_of(folder->kind, reader->history, reader->suspended.n_rows).text,
               name->text) != 0)
        st = weir_fail(&fault, WEIR_E_CORRUPT, "%s is damaged: it holds another file's contents",
                       reader->file.path);
    if (st) weir_snapshot_folder_reject(folder, name, &fault);
    return !st;
}

static bool learn_ids(weir_snapshot_folder *folder, weir_listed_snapshot *file)
{
    weir_snapshot_reader reader;
    const bool is_sound = weir_snapshot_folder_open(folder, &file->name, &reader);
    const size_t room = WEIR_MAX(weir_saturating_sub(MAX_LISTED_IDS, folder->n_ids), START_IDS),
                 n = WEIR_MIN(file->label.length, room);
    if (is_sound && (file->ids = malloc(n * sizeof *file->ids))) {
        memcpy(file->ids, reader.history.ids, n * sizeof *file->ids);
        folder->n_ids += file->n_ids = n;
    }
    weir_snapshot_close(&reader);
    return is_sound;
}

void weir_snapshot_folder_visit(weir_snapshot_folder *folder, weir_history history,
                                weir_snapshot_visitor *visit, void *user)
{
    history.n_images = 0; /* they can only lessen what is common */
    for (size_t i = 0; i < count_of(folder); i++) {
        weir_listed_snapshot *file = &files_of(folder)[i];
        if (!file->is_there || !file->label.is_of_kind || (!file->ids && !learn_ids(folder, file)))
            continue;
        const size_t common =
            weir_history_common(history, (weir_history){.ids = file->ids, .length = file->n_ids});
        visit(user, folder, file,
              common < file->n_ids ? common : WEIR_MIN(file->label.length, history.length));
    }
}

/* ---- Writing ---- */

/* Removes files until one of `bytes` fits under the cap and `shortage` bytes are free. False, with
 * nothing removed, if all of them would not free that much. */
static bool make_room(weir_snapshot_folder *folder, uint64_t bytes, uint64_t shortage)
{
    if (!folder->cap_bytes) return !shortage;
    drop_missing(folder);
    uint64_t total = 0;
    for (size_t i = 0; i < count_of(folder); i++) total += files_of(folder)[i].info.bytes;
    if (shortage > total) return false;
    const uint64_t most = WEIR_MIN(folder->cap_bytes - bytes, total - shortage);
    while (count_of(folder) && (total > most || count_of(folder) >= MAX_FILES)) {
        weir_listed_snapshot *oldest = files_of(folder);
        for (size_t i = 1; i < count_of(folder); i++)
            if (files_of(folder)[i].info.modified < oldest->info.modified)
                oldest = &files_of(folder)[i];
        const uint64_t used_at =
            weir_path_info(folder->io, folder->path, oldest->name.text).modified;
        if (used_at > oldest->info.modified) {
            oldest->info.modified = used_at;
            continue;
        }
        total -= oldest->info.bytes;
        weir_snapshot_folder_remove(folder, &oldest->name);
        drop_missing(folder);
    }
    return true;
}

/* What a new file is to hold: a state, or else another file's bytes. */
typedef struct {
    const weir_snapshot_view *view;
    const weir_file *original;
    uint64_t bytes;
} contents;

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

static weir_status write_file(weir_snapshot_folder *folder, const weir_snapshot_name *name,
                              contents what, weir_error *err)
{
    weir_file file;
    weir_status st = weir_make_folders(folder->io, folder->path, true, err);
    if (st || (st = weir_file_begin_private(&file, folder->io, folder->path, name->text, err)))
        return st;
    uint64_t free_bytes;
    if (folder->io->free_space(folder->io, file.handle, &free_bytes)) free_bytes = UINT64_MAX;
    if (!make_room(folder, what.bytes, weir_saturating_sub(what.bytes, free_bytes)))
        st = weir_fail(err, WEIR_E_IO,
                       "a snapshot takes %s, and the drive of %s has %s free; free some space",
                       weir_size(what.bytes).text, folder->path, weir_size(free_bytes).text);
    else if (what.view)
        st = weir_snapshot_write(&file, folder->kind, what.view, err);
    else
        st = copy_bytes(&file, what.original, err);
    return weir_file_end(&file, st, err);
}

static weir_status store(weir_snapshot_folder *folder, const weir_snapshot_name *name,
                         contents what, weir_error *err)
{
    if (folder->cap_bytes && what.bytes > folder->cap_bytes)
        return weir_fail(err, WEIR_E_LIMIT, "one takes %s, and %s is capped at %s; raise the cap",
                         weir_size(what.bytes).text, folder->path,
                         weir_size(folder->cap_bytes).text);
    /* One that is smaller lacks the logits, and a suspended step has come less far. */
    const weir_io_info old = weir_path_info(folder->io, folder->path, name->text);
    if (!old.is_own || old.bytes < what.bytes || (what.view && what.view->suspension)) {
        weir_error fault;
        weir_status st = write_file(folder, name, what, &fault);
        /* The free space tells nothing of quotas, of inodes or of other writers. */
        if (st && weir_error_is_full_drive(&fault) && make_room(folder, what.bytes, what.bytes))
            st = write_file(folder, name, what, &fault);
        if (st) return weir_fail(err, st, "%s", fault.message);
        mark_missing(folder, name); /* what was listed of an earlier one */
        drop_missing(folder);
        add_name(folder, name->text);
    }
    weir_snapshot_folder_touch(folder, name);
    return WEIR_OK;
}

weir_status weir_snapshot_folder_put(weir_snapshot_folder *folder, const weir_snapshot_view *view,
                                     weir_error *err)
{
    const weir_snapshot_name name =
        weir_snapshot_name_of(folder->kind, view->history, view->suspension);
    return store(folder, &name, (contents){view, NULL, weir_snapshot_bytes(folder->kind, view)},
                 err);
}

weir_status weir_snapshot_folder_copy(weir_snapshot_folder *to, const weir_snapshot_folder *from,
                                      const weir_snapshot_name *name, weir_error *err)
{
    weir_file original;
    weir_status st =
        weir_file_open(&original, from->io, from->path, name->text, WEIR_OPEN_READ, err);
    if (!st) st = store(to, name, (contents){NULL, &original, original.bytes}, err);
    weir_file_close(&original);
    return st;
}
