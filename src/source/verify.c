#include "source/verify.h"

#include <stdlib.h>

#include "base/crc32c.h"
#include "base/numbers.h"
#include "os/pages.h"
#include "source/checkpoint/checkpoint.h"
#include "source/container/link.h"
#include "source/container/weight_file.h"
#include "source/waste/waste.h"

enum { PIECE_BYTES = 16 << 20 };

weir_status weir_verifier_note(weir_verifier *v, const char *file, weir_status outcome,
                               const weir_error *cause, weir_error *err)
{
    if (outcome == WEIR_E_CANCELLED || outcome == WEIR_E_MEMORY)
        return weir_fail(err, outcome, "%s", cause->message);
    if (!outcome) return WEIR_OK;
    weir_notice(&v->options->log, "%s", cause->message);
    if (v->options->on_damage) v->options->on_damage(v->options->user, file);
    if (!v->n_damaged++) v->first = outcome;
    return WEIR_OK;
}

weir_status weir_verifier_make_room(weir_verifier *v, uint64_t bytes, weir_error *err)
{
    if (bytes <= v->room.capacity) return WEIR_OK;
    weir_arena_unmap(&v->room);
    v->room = (weir_arena){.used = bytes};
    return weir_arena_map(&v->room, err);
}

/* Directly where possible: it is the drive that is in question, not the page cache. */
typedef struct {
    weir_verifier *verifier;
    weir_file buffered, direct;
} checked_file;

static void open_direct(checked_file *f)
{
    weir_file_open(&f->direct, f->buffered.io, f->buffered.path, NULL, WEIR_OPEN_DIRECT, NULL);
}

static void close_checked(checked_file *f)
{
    weir_file_close(&f->direct);
    weir_file_close(&f->buffered);
}

static weir_status read_piece(void *user, uint32_t shard, uint64_t offset, void *into, size_t bytes,
                              weir_error *err)
{
    (void)shard;
    checked_file *f = user;
    weir_verifier *v = f->verifier;
    weir_status st =
        f->direct.io ? weir_file_read(&f->direct, offset, into, bytes, err) : WEIR_E_UNSUPPORTED;
    if (st == WEIR_E_UNSUPPORTED) {
        weir_file_close(&f->direct);
        st = weir_file_read(&f->buffered, offset, into, bytes, err);
    }
    v->done += bytes;
    return st ? st : weir_report(&v->options->progress, WEIR_MIN(v->done, v->total), v->total, err);
}

static weir_status read_range(checked_file *f, uint64_t start, uint64_t end, uint32_t *checksum,
                              weir_error *err)
{
    uint8_t *room = f->verifier->room.base;
    weir_status st = WEIR_OK;
    for (uint64_t at = start; !st && at < end; at += PIECE_BYTES) {
        const size_t bytes = WEIR_MIN(PIECE_BYTES, end - at);
        st = read_piece(f, 0, at, room, bytes, err);
        if (checksum) *checksum = weir_crc32c(*checksum, room, bytes);
    }
    return st;
}

static weir_status verify_weights(weir_verifier *v, const weir_manifest_file *listed,
                                  weir_error *err)
{
    const weir_folder *folder = v->folder;
    checked_file f = {.verifier = v};
    weir_index index;
    weir_status st =
        weir_weight_file_open(&f.buffered, &index, folder->io, folder->path, listed, err);
    if (!st) open_direct(&f);
    for (size_t t = 0; !st && t < weir_index_count(&index); t++) {
        weir_tensor_spec spec;
        weir_placed placed;
        if ((st = weir_index_at(&index, t, &spec, &placed, err)))
            weir_error_prefix(err, "%s", f.buffered.path);
        else if (placed.storage.kind != WEIR_RECORD_STORED)
            continue;
        for (uint32_t r = 0; !st && r < placed.storage.n_records; r++) {
            const uint64_t start = placed.offset + r * placed.storage.stride;
            uint32_t checksum = 0;
            st = read_range(&f, start, start + weir_record_bytes(&placed.storage, r), &checksum,
                            err);
            if (!st && checksum != weir_index_checksum(&index, placed.first_checksum + r))
                st = weir_fail_record(f.buffered.path, &spec, r, err);
        }
    }
    weir_index_free(&index);
    close_checked(&f);
    return st;
}

static weir_status verify_container(weir_verifier *v, weir_error *err)
{
    const weir_manifest *manifest = &v->folder->manifest;
    const size_t n_files = weir_manifest_count(manifest);
    v->total = weir_manifest_bytes(manifest) + weir_shard_bytes(&manifest->linked);
    weir_status st = WEIR_OK;
    for (size_t i = 0; !st && i < n_files; i++) {
        const weir_manifest_file *listed = weir_manifest_at(manifest, i);
        if (weir_manifest_is_alias(listed)) continue;
        const uint64_t done_after = v->done + listed->bytes;
        weir_buffer contents = {0};
        weir_error cause;
        st = weir_is_weight_file(listed->name)
                 ? verify_weights(v, listed, &cause)
                 : weir_folder_read(v->folder, listed->name, &contents, &cause);
        weir_buffer_free(&contents);
        v->done = done_after;
        st = weir_verifier_note(v, listed->name, st, &cause, err);
    }
    return st;
}

static weir_status verify_link(weir_verifier *v, weir_error *err)
{
    weir_folder *folder = v->folder;
    weir_error cause;
    weir_status st = weir_link_locate(folder, &cause);
    if (st) return weir_verifier_note(v, WEIR_LINK_NAME, st, &cause, err);
    for (size_t i = 0; !st && i < weir_shard_count(&folder->manifest.linked); i++) {
        char *path =
            weir_path_join(folder->shard_folder, weir_shard_at(&folder->manifest.linked, i)->name);
        st = path ? weir_link_check_shard(folder, i, &cause) : weir_fail_memory(&cause);
        st = weir_verifier_note(v, path, st, &cause, err);
        free(path);
    }
    return st;
}

static weir_status verify_bank(checked_file *f, const weir_bank *bank, weir_error *err)
{
    weir_verifier *v = f->verifier;
    const weir_shard_reader reader = {f, WEIR_IO_ALIGNMENT, read_piece};
    weir_status st = weir_verifier_make_room(v, bank->record_bytes, err);
    for (uint32_t e = 0; !st && e < bank->n_experts; e++)
        if (!(st = weir_bank_read(&reader, bank, e, v->room.base, err)) &&
            (st = weir_bank_check(bank, e, v->room.base, err)))
            weir_error_prefix(err, "%s", f->buffered.path);
    return st;
}

static weir_status verify_shard(weir_verifier *v, size_t nth, weir_error *err)
{
    weir_folder *folder = v->folder;
    weir_waste *waste = folder->waste;
    weir_catalogue *catalogue = &folder->catalogue;
    checked_file f = {.verifier = v};
    weir_status st = waste ? weir_waste_add_shard(waste, folder->source, catalogue, nth, err)
                           : weir_checkpoint_add_shard(folder->source, catalogue, nth, err);
    if (!st)
        st = weir_file_open(&f.buffered, folder->io, folder->path,
                            weir_shard_at(&catalogue->shards, nth)->name, WEIR_OPEN_READ, err);
    if (st) return st;
    open_direct(&f);
    st = waste && nth >= WEIR_WASTE_FIRST_BANK
             ? verify_bank(&f, &waste->banks[nth - WEIR_WASTE_FIRST_BANK], err)
             : read_range(&f, 0, f.buffered.bytes, NULL, err);
    close_checked(&f);
    return st;
}

static weir_status verify_shards(weir_verifier *v, weir_error *err)
{
    weir_folder *folder = v->folder;
    const weir_source *source = folder->source;
    const weir_buffer *shards = &folder->catalogue.shards;
    weir_error cause;
    weir_status st = folder->waste
                         ? weir_waste_list(folder->waste, source, &folder->catalogue, &cause)
                         : weir_checkpoint_list(source, &folder->catalogue, &cause);
    if (st == WEIR_E_NOT_FOUND) return weir_fail(err, st, "%s", cause.message);
    if (st)
        return weir_verifier_note(v, folder->waste ? WEIR_MANIFEST_NAME : WEIR_INDEX_NAME, st,
                                  &cause, err);
    weir_notice(&v->options->log,
                "%s no checksums, so only sizes and shapes are checked, and that every byte can be "
                "read",
                folder->waste ? "a .waste container's trunk and codebooks have"
                              : "a published checkpoint's files have");
    for (size_t i = 0; i < weir_shard_count(shards); i++) {
        uint64_t bytes;
        if (!source->file_size(source->user, weir_shard_at(shards, i)->name, &bytes, &cause))
            v->total += bytes;
    }
    for (size_t i = 0; !st && i < weir_shard_count(shards); i++)
        st = weir_verifier_note(v, weir_shard_at(shards, i)->name, verify_shard(v, i, &cause),
                                &cause, err);
    return st;
}

weir_status weir_verify_files(weir_verifier *v, weir_error *err)
{
    const weir_folder *folder = v->folder;
    if (folder->is_file)
        return weir_fail(err, WEIR_E_UNSUPPORTED, "%s is a file; give a model's folder",
                         folder->path);
    weir_status st = weir_verifier_make_room(v, PIECE_BYTES, err);
    if (!st)
        st = weir_folder_is_container(folder) ? verify_container(v, err) : verify_shards(v, err);
    return st || folder->kind != WEIR_KIND_LINKED ? st : verify_link(v, err);
}
