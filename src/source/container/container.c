/* A weir container as a source of weights. A linked one differs only in its experts: see link.h. */
#include <stdlib.h>

#include "base/crc32c.h"
#include "source/container/link.h"
#include "source/container/weight_file.h"
#include "source/placement.h"
#include "source/verify.h"

#define NO_FILE UINT32_MAX /* of a tensor that only the first share has */

typedef struct {
    weir_manifest manifest;
    char *target; /* of a link, once that has been read */
} container;

const weir_manifest *weir_manifest_of(const weir_folder *folder)
{
    return folder->methods == &weir_source_container ? &((container *)folder->state)->manifest
                                                     : NULL;
}

static void close_container(void *state)
{
    container *c = state;
    weir_manifest_free(&c->manifest);
    free(c->target);
    free(c);
}

static weir_status explain_no_manifest(const weir_folder *folder, weir_error *err)
{
    bool has = false;
    const weir_status st = folder->is_file
                               ? WEIR_OK
                               : weir_source_has(folder->source, WEIR_UNFINISHED_NAME, &has, err);
    if (!st && has)
        return weir_fail(err, WEIR_E_CORRUPT,
                         "%s is unfinished; run the command that made it again to resume",
                         folder->path);
    return st ? st : weir_folder_miss_manifest(folder, "embeddings.safetensors", err);
}

static weir_status recognise(weir_folder *folder, const weir_buffer *text, weir_error *err)
{
    if (!text) return explain_no_manifest(folder, err);
    container *c = calloc(1, sizeof *c);
    if (!c) return weir_fail_memory(err);
    const weir_manifest *manifest = &c->manifest;
    const weir_status st = weir_manifest_parse(&c->manifest, text->data, text->length, err);
    if (st) {
        close_container(c);
        return st;
    }
    folder->methods = &weir_source_container;
    folder->state = c;
    folder->kind = manifest->linked.length ? WEIR_KIND_LINKED : WEIR_KIND_CONTAINER;
    folder->format_version = manifest->version;
    folder->origin = manifest->source;
    folder->revision = manifest->revision;
    folder->share = manifest->share;
    for (size_t i = 0; i < weir_manifest_count(manifest); i++) {
        const weir_manifest_file *listed = weir_manifest_at(manifest, i);
        weir_shard file;
        weir_shard_init(&file, listed->stored_as);
        file.bytes = weir_manifest_is_alias(listed) ? 0 : listed->bytes;
        weir_buffer_append(&folder->own_files, &file, sizeof file);
    }
    return weir_buffer_status(&folder->own_files, err);
}

static weir_status read_small_file(const weir_folder *folder, const char *name,
                                   weir_buffer *contents, weir_error *err)
{
    const weir_manifest_file *listed = weir_manifest_find(weir_manifest_of(folder), name);
    if (!listed) return weir_fail(err, WEIR_E_NOT_FOUND, "%s has no %s", folder->path, name);
    const weir_status st =
        weir_file_load(folder->io, folder->path, name, WEIR_MAX_SMALL_FILE_BYTES, contents, err);
    if (st && st != WEIR_E_NOT_FOUND) return st;
    if (st || contents->length != listed->bytes ||
        weir_crc32c(0, contents->data, contents->length) != listed->checksum)
        return weir_fail(err, WEIR_E_CORRUPT, "%s/%s: %s; " WEIR_DAMAGE_REMEDY, folder->path, name,
                         st ? "missing" : "bad checksum");
    return WEIR_OK;
}

static weir_status open_weights(weir_folder *folder, weir_error *err)
{
    container *c = folder->state;
    return c->manifest.linked.length ? weir_link_open(folder, &c->target, err) : WEIR_OK;
}

static weir_status identify(weir_folder *folder, weir_hasher *hasher, weir_error *err)
{
    (void)err;
    const weir_manifest *manifest = weir_manifest_of(folder);
    weir_hash_add(hasher, &manifest->checksum, sizeof manifest->checksum);
    for (size_t i = 0; i < weir_manifest_count(manifest); i++)
        weir_hash_add(hasher, &weir_manifest_at(manifest, i)->checksum, sizeof(uint32_t));
    return WEIR_OK;
}

static weir_status has_tensor(const weir_folder *folder, const weir_tensor_spec *spec, bool *has,
                              weir_error *err)
{
    const weir_manifest_file *listed =
        weir_manifest_find(weir_manifest_of(folder), weir_weight_file_name(spec).text);
    *has = false;
    if (!listed) return WEIR_OK;
    weir_index index;
    const weir_status st = weir_index_load(&index, folder->io, folder->path, listed, err);
    *has = !st && weir_safetensors_find(&index.header, spec->name);
    weir_index_free(&index);
    return st;
}

static bool fits_share(const weir_placed *t, weir_row_slice share)
{
    const weir_row_slice slice = t->storage.slice;
    return !slice.n_ranks || (slice.rank == share.rank && slice.n_ranks == share.n_ranks &&
                              (share.rank || t->spec->role == WEIR_ROLE_EXPERTS));
}

/* Opens the file of `first`, and takes from it every tensor that lives there. */
static weir_status place_file(weir_placement *p, weir_tensor *first, weir_error *err)
{
    const weir_folder *folder = p->folder;
    const uint32_t file = first->file;
    const weir_manifest_file *listed = weir_manifest_at(
        weir_manifest_of(folder), file - weir_shard_count(&folder->catalogue.shards));
    weir_index index;
    weir_status st = weir_index_load(&index, folder->io, folder->path, listed, err);
    for (weir_tensor *t = first; !st && t < p->tensors + p->n_tensors; t++) {
        if (t->file != file) continue;
        if (folder->share.rank && !weir_safetensors_find(&index.header, t->spec->name)) {
            t->file = NO_FILE;
            continue;
        }
        weir_placed placed = {.spec = t->spec};
        st = weir_index_find(&index, &placed, err);
        if (!st && !fits_share(&placed, folder->share))
            st = weir_fail(err, WEIR_E_CORRUPT, "%s is of another share", t->spec->name);
        if (st) {
            weir_error_prefix(err, "%s/%s", folder->path, listed->stored_as);
            break;
        }
        t->storage = placed.storage;
        t->recipe = weir_index_recipe(&index);
        if (t->storage.kind == WEIR_RECORD_STORED)
            p->used[t->file] = true;
        else
            st = weir_link_place(p, t, err);
        if (!st) st = weir_number_records(p, t, err);
        for (uint32_t r = 0; !st && r < t->storage.n_records; r++) {
            weir_record *record = weir_record_at(p, t->first_record + r);
            record->offset = placed.offset + r * placed.storage.stride;
            record->checksum = weir_index_checksum(&index, placed.first_checksum + r);
        }
    }
    weir_index_free(&index);
    return st;
}

static weir_status place(weir_placement *p, weir_error *err)
{
    const weir_manifest *manifest = weir_manifest_of(p->folder);
    const weir_tensor *end = p->tensors + p->n_tensors;
    for (weir_tensor *t = p->tensors; t < end; t++) {
        const weir_file_name name = weir_weight_file_name(t->spec);
        const weir_manifest_file *listed = weir_manifest_find(manifest, name.text);
        if (!listed && !p->folder->share.rank)
            return weir_fail(err, WEIR_E_CORRUPT, "%s: the manifest does not list %s",
                             p->folder->path, name.text);
        t->file = listed ? (uint32_t)(listed - weir_manifest_at(manifest, 0)) +
                               (uint32_t)weir_shard_count(&p->folder->catalogue.shards)
                         : NO_FILE;
        t->storage.n_records = 0;
    }
    weir_status st = WEIR_OK;
    for (weir_tensor *t = p->tensors; !st && t < end; t++)
        if (!t->storage.n_records && t->file != NO_FILE) st = place_file(p, t, err);
    return st;
}

static weir_status fetch(const weir_placement *p, const weir_shard_reader *reader,
                         const weir_tensor *t, uint32_t record, bool only_read, uint8_t *into,
                         weir_error *err)
{
    if (t->storage.kind != WEIR_RECORD_STORED)
        return weir_fetch_published(p, reader, t, record, only_read, into, err);
    return reader->read(reader->user, t->file, weir_record_at(p, t->first_record + record)->offset,
                        into, weir_record_bytes(&t->storage, record), err);
}

static weir_status check(const weir_placement *p, const weir_tensor *t, uint32_t record,
                         const char *path, const uint8_t *into, weir_error *err)
{
    if (t->storage.kind != WEIR_RECORD_STORED) return weir_link_check(p, t, record, into, err);
    const uint32_t found = weir_crc32c(0, into, weir_record_bytes(&t->storage, record));
    if (found == weir_record_at(p, t->first_record + record)->checksum) return WEIR_OK;
    return weir_fail_record(path, t->spec, record, err);
}

static weir_status check_copy(const weir_folder *folder, const char *mirror, size_t nth,
                              weir_error *err)
{
    weir_index index;
    const weir_status st = weir_index_load(&index, folder->io, mirror,
                                           weir_manifest_at(weir_manifest_of(folder), nth), err);
    weir_index_free(&index);
    return st;
}

static weir_status verify_weights(weir_verifier *v, const weir_manifest_file *listed,
                                  weir_error *err)
{
    const weir_folder *folder = v->folder;
    weir_index index;
    weir_status st = weir_index_load(&index, folder->io, folder->path, listed, err);
    if (!st) st = weir_verifier_open(v, listed->stored_as, err);
    for (size_t t = 0; !st && t < weir_index_count(&index); t++) {
        weir_tensor_spec spec;
        weir_placed placed;
        if ((st = weir_index_at(&index, t, &spec, &placed, err)))
            weir_error_prefix(err, "%s", v->buffered.path);
        else if (placed.storage.kind != WEIR_RECORD_STORED)
            continue;
        for (uint32_t r = 0; !st && r < placed.storage.n_records; r++) {
            const uint64_t start = placed.offset + r * placed.storage.stride;
            uint32_t checksum = 0;
            st = weir_verifier_read(v, start, start + weir_record_bytes(&placed.storage, r),
                                    &checksum, err);
            if (!st && checksum != weir_index_checksum(&index, placed.first_checksum + r))
                st = weir_fail_record(v->buffered.path, &spec, r, err);
        }
    }
    weir_index_free(&index);
    return st;
}

static weir_status verify(weir_verifier *v, weir_error *err)
{
    container *c = v->folder->state;
    const weir_manifest *manifest = &c->manifest;
    const size_t n_files = weir_manifest_count(manifest);
    v->total = weir_shard_bytes(&v->folder->own_files) + weir_shard_bytes(&manifest->linked);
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
    return st || !manifest->linked.length ? st : weir_link_verify(v, &c->target, err);
}

const weir_source_methods weir_source_container = {
    .not_convertible = "already a container",
    .has_checksums = true,
    .recognise = recognise,
    .read = read_small_file,
    .open_weights = open_weights,
    .identify = identify,
    .place = place,
    .fetch = fetch,
    .verify = verify,
    .close = close_container,
    .check = check,
    .has_tensor = has_tensor,
    .check_copy = check_copy,
};
