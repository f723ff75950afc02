/* A file of requests for OpenAI's Batch API. Each is a JSON object that starts a line; it may go on
 * for more, and all may stand in one array. */
#include <stdlib.h>
#include <string.h>

#include "batch/items.h"
#include "common/encoding.h"
#include "common/messages.h"
#include "server/body.h"
#include "server/request.h"

#define JSON_FLAGS (JSON_ALLOW_NUL | JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK)
#define DEFAULT_URL "/v1/chat/completions"
#define BLANKS " \t\r\n"

static bool is_blank(char c) { return c && strchr(BLANKS, c); }

/* Bad UTF-8 is left for the parser, which blames only its line. */
static weir_status decode(byte_buffer *text, const char *name, weir_error *err)
{
    const bool is_utf16 = text->length >= 4 && (!text->data[2] || !text->data[3]);
    const weir_status status = is_utf16 ? normalise_text(text, name, err) : WEIR_OK;
    for (size_t at = 0; !status && at < text->length; at++) {
        byte_buffer line = {.data = text->data + at, .length = strcspn(text->data + at, "\r\n")};
        const char ending = text->data[at += line.length];
        text->data[at] = '\0';
        body_survey(&line, &(api_fault){0}); /* mends it */
        text->data[at] = (char)(ending == '\r' && text->data[at + 1] != '\n' ? '\n' : ending);
    }
    return status;
}

static bool is_one_array(const byte_buffer *text)
{
    size_t end = text->length;
    while (end && is_blank(text->data[end - 1])) end--;
    return end && text->data[end - 1] == ']' && text->data[strspn(text->data, BLANKS)] == '[';
}

/* Returns what is wrong, or NULL. */
static const char *check_request(const json_t *request)
{
    const json_t *method = field_of(request, "method"), *url = field_of(request, "url");
    if (method && !is_text(method, "POST") && !is_text(method, "post"))
        return "the method must be POST";
    if (url && !json_is_string(url)) return "the url must be a string, such as " DEFAULT_URL;
    if (!json_is_object(field_of(request, "body"))) return "the body must be a JSON object";
    return NULL;
}

/* False if the item needed a problem, and there was no memory for it. */
static bool describe_request(item_list *list, batch_item *item, const json_t *request)
{
    json_t *id = field_of(request, "custom_id");
    if (!json_is_string(id) && !json_is_integer(id))
        return (item->problem = format_new("a request must be a JSON object with a custom_id, "
                                           "a url and a body"));
    const batch_item *earlier = items_name(list, item, id);
    if (earlier)
        return (item->problem = format_new(
                    "the custom_id \"%.80s\" is that of line %zu; give each request its own",
                    json_is_string(id) ? json_string_value(id) : "", earlier->line));
    json_incref(id);
    const char *url = json_string_value(field_of(request, "url"));
    if (!url) url = DEFAULT_URL;
    item->fingerprint =
        fingerprint_bytes(fingerprint_json(field_of(request, "body")), url, strlen(url));
    const char *problem = check_request(request);
    return !problem || (item->problem = strdup(problem));
}

static const char *flaw_of(const json_error_t *problem)
{
    if (problem->line > 1) return "it is cut short, or wrong in a later line";
    if (json_error_code(problem) != json_error_invalid_utf8) return problem->text;
    return "it is not UTF-8; save the file as UTF-8";
}

static size_t end_of_line(const byte_buffer *text, size_t at)
{
    const char *newline = memchr(text->data + at, '\n', text->length - at);
    return newline ? (size_t)(newline - text->data) : text->length;
}

/* A bad request ends with its line, unless a key starts the next. Then it goes on to the first line
 * that starts with a brace and is indented no deeper: its own closing, or the next's opening. */
static size_t end_of_bad_request(const byte_buffer *text, size_t start)
{
    const char *data = text->data;
    size_t end = end_of_line(text, start), line_start = start;
    if (data[start] != '{' || data[end + strspn(data + end, BLANKS)] != '"') return end;
    while (line_start && data[line_start - 1] != '\n') line_start--;
    const size_t indent = strspn(data + line_start, " \t");
    for (; end < text->length; end = end_of_line(text, end + 1)) {
        const size_t depth = strspn(data + end + 1, " \t"), first = end + 1 + depth;
        if (depth <= indent && data[first] == '{') break;
        if (depth <= indent && data[first] == '}') return first + 1;
    }
    return end;
}

/* Returns how many bytes it has taken. */
static size_t add_request(item_list *list, size_t start, size_t line)
{
    const char *text = list->text.data + start;
    batch_item *item = items_add(list);
    list->text.failed |= !item;
    if (!item) return 1;
    json_error_t problem;
    json_t *request = json_loadb(text, list->text.length - start, JSON_FLAGS, &problem);
    *item = (batch_item){.line = line, .start = start, .length = (size_t)problem.position};
    if (!json_is_object(request)) item->length = end_of_bad_request(&list->text, start) - start;
    if (request)
        list->text.failed |= !describe_request(list, item, request);
    else
        list->text.failed |= !(item->problem = format_new("not JSON: %s", flaw_of(&problem)));
    json_decref(request);
    return item->length;
}

weir_status requests_parse(item_list *list, byte_buffer *text, const char *name, weir_error *err)
{
    list->text = *text;
    *text = (byte_buffer){0};
    text = &list->text;
    const weir_status status = decode(text, name, err);
    if (status) return status;
    const bool is_array = is_one_array(text);
    bool has_named = false;
    for (size_t at = 0, line = 1, end; at < text->length && !text->failed;) {
        const char c = text->data[at];
        const bool is_between = is_blank(c) || c == ',' || (is_array && (c == '[' || c == ']'));
        end = at + (is_between ? 1 : add_request(list, at, line));
        for (; at < end; at++) line += text->data[at] == '\n';
    }
    if (text->failed) return fail_memory(err);
    for (size_t i = 0; i < list->count; i++) has_named |= list->items[i].id != NULL;
    if (has_named) return WEIR_OK;
    if (!list->count) return fail(err, WEIR_E_CORRUPT, "%s holds no requests", name);
    return fail(err, WEIR_E_CORRUPT,
                "%s holds no request (line %zu: %s); if it is a document, give --prompt", name,
                list->items[0].line, list->items[0].problem);
}

void requests_question(const item_list *list, const batch_item *item, batch_question *out,
                       api_fault *fault)
{
    json_t *request = json_loadb(list->text.data + item->start, item->length, JSON_FLAGS, NULL),
           *url = field_of(request, "url");
    out->url = url ? json_incref(url) : json_string(DEFAULT_URL);
    out->body = json_incref(field_of(request, "body"));
    json_object_del(out->body, "stream");
    if (!out->url || !out->body) fault_memory(fault);
    json_decref(request);
}
