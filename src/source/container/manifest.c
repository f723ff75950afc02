#include "source/container/manifest.h"

#include <stdio.h>
#include <string.h>

#include "base/crc32c.h"
#include "base/numbers.h"
#include "base/utf8.h"
#include "os/file.h"
#include "source/container/weight_file.h"

/* The first member is the checksum of all the bytes after it, in every version. */
#define OPENING "{\n \"crc32c\": %10u"
enum { OPENING_BYTES = 23 };

const weir_manifest_file *weir_manifest_find(const weir_manifest *manifest, const char *name)
{
    for (size_t i = 0; i < weir_manifest_count(manifest); i++)
        if (strcmp(weir_manifest_at(manifest, i)->name, name) == 0)
            return weir_manifest_at(manifest, i);
    return NULL;
}

uint32_t weir_manifest_weights(const weir_manifest *manifest)
{
    if (manifest->share.n_ranks) return manifest->cut_from;
    uint32_t crc = 0;
    for (size_t i = 0; i < weir_manifest_count(manifest); i++) {
        const weir_manifest_file *file = weir_manifest_at(manifest, i);
        if (weir_is_weight_file(file->name))
            crc = weir_crc32c(crc, &file->checksum, sizeof file->checksum);
    }
    return WEIR_MAX(crc, 1);
}

void weir_manifest_add(weir_manifest *manifest, const char *name, const char *stored_as,
                       uint64_t bytes, uint32_t checksum)
{
    weir_manifest_file file = {.bytes = bytes, .checksum = checksum};
    snprintf(file.name, sizeof file.name, "%s", name);
    snprintf(file.stored_as, sizeof file.stored_as, "%s", stored_as ? stored_as : name);
    weir_buffer_append(&manifest->files, &file, sizeof file);
}

static bool is_file_name(const char *name)
{
    return strlen(name) < WEIR_FILE_NAME_BYTES && weir_path_is_inside(name);
}

static weir_status parse_files(weir_manifest *manifest, const weir_json *files, weir_error *err)
{
    if (!weir_json_is(files, WEIR_JSON_OBJECT) || files->length > WEIR_MAX_FILES)
        return weir_fail(err, WEIR_E_CORRUPT, "it must list at most %d files", WEIR_MAX_FILES);
    for (uint32_t i = 0; i < files->length; i++) {
        const weir_json *file = &files->items[i];
        const char *stored_as = weir_json_string(weir_json_get(file, "stored_as"));
        uint64_t bytes, checksum;
        if (!is_file_name(file->key) || (stored_as && !is_file_name(stored_as)) ||
            !weir_json_uint(weir_json_get(file, "bytes"), &bytes) ||
            !weir_json_uint(weir_json_get(file, "crc32c"), &checksum))
            return weir_fail(err, WEIR_E_CORRUPT, "the entry for %s is not valid", file->key);
        weir_manifest_add(manifest, file->key, stored_as, bytes, (uint32_t)checksum);
    }
    return weir_buffer_status(&manifest->files, err);
}

static void copy_string(char *to, size_t capacity, const weir_json *value)
{
    snprintf(to, capacity, "%s", weir_json_string(value) ? value->text : "");
}

static void parse_calibration(weir_calibration_record *record, const weir_json *value)
{
    uint64_t checksum = 0, n_tokens = 0;
    copy_string(record->text, sizeof record->text, weir_json_get(value, "text"));
    weir_json_uint(weir_json_get(value, "crc32c"), &checksum);
    weir_json_uint(weir_json_get(value, "tokens"), &n_tokens);
    record->checksum = (uint32_t)checksum;
    record->n_tokens = (uint32_t)n_tokens;
}

static weir_status parse_link(weir_manifest *manifest, const weir_json *link, weir_error *err)
{
    const weir_json *files = weir_json_get(link, "files");
    bool valid =
        weir_json_is(files, WEIR_JSON_OBJECT) && files->length && files->length <= WEIR_MAX_SHARDS;
    for (uint32_t i = 0; valid && i < files->length; i++) {
        weir_shard shard;
        uint64_t fingerprint = 0;
        valid = weir_shard_init(&shard, files->items[i].key) &&
                weir_json_uint(weir_json_get(&files->items[i], "bytes"), &shard.bytes) &&
                weir_json_uint(weir_json_get(&files->items[i], "fingerprint"), &fingerprint);
        shard.fingerprint = (uint32_t)fingerprint;
        weir_buffer_append(&manifest->linked, &shard, sizeof shard);
    }
    copy_string(manifest->linked_trunk, sizeof manifest->linked_trunk,
                weir_json_get(link, "trunk"));
    return valid ? weir_buffer_status(&manifest->linked, err)
                 : weir_fail(err, WEIR_E_CORRUPT, "its list of linked files is not valid");
}

static weir_status parse_share(weir_manifest *manifest, const weir_json *share, weir_error *err)
{
    uint64_t version = 0, rank = 0, n_ranks = 0, cut_from = 0;
    weir_json_uint(weir_json_get(share, "version"), &version);
    if (version > WEIR_SHARE_VERSION)
        return weir_fail(err, WEIR_E_UNSUPPORTED,
                         "the share has version %llu and weir %s reads up to %d; update weir",
                         (unsigned long long)version, WEIR_VERSION, WEIR_SHARE_VERSION);
    if (!version || !weir_json_uint(weir_json_get(share, "rank"), &rank) ||
        !weir_json_uint(weir_json_get(share, "ranks"), &n_ranks) || rank >= n_ranks ||
        n_ranks > WEIR_MAX_RANKS)
        return weir_fail(err, WEIR_E_CORRUPT, "it does not say which share this is");
    weir_json_uint(weir_json_get(share, "cut_from"), &cut_from);
    manifest->share = (weir_row_slice){(uint32_t)rank, (uint32_t)n_ranks};
    manifest->cut_from = (uint32_t)cut_from;
    return WEIR_OK;
}

static weir_status parse_root(weir_manifest *manifest, const weir_json *root, const char *text,
                              size_t length, weir_error *err)
{
    uint64_t checksum, version;
    if (!weir_json_get(root, "crc32c") && !weir_json_equals(weir_json_get(root, "format"), "weir"))
        return weir_fail(err, WEIR_E_UNSUPPORTED, "it is not the manifest of a weir container");
    if (!weir_json_uint(weir_json_get(root, "crc32c"), &checksum) || length < OPENING_BYTES ||
        checksum != weir_crc32c(0, text + OPENING_BYTES, length - OPENING_BYTES) ||
        !weir_json_uint(weir_json_get(root, "version"), &version) || !version)
        return weir_fail(err, WEIR_E_CORRUPT, "bad checksum; " WEIR_DAMAGE_REMEDY);
    manifest->version = (uint32_t)WEIR_MIN(version, UINT32_MAX);
    if (version > WEIR_CONTAINER_VERSION)
        return weir_fail(err, WEIR_E_UNSUPPORTED,
                         "the container has version %llu and weir %s reads up to %d; update weir",
                         (unsigned long long)version, WEIR_VERSION, WEIR_CONTAINER_VERSION);
    manifest->checksum = (uint32_t)checksum;
    copy_string(manifest->source, sizeof manifest->source, weir_json_get(root, "source"));
    copy_string(manifest->revision, sizeof manifest->revision, weir_json_get(root, "revision"));
    parse_calibration(&manifest->calibration, weir_json_get(root, "calibration"));
    const weir_json *link = weir_json_get(root, "link"), *share = weir_json_get(root, "share");
    weir_status st = link ? parse_link(manifest, link, err) : WEIR_OK;
    if (!st && share) st = parse_share(manifest, share, err);
    return st ? st : parse_files(manifest, weir_json_get(root, "files"), err);
}

weir_status weir_manifest_parse(weir_manifest *manifest, const char *text, size_t length,
                                weir_error *err)
{
    *manifest = (weir_manifest){0};
    weir_json_document *document;
    weir_status st = weir_json_parse(text, length, &document, err);
    if (!st) st = parse_root(manifest, weir_json_root(document), text, length, err);
    weir_json_free(document);
    return st;
}

/* A folder's name need not be UTF-8, and JSON must be. */
static void quote(weir_buffer *out, const char *text)
{
    char valid[sizeof((weir_manifest *)0)->source];
    const size_t length = strlen(text);
    memcpy(valid, text, length + 1);
    for (size_t i = 0, n; i < length; i += n) {
        uint32_t code;
        n = weir_utf8_decode(text + i, length - i, &code);
        if (code >= WEIR_UTF8_INVALID) memset(valid + i, '?', n);
    }
    weir_json_quote(out, valid, length);
}

static void print_text(weir_buffer *out, const char *key, const char *text)
{
    weir_buffer_printf(out, ",\n \"%s\": ", key);
    quote(out, text);
}

static void print_calibration(weir_buffer *out, const weir_calibration_record *record)
{
    weir_buffer_append_text(out, "{\"text\": ");
    quote(out, record->text);
    weir_buffer_printf(out, ", \"crc32c\": %u, \"tokens\": %u}", record->checksum,
                       record->n_tokens);
}

static void print_share(weir_buffer *out, const char *before, const weir_manifest *manifest)
{
    weir_buffer_printf(
        out, "%s\"share\": {\"version\": %d, \"rank\": %u, \"ranks\": %u, \"cut_from\": %u}",
        before, WEIR_SHARE_VERSION, manifest->share.rank, manifest->share.n_ranks,
        manifest->cut_from);
}

static void print_link(weir_buffer *out, const weir_manifest *manifest)
{
    weir_buffer_append_text(out, ",\n \"link\": {\"trunk\": ");
    weir_json_quote(out, manifest->linked_trunk, strlen(manifest->linked_trunk));
    weir_buffer_append_text(out, ", \"files\": {");
    for (size_t i = 0; i < weir_shard_count(&manifest->linked); i++) {
        const weir_shard *shard = weir_shard_at(&manifest->linked, i);
        weir_buffer_append_text(out, i ? ",\n  " : "\n  ");
        weir_json_quote(out, shard->name, strlen(shard->name));
        weir_buffer_printf(out, ": {\"bytes\": %llu, \"fingerprint\": %u}",
                           (unsigned long long)shard->bytes, shard->fingerprint);
    }
    weir_buffer_append_text(out, "\n }}");
}

weir_status weir_manifest_print(const weir_manifest *manifest, weir_buffer *out, weir_error *err)
{
    weir_buffer rest = {.failed = manifest->files.failed || manifest->linked.failed};
    weir_buffer_printf(&rest, ",\n \"format\": \"weir\",\n \"version\": %d",
                       WEIR_CONTAINER_VERSION);
    print_text(&rest, "source", manifest->source);
    print_text(&rest, "revision", manifest->revision);
    if (manifest->calibration.n_tokens) {
        weir_buffer_append_text(&rest, ",\n \"calibration\": ");
        print_calibration(&rest, &manifest->calibration);
    }
    if (manifest->share.n_ranks) print_share(&rest, ",\n ", manifest);
    if (manifest->linked.length) print_link(&rest, manifest);
    weir_buffer_append_text(&rest, ",\n \"files\": {");
    for (size_t i = 0; i < weir_manifest_count(manifest); i++) {
        const weir_manifest_file *file = weir_manifest_at(manifest, i);
        weir_buffer_printf(&rest, "%s\n  \"%s\": {\"bytes\": %llu, \"crc32c\": %u", i ? "," : "",
                           file->name, (unsigned long long)file->bytes, file->checksum);
        if (weir_manifest_is_alias(file))
            weir_buffer_printf(&rest, ", \"stored_as\": \"%s\"", file->stored_as);
        weir_buffer_append_text(&rest, "}");
    }
    weir_buffer_append_text(&rest, "\n }\n}\n");
    out->failed |= rest.failed;
    if (!rest.failed)
        weir_buffer_printf(out, OPENING "%s", weir_crc32c(0, rest.data, rest.length), rest.data);
    weir_buffer_free(&rest);
    return weir_buffer_status(out, err);
}

void weir_manifest_free(weir_manifest *manifest)
{
    weir_buffer_free(&manifest->files);
    weir_buffer_free(&manifest->linked);
    *manifest = (weir_manifest){0};
}

/* The revision follows this, and then any share or calibration on a line of its own. */
#define NOTE "This container is not finished. Run the command that made it again.\n"

void weir_note_print(const weir_manifest *manifest, weir_buffer *out)
{
    weir_buffer_printf(out, NOTE "%s", manifest->revision);
    if (manifest->share.n_ranks) {
        print_share(out, "\n{", manifest);
        weir_buffer_append_text(out, "}");
    }
    if (manifest->share.n_ranks || !manifest->calibration.n_tokens) return;
    weir_buffer_append_text(out, "\n");
    print_calibration(out, &manifest->calibration);
}

weir_status weir_note_parse(weir_manifest *manifest, const char *text, weir_error *err)
{
    if (strlen(text) <= strlen(NOTE)) return WEIR_OK;
    const char *revision = text + strlen(NOTE), *end = revision + strcspn(revision, "\n");
    snprintf(manifest->revision, sizeof manifest->revision, "%.*s", (int)(end - revision),
             revision);
    if (!*end) return WEIR_OK;
    weir_json_document *document;
    weir_status st = weir_json_parse(end, strlen(end), &document, err);
    const weir_json *share = st ? NULL : weir_json_get(weir_json_root(document), "share");
    if (share) st = parse_share(manifest, share, err);
    if (!st) parse_calibration(&manifest->calibration, weir_json_root(document));
    weir_json_free(document);
    return st;
}
