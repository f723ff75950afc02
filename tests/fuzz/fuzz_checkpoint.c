/* A checkpoint's index and the headers of two shards. No read may leave its file.
 * Parts: the mode (odd: the shards bring their own length), the index, and the shards. */
#include "format/checkpoint.h"
#include "fuzz/harness.h"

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

/* Asks for a tensor as a config.json that agrees with it would. */
static void read_tensor(const weir_checkpoint *checkpoint, const weir_safetensor *tensor)
{
    const char *packed = strstr(tensor->name, "_packed");
    if (!tensor->rows || tensor->rows > DATA_BYTES || !tensor->cols || tensor->cols > DATA_BYTES)
        return;
    weir_origin origin = {.rows = tensor->rows, .cols = (uint32_t)tensor->cols * (packed ? 2 : 1)};
    snprintf(origin.name, sizeof origin.name, "%.*s",
             packed ? (int)(packed - tensor->name) : WEIR_NAME_BYTES - 1, tensor->name);
    weir_published found;
    weir_error err;
    if (!accepted(weir_checkpoint_find(checkpoint, &origin, 0, &found, &err), &err)) return;
    uint8_t *rows = malloc(weir_matrix_bytes(found.format, origin.rows, origin.cols));
    REQUIRE(!weir_checkpoint_read(checkpoint, &found, 0, (uint32_t)origin.rows, rows, &err));
    free(rows);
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
    weir_checkpoint *checkpoint;
    weir_error err;
    if (accepted(weir_checkpoint_open(&source, &checkpoint, &err), &err))
        for (size_t i = 0; i < weir_checkpoint_count(checkpoint); i++)
            read_tensor(checkpoint, weir_checkpoint_at(checkpoint, i));
    weir_checkpoint_close(checkpoint);
    for (size_t i = 0; i < N_FILES; i++) weir_buffer_free(&f.files[i]);
    return 0;
}
