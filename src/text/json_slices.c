#include "text/json_slices.h"

enum { SLICE_BYTES = 1 << 16 };

/* The first comma between items at or after byte `least`, or the end of the text. */
static size_t next_comma(weir_span items, size_t least)
{
    size_t depth = 0;
    for (size_t at = 0; at < items.length; at++) {
        const char c = items.text[at];
        if (c == '"')
            while (++at < items.length && items.text[at] != '"') at += items.text[at] == '\\';
        else if (c == '[' || c == '{')
            depth++;
        else if (c == ']' || c == '}')
            depth--;
        else if (c == ',' && !depth && at >= least)
            return at;
    }
    return items.length;
}

static weir_span take_items(weir_span *items, size_t least_bytes)
{
    const weir_span taken = {items->text, next_comma(*items, least_bytes)};
    *items = weir_span_skip(*items, taken.length + (taken.length < items->length));
    return taken;
}

static bool is_space(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; }

static weir_span without_spaces(weir_span text)
{
    while (text.length && is_space(*text.text)) text = weir_span_skip(text, 1);
    while (text.length && is_space(text.text[text.length - 1])) text.length--;
    return text;
}

weir_span weir_json_inside(weir_span text)
{
    text = without_spaces(text);
    if (text.length < 2 || (*text.text != '[' && *text.text != '{'))
        return (weir_span){text.text, 0};
    return (weir_span){text.text + 1, text.length - 2};
}

weir_span weir_json_inside_member(weir_span members, const char *key)
{
    while (members.length) {
        weir_span member = without_spaces(take_items(&members, 0));
        if (!weir_span_take(&member, "\"") || !weir_span_take(&member, key) ||
            !weir_span_take(&member, "\""))
            continue;
        member = without_spaces(member);
        if (weir_span_take(&member, ":")) return weir_json_inside(member);
    }
    return members;
}

size_t weir_json_count_items(weir_span items)
{
    size_t n = 0;
    for (; items.length; n++) take_items(&items, 0);
    return n;
}

weir_status weir_json_read_slices(weir_span items, weir_json_type type, weir_slice_reader read,
                                  void *user, weir_error *err)
{
    const char *brackets = type == WEIR_JSON_OBJECT ? "{}" : "[]";
    weir_buffer text = {0};
    weir_status st = WEIR_OK;
    while (!st && items.length) {
        const weir_span slice = take_items(&items, SLICE_BYTES);
        weir_json_document *document = NULL;
        weir_buffer_truncate(&text, 0);
        weir_buffer_append(&text, brackets, 1);
        weir_buffer_append(&text, slice.text, slice.length);
        weir_buffer_append(&text, brackets + 1, 1);
        st = weir_buffer_status(&text, err);
        if (!st) st = weir_json_parse(text.data, text.length, &document, err);
        if (!st) st = read(user, weir_json_root(document));
        weir_json_free(document);
    }
    weir_buffer_free(&text);
    return st;
}
