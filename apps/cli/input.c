#include "input.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/messages.h"
#include "values.h"

#define MAX_INPUT_BYTES ((size_t)1 << 30)
#define SEPARATORS " \t\n\v\f\r,[]"

const char *input_name(const char *path) { return strcmp(path, "-") ? path : "standard input"; }

const char *input_operand(const cli_args *args)
{
    const char *operand = args_operand(args, 1);
    return operand || args->file || args->files.count || isatty(STDIN_FILENO) ? operand : "-";
}

static weir_status read_stream(FILE *stream, const char *name, owned_text *bytes, weir_error *err)
{
    for (size_t capacity = 1 << 16; capacity <= MAX_INPUT_BYTES; capacity *= 2) {
        char *data = realloc(bytes->data, capacity + 1);
        if (!data) return fail_memory(err);
        bytes->data = data;
        bytes->length += fread(data + bytes->length, 1, capacity - bytes->length, stream);
        data[bytes->length] = '\0';
        if (ferror(stream)) return fail_errno(err, "read", name);
        if (feof(stream)) return WEIR_OK;
    }
    return fail(err, WEIR_E_LIMIT, "%s is too long: input must be under 1 GiB", name);
}

weir_status read_bytes(const char *path, owned_text *bytes, weir_error *err)
{
    *bytes = (owned_text){0};
    if (!strcmp(path, "-")) return read_stream(stdin, input_name(path), bytes, err);
    FILE *file = fopen(path, "rb");
    if (!file) return fail_errno(err, "open", path);
    const weir_status status = read_stream(file, path, bytes, err);
    fclose(file);
    return status;
}

weir_status read_text(const char *path, owned_text *text, weir_error *err)
{
    const weir_status status = read_bytes(path, text, err);
    return status ? status : normalise_text(text, input_name(path), err);
}

weir_status ids_append(id_list *ids, const int32_t *more, size_t count, weir_error *err)
{
    size_t capacity = 64; /* in steps, so that most calls move nothing */
    while (capacity < ids->count + count) capacity *= 2;
    int32_t *items = realloc(ids->items, capacity * sizeof *items);
    if (!items) return fail_memory(err);
    if (count) memcpy(items + ids->count, more, count * sizeof *items);
    *ids = (id_list){items, ids->count + count};
    return WEIR_OK;
}

weir_status text_append(owned_text *text, const char *more, size_t length, weir_error *err)
{
    char *data = realloc(text->data, text->length + length + 1);
    if (!data) return fail_memory(err);
    if (length) memcpy(data + text->length, more, length);
    *text = (owned_text){data, text->length + length};
    data[text->length] = '\0';
    return WEIR_OK;
}

/* Narrows a JSON object to the array under "ids", and leaves any other text as it is. */
static void unwrap_json(const char **start, const char **end)
{
    const char *key = (*start)[strspn(*start, " \t\n")] == '{' ? strstr(*start, "\"ids\"") : NULL;
    const char *open = key ? strchr(key, '[') : NULL, *close = open ? strchr(open, ']') : NULL;
    if (!close) return;
    *start = open;
    *end = close;
}

static weir_status refuse_word(const char *text, const char *word, const char *name,
                               weir_error *err)
{
    size_t line = 1;
    for (const char *c = text; c < word; c++) line += *c == '\n';
    const size_t length = strcspn(word, SEPARATORS);
    return fail(err, WEIR_E_CORRUPT,
                "%s, line %zu: '%.*s' is not a token id; expected whole numbers separated by "
                "white space or commas",
                name, line, length < 40 ? (int)length : 40, word);
}

weir_status parse_ids(const char *text, size_t length, const char *name, id_list *ids,
                      weir_error *err)
{
    int32_t *items = realloc(ids->items, (ids->count + length / 2 + 1) * sizeof *items);
    if (!items) return fail_memory(err);
    ids->items = items;

    const char *at = text, *end = text + length;
    unwrap_json(&at, &end);
    while ((at += strspn(at, SEPARATORS)) < end) {
        const char *word = at;
        uint64_t id;
        if (!take_decimal(&at, INT32_MAX, &id) || strcspn(at, SEPARATORS))
            return refuse_word(text, word, name, err);
        items[ids->count++] = (int32_t)id;
    }
    return WEIR_OK;
}

weir_status read_ids(const char *path, id_list *ids, weir_error *err)
{
    *ids = (id_list){0};
    owned_text text;
    weir_status status = read_text(path, &text, err);
    if (!status) status = parse_ids(text.data, text.length, input_name(path), ids, err);
    free(text.data);
    return status;
}

weir_status check_ids(const id_list *ids, const char *path, uint32_t vocab_size, weir_error *err)
{
    if (!ids->count) return fail(err, WEIR_E_CORRUPT, "%s holds no token ids", input_name(path));
    for (size_t i = 0; i < ids->count; i++)
        if ((uint32_t)ids->items[i] >= vocab_size)
            return fail(err, WEIR_E_LIMIT,
                        "%s: token id %d, at position %zu, is outside the model's vocabulary of %u",
                        input_name(path), ids->items[i], i, vocab_size);
    return WEIR_OK;
}
