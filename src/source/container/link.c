#include "source/container/link.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/utf8.h"
#include "os/file.h"
#include "source/gather.h"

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

void weir_link_add_remedy(const weir_folder *folder, weir_error *err)
{
    if (!err || err->status == WEIR_E_MEMORY) return;
    const weir_error cause = *err;
    const char *quote = strpbrk(folder->path, " \t()&;|<>*?$#") ? "'" : "";
    weir_error_set(err, cause.status,
                   "%s. To link to the checkpoint again where it now is, run: weir convert FOLDER "
                   "%s%s%s --experts link --trunk %s (it keeps what is converted), or write that "
                   "folder's path into the container's " WEIR_LINK_NAME,
                   cause.message, quote, folder->path, quote, folder->manifest.linked_trunk);
}

weir_status weir_link_fail_expert(const weir_folder *folder, const weir_tensor_spec *spec,
                                  uint32_t number, weir_error *err)
{
    uint32_t shards[WEIR_MAX_EXTENTS];
    char names[WEIR_MAX_EXTENTS * (WEIR_SHARD_NAME_BYTES + 4)] = "";
    const size_t n = weir_expert_shards(&folder->catalogue, spec, number, shards);
    for (size_t i = 0; i < n; i++)
        snprintf(names + strlen(names), sizeof names - strlen(names), "%s%s", i ? " or " : "",
                 weir_shard_at(&folder->catalogue.shards, shards[i])->name);
    weir_error_set(err, WEIR_E_CORRUPT,
                   "the linked source has changed: %s/%s: layer %u, expert %u: bad checksum; "
                   "restore it, or download it again",
                   folder->shard_folder, names, spec->layer, number);
    weir_link_add_remedy(folder, err);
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
    if (!st && !(*target = weir_path_join(*line.data == '/' ? NULL : folder->path, line.data)))
        st = weir_fail_memory(err);
    weir_buffer_free(&file);
    weir_buffer_free(&recoded);
    weir_buffer_free(&line);
    return st;
}

weir_status weir_link_locate(weir_folder *folder, weir_error *err)
{
    const weir_status st = read_target(folder, &folder->shard_folder, err);
    if (st) {
        weir_link_add_remedy(folder, err);
        return st;
    }
    weir_local_source_init(&folder->local, folder->io, folder->shard_folder);
    weir_catalogue *catalogue = &folder->catalogue;
    catalogue->location = folder->shard_folder;
    weir_buffer_append(&catalogue->shards, folder->manifest.linked.data,
                       folder->manifest.linked.length);
    return weir_buffer_status(&catalogue->shards, err);
}

weir_status weir_link_check_shard(const weir_folder *folder, size_t nth, weir_error *err)
{
    const weir_shard *linked = weir_shard_at(&folder->manifest.linked, nth);
    weir_shard found = *linked;
    weir_status st = weir_shard_measure(&folder->local.source, &found, err);
    if (st == WEIR_E_NOT_FOUND)
        st = weir_fail(err, st, "the linked source has moved: %s/%s is missing",
                       folder->shard_folder, linked->name);
    else if (!st && (found.bytes != linked->bytes || found.fingerprint != linked->fingerprint))
        st = weir_fail(err, WEIR_E_CORRUPT,
                       "the linked source has changed: %s/%s is not the file that it was; restore "
                       "it, or download it again",
                       folder->shard_folder, linked->name);
    if (st) weir_link_add_remedy(folder, err);
    return st;
}
