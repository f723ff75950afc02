#include "hub/audit.h"

#include <stdlib.h>
#include <string.h>

#include "common/messages.h"

#define RECORD_VERSION 1

weir_status audit_init(audit *a, const file_hash *expected, uint64_t size, weir_error *err)
{
    *a =
        (audit){.expected = *expected, .size = size, .running = hasher_begin(expected->kind, size)};
    if (size > MAX_FILE_BYTES)
        return fail(err, WEIR_E_LIMIT, "the hub lists a file that is past the limit of 4 TiB");
    a->n_blocks = (size + BLOCK_BYTES - 1) / BLOCK_BYTES;
    if (expected->kind == HASH_NONE) a->n_hashed = a->n_blocks;
    a->fingerprints = calloc(a->n_blocks + 1, sizeof *a->fingerprints);
    a->fed = json_array();
    return a->fingerprints && a->fed ? WEIR_OK : fail_memory(err);
}

void audit_free(audit *a)
{
    free(a->fingerprints);
    json_decref(a->fed);
    *a = (audit){0};
}

size_t audit_block_bytes(const audit *a, size_t block)
{
    return block + 1 < a->n_blocks ? BLOCK_BYTES : a->size - (uint64_t)block * BLOCK_BYTES;
}

fingerprint fingerprint_of(const void *bytes, size_t length)
{
    const file_hash hash = hash_of(HASH_SHA256, bytes, length);
    fingerprint made;
    memcpy(made.bytes, hash.bytes, sizeof made.bytes);
    return made;
}

static bool is_seen(const fingerprint *f) { return memcmp(f, &(fingerprint){0}, sizeof *f) != 0; }

bool audit_see(audit *a, size_t block, fingerprint seen)
{
    fingerprint *known = &a->fingerprints[block];
    if (is_seen(known)) return !memcmp(known, &seen, sizeof seen);
    *known = seen;
    a->is_changed = true;
    return true;
}

bool audit_advance(audit *a, const hasher *after)
{
    if (a->n_hashed + 1 == a->n_blocks) {
        const file_hash found = hasher_result(*after);
        if (!hash_equal(&found, &a->expected)) return false;
    }
    a->running = *after;
    a->n_hashed++;
    a->is_changed = true;
    return true;
}

weir_status audit_note_fed(audit *a, const char *file, weir_error *err)
{
    for (size_t i = 0; i < json_array_size(a->fed); i++)
        if (!strcmp(json_string_value(json_array_get(a->fed, i)), file)) return WEIR_OK;
    a->is_changed = true;
    return json_array_append_new(a->fed, json_string(file)) ? fail_memory(err) : WEIR_OK;
}

json_t *audit_print(audit *a)
{
    json_t *blocks = json_array();
    for (size_t i = 0; blocks && i < a->n_blocks; i++) {
        const fingerprint *f = &a->fingerprints[i];
        if (!json_array_append_new(
                blocks, json_string(to_hex(f->bytes, is_seen(f) ? sizeof f->bytes : 0).text)))
            continue;
        json_decref(blocks);
        return NULL;
    }
    /* Git holds only small files, so their hash can start again. */
    const bool is_midway = !audit_is_complete(a) && a->expected.kind == HASH_SHA256;
    const size_t n_hashed = is_midway || audit_is_complete(a) ? a->n_hashed : 0;
    const hex_text state = is_midway ? hasher_state(&a->running) : (hex_text){0};
    a->is_changed = false;
    return json_pack("{s:i, s:I, s:s, s:O, s:o}", "version", RECORD_VERSION, "hashed_blocks",
                     (json_int_t)n_hashed, "state", state.text, "fed", a->fed, "blocks", blocks);
}

/* These files may be deleted, so a record must not name any other. */
static bool is_weight_file(const char *name)
{
    const char *extension = name ? strrchr(name, '.') : NULL;
    return extension && !strcmp(extension, ".safetensors") && !strchr(name, '/');
}

bool audit_parse(audit *a, const json_t *record)
{
    json_int_t version, n_hashed;
    const char *state;
    json_t *fed, *blocks;
    if (json_unpack((json_t *)record, "{s:I, s:I, s:s, s:o, s:o}", "version", &version,
                    "hashed_blocks", &n_hashed, "state", &state, "fed", &fed, "blocks", &blocks) ||
        version != RECORD_VERSION || !json_is_array(fed) || !json_is_array(blocks) ||
        json_array_size(blocks) != a->n_blocks || (uint64_t)n_hashed > a->n_blocks)
        return false;
    for (size_t i = 0; i < json_array_size(fed); i++)
        if (!is_weight_file(json_string_value(json_array_get(fed, i)))) return false;
    for (size_t i = 0; i < a->n_blocks; i++) {
        const char *text = json_string_value(json_array_get(blocks, i));
        fingerprint *f = &a->fingerprints[i];
        const bool is_blank = text && !*text && i >= (size_t)n_hashed;
        if (!is_blank && !from_hex(text, f->bytes, sizeof f->bytes)) return false;
    }
    if (n_hashed && (size_t)n_hashed < a->n_blocks &&
        (a->expected.kind != HASH_SHA256 ||
         !hasher_restore(&a->running, state, (uint64_t)n_hashed * BLOCK_BYTES)))
        return false;
    a->n_hashed = (size_t)n_hashed;
    return !json_array_extend(a->fed, fed);
}
