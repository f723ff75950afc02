#include "source/verify.h"

#include "base/crc32c.h"
#include "base/numbers.h"
#include "os/pages.h"

enum { PIECE_BYTES = 16 << 20 };

weir_status weir_verifier_note(weir_verifier *v, const char *file, weir_status outcome,
                               const weir_error *cause, weir_error *err)
{
    weir_file_close(&v->direct);
    weir_file_close(&v->buffered);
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

weir_status weir_verifier_open(weir_verifier *v, const char *name, weir_error *err)
{
    const weir_folder *f = v->folder;
    const char *home = f->own_files.length ? f->path : f->source->name; /* the path may be a file */
    weir_status st = weir_verifier_make_room(v, PIECE_BYTES, err);
    if (!st) st = weir_file_open(&v->buffered, f->io, home, name, WEIR_OPEN_READ, err);
    if (!st) weir_file_open(&v->direct, f->io, home, name, WEIR_OPEN_DIRECT, NULL);
    return st;
}

static weir_status read_piece(void *user, uint32_t shard, uint64_t offset, void *into, size_t bytes,
                              weir_error *err)
{
    (void)shard;
    weir_verifier *v = user;
    weir_status st =
        v->direct.io ? weir_file_read(&v->direct, offset, into, bytes, err) : WEIR_E_UNSUPPORTED;
    if (st == WEIR_E_UNSUPPORTED) {
        weir_file_close(&v->direct);
        st = weir_file_read(&v->buffered, offset, into, bytes, err);
    }
    v->done += bytes;
    return st ? st : weir_report(&v->options->progress, WEIR_MIN(v->done, v->total), v->total, err);
}

weir_shard_reader weir_verifier_reader(weir_verifier *v)
{
    return (weir_shard_reader){v, WEIR_IO_ALIGNMENT, read_piece};
}

weir_status weir_verifier_read(weir_verifier *v, uint64_t start, uint64_t end, uint32_t *checksum,
                               weir_error *err)
{
    uint8_t *room = v->room.base;
    weir_status st = WEIR_OK;
    for (uint64_t at = start; !st && at < end; at += PIECE_BYTES) {
        const size_t bytes = WEIR_MIN(PIECE_BYTES, end - at);
        st = read_piece(v, 0, at, room, bytes, err);
        if (checksum) *checksum = weir_crc32c(*checksum, room, bytes);
    }
    return st;
}

weir_status weir_verify_shards(weir_verifier *v, const char *unchecked,
                               weir_status (*check)(weir_verifier *, size_t, weir_error *),
                               weir_error *err)
{
    const weir_source *source = v->folder->source;
    const weir_buffer *shards = &v->folder->catalogue.shards;
    weir_error cause;
    weir_status st = WEIR_OK;
    weir_notice(&v->options->log,
                "%s have no checksums, so only sizes and shapes are checked, and that every byte "
                "can be read",
                unchecked);
    for (size_t i = 0; i < weir_shard_count(shards); i++) {
        uint64_t bytes;
        if (!source->file_size(source->user, weir_shard_at(shards, i)->name, &bytes, &cause))
            v->total += bytes;
    }
    for (size_t i = 0; !st && i < weir_shard_count(shards); i++)
        st =
            weir_verifier_note(v, weir_shard_at(shards, i)->name, check(v, i, &cause), &cause, err);
    return st;
}
