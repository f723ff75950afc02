/* A GGUF file's header, followed by zeros. Whatever opens must read within the file and decode
 * within its memory, and its small files must be JSON. */
#include "base/crc32c.h"
#include "convert/convert.h"
#include "fuzz/harness.h"
#include "source/placement.h"

enum { FILE_BYTES = 1 << 26, MOST_HEADER_BYTES = 1 << 17, MOST_TENSORS = 8, MOST_STRIDE = 1 << 18 };

static weir_status file_size(void *user, const char *name, uint64_t *bytes, weir_error *err)
{
    const weir_span *start = user;
    if (strcmp(name, "m.gguf") != 0) return weir_fail(err, WEIR_E_NOT_FOUND, "no %s", name);
    *bytes = start->length % 8 == 7 ? start->length : FILE_BYTES; /* some files are cut */
    return WEIR_OK;
}

static weir_status read_range(void *user, const char *name, uint64_t offset, void *into,
                              size_t bytes, weir_error *err)
{
    const weir_span *start = user;
    uint64_t size;
    REQUIRE(!file_size(user, name, &size, err) && offset <= size && bytes <= size - offset);
    memset(into, 0, bytes);
    if (offset < start->length)
        memcpy(into, start->text + offset, WEIR_MIN(bytes, start->length - offset));
    return WEIR_OK;
}

/* Megabytes of empty texts would only be slow. */
static weir_status read_header(void *user, const char *name, uint64_t offset, void *into,
                               size_t bytes, weir_error *err)
{
    if (offset > MOST_HEADER_BYTES) return weir_fail(err, WEIR_E_IO, "the drive has failed");
    return read_range(user, name, offset, into, bytes, err);
}

static weir_status read_shard(void *user, uint32_t shard, uint64_t offset, void *into, size_t bytes,
                              weir_error *err)
{
    REQUIRE(shard == 0);
    memset(into, 0, weir_round_up(bytes, WEIR_IO_ALIGNMENT));
    return read_range(user, "m.gguf", offset, into, bytes, err);
}

static void read_last_record(const weir_placement *p, weir_span *start, const weir_tensor *t)
{
    if (!t->storage.stride || t->storage.stride > MOST_STRIDE) return;
    const weir_shard_reader reader = {start, WEIR_IO_ALIGNMENT, read_shard};
    const uint32_t last = t->storage.n_records - 1;
    uint8_t *into = aligned_alloc(WEIR_IO_ALIGNMENT, t->storage.stride);
    weir_error err;
    if (accepted(p->folder->methods->fetch(p, &reader, t, last, false, into, &err), &err)) {
        weir_expert views = {.matrices = {weir_tensor_rows(t, last, into)}};
        if (t->spec->role == WEIR_ROLE_EXPERTS) views = weir_tensor_expert(t, into);
        for (const weir_matrix *m = views.matrices;
             m < views.matrices + weir_spec_matrices(t->spec); m++) {
            float *row = malloc(WEIR_MAX(weir_padded_cols(m->cols), 1) * sizeof *row);
            weir_matrix_row(m, m->rows - 1, row);
            free(row);
        }
    }
    free(into);
}

static void read_tensors(const weir_description *d, weir_span *start)
{
    weir_placement p = {d->folder, d->tensors, d->n_tensors, .trunk = WEIR_PRECISION_EXACT};
    weir_error err;
    const size_t first = weir_crc32c(0, start->text, start->length);
    if (accepted(weir_placement_init(&p, &err), &err))
        for (size_t i = 0; i < MOST_TENSORS; i++)
            read_last_record(&p, start, &d->tensors[(first + i) % d->n_tensors]);
    weir_placement_free(&p);
}

static void parse_config(const weir_small_file *config)
{
    weir_json_document *document = NULL;
    weir_error err;
    const weir_buffer *text = &config->contents;
    REQUIRE(weir_json_parse(text->data, text->length, &document, &err) != WEIR_E_CORRUPT);
    weir_json_free(document);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    weir_span start = {(const char *)data, size};
    const weir_source source = {
        .user = &start, .name = "fuzz/m.gguf", .file_size = file_size, .read = read_header};
    weir_folder *folder;
    weir_description d;
    weir_error err;
    if (!accepted(weir_folder_open_source(NULL, &source, NULL, &folder, &err), &err)) return 0;
    parse_config(folder->small_files);
    const weir_options options = {.experts = WEIR_PRECISION_4};
    if (accepted(weir_description_adopt(&d, folder, &options, &err), &err)) {
        accepted(weir_vet(&d, &(weir_log){0}, &err), &err);
        read_tensors(&d, &start);
    }
    weir_description_close(&d);
    return 0;
}
