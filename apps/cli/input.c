#include "input.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/decimal.h"
#include "common/messages.h"

#define SEPARATORS " \t\n\v\f\r,[]"

const char *input_operand(const cli_args *args)
{
    const char *operand = args_operand(args, 1);
    return operand || args->file || args->files.count || isatty(STDIN_FILENO) ? operand : "-";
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
    byte_buffer text;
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
