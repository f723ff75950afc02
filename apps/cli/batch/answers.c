/* A line's `id` records what was asked: the format's version, the item's fingerprint, and that of a
 * document's bytes or else the item's line. A line with another kind of id is taken on trust. */
#include "batch/answers.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/append.h"
#include "common/files.h"
#include "common/messages.h"
#include "server/request.h"

#define ID_START "batch_req_1_"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static answer_line *lines_of(const answer_file *a) { return (void *)a->lines.data; }
static size_t count_lines(const answer_file *a) { return a->lines.length / sizeof(answer_line); }

const answer_line *answers_line(const answer_file *a, size_t item)
{
    answer_line *line = a->latest[item] ? &lines_of(a)[a->latest[item] - 1] : NULL;
    return line && !line->is_stale ? line : NULL;
}

static void note_line(answer_file *a, answer_line line)
{
    line.start = a->length;
    a->length += line.length;
    bytes_add(&a->lines, &line, sizeof line);
    if (line.item == SIZE_MAX || a->lines.failed) return;
    if (a->latest[line.item]) lines_of(a)[a->latest[line.item] - 1].is_stale = true;
    a->latest[line.item] = count_lines(a);
}

static json_t *parse_line(const char *text, size_t length)
{
    const size_t n_skipped = strncmp(text, BYTE_ORDER_MARK, 3) ? 0 : 3;
    return json_loadb(text + n_skipped, length - n_skipped, JSON_ALLOW_NUL, NULL);
}

/* ---- Resuming ---- */

/* Items are in the order of their lines. */
static const batch_item *nameless_item(const item_list *list, const json_t *answer)
{
    const size_t line = (size_t)json_integer_value(field_of(field_of(answer, "error"), "line"));
    size_t low = 0;
    for (size_t high = list->count; low < high;) {
        const size_t middle = (low + high) / 2;
        if (list->items[middle].line < line)
            low = middle + 1;
        else
            high = middle;
    }
    const batch_item *item = low < list->count ? &list->items[low] : NULL;
    return item && item->line == line && !item->id ? item : NULL;
}

static weir_status take_line(answer_file *a, const json_t *answer, size_t length, weir_error *err)
{
    const json_t *name = field_of(answer, "custom_id");
    const batch_item *item = name ? items_find(a->list, name) : nameless_item(a->list, answer);
    answer_line line = {.length = length,
                        .item = item ? (size_t)(item - a->list->items) : SIZE_MAX,
                        .is_error = field_of(answer, "error")};
    line.is_stale = line.is_error && !item;
    const char *id = json_string_value(field_of(answer, "id"));
    if (item && !line.is_error && id && !strncmp(id, ID_START, strlen(ID_START))) {
        char *rest;
        if (strtoull(id + strlen(ID_START), &rest, 16) != item->fingerprint)
            return fail(err, WEIR_E_UNSUPPORTED,
                        "%s answers another %s for \"%.80s\"; name a new file for the answers, or "
                        "remove that one to start again",
                        a->path, item->path ? "prompt or schema" : "request",
                        json_is_string(name) ? json_string_value(name) : "");
        const uint64_t content = item->path && *rest ? documents_fingerprint(item) : 0;
        line.is_stale = content && content != strtoull(rest + 1, NULL, 16);
    }
    note_line(a, line);
    return a->lines.failed ? fail_memory(err) : WEIR_OK;
}

/* A kill or a power cut can leave the last line unfinished, or filled with zeros. */
static weir_status read_lines(answer_file *a, weir_error *err)
{
    char *text = NULL;
    size_t capacity = 0;
    weir_status status = WEIR_OK;
    bool lacks_newline = false;
    ssize_t n;
    for (size_t number = 1; !status && (n = getline(&text, &capacity, a->file)) > 0; number++) {
        const bool is_ended = text[n - 1] == '\n';
        json_t *answer = parse_line(text, (size_t)n);
        if (json_object_get(answer, "response") || json_object_get(answer, "error")) {
            lacks_newline = !is_ended;
            status = take_line(a, answer, (size_t)n + lacks_newline, err);
        } else if (is_ended && !text[strspn(text, " \r\n")]) {
            a->length += (size_t)n;
        } else if (answer || is_ended || (*text && *text != '{')) {
            status = fail(err, WEIR_E_UNSUPPORTED,
                          "%s, line %zu, is not a batch's answer; name a new file for the answers",
                          a->path, number);
        }
        json_decref(answer);
    }
    free(text);
    if (!status && ferror(a->file)) status = fail_errno(err, "read", a->path);
    if (!status) status = append_truncate(a->file, a->path, a->length - lacks_newline, err);
    if (!status && lacks_newline) fputc('\n', a->file);
    return status;
}

weir_status answers_open(answer_file *a, const char *path, const item_list *list, weir_error *err)
{
    *a = (answer_file){.path = path, .list = list, .latest = calloc(list->count, sizeof(size_t))};
    if (!a->latest) return fail_memory(err);
    weir_status status = make_parents(path, err);
    if (!status) status = append_open(path, &a->file, err);
    if (!status) sync_folder(nearest_folder(path).text);
    return status ? status : read_lines(a, err);
}

void answers_close(answer_file *a)
{
    if (a->file) fclose(a->file);
    bytes_free(&a->lines);
    free(a->latest);
}

/* ---- Reading and adding ---- */

static bool append_line_text(answer_file *a, const answer_line *line, byte_buffer *text)
{
    if (!bytes_reserve(text, line->length) || fseeko(a->file, (off_t)line->start, SEEK_SET) ||
        !fread(text->data + text->length, line->length, 1, a->file))
        return false;
    text->data[text->length += line->length] = '\0';
    return true;
}

json_t *answers_read(answer_file *a, const answer_line *line)
{
    byte_buffer text = {0};
    json_t *answer = append_line_text(a, line, &text) ? parse_line(text.data, text.length) : NULL;
    bytes_free(&text);
    return answer;
}

json_t *answer_of(const batch_item *item, uint64_t content, json_t *reply, json_t *answer,
                  const api_fault *fault)
{
    json_t *id = json_sprintf(ID_START "%016" PRIx64 "_%" PRIx64, item->fingerprint,
                              item->path ? content : item->line);
    if (!fault->status)
        return json_pack("{s:o, s:O, s:O*, s:{s:i, s:O?, s:O}, s:n}", "id", id, "custom_id",
                         item->id, "answer", answer, "response", "status_code", 200, "request_id",
                         field_of(reply, "id"), "body", reply, "error");
    const char *code = fault->code            ? fault->code
                       : fault->status >= 500 ? "server_error"
                                              : "invalid_request";
    return json_pack("{s:o, s:O?, s:n, s:{s:s, s:o, s:o*}}", "id", id, "custom_id", item->id,
                     "response", "error", "code", code, "message", lenient_string(fault->message),
                     "line", item->line ? json_integer((json_int_t)item->line) : NULL);
}

weir_status answers_add(answer_file *a, size_t item, const json_t *answer, weir_error *err)
{
    const answer_line *before = answers_line(a, item);
    json_t *old = before ? answers_read(a, before) : NULL;
    const bool is_repeat = json_equal(old, answer);
    json_decref(old);
    if (is_repeat) return WEIR_OK;
    /* A decimal that the model wrote comes back as it was. */
    char *text = json_dumps(answer, JSON_COMPACT | JSON_REAL_PRECISION(15));
    if (!text) return fail_memory(err);
    const bool is_written = !fseek(a->file, 0, SEEK_END) && fprintf(a->file, "%s\n", text) > 0 &&
                            (sync_file(a->file) || errno == EINVAL);
    const weir_status status = is_written ? WEIR_OK : fail_errno(err, "write", a->path);
    if (!status)
        note_line(a, (answer_line){.length = strlen(text) + 1,
                                   .item = item,
                                   .is_error = field_of(answer, "error")});
    free(text);
    return a->lines.failed ? fail_memory(err) : status;
}

weir_status answers_tidy(answer_file *a, weir_error *err)
{
    const answer_line *lines = lines_of(a);
    size_t n_stale = 0;
    for (size_t i = 0; i < count_lines(a); i++) n_stale += lines[i].is_stale;
    if (!n_stale) return WEIR_OK;
    byte_buffer text = {0};
    weir_status status = WEIR_OK;
    for (size_t i = 0; !status && i < count_lines(a); i++)
        if (!lines[i].is_stale && !append_line_text(a, &lines[i], &text))
            status = fail_errno(err, "read", a->path);
    if (!status) status = save_file(link_target(a->path).text, text.data, text.length, 0600, err);
    bytes_free(&text);
    return status;
}
