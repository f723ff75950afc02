/* Writes Gemma 4's values, and its declarations of tools, which show only some of a schema. */
#include <stdlib.h>

#include "base/numbers.h"
#include "chat/formats/gemma4.h"

/* ---- Values ---- */

static int lower(char c) { return c >= 'A' && c <= 'Z' ? c | 0x20 : (unsigned char)c; }

static int by_key_in_any_case(const void *left, const void *right)
{
    const weir_json *a = ((const weir_member *)left)->first;
    const weir_json *b = ((const weir_member *)right)->first;
    for (uint32_t i = 0; i < a->key_length && i < b->key_length; i++)
        if (lower(a->key[i]) != lower(b->key[i])) return lower(a->key[i]) - lower(b->key[i]);
    if (a->key_length != b->key_length) return a->key_length < b->key_length ? -1 : 1;
    return (a > b) - (a < b);
}

static void write_string(weir_writer *w, weir_span text)
{
    weir_write_marker(w, GEMMA_QUOTE);
    weir_write(w, text);
    weir_write_marker(w, GEMMA_QUOTE);
}

typedef void (*value_writer)(weir_writer *w, const weir_json *value);

typedef struct {
    value_writer write;
    bool quotes_keys;
    bool (*is_left_out)(const weir_json *member); /* may be NULL */
} member_style;

static void write_members(weir_writer *w, const weir_json *object, member_style style)
{
    if (!weir_json_is(object, WEIR_JSON_OBJECT)) return;
    size_t n, n_written = 0;
    weir_member *members = weir_json_members(object, false, &n);
    w->segment.failed |= !members;
    if (!members) return;
    qsort(members, n, sizeof *members, by_key_in_any_case);
    for (size_t i = 0; i < n; i++) {
        const weir_json *member = members[i].value;
        if (style.is_left_out && style.is_left_out(member)) continue;
        if (n_written++) weir_write_text(w, ",");
        (style.quotes_keys ? write_string : weir_write)(w, weir_span_of_key(member));
        weir_write_text(w, ":");
        style.write(w, member);
    }
    free(members);
}

static void write_object(weir_writer *w, const weir_json *object, member_style style)
{
    weir_write_text(w, "{");
    write_members(w, object, style);
    weir_write_text(w, "}");
}

static void write_list(weir_writer *w, const weir_json *list, value_writer write)
{
    weir_write_text(w, "[");
    for (uint32_t i = 0; list->type == WEIR_JSON_ARRAY && i < list->length; i++) {
        if (i) weir_write_text(w, ",");
        write(w, &list->items[i]);
    }
    weir_write_text(w, "]");
}

static void write_value(weir_writer *w, const weir_json *value, member_style style)
{
    if (value->type == WEIR_JSON_STRING)
        write_string(w, weir_span_of_json(value));
    else if (value->type == WEIR_JSON_ARRAY)
        write_list(w, value, style.write);
    else if (value->type == WEIR_JSON_OBJECT)
        write_object(w, value, style);
    else
        weir_write_json(w, value, WEIR_STYLE_SPACED);
}

static void write_argument(weir_writer *w, const weir_json *value)
{
    write_value(w, value, (member_style){.write = write_argument});
}

static void write_schema_value(weir_writer *w, const weir_json *value)
{
    write_value(w, value, (member_style){.write = write_schema_value, .quotes_keys = true});
}

void weir_gemma4_write_arguments(weir_writer *w, const weir_json *arguments)
{
    write_members(w, arguments, (member_style){.write = write_argument});
}

/* ---- Declarations ---- */

/* The member, unless it is false or empty. */
static const weir_json *given(const weir_json *object, const char *key)
{
    const weir_json *value = weir_json_get(object, key);
    return value && (value->type == WEIR_JSON_TRUE || value->length) ? value : NULL;
}

static void write_upper(weir_writer *w, const weir_json *name)
{
    const weir_span text = weir_span_of_json(name);
    for (size_t i = 0; i < text.length; i++) {
        const char c = text.text[i];
        weir_write(w, (weir_span){&(char){(char)(c >= 'a' && c <= 'z' ? c - 0x20 : c)}, 1});
    }
}

/* A list of types is one string, which spells it as Python does. */
static void write_type(weir_writer *w, const weir_json *type)
{
    const bool list = weir_json_is(type, WEIR_JSON_ARRAY);
    weir_write_marker(w, GEMMA_QUOTE);
    if (list) weir_write_text(w, "[");
    for (uint32_t i = 0; list && i < type->length; i++) {
        weir_write_text(w, i ? ", '" : "'");
        write_upper(w, &type->items[i]);
        weir_write_text(w, "'");
    }
    if (list) weir_write_text(w, "]");
    write_upper(w, type);
    weir_write_marker(w, GEMMA_QUOTE);
}

static bool has_type(const weir_json *schema, const char *name)
{
    const weir_span type = weir_span_of_json(weir_json_get(schema, "type"));
    size_t i = 0;
    while (i < type.length && name[i] && lower(type.text[i]) == name[i]) i++;
    return i == type.length && !name[i];
}

/* These two write `key:value,`: the first only if the schema has it. */
static void write_field(weir_writer *w, const weir_json *schema, const char *key)
{
    if (!given(schema, key)) return;
    weir_buffer_printf(&w->segment, "%s:", key);
    write_schema_value(w, given(schema, key));
    weir_write_text(w, ",");
}

static void write_object_field(weir_writer *w, const char *key, const weir_json *object,
                               member_style style)
{
    weir_buffer_printf(&w->segment, "%s:", key);
    write_object(w, object, style);
    weir_write_text(w, ",");
}

static void write_property(weir_writer *w, const weir_json *schema);

static void write_keyword_of_items(weir_writer *w, const weir_json *value)
{
    const weir_span key = weir_span_of_key(value);
    if (weir_span_is(key, "properties"))
        write_object(w, value, (member_style){.write = write_property});
    else if (!weir_span_is(key, "type"))
        write_schema_value(w, value);
    else if (value->type == WEIR_JSON_ARRAY)
        write_list(w, value, write_type);
    else
        write_type(w, value);
}

static bool is_null(const weir_json *value) { return value->type == WEIR_JSON_NULL; }

static bool is_shown_elsewhere(const weir_json *member)
{
    static const char *const keys[] = {"description", "type", "properties", "required", "nullable"};
    for (size_t i = 0; i < WEIR_COUNT(keys); i++)
        if (weir_span_is(weir_span_of_key(member), keys[i])) return true;
    return false;
}

static void write_property(weir_writer *w, const weir_json *schema)
{
    const weir_json *items = given(schema, "items"), *inner = weir_json_get(schema, "properties");
    weir_write_text(w, "{");
    write_field(w, schema, "description");
    if (has_type(schema, "string")) write_field(w, schema, "enum");
    if (has_type(schema, "array") && weir_json_is(items, WEIR_JSON_OBJECT))
        write_object_field(w, "items", items,
                           (member_style){.write = write_keyword_of_items, .is_left_out = is_null});
    if (given(schema, "nullable")) weir_write_text(w, "nullable:true,");
    if (has_type(schema, "object")) {
        /* Without properties, the template takes the schema's other keywords for them. */
        const bool listed = weir_json_is(inner, WEIR_JSON_OBJECT);
        write_object_field(w, "properties", listed ? inner : schema,
                           (member_style){.write = write_property,
                                          .is_left_out = listed ? NULL : is_shown_elsewhere});
        write_field(w, schema, "required");
    }
    weir_write_text(w, "type:");
    write_type(w, weir_json_get(schema, "type"));
    weir_write_text(w, "}");
}

void weir_gemma4_declare(weir_writer *w, const weir_json *function)
{
    const weir_json *parameters = given(function, "parameters");
    weir_write_text(w, "declaration:");
    weir_write(w, weir_span_of_json(weir_json_get(function, "name")));
    weir_write_text(w, "{description:");
    write_string(w, weir_span_of_json(weir_json_get(function, "description")));
    if (parameters) weir_write_text(w, ",parameters:{");
    if (given(parameters, "properties"))
        write_object_field(w, "properties", given(parameters, "properties"),
                           (member_style){.write = write_property});
    write_field(w, parameters, "required");
    if (given(parameters, "type")) { /* without one, the template leaves the brace open */
        weir_write_text(w, "type:");
        write_type(w, given(parameters, "type"));
        weir_write_text(w, "}");
    }
    weir_write_text(w, "}");
}
