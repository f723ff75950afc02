/* RFC 4180, with the byte-order mark by which Excel knows UTF-8. */
#include "batch/csv.h"

#include <stdlib.h>
#include <string.h>

#include "common/encoding.h"
#include "common/files.h"
#include "common/messages.h"
#include "server/request.h"

#define WHOLE_ANSWER "answer" /* the column of one that is no object */

static bool ends_line(uint32_t c) { return c == '\n' || c == '\r'; }

/* It looks no further than the line, since the next has its own guard. */
static bool starts_formula(const char *text, size_t length)
{
    uint32_t c = ' ';
    for (size_t at = 0, width; at < length && !ends_line(c) && (c <= ' ' || c == 0xa0 || c == '"');
         at += width)
        c = utf8_next(text + at, length - at, &width);
    if (c > 0xff00 && c < 0xff5f) c -= 0xff00 - ' '; /* the full-width forms */
    return c == '=' || c == '+' || c == '-' || c == '@';
}

/* An apostrophe keeps a spreadsheet from computing a text. Where the list separator is a semicolon,
 * a cell also begins after each of those, and after each line's end. */
static void add_text(byte_buffer *out, const char *text, size_t length)
{
    bytes_add(out, "\"", 1);
    for (size_t at = 0; at < length; at++) {
        if ((!at || text[at - 1] == ';' || ends_line((unsigned char)text[at - 1])) &&
            starts_formula(text + at, length - at))
            bytes_add(out, "'", 1);
        if (text[at] == '"') bytes_add(out, "\"", 1);
        if ((unsigned char)text[at] >= ' ' || text[at] == '\n' || text[at] == '\t')
            bytes_add(out, text + at, 1);
    }
    bytes_add(out, "\"", 1);
}

static void add_cell(byte_buffer *out, const json_t *value, const char *after)
{
    char *text = !value || json_is_string(value)
                     ? NULL
                     : json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    if (json_is_string(value))
        add_text(out, json_string_value(value), json_string_length(value));
    else if (text && (json_is_array(value) || json_is_object(value)))
        add_text(out, text, strlen(text));
    else if (text)
        bytes_printf(out, "%s", text);
    else
        out->failed |= value != NULL;
    bytes_printf(out, "%s", after);
    free(text);
}

/* The text of a reply in any dialect; of an embedding, its vectors. */
static json_t *answer_in(const json_t *line)
{
    if (json_object_get(line, "answer")) return field_of(line, "answer");
    const json_t *body = field_of(field_of(line, "response"), "body"),
                 *choice = json_array_get(field_of(body, "choices"), 0),
                 *message = field_of(choice, "message"), *output = field_of(body, "output");
    if (message) return field_of(message, field_of(message, "content") ? "content" : "tool_calls");
    if (choice) return field_of(choice, "text");
    if (output) body = json_array_get(output, json_array_size(output) - 1);
    json_t *parts = field_of(body, "content"),
           *text = field_of(json_array_get(parts, json_array_size(parts) - 1), "text");
    return text ? text : parts ? parts : field_of(body, "data");
}

/* A new array of [custom_id, answer, error], in the items' order; or NULL. */
static json_t *gather_rows(answer_file *a)
{
    json_t *rows = json_array();
    for (size_t i = 0; rows && i < a->list->count; i++) {
        if (!answers_line(a, i)) continue;
        json_t *line = answers_read(a, answers_line(a, i));
        json_t *row = line ? json_pack("[O?, O?, O?]", field_of(line, "custom_id"), answer_in(line),
                                       field_of(field_of(line, "error"), "message"))
                           : NULL;
        json_decref(line);
        if (!json_array_append_new(rows, row)) continue;
        json_decref(rows);
        return NULL;
    }
    return rows;
}

static json_t *cell_of(const json_t *row, size_t index)
{
    json_t *value = json_array_get(row, index);
    return json_is_null(value) ? NULL : value;
}

/* A new object whose keys are the schema's properties, and then any others that answers have. */
static json_t *choose_columns(const json_t *schema, const json_t *rows)
{
    json_t *properties = field_of(schema, "properties"),
           *columns = json_is_object(properties) ? json_copy(properties) : json_object();
    bool has_whole = false;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *answer = cell_of(json_array_get(rows, i), 1);
        json_object_update_missing(columns, answer);
        has_whole |= answer && !json_is_object(answer);
    }
    if (has_whole || !json_object_size(columns))
        json_object_set(columns, WHOLE_ANSWER, json_null());
    return columns;
}

static void add_header(byte_buffer *out, const char *first, json_t *columns)
{
    const char *key;
    json_t *unused;
    bytes_printf(out, "\xef\xbb\xbf\"%s\",", first);
    json_object_foreach (columns, key, unused) {
        const bool clashes = !strcmp(key, first) || !strcmp(key, "error");
        json_t *name = json_sprintf("%s%s", clashes ? "answer." : "", key);
        out->failed |= !name;
        add_cell(out, name, ",");
        json_decref(name);
    }
    bytes_printf(out, "\"error\"\r\n");
}

static void add_row(byte_buffer *out, const json_t *row, json_t *columns)
{
    const json_t *answer = cell_of(row, 1);
    const char *key;
    json_t *unused;
    add_cell(out, cell_of(row, 0), ",");
    json_object_foreach (columns, key, unused) {
        const bool is_whole = !json_is_object(answer) && !strcmp(key, WHOLE_ANSWER);
        add_cell(out, is_whole ? answer : field_of(answer, key), ",");
    }
    add_cell(out, cell_of(row, 2), "\r\n");
}

weir_status csv_save(answer_file *a, const char *path, weir_error *err)
{
    if (!a->length) return WEIR_OK; /* a table without answers beside it counts as the user's */
    json_t *rows = gather_rows(a), *columns = choose_columns(a->list->schema, rows);
    byte_buffer out = {.failed = !rows || !columns};
    add_header(&out, a->list->instructions ? "file" : "custom_id", columns);
    for (size_t i = 0; i < json_array_size(rows); i++)
        add_row(&out, json_array_get(rows, i), columns);
    const weir_status status =
        out.failed ? fail(err, WEIR_E_IO, "cannot read %s back, or out of memory", a->path)
                   : save_file(link_target(path).text, out.data, out.length, 0600, err);
    bytes_free(&out);
    json_decref(columns);
    json_decref(rows);
    return status;
}
