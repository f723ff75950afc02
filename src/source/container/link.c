#include "source/container/link.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/utf8.h"
#include "os/file.h"
#include "source/checkpoint/checkpoint.h"
#include "source/placement.h"
#include "source/verify.h"

enum { MAX_LINK_BYTES = 16 << 10 };

weir_status weir_link_save(const weir_io *io, const char *container, const char *checkpoint,
                           weir_error *err)
{
    weir_buffer text = {0};
    weir_path_append_full(io, &text, checkpoint);
    weir_buffer_append_text(&text, "\n");
    weir_status st = weir_buffer_status(&text, err);
    if (!st) st = weir_file_save(io, container, WEIR_LINK_NAME, text.data, text.length, err);
    weir_buffer_free(&text);
    return st;
}

/* Adds to the error in `err` how to point the container at its checkpoint again. */
static void add_remedy(const weir_folder *folder, weir_error *err)
{
    if (!err || err->status == WEIR_E_MEMORY) return;
    const weir_error cause = *err;
    const char *quote = strpbrk(folder->path, " \t()&;|<>*?$#") ? "'" : "";
    weir_error_set(err, cause.status,
                   "%s. To link to the checkpoint again where it now is, run: weir convert FOLDER "
                   "%s%s%s --experts link --trunk %s (it keeps what is converted), or write that "
                   "folder's path into the container's " WEIR_LINK_NAME,
                   cause.message, quote, folder->path, quote,
                   weir_manifest_of(folder)->linked_trunk);
}

weir_status weir_link_check(const weir_placement *p, const weir_tensor *t, uint32_t number,
                            const uint8_t *into, weir_error *err)
{
    const weir_folder *folder = p->folder;
    const weir_expert expert = weir_tensor_expert(t, into);
    if (weir_expert_checksum(&expert) == weir_record_at(p, t->first_record + number)->checksum)
        return WEIR_OK;
    uint32_t shards[WEIR_MAX_EXTENTS];
    char names[WEIR_MAX_EXTENTS * (WEIR_SHARD_NAME_BYTES + 4)] = "";
    const size_t n = weir_expert_shards(&folder->catalogue, t->spec, number, shards);
    for (size_t i = 0; i < n; i++)
        snprintf(names + strlen(names), sizeof names - strlen(names), "%s%s", i ? " or " : "",
                 weir_shard_at(&folder->catalogue.shards, shards[i])->name);
    weir_error_set(err, WEIR_E_CORRUPT,
                   "the linked source has changed: %s/%s: layer %u, expert %u: bad checksum; "
                   "restore it, or download it again",
                   folder->source->name, names, t->spec->layer, number);
    add_remedy(folder, err);
    return WEIR_E_CORRUPT;
}

/* The file's first line, as any editor saves it. A relative path starts from the container. */
static weir_status read_target(const weir_folder *folder, char **target, weir_error *err)
{
    weir_buffer file = {0}, recoded = {0}, line = {0};
    weir_status st =
        weir_file_load(folder->io, folder->path, WEIR_LINK_NAME, MAX_LINK_BYTES, &file, err);
    const char *text = file.data ? file.data : "";
    size_t length = file.length;
    weir_utf8_from_file(&text, &length, &recoded);
    weir_buffer_append(&line, text, length ? strcspn(text, "\r\n") : 0);
    if (!st && (recoded.failed || line.failed)) st = weir_fail_memory(err);
    if (!st && !line.length)
        st = weir_fail(err, WEIR_E_CORRUPT, "%s/" WEIR_LINK_NAME " is empty", folder->path);
    if (!st &&
        !(*target = weir_path_join(weir_path_root(line.data) ? NULL : folder->path, line.data)))
        st = weir_fail_memory(err);
    weir_buffer_free(&file);
    weir_buffer_free(&recoded);
    weir_buffer_free(&line);
    return st;
}

/* Points the folder's source and catalogue at the checkpoint, and reads none of it. */
static weir_status locate(weir_folder *folder, char **target, weir_error *err)
{
    const weir_status st = read_target(folder, target, err);
    if (st) {
        add_remedy(folder, err);
        return st;
    }
    weir_local_source_init(&folder->local, folder->io, *target);
    weir_catalogue *catalogue = &folder->catalogue;
    catalogue->location = *target;
    const weir_buffer *linked = &weir_manifest_of(folder)->linked;
    weir_buffer_append(&catalogue->shards, linked->data, linked->length);
    return weir_buffer_status(&catalogue->shards, err);
}

/* Checks that a listed shard is still the file that was linked. */
static weir_status check_shard(const weir_folder *folder, size_t nth, weir_error *err)
{
    const weir_shard *linked = weir_shard_at(&folder->catalogue.shards, nth);
    weir_shard found = *linked;
    weir_status st = weir_shard_measure(&folder->local.source, &found, err);
    if (st == WEIR_E_NOT_FOUND)
        st = weir_fail(err, st, "the linked source has moved: %s/%s is missing",
                       folder->source->name, linked->name);
    else if (!st && (found.bytes != linked->bytes || found.fingerprint != linked->fingerprint))
        st = weir_fail(err, WEIR_E_CORRUPT,
                       "the linked source has changed: %s/%s is not the file that it was; restore "
                       "it, or download it again",
                       folder->source->name, linked->name);
    if (st) add_remedy(folder, err);
    return st;
}

weir_status weir_link_open(weir_folder *folder, char **target, weir_error *err)
{
    weir_status st = locate(folder, target, err);
    for (size_t i = 0; !st && i < weir_shard_count(&folder->catalogue.shards); i++)
        st = check_shard(folder, i, err);
    if (!st && (st = weir_checkpoint_read(folder->source, &folder->catalogue, err)))
        add_remedy(folder, err);
    return st;
}

weir_status weir_link_verify(weir_verifier *v, char **target, weir_error *err)
{
    weir_folder *folder = v->folder;
    weir_error cause;
    weir_status st = locate(folder, target, &cause);
    if (st) return weir_verifier_note(v, WEIR_LINK_NAME, st, &cause, err);
    for (size_t i = 0; !st && i < weir_shard_count(&folder->catalogue.shards); i++) {
        char *path = weir_path_join(*target, weir_shard_at(&folder->catalogue.shards, i)->name);
        st = path ? check_shard(folder, i, &cause) : weir_fail_memory(&cause);
        st = weir_verifier_note(v, path, st, &cause, err);
        free(path);
    }
    return st;
}

weir_status weir_link_place(weir_placement *p, weir_tensor *t, weir_error *err)
{
    const weir_format linked = t->storage.format;
    if (!weir_shard_count(&p->folder->catalogue.shards))
        return weir_fail(err, WEIR_E_CORRUPT, "%s: the manifest lists no linked files",
                         p->folder->path);
    weir_status st = weir_place_published(p, t, err);
    if (!st && (t->storage.kind != WEIR_RECORD_IN_PLACE || t->storage.format != linked))
        st = weir_fail(err, WEIR_E_CORRUPT,
                       "the linked source has changed: %s has layer %u's %s in another format",
                       p->folder->source->name, t->spec->layer,
                       t->spec->role == WEIR_ROLE_TABLE ? "table" : "experts");
    if (st) add_remedy(p->folder, err);
    return st;
}
