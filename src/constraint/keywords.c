#include "constraint/keywords.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "constraint/numeral.h"

/* About a second's work. */
#define MAX_EFFORT UINT64_C(100000000)

typedef enum {
    ANYTHING,
    TYPES,
    VALUES,
    REFERENCE,
    BRANCHES, /* schemas for the same value */
    COUNT,
    BOUND,
    EXCLUSIVE_BOUND,
    SCHEMA,
    SCHEMAS,
    SCHEMA_OR_SCHEMAS,
    SCHEMA_MAP,
    NAMES,
    UNENFORCED,
} shape;

typedef struct {
    const char *name;
    size_t field;
    shape shape;
} keyword;

#define FIELD(name) offsetof(weir_keywords, name)
static const keyword keywords[] = {
    {"type", FIELD(type), TYPES},
    {"properties", FIELD(properties), SCHEMA_MAP},
    {"required", FIELD(required), NAMES},
    {"additionalProperties", FIELD(additional_properties), SCHEMA},
    {"items", FIELD(items), SCHEMA_OR_SCHEMAS},
    {"enum", FIELD(choices), VALUES},
    {"const", FIELD(constant), ANYTHING},
    {"$ref", FIELD(ref), REFERENCE},
    {"allOf", FIELD(all_of), BRANCHES},
    {"anyOf", FIELD(any_of), BRANCHES},
    {"oneOf", FIELD(one_of), BRANCHES},
    {"minLength", FIELD(min_length), COUNT},
    {"maxLength", FIELD(max_length), COUNT},
    {"minimum", FIELD(minimum), BOUND},
    {"maximum", FIELD(maximum), BOUND},
    {"exclusiveMinimum", FIELD(exclusive_minimum), EXCLUSIVE_BOUND},
    {"exclusiveMaximum", FIELD(exclusive_maximum), EXCLUSIVE_BOUND},
    {"prefixItems", FIELD(prefix_items), SCHEMAS},
    {"additionalItems", FIELD(additional_items), SCHEMA},
    {"minItems", FIELD(min_items), COUNT},
    {"maxItems", FIELD(max_items), COUNT},
    {"minProperties", FIELD(min_properties), COUNT},
    {"maxProperties", FIELD(max_properties), COUNT},
    {"patternProperties", FIELD(pattern_properties), UNENFORCED},
};

static bool is_named(const weir_json *member, const char *name)
{
    return *member->key == *name && strlen(name) == member->key_length &&
           !strcmp(member->key, name);
}

static const keyword *keyword_of(const weir_json *member)
{
    for (size_t i = 0; i < WEIR_COUNT(keywords); i++)
        if (is_named(member, keywords[i].name)) return &keywords[i];
    return NULL;
}

/* Whether no value can fail to meet it. */
static bool is_annotation(const weir_json *member)
{
    static const char *const names[] = {
        "title",    "description",      "default",
        "examples", "example",          "deprecated",
        "readOnly", "writeOnly",        "$schema",
        "$id",      "$comment",         "$defs",
        "$anchor",  "definitions",      "discriminator",
        "nullable", "contentMediaType", "contentEncoding",
    };
    for (size_t i = 0; i < WEIR_COUNT(names); i++)
        if (is_named(member, names[i])) return true;
    if (is_named(member, "propertyNames")) /* as generators write it for any map */
        return member->type == WEIR_JSON_OBJECT && member->length == 1 &&
               weir_json_equals(weir_json_get(member, "type"), "string");
    return !strncmp(member->key, "x-", 2) ||
           (is_named(member, "uniqueItems") && member->type == WEIR_JSON_FALSE);
}

/* Generators write null for a keyword that is not set. */
static bool is_unset(const weir_json *member)
{
    return member->type == WEIR_JSON_NULL && !is_named(member, "const");
}

bool weir_schema_spend(weir_schema *s, uint64_t effort)
{
    if (!s->status && (s->effort += effort) > MAX_EFFORT)
        s->status =
            weir_fail(s->err, WEIR_E_LIMIT,
                      "the schemas are too large, or their branches combine in too many ways; "
                      "use fewer of anyOf, oneOf and enum for one value");
    return !s->status;
}

weir_keywords weir_schema_keywords(weir_schema *s, const weir_json *object)
{
    weir_keywords found = {0};
    if (!weir_json_is(object, WEIR_JSON_OBJECT)) return found;
    weir_schema_spend(s, 8 * ((uint64_t)object->length + 1));
    for (uint32_t i = 0; i < object->length; i++) {
        const weir_json *member = &object->items[i];
        const keyword *k = is_unset(member) ? NULL : keyword_of(member);
        if (!k) continue;
        *(const weir_json **)(void *)((char *)&found + k->field) = member;
        found.n_present++;
    }
    return found;
}

/* ---- Types and values ---- */

weir_type weir_type_of(const weir_json *value)
{
    switch (value->type) {
    case WEIR_JSON_NULL: return WEIR_VALUE_NULL;
    case WEIR_JSON_NUMBER:
        return weir_number_is_whole(value) ? WEIR_VALUE_INTEGER : WEIR_VALUE_DECIMAL;
    case WEIR_JSON_STRING: return WEIR_VALUE_STRING;
    case WEIR_JSON_ARRAY: return WEIR_VALUE_ARRAY;
    case WEIR_JSON_OBJECT: return WEIR_VALUE_OBJECT;
    default: return WEIR_VALUE_BOOLEAN;
    }
}

static unsigned types_of_name(const weir_json *name)
{
    static const char *const names[] = {"null",   "boolean", "integer", "number",
                                        "string", "array",   "object"};
    for (unsigned type = 0; type < WEIR_N_TYPES; type++)
        if (weir_json_equals(name, names[type]))
            return 1U << type | (type == WEIR_VALUE_DECIMAL ? 1U << WEIR_VALUE_INTEGER : 0);
    return 0;
}

unsigned weir_types_named(const weir_json *type)
{
    if (!weir_json_is(type, WEIR_JSON_ARRAY)) return type ? types_of_name(type) : WEIR_ALL_TYPES;
    unsigned types = 0;
    for (uint32_t i = 0; i < type->length; i++) types |= types_of_name(&type->items[i]);
    return types;
}

bool weir_may_be_equal(const weir_json *a, const weir_json *b)
{
    if (a->type != b->type) return false;
    if (a->type == WEIR_JSON_NUMBER) return !weir_number_compare(a, b);
    return a->type != WEIR_JSON_STRING ||
           (a->length == b->length && !memcmp(a->text, b->text, a->length));
}

/* ---- References ---- */

/* Takes a character of a JSON pointer in a URI's fragment. */
static char take_decoded(const char **at)
{
    const char *p = *at;
    if (p[0] == '~' && (p[1] == '0' || p[1] == '1')) {
        *at += 2;
        return p[1] == '0' ? '~' : '/';
    }
    if (p[0] == '%' && p[1] && p[2]) {
        const char digits[] = {p[1], p[2], 0};
        if (strspn(digits, "0123456789abcdefABCDEF") == 2) {
            *at += 3;
            return (char)strtol(digits, NULL, 16);
        }
    }
    return *(*at)++;
}

static const weir_json *child_named(weir_schema *s, const weir_json *parent, const char *name,
                                    const char *end)
{
    if (parent->type == WEIR_JSON_ARRAY) {
        char *after;
        const unsigned long index = strtoul(name, &after, 10);
        return name < end && after == end && index < parent->length ? &parent->items[index] : NULL;
    }
    for (uint32_t i = parent->type == WEIR_JSON_OBJECT ? parent->length : 0; i-- > 0;) {
        const weir_json *member = &parent->items[i];
        const char *at = name;
        uint32_t n = 0;
        while (at < end && n < member->key_length && take_decoded(&at) == member->key[n]) n++;
        if (at == end && n == member->key_length) return member;
        if (!weir_schema_spend(s, 1 + n / 4)) break;
    }
    return NULL;
}

static bool is_local(const char *ref) { return ref[0] == '#' && (!ref[1] || ref[1] == '/'); }

const weir_json *weir_schema_target(weir_schema *s, const weir_json *ref)
{
    if (!is_local(ref->text)) return NULL;
    const weir_json *target = s->root;
    for (const char *at = ref->text + 1, *end; target && *at; at = end) {
        end = at + 1 + strcspn(at + 1, "/");
        target = child_named(s, target, at + 1, end);
    }
    return target;
}

/* ---- Checking ---- */

enum { UNSEEN, OPEN, CHECKED };

typedef struct {
    weir_schema *schema;
    bool strict;
    uint8_t *progress;   /* of each subschema, by its place in the text */
    weir_buffer waiting; /* const weir_json *: the schemas of members and items */
    weir_buffer one_ofs; /* const weir_json *: to be shown disjoint once all is checked */
} checker;

static void refuse(checker *c, weir_status status, const weir_json *member, const char *why)
{
    if (c->schema->status) return;
    c->schema->status = weir_fail(c->schema->err, status, "\"%.100s\" %s", member->key, why);
}

static bool is_boolean(const weir_json *v)
{
    return v->type == WEIR_JSON_TRUE || v->type == WEIR_JSON_FALSE;
}

static bool is_schema(const weir_json *v) { return v->type == WEIR_JSON_OBJECT || is_boolean(v); }
static bool is_string(const weir_json *v) { return v->type == WEIR_JSON_STRING; }
static bool is_type_name(const weir_json *v) { return types_of_name(v) != 0; }

static bool is_all(const weir_json *v, weir_json_type container, bool (*test)(const weir_json *))
{
    if (v->type != container) return false;
    for (uint32_t i = 0; i < v->length; i++)
        if (!test(&v->items[i])) return false;
    return true;
}

/* What the keyword's value should have been, or NULL. Booleans are the forms of drafts 3 and 4. */
static const char *fault_of(const checker *c, const weir_json *v, shape wanted)
{
    const bool is_number = v->type == WEIR_JSON_NUMBER;
    const bool are_schemas = is_all(v, WEIR_JSON_ARRAY, is_schema);
    switch (wanted) {
    case TYPES:
        if (is_type_name(v) || (is_all(v, WEIR_JSON_ARRAY, is_type_name) && v->length <= 64))
            return NULL;
        return "must be null, boolean, integer, number, string, array or object, in quotes, or a "
               "list of those";
    case VALUES: return v->type == WEIR_JSON_ARRAY ? NULL : "must be a list";
    case REFERENCE: return is_string(v) ? NULL : "must be a string";
    case BRANCHES:
    case SCHEMAS: return are_schemas ? NULL : "must be a list of schemas";
    case COUNT:
        if (is_number && v->text[0] != '-' && weir_number_is_whole(v)) return NULL;
        return "must be a whole number, 0 or more";
    case BOUND: return is_number ? NULL : "must be a number";
    case EXCLUSIVE_BOUND: return is_number || is_boolean(v) ? NULL : "must be a number";
    case SCHEMA: return is_schema(v) ? NULL : "must be a schema";
    case SCHEMA_OR_SCHEMAS: return is_schema(v) || are_schemas ? NULL : "must be a schema";
    case SCHEMA_MAP:
        return is_all(v, WEIR_JSON_OBJECT, is_schema) ? NULL : "must give a schema for each name";
    case NAMES:
        if (is_all(v, WEIR_JSON_ARRAY, is_string) || (is_boolean(v) && !c->strict)) return NULL;
        return "must be a list of names";
    default: return NULL;
    }
}

static void add_to(weir_buffer *list, const weir_json *value)
{
    weir_buffer_append(list, (const void *)&value, sizeof(const weir_json *));
}

static const weir_json *take_last(weir_buffer *list)
{
    const weir_json *value;
    const size_t rest = list->length - sizeof(const weir_json *);
    memcpy((void *)&value, list->data + rest, sizeof(const weir_json *));
    weir_buffer_truncate(list, rest);
    return value;
}

static void check_schema(checker *c, const weir_json *schema, const weir_json *via, int depth);

static void check_reference(checker *c, const weir_json *ref, int depth)
{
    weir_schema *s = c->schema;
    const weir_json *target = weir_schema_target(s, ref);
    if (target && is_schema(target))
        check_schema(c, target, ref, depth + 1);
    else if (!s->status && is_local(ref->text))
        s->status = weir_fail(s->err, WEIR_E_ARGUMENT, "\"$ref\" names %.200s, where no schema is",
                              ref->text);
    else if (c->strict)
        refuse(c, WEIR_E_UNSUPPORTED, ref, "is followed only if it has the form #/$defs/name");
}

static void check_keyword(checker *c, const weir_json *v, int depth)
{
    const keyword *k = keyword_of(v);
    if (!k || k->shape == UNENFORCED) {
        if (c->strict && !is_annotation(v))
            refuse(c, WEIR_E_UNSUPPORTED, v,
                   "is a keyword that is not enforced; remove it, or turn strict off");
        return;
    }
    const char *fault = fault_of(c, v, k->shape);
    if (fault) {
        refuse(c, WEIR_E_ARGUMENT, v, fault);
    } else if (k->shape == REFERENCE) {
        check_reference(c, v, depth);
    } else if (k->shape == BRANCHES) {
        for (uint32_t i = 0; i < v->length; i++) check_schema(c, &v->items[i], v, depth + 1);
        if (c->strict && k->field == FIELD(one_of)) add_to(&c->one_ofs, v);
    } else if (k->shape == SCHEMA || (k->shape == SCHEMA_OR_SCHEMAS && is_schema(v))) {
        add_to(&c->waiting, v);
    } else if (k->shape >= SCHEMAS && k->shape <= SCHEMA_MAP) {
        for (uint32_t i = 0; i < v->length; i++) add_to(&c->waiting, &v->items[i]);
    }
}

/* `depth` counts the keywords, of which `via` is the last, that led here about one value. */
static void check_schema(checker *c, const weir_json *schema, const weir_json *via, int depth)
{
    uint8_t *progress = &c->progress[schema->source_offset - c->schema->root->source_offset];
    if (via && *progress == OPEN)
        refuse(c, WEIR_E_ARGUMENT, via, "leads back to itself without an object or array between");
    if (via && depth >= WEIR_MAX_CLAUSES)
        refuse(c, WEIR_E_LIMIT, via, "is past the limit of 64 schemas for one value");
    if (c->schema->status || *progress != UNSEEN || schema->type != WEIR_JSON_OBJECT) return;
    *progress = OPEN;
    for (uint32_t i = 0; i < schema->length; i++)
        if (!is_unset(&schema->items[i])) check_keyword(c, &schema->items[i], depth);
    *progress = CHECKED;
}

weir_status weir_schema_check(weir_schema *s, bool strict)
{
    if (!is_schema(s->root))
        return s->status = weir_fail(s->err, WEIR_E_ARGUMENT, "a schema must be a JSON object");
    if (s->root->source_length > WEIR_MAX_SCHEMA_BYTES)
        return s->status = weir_fail(s->err, WEIR_E_LIMIT, "it is past the limit of %d MiB",
                                     WEIR_MAX_SCHEMA_BYTES >> 20);
    weir_buffer progress = {.quota = s->quota};
    checker c = {.schema = s, .strict = strict, .waiting = progress, .one_ofs = progress};
    c.progress = weir_buffer_zeros(&progress, s->root->source_length);
    if (!c.progress) return s->status = weir_fail_memory(s->err);
    add_to(&c.waiting, s->root);
    while (c.waiting.length && !s->status) check_schema(&c, take_last(&c.waiting), NULL, 0);
    if (!s->status && (c.waiting.failed || c.one_ofs.failed)) s->status = weir_fail_memory(s->err);
    while (c.one_ofs.length && !s->status) {
        const weir_json *branches = take_last(&c.one_ofs);
        if (!weir_branches_are_disjoint(s, branches))
            refuse(&c, WEIR_E_UNSUPPORTED, branches,
                   "is enforced only if its branches differ in type, in value or in the value of a "
                   "required property; use anyOf, or turn strict off");
    }
    weir_buffer_free(&c.waiting);
    weir_buffer_free(&c.one_ofs);
    weir_buffer_free(&progress);
    return s->status;
}
