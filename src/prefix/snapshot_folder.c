#include "prefix/snapshot_folder.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "os/clock.h"

enum { MAX_FILES = 8192 };

typedef struct {
    weir_snapshot_name name;
    weir_snapshot_label label;
    weir_io_info info; /* another process may have touched it since */
    bool is_there, is_needed;
} listed_file;

weir_status weir_snapshot_folder_create(const weir_snapshot_folder *folder, weir_error *err)
{
    const weir_status st = weir_make_folders(folder->io, folder->path, true, err);
    if (st || weir_path_info(folder->io, folder->path, "").is_folder) return st;
    return weir_fail(err, WEIR_E_IO, "%s is not a folder; name another", folder->path);
}

/* ---- The list ---- */

static listed_file *files_of(const weir_snapshot_folder *folder)
{
    return (void *)folder->files.data;
}

static size_t count_of(const weir_snapshot_folder *folder)
{
    return folder->files.length / sizeof(listed_file);
}

/* The file of that name, or NULL. `place` is where it is, or would be. */
static listed_file *find(const weir_snapshot_folder *folder, const char *name, size_t *place)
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
    listed_file *known = find(folder, name, &place);
    if (known) {
        known->is_there = true;
        return;
    }
    listed_file file = {.label = weir_snapshot_label_of(&folder->kind->identity, name),
                        .is_there = true};
    if (!file.label.length) return;
    file.info = weir_path_info(folder->io, folder->path, name);
    if (!file.info.is_own) return;
    if (file.label.is_partial) {
        weir_file_remove_abandoned(folder->io, folder->path, name);
    } else if (weir_buffer_extend(&folder->files, sizeof file)) {
        memcpy(file.name.text, name, strlen(name));
        listed_file *at = files_of(folder) + place;
        memmove(at + 1, at, (count_of(folder) - 1 - place) * sizeof file);
        *at = file;
    }
}

static void drop_missing(weir_snapshot_folder *folder)
{
    size_t n = 0;
    for (size_t i = 0; i < count_of(folder); i++)
        if (files_of(folder)[i].is_there && n++ < i) files_of(folder)[n - 1] = files_of(folder)[i];
    weir_buffer_truncate(&folder->files, n * sizeof(listed_file));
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

void weir_snapshot_folder_forget(weir_snapshot_folder *folder) { weir_buffer_free(&folder->files); }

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

static void mark_missing(weir_snapshot_folder *folder, const weir_snapshot_name *name)
{
    size_t place;
    listed_file *file = find(folder, name->text, &place);
    if (file) file->is_there = false;
}

void weir_snapshot_folder_remove(weir_snapshot_folder *folder, const weir_snapshot_name *name)
{
    weir_file_remove(folder->io, folder->path, name->text, NULL);
    mark_missing(folder, name);
}

static void mark_needed(weir_snapshot_folder *folder, const weir_buffer *names)
{
    for (size_t i = 0; i < count_of(folder); i++) files_of(folder)[i].is_needed = false;
    for (size_t at = 0, place; at < names->length; at += sizeof(weir_snapshot_name)) {
        listed_file *file = find(folder, names->data + at, &place);
        if (file) file->is_needed = true;
    }
}

weir_status weir_snapshot_folder_keep_only(weir_snapshot_folder *folder, const weir_buffer *names,
                                           weir_error *err)
{
    const weir_status st = weir_snapshot_folder_refresh(folder, err);
    mark_needed(folder, names);
    for (size_t i = 0; i < count_of(folder); i++)
        if (!files_of(folder)[i].is_needed)
            weir_snapshot_folder_remove(folder, &files_of(folder)[i].name);
    return st;
}

/* ---- Reading ---- */

void weir_snapshot_folder_reject(weir_snapshot_folder *folder, const weir_snapshot_name *name,
                                 const weir_error *fault)
{
    if (fault->status == WEIR_E_NOT_FOUND) return; /* another process needed the room */
    weir_notice(&folder->log, "ignoring a snapshot: %s", fault->message);
    if (fault->status == WEIR_E_CORRUPT && folder->path) weir_snapshot_folder_remove(folder, name);
}

bool weir_snapshot_folder_open(weir_snapshot_folder *folder, const weir_snapshot_name *name,
                               weir_snapshot_reader *reader)
{
    weir_error fault;
    const weir_status st =
        weir_snapshot_open(reader, folder->kind, folder->io, folder->path, name, &fault);
    if (st) weir_snapshot_folder_reject(folder, name, &fault);
    return !st;
}

weir_buffer weir_snapshot_folder_roles(const weir_snapshot_folder *folder, size_t most)
{
    weir_buffer roles = {0};
    if (!count_of(folder) || !weir_buffer_extend(&roles, most + 1)) return roles;
    memset(roles.data, 0, roles.length);
    for (const listed_file *f = files_of(folder); f < files_of(folder) + count_of(folder); f++)
        if (f->label.is_of_kind && f->label.length <= most)
            roles.data[f->label.length] |= (char)(1 << f->label.role);
    return roles;
}

bool weir_snapshot_folder_lists(const weir_snapshot_folder *folder, const weir_snapshot_name *name)
{
    size_t place;
    const listed_file *file = find(folder, name->text, &place);
    return file && file->is_there;
}

/* ---- Writing ---- */

static uint64_t sum_bytes(const weir_snapshot_folder *folder, bool is_needed)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < count_of(folder); i++) {
        const listed_file *f = &files_of(folder)[i];
        if (f->is_there && f->is_needed == is_needed) bytes += f->info.bytes;
    }
    return bytes;
}

/* Among files touched in one tick of the clock, those further along go first. NULL if all are
 * needed. */
static listed_file *least_recently_used(const weir_snapshot_folder *folder)
{
    listed_file *oldest = NULL;
    for (size_t i = 0; i < count_of(folder); i++) {
        listed_file *f = &files_of(folder)[i];
        if (f->is_needed) continue;
        const bool is_tied = oldest && f->info.modified == oldest->info.modified;
        if (is_tied ? f->label.length > oldest->label.length
                    : !oldest || f->info.modified < oldest->info.modified)
            oldest = f;
    }
    return oldest;
}

/* Removes files until those that are not needed take at most `most`, and `shortage` bytes are free.
 * False, with nothing removed, if all of them would not free that much. */
static bool make_room(weir_snapshot_folder *folder, uint64_t most, uint64_t shortage)
{
    if (!folder->cap_bytes) return !shortage;
    drop_missing(folder);
    uint64_t total = sum_bytes(folder, false);
    if (shortage > total) return false;
    most = WEIR_MIN(most, total - shortage);
    listed_file *oldest;
    while ((total > most || count_of(folder) >= MAX_FILES) &&
           (oldest = least_recently_used(folder))) {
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

static weir_status write_file(weir_snapshot_folder *folder, const weir_snapshot_name *name,
                              const weir_snapshot_part *part, uint64_t most_for_others,
                              weir_error *err)
{
    weir_file file;
    weir_status st = weir_make_folders(folder->io, folder->path, true, err);
    if (st || (st = weir_file_begin_private(&file, folder->io, folder->path, name->text, err)))
        return st;
    const uint64_t bytes = weir_snapshot_bytes(folder->kind, part);
    uint64_t free_bytes;
    if (folder->io->free_space(folder->io, folder->path, &free_bytes)) free_bytes = UINT64_MAX;
    if (make_room(folder, most_for_others, weir_saturating_sub(bytes, free_bytes)))
        st = weir_snapshot_write(&file, folder->kind, part, err);
    else
        st = weir_fail(err, WEIR_E_IO,
                       "a snapshot takes %s, and the drive of %s has %s free; free some space",
                       weir_size(bytes).text, folder->path, weir_size(free_bytes).text);
    return weir_file_end(&file, st, err);
}

weir_status weir_snapshot_folder_put(weir_snapshot_folder *folder, const weir_snapshot_name *name,
                                     const weir_snapshot_part *part, const weir_buffer *needed,
                                     weir_error *err)
{
    mark_needed(folder, needed);
    const uint64_t bytes = weir_snapshot_bytes(folder->kind, part),
                   whole = bytes + sum_bytes(folder, true), most = folder->cap_bytes - whole;
    if (folder->cap_bytes && whole > folder->cap_bytes)
        return weir_fail(err, WEIR_E_LIMIT, "one takes %s, and %s is capped at %s; raise the cap",
                         weir_size(whole).text, folder->path, weir_size(folder->cap_bytes).text);
    /* A state file that is smaller lacks the logits or the windows. */
    const weir_io_info old = weir_path_info(folder->io, folder->path, name->text);
    if (part->role == WEIR_STATE && old.is_own && old.bytes >= bytes) return WEIR_OK;
    weir_error fault;
    weir_status st = write_file(folder, name, part, most, &fault);
    /* The free space tells nothing of quotas, of inodes or of other writers. */
    if (st && weir_error_is_full_drive(&fault) && make_room(folder, most, bytes))
        st = write_file(folder, name, part, most, &fault);
    if (st) return weir_fail(err, st, "%s", fault.message);
    mark_missing(folder, name); /* what was listed of an earlier one */
    drop_missing(folder);
    add_name(folder, name->text);
    return WEIR_OK;
}
