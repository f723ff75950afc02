#include "format/folder.h"

#include <stdlib.h>
#include <string.h>

#include "base/crc32c.h"
#include "os/file.h"

static weir_status read_manifest(weir_folder *folder, weir_error *err)
{
    weir_buffer text = {0};
    weir_status st = weir_file_load(folder->io, folder->path, WEIR_MANIFEST_NAME,
                                    WEIR_MAX_MANIFEST_BYTES, &text, err);
    if (!st) {
        folder->is_container = true;
        st = weir_manifest_parse(&folder->manifest, text.data, text.length, err);
        if (st) weir_error_prefix(err, "%s/%s", folder->path, WEIR_MANIFEST_NAME);
    } else if (st == WEIR_E_NOT_FOUND) {
        st = weir_file_load(folder->io, folder->path, WEIR_UNFINISHED_NAME, 4096, &text, err);
        if (!st)
            st = weir_fail(err, WEIR_E_CORRUPT,
                           "%s is unfinished; run the command that made it again to resume",
                           folder->path);
        else if (st == WEIR_E_NOT_FOUND)
            st = WEIR_OK;
    }
    weir_buffer_free(&text);
    return st;
}

weir_status weir_folder_open(const weir_io *io, const char *path, weir_folder **out,
                             weir_error *err)
{
    *out = NULL;
    weir_file file;
    weir_status st = weir_file_open(&file, io, path, NULL, WEIR_OPEN_READ, err);
    weir_file_close(&file);
    if (st && st != WEIR_E_ARGUMENT) return st;

    weir_folder *folder = calloc(1, sizeof *folder);
    if (!folder) return weir_fail_memory(err);
    *folder = (weir_folder){.io = io, .path = weir_path_join(path, NULL), .is_file = !st};
    st = folder->path ? WEIR_OK : weir_fail_memory(err);
    for (size_t n = st ? 0 : strlen(path); n > 1 && path[n - 1] == '/'; n--)
        folder->path[n - 1] = '\0';
    if (!st && !folder->is_file) st = read_manifest(folder, err);
    if (st)
        weir_folder_close(folder);
    else
        *out = folder;
    return st;
}

void weir_folder_close(weir_folder *folder)
{
    if (!folder) return;
    weir_manifest_free(&folder->manifest);
    free(folder->path);
    free(folder);
}

weir_status weir_folder_read(const weir_folder *folder, const char *name, weir_buffer *contents,
                             weir_error *err)
{
    const weir_manifest_file *listed = weir_manifest_find(&folder->manifest, name);
    if (folder->is_file ? strcmp(name, "config.json") != 0 : folder->is_container && !listed)
        return weir_fail(err, WEIR_E_NOT_FOUND, "%s has no %s", folder->path, name);
    const weir_status st = weir_file_load(folder->io, folder->path, folder->is_file ? NULL : name,
                                          WEIR_MAX_SMALL_FILE_BYTES, contents, err);
    if (!listed || (st && st != WEIR_E_NOT_FOUND)) return st;
    if (st || contents->length != listed->bytes ||
        weir_crc32c(0, contents->data, contents->length) != listed->checksum)
        return weir_fail(err, WEIR_E_CORRUPT, "%s/%s: %s; " WEIR_DAMAGE_REMEDY, folder->path, name,
                         st ? "missing" : "bad checksum");
    return WEIR_OK;
}
