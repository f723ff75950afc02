#include "chat/parameter_types.h"

#include <math.h>

#include "base/numbers.h"
#include "chat/request.h"

/* References can loop, and can be sought among many definitions. One parameter may take this many
 * steps, and a request's together this many, after which any type is allowed. */
enum { MOST_STEPS = 1 << 16, MOST_STEPS_IN_ALL = 1 << 24, MOST_DEPTH = 32 };

typedef struct {
    const weir_json *root;
    size_t steps_left;
} walk;

static bool spend(walk *k, size_t steps)
{
    k->steps_left = weir_saturating_sub(k->steps_left, steps);
    return k->steps_left != 0;
}

static bool spend_on(walk *k, const weir_json *value)
{
    enum { BYTES_A_STEP = 8 };
    return spend(k, value->source_length / BYTES_A_STEP);
}

static unsigned type_of_value(const weir_json *value)
{
    static const unsigned types[] = {
        [WEIR_JSON_NULL] = WEIR_TYPE_NULL,     [WEIR_JSON_FALSE] = WEIR_TYPE_BOOLEAN,
        [WEIR_JSON_TRUE] = WEIR_TYPE_BOOLEAN,  [WEIR_JSON_NUMBER] = WEIR_TYPE_INTEGER,
        [WEIR_JSON_STRING] = WEIR_TYPE_STRING, [WEIR_JSON_ARRAY] = WEIR_TYPE_ARRAY,
        [WEIR_JSON_OBJECT] = WEIR_TYPE_OBJECT,
    };
    double number;
    if (weir_json_double(value, &number) && number != floor(number)) return WEIR_TYPE_FRACTION;
    return types[value->type];
}

/* Where no string is allowed, a value of a wrong type is at least what the model meant. */
bool weir_types_allow(unsigned types, const weir_json *value)
{
    return types & type_of_value(value) || !(types & WEIR_TYPE_STRING);
}

static unsigned type_named(const weir_json *name)
{
    static const struct {
        const char *name;
        unsigned types;
    } known[] = {
        {"string", WEIR_TYPE_STRING},
        {"integer", WEIR_TYPE_INTEGER},
        {"number", WEIR_TYPE_INTEGER | WEIR_TYPE_FRACTION},
        {"boolean", WEIR_TYPE_BOOLEAN},
        {"null", WEIR_TYPE_NULL},
        {"array", WEIR_TYPE_ARRAY},
        {"object", WEIR_TYPE_OBJECT},
    };
    for (size_t i = 0; i < WEIR_COUNT(known); i++)
        if (weir_json_equals(name, known[i].name)) return known[i].types;
    return WEIR_TYPE_ANY;
}

static const weir_json *member_named(walk *k, const weir_json *object, weir_span key)
{
    if (!weir_json_is(object, WEIR_JSON_OBJECT) || !spend(k, object->length)) return NULL;
    for (uint32_t i = object->length; i--;)
        if (weir_span_equal(weir_span_of_key(&object->items[i]), key)) return &object->items[i];
    return NULL;
}

/* Only paths of plain names, such as #/$defs/Name. */
static const weir_json *resolve(walk *k, weir_span path)
{
    const weir_json *target = k->root;
    if (weir_span_is(path, "#")) return target;
    if (!weir_span_take(&path, "#/") || !spend(k, path.length)) return NULL;
    for (weir_span name; target && path.length; target = member_named(k, target, name))
        weir_span_cut(&path, "/", &name);
    return target;
}

/* Of one value, or of any in a list. */
static unsigned any_of(walk *k, const weir_json *list, unsigned (*types_of)(const weir_json *))
{
    if (!list || !spend_on(k, list)) return WEIR_TYPE_ANY;
    if (list->type != WEIR_JSON_ARRAY) return types_of(list);
    unsigned types = 0;
    for (uint32_t i = 0; i < list->length; i++) types |= types_of(&list->items[i]);
    return types;
}

static unsigned types_of_schema(walk *k, const weir_json *schema, int depth)
{
    static const char *const lists[] = {"anyOf", "oneOf", "allOf"};
    if (!weir_json_is(schema, WEIR_JSON_OBJECT) || depth > MOST_DEPTH ||
        !spend(k, 1 + schema->length))
        return WEIR_TYPE_ANY;
    const weir_json *constant = member_named(k, schema, weir_span_of("const"));
    const weir_json *reference = weir_json_get(schema, "$ref");
    unsigned types = any_of(k, weir_json_get(schema, "type"), type_named);
    if (weir_json_is(weir_json_get(schema, "nullable"), WEIR_JSON_TRUE)) types |= WEIR_TYPE_NULL;
    types &= any_of(k, weir_json_get(schema, "enum"), type_of_value);
    if (constant && spend_on(k, constant)) types &= type_of_value(constant);
    if (reference) types &= types_of_schema(k, resolve(k, weir_span_of_json(reference)), depth + 1);
    for (size_t l = 0; l < WEIR_COUNT(lists); l++) {
        const weir_json *list = weir_json_get(schema, lists[l]);
        if (!weir_json_is(list, WEIR_JSON_ARRAY) || !spend(k, list->length)) continue;
        unsigned any = 0, all = WEIR_TYPE_ANY;
        for (uint32_t i = 0; i < list->length; i++) {
            const unsigned one = types_of_schema(k, &list->items[i], depth + 1);
            any |= one;
            all &= one;
        }
        types &= strcmp(lists[l], "allOf") == 0 ? all : any;
    }
    return types;
}

unsigned weir_parameter_types(const weir_json *schema, const weir_json *root)
{
    return types_of_schema(&(walk){root, MOST_STEPS}, schema, 0);
}

/* The table lists a function, whose `types` are FUNCTION, and then its parameters. */
typedef struct {
    uint32_t types, name_length; /* the name follows */
} entry;

enum { FUNCTION = WEIR_TYPE_ANY + 1 };

static void add_entry(weir_buffer *table, weir_span name, unsigned types)
{
    weir_buffer_append(table, &(entry){types, (uint32_t)name.length}, sizeof(entry));
    weir_buffer_append(table, name.text, name.length);
}

void weir_parameter_types_list(const weir_json *tools, weir_buffer *table)
{
    size_t steps_left = MOST_STEPS_IN_ALL;
    for (uint32_t t = 0; tools && t < tools->length; t++) {
        const weir_json *function = weir_tool_function(&tools->items[t]);
        const weir_json *root = weir_json_get(function, "parameters");
        const weir_json *all = weir_json_get(root, "properties");
        if (!weir_json_is(all, WEIR_JSON_OBJECT)) continue;
        add_entry(table, weir_span_of_json(weir_json_get(function, "name")), FUNCTION);
        for (uint32_t i = 0; i < all->length; i++) {
            const size_t granted = WEIR_MIN(steps_left, MOST_STEPS);
            walk k = {root, granted};
            add_entry(table, weir_span_of_key(&all->items[i]),
                      types_of_schema(&k, &all->items[i], 0));
            steps_left -= granted - k.steps_left;
        }
    }
}

unsigned weir_parameter_types_find(weir_span table, weir_span function, weir_span key)
{
    for (bool in_function = false; table.length;) {
        entry e;
        memcpy(&e, table.text, sizeof e);
        const weir_span name = {table.text + sizeof e, e.name_length};
        table = weir_span_skip(table, sizeof e + name.length);
        if (e.types == FUNCTION)
            in_function = weir_span_equal(name, function);
        else if (in_function && weir_span_equal(name, key))
            return e.types;
    }
    return WEIR_TYPE_ANY;
}
