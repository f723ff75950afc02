#include "source/source.h"

#include "base/crc32c.h"
#include "base/json.h"
#include "base/numbers.h"
#include "os/file.h"

enum { FINGERPRINT_PIECES = 16, PIECE_BYTES = 4096 };

static weir_status local_size(void *user, const char *name, uint64_t *bytes, weir_error *err)
{
    const weir_local_source *local = user;
    weir_file file;
    const weir_status st =
        weir_file_open(&file, local->io, local->source.name, name, WEIR_OPEN_READ, err);
    *bytes = file.bytes;
    weir_file_close(&file);
    return st;
}

/* Most reads are megabytes, so opening the file every time costs nothing and holds no handles. */
static weir_status local_read(void *user, const char *name, uint64_t offset, void *into,
                              size_t bytes, weir_error *err)
{
    const weir_local_source *local = user;
    weir_file file;
    weir_status st =
        weir_file_open(&file, local->io, local->source.name, name, WEIR_OPEN_READ, err);
    if (!st) st = weir_file_read(&file, offset, into, bytes, err);
    weir_file_close(&file);
    return st;
}

void weir_local_source_init(weir_local_source *local, const weir_io *io, const char *path)
{
    *local = (weir_local_source){
        {.user = local, .name = path, .file_size = local_size, .read = local_read}, io};
}

weir_status weir_source_load(const weir_source *source, const char *name, weir_buffer *contents,
                             weir_error *err)
{
    uint64_t bytes;
    const weir_status st = source->file_size(source->user, name, &bytes, err);
    if (st) return st;
    if (bytes > WEIR_JSON_MAX_BYTES)
        return weir_fail(err, WEIR_E_LIMIT, "%s: %s is past the limit of 256 MiB", source->name,
                         name);
    void *room = weir_buffer_extend(contents, bytes);
    if (!room) return weir_fail_memory(err);
    return bytes ? source->read(source->user, name, 0, room, bytes, err) : WEIR_OK;
}

weir_status weir_source_has(const weir_source *source, const char *name, bool *has, weir_error *err)
{
    uint64_t bytes;
    weir_error cause;
    const weir_status st = source->file_size(source->user, name, &bytes, &cause);
    *has = st != WEIR_E_NOT_FOUND;
    if (!st || st == WEIR_E_NOT_FOUND || st == WEIR_E_ARGUMENT) return WEIR_OK;
    return weir_fail(err, st, "%s", cause.message);
}

weir_status weir_refuse_adapter(const weir_source *source, weir_error *err)
{
    static const char *const names[] = {"adapter_model.safetensors", "adapter_model.bin",
                                        "adapter_config.json"};
    for (size_t i = 0; i < WEIR_COUNT(names); i++) {
        bool has;
        const weir_status st = weir_source_has(source, names[i], &has, err);
        if (st) return st;
        if (has)
            return weir_fail(err, WEIR_E_UNSUPPORTED,
                             "%s has an adapter (%s), and weir applies none; " WEIR_MERGE_REMEDY
                             ". To run weights beside it as they are, move the adapter_* files out "
                             "of a local copy (weir pull --raw makes one)",
                             source->name, names[i]);
    }
    return WEIR_OK;
}

uint64_t weir_shard_bytes(const weir_buffer *shards)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < weir_shard_count(shards); i++) bytes += weir_shard_at(shards, i)->bytes;
    return bytes;
}

bool weir_shard_init(weir_shard *shard, const char *name)
{
    *shard = (weir_shard){0};
    if (strlen(name) >= sizeof shard->name || !weir_path_is_inside(name)) return false;
    memcpy(shard->name, name, strlen(name));
    return true;
}

weir_status weir_shard_measure(const weir_source *source, weir_shard *shard, weir_error *err)
{
    uint8_t piece[PIECE_BYTES];
    weir_status st = source->file_size(source->user, shard->name, &shard->bytes, err);
    const size_t bytes = st ? 0 : WEIR_MIN(shard->bytes, sizeof piece);
    shard->fingerprint = 0;
    for (uint64_t i = 0; !st && bytes && i < FINGERPRINT_PIECES; i++) {
        const uint64_t offset = (shard->bytes - bytes) * i / (FINGERPRINT_PIECES - 1);
        if (!(st = source->read(source->user, shard->name, offset, piece, bytes, err)))
            shard->fingerprint = weir_crc32c(shard->fingerprint, piece, bytes);
    }
    return st;
}
