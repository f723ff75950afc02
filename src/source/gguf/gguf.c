/* A GGUF model as a source: finding its files, and the table of methods. */
#include "source/gguf/gguf.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/numbers.h"
#include "os/file.h"
#include "source/placement.h"
#include "source/verify.h"

#define SUFFIX ".gguf"
#define PART_PATTERN "-00000-of-00000" SUFFIX /* ends the name of each file of a split model */

/* For each byte of the header, while the tokenizer in it is written out and parsed. */
enum { TOKENIZER_GROWTH = 3, PART_DIGITS = 5 };

typedef struct {
    char *home; /* the folder that the files are in */
    weir_gguf_metadata metadata;
    weir_error fault; /* why the files cannot be used; it waits, so that `verify` can name them */
} gguf_model;

static bool has_suffix(const char *name)
{
    const size_t length = strlen(name);
    return length > strlen(SUFFIX) && strcasecmp(name + length - strlen(SUFFIX), SUFFIX) == 0;
}

/* Where a name's part number starts; 0 if it is not that of a part. */
static size_t part_at(const char *name)
{
    const size_t length = strlen(name), start = length - strlen(PART_PATTERN);
    if (length < strlen(PART_PATTERN)) return 0;
    for (size_t i = 0; PART_PATTERN[i]; i++) {
        const char c = name[start + i];
        if (PART_PATTERN[i] == '0' ? c < '0' || c > '9' : c != PART_PATTERN[i]) return 0;
    }
    return start + 1;
}

static weir_status list_files(weir_folder *folder, const char *name, weir_error *err)
{
    const size_t at = part_at(name);
    const unsigned long n = at ? strtoul(name + at + PART_DIGITS + strlen("-of-"), NULL, 10) : 1;
    weir_shard shard;
    if (!weir_shard_init(&shard, name) || !n || n > WEIR_MAX_SHARDS)
        return weir_fail(err, WEIR_E_LIMIT,
                         "%s: the limits are a name of 127 bytes, and 1 to %d parts; rename it",
                         folder->path, WEIR_MAX_SHARDS);
    for (unsigned long part = 1; part <= n; part++) {
        if (at)
            snprintf(shard.name + at, sizeof shard.name - at, "%05lu%s", part,
                     name + at + PART_DIGITS);
        weir_buffer_append(&folder->catalogue.shards, &shard, sizeof shard);
    }
    return weir_buffer_status(&folder->catalogue.shards, err);
}

static void check_part(weir_gguf_reader *r, const weir_gguf_metadata *m, size_t nth, size_t n)
{
    const double number = weir_gguf_single(weir_gguf_find(m, "split.no"), 0),
                 stated = weir_gguf_single(weir_gguf_find(m, "split.count"), 0),
                 count = stated ? stated : 1; /* merged parts have a count of 0 */
    if (number != (double)nth || count != (double)n)
        weir_gguf_fail(r, WEIR_E_CORRUPT,
                       "it is part %.0f of %.0f, and its name says otherwise; keep a split model's "
                       "files together, under names such as NAME-00001-of-00003" SUFFIX,
                       number + 1, count);
}

/* Reads a listed file's header. The first has the model's metadata. */
static weir_status add_file(weir_folder *folder, size_t nth, weir_error *err)
{
    gguf_model *model = folder->state;
    weir_catalogue *c = &folder->catalogue;
    weir_shard *file = weir_shard_at(&c->shards, nth);
    const size_t n = weir_shard_count(&c->shards);
    weir_status st = folder->source->file_size(folder->source->user, file->name, &file->bytes, err);
    if (st == WEIR_E_NOT_FOUND && n > 1)
        return weir_fail(err, WEIR_E_CORRUPT, "%s/%s is missing; download all %zu parts",
                         model->home, file->name, n);
    if (st) return st;
    weir_gguf_metadata own = {0}, *metadata = nth ? &own : &model->metadata;
    weir_gguf_reader reader = weir_gguf_reader_open(folder->source, file, err);
    weir_gguf_read_header(&reader, (uint16_t)nth, metadata, c);
    check_part(&reader, metadata, nth, n);
    if (!nth) c->parsing_bytes = TOKENIZER_GROWTH * reader.offset;
    weir_gguf_metadata_free(&own);
    if ((st = weir_gguf_reader_close(&reader)) && st != WEIR_E_IO)
        weir_error_prefix(err, "%s/%s", model->home, file->name);
    return st;
}

static weir_status read_files(weir_folder *folder, weir_error *err)
{
    weir_catalogue *c = &folder->catalogue;
    weir_status st = WEIR_OK;
    for (size_t i = 0; !st && i < weir_shard_count(&c->shards); i++) st = add_file(folder, i, err);
    if (st) return st;
    c->location = folder->path;
    return weir_catalogue_seal(c, err);
}

typedef struct {
    char names[2][WEIR_SHARD_NAME_BYTES + 1]; /* of the first two models */
    size_t count;
} listed_models;

/* Image towers, draft heads and importance matrices are GGUF files too. */
static void note_model(void *user, const char *name)
{
    listed_models *found = user;
    const size_t at = part_at(name);
    if (!has_suffix(name) || *name == '.' || strstr(name, "mmproj") ||
        strncmp(name, "mtp-", 4) == 0 || strncmp(name, "imatrix", 7) == 0 ||
        strstr(name, "imatrix" SUFFIX) || (at && strtoul(name + at, NULL, 10) != 1))
        return;
    if (found->count < WEIR_COUNT(found->names))
        snprintf(found->names[found->count], sizeof *found->names, "%s", name);
    found->count++;
}

/* Published weights come first. */
static weir_status search_folder(const weir_folder *folder, listed_models *found, weir_error *err)
{
    bool has;
    weir_status st = weir_source_has(folder->source, "model.safetensors.index.json", &has, err);
    if (!st && !has) st = weir_source_has(folder->source, "model.safetensors", &has, err);
    if (!st && !has) st = weir_list_folder(folder->io, folder->path, note_model, found, err);
    if (st || found->count < 2) return st;
    return weir_fail(err, WEIR_E_ARGUMENT,
                     "%s holds %zu GGUF models, such as %s and %s; give the path of one",
                     folder->path, found->count, found->names[0], found->names[1]);
}

/* Ollama's files have no suffix. */
static weir_status look_at_file(const weir_folder *folder, listed_models *found, weir_error *err)
{
    char magic[4] = {0};
    weir_file file;
    weir_status st = weir_file_open(&file, folder->io, folder->path, NULL, WEIR_OPEN_READ, err);
    if (!st && file.bytes >= sizeof magic) st = weir_file_read(&file, 0, magic, sizeof magic, err);
    weir_file_close(&file);
    if (has_suffix(folder->path) || memcmp(magic, "GGUF", sizeof magic) == 0)
        snprintf(found->names[found->count++], sizeof *found->names, "%s",
                 weir_path_name(folder->path));
    return st;
}

/* A caller's source is a GGUF file if it is named for one of its own files. */
static weir_status look_at_source(const weir_folder *folder, listed_models *found, weir_error *err)
{
    bool has = false;
    const char *name = weir_path_name(folder->path);
    const weir_status st =
        has_suffix(name) ? weir_source_has(folder->source, name, &has, err) : WEIR_OK;
    if (has) snprintf(found->names[found->count++], sizeof *found->names, "%s", name);
    return st;
}

static char *home_of(const weir_folder *folder, bool is_file)
{
    const size_t length = is_file ? weir_path_folder_length(folder->path) : strlen(folder->path);
    char *home = weir_path_join(is_file && !length ? "." : folder->path, NULL);
    if (home && length) home[length] = '\0';
    return home;
}

static weir_status recognise(weir_folder *folder, const weir_buffer *manifest, weir_error *err)
{
    if (manifest) return WEIR_OK;
    listed_models found = {0};
    const bool is_local = folder->source == &folder->local.source;
    weir_status st = !is_local         ? look_at_source(folder, &found, err)
                     : folder->is_file ? look_at_file(folder, &found, err)
                                       : search_folder(folder, &found, err);
    if (st || !found.count) return st;
    gguf_model *model = calloc(1, sizeof *model);
    folder->methods = &weir_source_gguf;
    folder->state = model;
    if (!model || !(model->home = home_of(folder, folder->is_file || !is_local)))
        return weir_fail_memory(err);
    folder->kind = WEIR_KIND_GGUF;
    folder->is_file = false; /* it stands for no config.json */
    weir_local_source_init(&folder->local, folder->io, model->home);
    if ((st = list_files(folder, found.names[0], err))) return st;
    weir_error cause;
    if (read_files(folder, &cause)) model->fault = cause;
    folder->held_bytes = model->metadata.keys.capacity + model->metadata.values.capacity;
    return WEIR_OK;
}

static void close_model(void *state)
{
    gguf_model *model = state;
    weir_gguf_metadata_free(&model->metadata);
    free(model->home);
    free(model);
}

static weir_status report_fault(const weir_folder *folder, weir_error *err)
{
    const weir_error *fault = &((const gguf_model *)folder->state)->fault;
    return fault->status ? weir_fail(err, fault->status, "%s", fault->message) : WEIR_OK;
}

static weir_status open_weights(weir_folder *folder, weir_error *err)
{
    return report_fault(folder, err);
}

static weir_status read_small_file(const weir_folder *folder, const char *name,
                                   weir_buffer *contents, weir_error *err)
{
    static const struct {
        const char *name;
        void (*write)(weir_gguf_writer *);
    } files[] = {{"config.json", weir_gguf_config_json},
                 {"generation_config.json", weir_gguf_generation_config_json},
                 {"tokenizer.json", weir_gguf_tokenizer_json},
                 {"tokenizer_config.json", weir_gguf_tokenizer_config_json},
                 {"tiktoken.model", weir_gguf_tiktoken_model},
                 {"chat_template.jinja", weir_gguf_chat_template_jinja}};
    const weir_catalogue *c = &folder->catalogue;
    weir_status st = report_fault(folder, err);
    for (size_t i = 0; !st && i < WEIR_COUNT(files); i++) {
        if (strcmp(name, files[i].name) != 0) continue;
        weir_gguf_writer w = {
            weir_gguf_reader_open(folder->source, weir_shard_at(&c->shards, 0), err),
            &((const gguf_model *)folder->state)->metadata, c, contents};
        files[i].write(&w);
        if ((st = weir_gguf_reader_close(&w.reader))) weir_error_prefix(err, "%s", folder->path);
    }
    if (st || (st = weir_buffer_status(contents, err)) || contents->length) return st;
    return weir_fail(err, WEIR_E_NOT_FOUND, "%s has no %s", folder->path, name);
}

static weir_status identify(weir_folder *folder, weir_hasher *hasher, weir_error *err)
{
    return weir_folder_sample(folder, NULL, hasher, err);
}

/* Each of an expert's matrices keeps its own type. The storage names that of the first. */
static weir_status place_tensor(weir_placement *p, weir_tensor *t, weir_error *err)
{
    const weir_tensor_spec *spec = t->spec;
    if (spec->role != WEIR_ROLE_EXPERTS) return weir_place_published(p, t, err);
    weir_storage *s = &t->storage;
    *s = (weir_storage){.kind = WEIR_RECORD_IN_PLACE,
                        .record_rows = spec->rows,
                        .n_records = spec->n_groups,
                        .stride = WEIR_VIEW_BYTES};
    for (uint32_t m = 0; m < WEIR_EXPERT_MATRICES; m++) {
        weir_published found;
        const weir_status st = weir_catalogue_find(&p->folder->catalogue, spec, m, 0, &found, err);
        if (st) return st;
        p->used[found.values.shard] = true;
        if (m == WEIR_GATE) s->format = found.format;
        s->stride += weir_gather_room(found.format, found.rows, found.cols);
        s->bytes += spec->n_groups * weir_value_bytes(found.format, found.rows, found.cols);
    }
    if (s->stride <= WEIR_MAX_RECORD_BYTES) return WEIR_OK;
    return weir_fail(err, WEIR_E_LIMIT, "%s: an expert is past the limit of 1 GiB",
                     p->folder->path);
}

static weir_status place(weir_placement *p, weir_error *err)
{
    return weir_place_each(p, place_tensor, err);
}

static weir_status verify_file(weir_verifier *v, size_t nth, weir_error *err)
{
    weir_status st = add_file(v->folder, nth, err);
    if (!st)
        st = weir_verifier_open(v, weir_shard_at(&v->folder->catalogue.shards, nth)->name, err);
    return st ? st : weir_verifier_read(v, 0, v->buffered.bytes, NULL, err);
}

static weir_status verify(weir_verifier *v, weir_error *err)
{
    weir_gguf_metadata_free(&((gguf_model *)v->folder->state)->metadata);
    weir_buffer_truncate(&v->folder->catalogue.entries, 0);
    return weir_verify_shards(v, "GGUF files", verify_file, err);
}

static void reword(weir_error *err)
{
    /* A name that holds another comes before it. */
    static const char *const names[][2] = {
        {"tokenizer.json or tiktoken.model; add the publisher's tokenizer files, or", "tokenizer;"},
        {"/tiktoken.model", ": its tokenizer"},
        {"/tokenizer.json", ": its tokenizer"},
        {"/tokenizer_config.json", ": its tokenizer"},
        {"/generation_config.json", ": its metadata"},
        {"/config.json", ": its metadata"},
        {"its config.json", "its metadata"},
        {"config.json", "its metadata"},
    };
    weir_error_reword(err, names, WEIR_COUNT(names));
}

const weir_source_methods weir_source_gguf = {
    .is_quantised = true,
    .recognise = recognise,
    .read = read_small_file,
    .open_weights = open_weights,
    .identify = identify,
    .place = place,
    .fetch = weir_fetch_published,
    .verify = verify,
    .close = close_model,
    .respell = weir_gguf_respell,
    .reword = reword,
};
