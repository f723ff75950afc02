/* A checkpoint's index and the headers of two shards. No read may leave its file.
 * Parts: the mode (odd: the shards bring their own length), the index, and the shards. */
#include "fuzz/harness.h"
#include "source/checkpoint/checkpoint.h"
#include "source/gather.h"

enum { N_FILES = 3, DATA_BYTES = 1 << 14 };

/* Each file is followed by `n_zeros`. */
typedef struct {
    weir_buffer files[N_FILES];
    size_t n_zeros[N_FILES];
} folder;

static size_t find_file(const folder *f, const char *name)
{
    static const char *const names[N_FILES] = {"model.safetensors.index.json", "model.safetensors",
                                               "b"};
    REQUIRE(name[0] != '/' && strncmp(name, "../", 3) != 0 && !strstr(name, "/../"));
    size_t i = 0;
    while (i < N_FILES && (!f->files[i].length || strcmp(name, names[i]) != 0)) i++;
    return i;
}

static weir_status file_size(void *user, const char *name, uint64_t *bytes, weir_error *err)
{
    const folder *f = user;
    const size_t i = find_file(f, name);
    if (i == N_FILES) return weir_fail(err, WEIR_E_NOT_FOUND, "no %s", name);
    *bytes = f->files[i].length + f->n_zeros[i];
    return WEIR_OK;
}

static weir_status read_range(void *user, const char *name, uint64_t offset, void *into,
                              size_t bytes, weir_error *err)
{
    uint64_t size;
    REQUIRE(!file_size(user, name, &size, err) && offset <= size && bytes <= size - offset);
    const weir_buffer *file = &((folder *)user)->files[find_file(user, name)];
    memset(into, 0, bytes);
    if (offset < file->length)
        memcpy(into, file->data + offset, WEIR_MIN(bytes, file->length - offset));
    return WEIR_OK;
}

static weir_status read_shard(void *catalogue, uint32_t shard, uint64_t offset, void *into,
                              size_t bytes, weir_error *err)
{
    (void)err;
    const uint64_t size = weir_shard_at(&((weir_catalogue *)catalogue)->shards, shard)->bytes;
    REQUIRE(offset <= size && bytes <= size - offset);
    memset(into, 0, weir_round_up(bytes, WEIR_IO_ALIGNMENT));
    return WEIR_OK;
}

/* Asks for a tensor as a config.json that agrees with it would, and for its last row alone. */
static void read_tensor(weir_catalogue *catalogue, const weir_entry *entry)
{
    const char *packed = strstr(entry->name, "_packed");
    if (!entry->rows || entry->rows > DATA_BYTES || !entry->cols || entry->cols > DATA_BYTES)
        return;
    weir_tensor_spec spec = {.n_groups = 1,
                             .rows = (uint32_t)entry->rows,
                             .cols = (uint32_t)entry->cols * (packed ? 2 : 1)};
    spec.origins[0] = (weir_origin){.rows = spec.rows, .cols = spec.cols};
    snprintf(spec.origins[0].name, WEIR_NAME_BYTES, "%.*s",
             packed ? (int)(packed - entry->name) : WEIR_NAME_BYTES - 1, entry->name);
    weir_published wanted[2];
    weir_matrix views[2];
    weir_error err;
    if (!accepted(weir_catalogue_find(catalogue, &spec, 0, 0, &wanted[0], &err), &err)) return;
    wanted[1] = weir_published_rows(&wanted[0], spec.rows - 1, 1);
    const weir_shard_reader reader = {catalogue, WEIR_IO_ALIGNMENT, read_shard};
    uint8_t *room = malloc(weir_gather_room(wanted[0].format, spec.rows, spec.cols) +
                           weir_gather_room(wanted[0].format, 1, spec.cols));
    float *row = malloc(spec.cols * sizeof *row);
    REQUIRE(!weir_gather(&reader, wanted, 2, room, views, &err));
    for (size_t i = 0; i < 2; i++) weir_matrix_row(&views[i], views[i].rows - 1, row);
    free(row);
    free(room);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    weir_span input = {(const char *)data, size};
    const bool raw = next_mode(&input) % 2;
    folder f = {.n_zeros = {0, raw ? 0 : DATA_BYTES, raw ? 0 : DATA_BYTES}};
    for (size_t i = 0; i < N_FILES; i++) {
        const weir_span part = next_part(&input);
        if (f.n_zeros[i])
            append_header(&f.files[i], part, 1, 0);
        else
            weir_buffer_append(&f.files[i], part.text, part.length);
    }
    const weir_source source = {
        .user = &f, .name = "fuzz", .file_size = file_size, .read = read_range};
    weir_catalogue catalogue = {0};
    weir_error err;
    if (accepted(weir_checkpoint_list(&source, &catalogue, &err), &err) &&
        accepted(weir_checkpoint_read(&source, &catalogue, &err), &err))
        for (size_t i = 0; i < weir_catalogue_count(&catalogue); i++)
            read_tensor(&catalogue, weir_catalogue_at(&catalogue, i));
    weir_catalogue_free(&catalogue);
    for (size_t i = 0; i < N_FILES; i++) weir_buffer_free(&f.files[i]);
    return 0;
}
