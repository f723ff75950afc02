#include "chat/formats/k2_typescript.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "chat/json_style.h"

typedef struct {
    weir_member *items; /* by key */
    size_t n;
} member_list;

typedef struct {
    weir_buffer *out;
    const weir_json *root; /* the parameters in hand */
    member_list definitions;
    bool refers_to_root, is_unspellable;
} printer;

static void put(printer *p, const char *text) { weir_buffer_append_text(p->out, text); }
static void put_span(printer *p, weir_span text)
{
    weir_buffer_append(p->out, text.text, text.length);
}

static void indent(printer *p, int depth)
{
    for (; depth && !p->out->failed; depth--) put(p, "  ");
}

/* The caller frees the items. */
static member_list members_of(printer *p, const weir_json *object)
{
    member_list list = {0};
    p->is_unspellable |= object && object->type != WEIR_JSON_OBJECT;
    if (weir_json_is(object, WEIR_JSON_OBJECT))
        p->out->failed |= !(list.items = weir_json_members(object, true, &list.n));
    return list;
}

static int by_key(const void *wanted, const void *member)
{
    const weir_span *a = wanted, b = weir_span_of_key(((const weir_member *)member)->value);
    const int order = memcmp(a->text, b.text, WEIR_MIN(a->length, b.length));
    return order ? order : (a->length > b.length) - (a->length < b.length);
}

static weir_member *find(member_list list, weir_span key)
{
    return list.n ? bsearch(&key, list.items, list.n, sizeof *list.items, by_key) : NULL;
}

/* ---- Comments ---- */

static void put_description(printer *p, const weir_json *schema, int depth)
{
    weir_span rest = weir_span_of_json(weir_json_get(schema, "description")), line;
    for (bool goes_on = rest.length; goes_on; put(p, "\n")) {
        goes_on = weir_span_cut(&rest, "\n", &line);
        if (!line.length) continue;
        indent(p, depth);
        put(p, "// ");
        put_span(p, line);
    }
}

static void put_comments(printer *p, const weir_json *schema, int depth)
{
    static const char *const bounds[][2] = {
        {"string", "maxLength"}, {"string", "minLength"}, {"string", "pattern"},
        {"number", "maximum"},   {"number", "minimum"},   {"integer", "maximum"},
        {"integer", "minimum"},  {"array", "maxItems"},   {"array", "minItems"},
    };
    put_description(p, schema, depth);
    if (weir_json_get(schema, "$ref") || weir_json_get(schema, "anyOf") ||
        weir_json_get(schema, "enum"))
        return;
    size_t n = 0;
    for (size_t i = 0; i < WEIR_COUNT(bounds); i++) {
        const weir_json *bound = weir_json_get(schema, bounds[i][1]);
        if (!bound || !weir_json_equals(weir_json_get(schema, "type"), bounds[i][0])) continue;
        if (!n) indent(p, depth);
        weir_buffer_printf(p->out, "%s%s: ", n++ ? ", " : "// ", bounds[i][1]);
        weir_python_write(p->out, bound);
    }
    if (n) put(p, "\n");
}

/* ---- Types ---- */

static void put_type(printer *p, const weir_json *schema, int depth);

static void put_field(printer *p, const weir_member *field, size_t n_before, int depth)
{
    const weir_json *schema = field->value, *usual = weir_json_get(schema, "default");
    put(p, n_before ? ",\n" : "\n");
    put_comments(p, schema, depth);
    if (usual) {
        indent(p, depth);
        put(p, "// Default: ");
        if (usual->type <= WEIR_JSON_NUMBER)
            weir_python_write(p->out, usual);
        else
            weir_json_write(p->out, usual, WEIR_STYLE_SORTED);
        put(p, "\n");
    }
    indent(p, depth);
    put_span(p, weir_span_of_key(schema));
    put(p, field->first ? "?: " : ": ");
    put_type(p, schema, depth);
}

/* Required fields come first, except in the interface of parameters that refer to themselves. */
static void put_object(printer *p, const weir_json *schema, int depth, bool is_interface)
{
    const weir_json *required = weir_json_get(schema, "required");
    const weir_json *others = is_interface ? NULL : weir_json_get(schema, "additionalProperties");
    const member_list fields = members_of(p, weir_json_get(schema, "properties"));
    p->is_unspellable |= schema != p->root && weir_json_get(schema, "$defs");
    for (uint32_t i = 0; weir_json_is(required, WEIR_JSON_ARRAY) && i < required->length; i++) {
        weir_member *field = find(fields, weir_span_of_json(&required->items[i]));
        if (field) field->first = NULL; /* marks it as required */
    }
    size_t n = 0;
    put(p, "{");
    for (size_t i = 0; i < fields.n; i++)
        if (is_interface || !fields.items[i].first) put_field(p, &fields.items[i], n++, depth + 1);
    for (size_t i = 0; i < fields.n && !is_interface; i++)
        if (fields.items[i].first) put_field(p, &fields.items[i], n++, depth + 1);
    free(fields.items);
    if (others) {
        put(p, n++ ? ",\n" : "\n");
        indent(p, depth + 1);
        put(p, others->type == WEIR_JSON_FALSE ? "[k: string]: never" : "[k: string]: ");
        if (others->type != WEIR_JSON_FALSE) put_type(p, others, depth + 1);
    }
    if (n) put(p, "\n");
    indent(p, n ? depth : 0);
    put(p, "}");
}

static void put_array(printer *p, const weir_json *items, int depth)
{
    put(p, "Array<\n");
    const size_t start = p->out->length;
    put_comments(p, items, depth + 1);
    const bool has_comments = p->out->length > start;
    if (!has_comments) weir_buffer_truncate(p->out, start - 1);
    indent(p, has_comments ? depth + 1 : 0);
    put_type(p, weir_json_is(items, WEIR_JSON_FALSE) ? NULL : items, depth + has_comments);
    if (has_comments) put(p, "\n");
    indent(p, has_comments ? depth : 0);
    put(p, ">");
}

static void put_union(printer *p, const weir_json *list, int depth,
                      void (*put_item)(printer *p, const weir_json *item, int depth))
{
    p->is_unspellable |= list->type != WEIR_JSON_ARRAY;
    for (uint32_t i = 0; list->type == WEIR_JSON_ARRAY && i < list->length; i++) {
        if (i) put(p, " | ");
        put_item(p, &list->items[i], depth);
    }
}

static void put_literal(printer *p, const weir_json *value, int depth)
{
    (void)depth;
    const char *quote = weir_json_string(value) ? "\"" : "";
    put(p, quote);
    weir_python_write(p->out, value);
    put(p, quote);
}

static void put_type_name(printer *p, const weir_json *name, int depth)
{
    (void)depth;
    static const char *const renamed[][2] = {
        {"integer", "number"}, {"object", "{}"}, {"array", "Array<any>"}};
    weir_span text = weir_span_of_json(name);
    for (size_t i = 0; i < WEIR_COUNT(renamed); i++)
        if (weir_json_equals(name, renamed[i][0])) text = weir_span_of(renamed[i][1]);
    p->is_unspellable |= !text.length;
    put_span(p, text);
}

static void put_reference(printer *p, weir_span path)
{
    const bool is_root = weir_span_is(path, "#");
    p->refers_to_root |= is_root;
    p->is_unspellable |=
        !is_root && !(weir_span_take(&path, "#/$defs/") && find(p->definitions, path));
    put_span(p, is_root ? weir_span_of("parameters") : path);
}

static void put_type(printer *p, const weir_json *schema, int depth)
{
    const weir_json *type = weir_json_get(schema, "type"), *value;
    if (!schema || schema->type == WEIR_JSON_TRUE ||
        (schema->type == WEIR_JSON_OBJECT && !schema->length))
        put(p, "any");
    else if (schema->type == WEIR_JSON_FALSE)
        put(p, "null");
    else if ((value = weir_json_get(schema, "$ref")))
        put_reference(p, weir_span_of_json(value));
    else if ((value = weir_json_get(schema, "anyOf")))
        put_union(p, value, depth, put_type);
    else if ((value = weir_json_get(schema, "enum")))
        put_union(p, value, depth, put_literal);
    else if (weir_json_is(type, WEIR_JSON_ARRAY))
        put_union(p, type, depth, put_type_name);
    else if (weir_json_equals(type, "object"))
        put_object(p, schema, depth, false);
    else if (weir_json_equals(type, "array"))
        put_array(p, weir_json_get(schema, "items"), depth);
    else
        put_type_name(p, type, depth);
}

/* ---- Functions ---- */

static void put_function(printer *p, const weir_json *function)
{
    p->root = weir_json_get(function, "parameters");
    p->definitions = members_of(p, weir_json_get(p->root, "$defs"));
    p->refers_to_root = false;
    const size_t start = p->out->length;
    put(p, "interface parameters ");
    put_object(p, p->root, 0, true);
    put(p, "\n");
    const bool has_interface = p->refers_to_root;
    if (!has_interface) weir_buffer_truncate(p->out, start);
    for (size_t i = 0; i < p->definitions.n; i++) {
        const weir_json *definition = p->definitions.items[i].value;
        put_description(p, definition, 0);
        put(p, "interface ");
        put_span(p, weir_span_of_key(definition));
        put(p, " ");
        put_type(p, definition, 0);
        put(p, "\n");
    }
    put_description(p, function, 0);
    put(p, "type ");
    put_span(p, weir_tool_name(function));
    put(p, has_interface ? " = (_: parameters" : " = (_: ");
    if (!has_interface) put_object(p, p->root, 0, false);
    put(p, ") => any;\n");
    free(p->definitions.items);
}

bool weir_k2_write_typescript(weir_buffer *out, const weir_json *tools)
{
    printer p = {.out = out};
    const size_t start = out->length;
    size_t n = 0;
    put(&p, "# Tools\n\n## functions\nnamespace functions {\n");
    for (uint32_t i = 0; i < tools->length; i++) {
        if (!weir_tool_name(&tools->items[i]).length) continue;
        put_function(&p, weir_tool_function(&tools->items[i]));
        n++;
    }
    put(&p, "}\n");
    if (!n || p.is_unspellable) weir_buffer_truncate(out, start);
    return n && !p.is_unspellable;
}
