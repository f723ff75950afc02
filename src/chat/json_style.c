#include "chat/json_style.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/decimal.h"
#include "base/numbers.h"

static void write_number(weir_buffer *out, const weir_json *value)
{
    double number = 0;
    weir_json_double(value, &number);
    const bool integer = strspn(value->text, "-0123456789") >= value->length;
    if (integer && number == 0)
        weir_buffer_append_text(out, "0");
    else if (integer || isinf(number))
        weir_buffer_append(out, value->text, value->length);
    else
        weir_decimal_write(out, number);
}

/* UTF-8's byte order is the order of code points. */
static int compare_keys(const weir_json *a, const weir_json *b)
{
    const int order = memcmp(a->key, b->key, WEIR_MIN(a->key_length, b->key_length));
    return order ? order : (a->key_length > b->key_length) - (a->key_length < b->key_length);
}

static int by_place(const void *left, const void *right)
{
    const weir_member *a = left, *b = right;
    return (a->first > b->first) - (a->first < b->first);
}

static int by_key(const void *left, const void *right)
{
    const weir_member *a = left, *b = right;
    const int order = compare_keys(a->first, b->first);
    return order ? order : by_place(a, b);
}

weir_member *weir_json_members(const weir_json *object, bool sorted, size_t *n)
{
    *n = 0;
    weir_member *members = calloc((size_t)object->length + 1, sizeof *members);
    if (!members) return NULL;
    for (uint32_t i = 0; i < object->length; i++)
        members[i] = (weir_member){&object->items[i], &object->items[i]};
    qsort(members, object->length, sizeof *members, by_key);
    for (uint32_t i = 0; i < object->length; i++) {
        if (*n && compare_keys(members[*n - 1].first, members[i].first) == 0)
            members[*n - 1].value = members[i].value;
        else
            members[(*n)++] = members[i];
    }
    if (!sorted) qsort(members, *n, sizeof *members, by_place);
    return members;
}

static void write_container(weir_buffer *out, const weir_json *container, weir_json_style style)
{
    const bool object = container->type == WEIR_JSON_OBJECT;
    const bool is_sorted = style == WEIR_STYLE_CANONICAL || style == WEIR_STYLE_SORTED;
    const bool is_spaced = style == WEIR_STYLE_SPACED || style == WEIR_STYLE_SORTED;
    size_t n = container->length;
    weir_member *members = object ? weir_json_members(container, is_sorted, &n) : NULL;
    out->failed |= object && !members;
    weir_buffer_append_text(out, object ? "{" : "[");
    for (size_t i = 0; i < n && !out->failed; i++) {
        const weir_json *item = members ? members[i].value : &container->items[i];
        if (i) weir_buffer_append_text(out, is_spaced ? ", " : ",");
        if (object) {
            weir_json_quote(out, item->key, item->key_length);
            weir_buffer_append_text(out, style == WEIR_STYLE_CANONICAL ? ":" : ": ");
        }
        weir_json_write(out, item, style);
    }
    weir_buffer_append_text(out, object ? "}" : "]");
    free(members);
}

void weir_json_write(weir_buffer *out, const weir_json *value, weir_json_style style)
{
    switch ((weir_json_type)value->type) {
    case WEIR_JSON_NULL: weir_buffer_append_text(out, "null"); break;
    case WEIR_JSON_FALSE: weir_buffer_append_text(out, "false"); break;
    case WEIR_JSON_TRUE: weir_buffer_append_text(out, "true"); break;
    case WEIR_JSON_NUMBER: write_number(out, value); break;
    case WEIR_JSON_STRING: weir_json_quote(out, value->text, value->length); break;
    case WEIR_JSON_ARRAY:
    case WEIR_JSON_OBJECT: write_container(out, value, style); break;
    }
}

void weir_python_write(weir_buffer *out, const weir_json *value)
{
    static const char *const words[] = {
        [WEIR_JSON_NULL] = "None", [WEIR_JSON_FALSE] = "False", [WEIR_JSON_TRUE] = "True"};
    if (value->type == WEIR_JSON_STRING)
        weir_buffer_append(out, value->text, value->length);
    else if (value->type <= WEIR_JSON_TRUE)
        weir_buffer_append_text(out, words[value->type]);
    else
        weir_json_write(out, value, WEIR_STYLE_SPACED);
}
