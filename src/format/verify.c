#include "format/verify.h"

#include <string.h>

#include "base/crc32c.h"
#include "base/numbers.h"
#include "format/folder.h"
#include "format/weight_file.h"
#include "os/pages.h"

enum { PIECE_BYTES = 16 << 20 };

typedef struct {
    weir_folder *folder;
    weir_progress progress;
    uint64_t done, total;
    weir_arena piece;
} verifier;

/* Directly where possible: it is the drive that is in question, not the page cache. */
static weir_status read_piece(const weir_file *buffered, weir_file *direct, uint64_t offset,
                              void *into, size_t bytes, weir_error *err)
{
    const weir_status st =
        direct->io ? weir_file_read(direct, offset, into, bytes, err) : WEIR_E_UNSUPPORTED;
    if (st != WEIR_E_UNSUPPORTED) return st;
    weir_file_close(direct);
    return weir_file_read(buffered, offset, into, bytes, err);
}

static weir_status verify_weights(verifier *v, const weir_manifest_file *listed, weir_error *err)
{
    const weir_folder *folder = v->folder;
    weir_file file, direct = {0};
    weir_index index;
    weir_status st = weir_weight_file_open(&file, &index, folder->io, folder->path, listed, err);
    if (!st) weir_file_open(&direct, folder->io, file.path, NULL, WEIR_OPEN_DIRECT, NULL);
    for (size_t t = 0; !st && t < weir_index_count(&index); t++) {
        weir_tensor_spec spec;
        weir_placed placed;
        if ((st = weir_index_at(&index, t, &spec, &placed, err)))
            weir_error_prefix(err, "%s", file.path);
        for (uint32_t r = 0; !st && r < placed.storage.n_records; r++) {
            const uint64_t start = placed.offset + r * placed.storage.stride,
                           end = start + weir_record_bytes(&placed.storage, r);
            uint32_t checksum = 0;
            for (uint64_t at = start; !st && at < end; at += PIECE_BYTES) {
                const size_t bytes = WEIR_MIN(PIECE_BYTES, end - at);
                st = read_piece(&file, &direct, at, v->piece.base, bytes, err);
                checksum = weir_crc32c(checksum, v->piece.base, bytes);
                v->done += bytes;
            }
            if (!st && checksum != weir_index_checksum(&index, placed.first_checksum + r))
                st = weir_fail_record(folder->path, listed->name, &spec, r, err);
            if (!st) st = weir_report(&v->progress, v->done, v->total, err);
        }
    }
    weir_index_free(&index);
    weir_file_close(&direct);
    weir_file_close(&file);
    return st;
}

static weir_status verify_file(verifier *v, const weir_manifest_file *listed, weir_error *err)
{
    const uint64_t done_after = v->done + listed->bytes;
    weir_buffer contents = {0};
    const weir_status st = weir_is_weight_file(listed->name)
                               ? verify_weights(v, listed, err)
                               : weir_folder_read(v->folder, listed->name, &contents, err);
    weir_buffer_free(&contents);
    v->done = done_after;
    return st;
}

static weir_status verify_files(verifier *v, const weir_log *log, weir_error *err)
{
    const weir_manifest *manifest = &v->folder->manifest;
    weir_status first = WEIR_OK;
    size_t n_damaged = 0;
    for (int checking = 0; checking < 2; checking++) {
        for (size_t i = 0; i < weir_manifest_count(manifest); i++) {
            const weir_manifest_file *listed = weir_manifest_at(manifest, i);
            if (strcmp(listed->name, listed->stored_as) != 0) continue;
            if (!checking) v->total += listed->bytes;
            weir_error cause;
            const weir_status st = checking ? verify_file(v, listed, &cause) : WEIR_OK;
            if (st == WEIR_E_CANCELLED || st == WEIR_E_MEMORY)
                return weir_fail(err, st, "%s", cause.message);
            if (st) weir_notice(log, "%s", cause.message);
            if (st && !n_damaged++) first = st;
        }
    }
    weir_report(&v->progress, v->total, v->total, NULL);
    return first ? weir_fail(err, first, "%s has %zu damaged file%s", v->folder->path, n_damaged,
                             n_damaged > 1 ? "s" : "")
                 : WEIR_OK;
}

weir_status weir_verify_container(const weir_io *io, const char *path, weir_log log,
                                  weir_progress progress, weir_error *err)
{
    verifier v = {.progress = progress, .piece.used = PIECE_BYTES};
    weir_status st = weir_folder_open(io, path, &v.folder, err);
    if (!st && !v.folder->is_container)
        st = weir_fail(err, WEIR_E_UNSUPPORTED,
                       "%s is not a weir container, so it has no checksums", path);
    if (!st) st = weir_arena_map(&v.piece, err);
    if (!st) st = verify_files(&v, &log, err);
    weir_arena_unmap(&v.piece);
    weir_folder_close(v.folder);
    return st;
}
