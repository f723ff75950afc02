/* A .waste container. Whatever opens must read within its files and decode within its memory.
 * Parts: manifest.json, vision.json, specials.json, and the starts of the codebooks and a bank. */
#include "convert/convert.h"
#include "fuzz/harness.h"
#include "support/memory_io.h"

enum { MOST_TENSORS = 64, MOST_STRIDE = 1 << 22 };

static void put(memory_io *disk, const char *path, weir_span start, size_t least_bytes)
{
    const size_t bytes = WEIR_MAX(start.length, least_bytes);
    if (!bytes) return;
    uint8_t *data = calloc(bytes, 1);
    if (start.length) memcpy(data, start.text, start.length);
    memory_io_put(disk, path, data, bytes);
    free(data);
}

static void decode_last_row(const weir_matrix *matrix)
{
    float *row = malloc(WEIR_MAX(weir_padded_cols(matrix->cols), 1) * sizeof *row);
    weir_matrix_row(matrix, matrix->rows - 1, row);
    free(row);
}

static void read_tensor(weir_store *store, const weir_tensor *t)
{
    if (t->storage.stride > MOST_STRIDE) return;
    uint8_t *into = aligned_alloc(WEIR_IO_ALIGNMENT, t->storage.stride);
    for (uint32_t r = 0; r < WEIR_MIN(t->storage.n_records, 2); r++) {
        weir_error err;
        if (!accepted(weir_store_read(store, t->first_record + r, into, &err), &err)) continue;
        weir_expert views = {.matrices = {weir_tensor_rows(t, r, into)}};
        if (t->spec->role == WEIR_ROLE_EXPERTS) views = weir_tensor_expert(t, into);
        for (uint32_t m = 0; m < weir_spec_matrices(t->spec); m++)
            decode_last_row(&views.matrices[m]);
    }
    free(into);
}

/* The files that are made must be JSON, whatever they are made from. */
static void read_small_files(const weir_folder *folder)
{
    static const char *const names[] = {"config.json", "preprocessor_config.json",
                                        "tokenizer_config.json"};
    for (size_t i = 0; folder && folder->kind == WEIR_KIND_WASTE && i < WEIR_COUNT(names); i++) {
        weir_buffer text = {0};
        weir_json_document *document = NULL;
        weir_error err;
        if (accepted(weir_folder_read(folder, names[i], &text, &err), &err))
            REQUIRE(weir_json_parse(text.data, text.length, &document, &err) != WEIR_E_CORRUPT);
        weir_json_free(document);
        weir_buffer_free(&text);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    weir_span input = {(const char *)data, size};
    memory_io disk;
    memory_io_init(&disk);
    disk.io.make_folder(&disk.io, "m", false);
    put(&disk, "m/manifest.json", next_part(&input), 0);
    put(&disk, "m/vision.json", next_part(&input), 0);
    put(&disk, "m/specials.json", next_part(&input), 0);
    put(&disk, "m/codebooks.bin", next_part(&input), WEIR_IO_ALIGNMENT);
    put(&disk, "m/bank", input, 2 * (size_t)WEIR_IO_ALIGNMENT);
    put(&disk, "m/trunk.bin", (weir_span){0}, 4 * (size_t)WEIR_IO_ALIGNMENT);

    weir_description d;
    weir_error err;
    const weir_options options = {.exact = size % 2};
    if (accepted(weir_description_open_for(&d, &disk.io, "m", &options, &err), &err) && d.store) {
        for (size_t t = 0; t < WEIR_MIN(d.n_tensors, MOST_TENSORS); t++)
            read_tensor(d.store, &d.tensors[t]);
        accepted(weir_vet(&d, &(weir_log){0}, &err), &err);
    }
    read_small_files(d.folder);
    weir_description_close(&d);
    memory_io_free(&disk);
    return 0;
}
