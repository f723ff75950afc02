#include "constraint/keywords.h"

#include "base/numbers.h"
#include "constraint/formats.h"
#include "constraint/regex.h"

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
    /* The rest are beyond the basic rigor. */
    PATTERN_MAP, /* its presence matters even there */
    PATTERN,
    FORMAT,
    STEP,
    FLAG,
    CONTAINED_COUNT,
    INNER_SCHEMA,
    OWN_SCHEMA, /* for the same value */
    DEPENDENCIES,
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
    {"patternProperties", FIELD(pattern_properties), PATTERN_MAP},
    {"pattern", FIELD(pattern), PATTERN},
    {"format", FIELD(format), FORMAT},
    {"multipleOf", FIELD(multiple_of), STEP},
    {"uniqueItems", FIELD(unique_items), FLAG},
    {"contains", FIELD(contains), INNER_SCHEMA},
    {"minContains", FIELD(min_contains), CONTAINED_COUNT},
    {"maxContains", FIELD(max_contains), CONTAINED_COUNT},
    {"propertyNames", FIELD(property_names), INNER_SCHEMA},
    {"not", FIELD(negation), OWN_SCHEMA},
    {"if", FIELD(condition), OWN_SCHEMA},
    {"then", FIELD(then), OWN_SCHEMA},
    {"else", FIELD(otherwise), OWN_SCHEMA},
    {"dependencies", FIELD(dependencies[0]), DEPENDENCIES},
    {"dependentRequired", FIELD(dependencies[1]), DEPENDENCIES},
    {"dependentSchemas", FIELD(dependencies[2]), DEPENDENCIES},
    {"unevaluatedProperties", FIELD(unevaluated_properties), INNER_SCHEMA},
    {"unevaluatedItems", FIELD(unevaluated_items), INNER_SCHEMA},
    {"$dynamicRef", 0, UNENFORCED},
    {"$recursiveRef", 0, UNENFORCED},
};

static bool is_named(const weir_json *member, const char *name)
{
    return *member->key == *name && strlen(name) == member->key_length &&
           !strcmp(member->key, name);
}

/* Whether its value lets every value through. Generators write null for a keyword that is not set,
 * and give any map's keys the type string. */
static bool asserts_nothing(const keyword *k, const weir_json *v)
{
    if (k->shape == FORMAT) return !weir_string_format_of(v, 0);
    if (k->shape == FLAG) return v->type == WEIR_JSON_FALSE;
    if (k->field == FIELD(property_names) && v->length == 1 &&
        weir_json_equals(weir_json_get(v, "type"), "string"))
        return true;
    return v->type == WEIR_JSON_NULL && k->shape != ANYTHING;
}

/* NULL for a word that asserts nothing, as any unknown one. */
static const keyword *keyword_of(const weir_json *member)
{
    for (size_t i = 0; i < WEIR_COUNT(keywords); i++)
        if (is_named(member, keywords[i].name))
            return asserts_nothing(&keywords[i], member) ? NULL : &keywords[i];
    return NULL;
}

void weir_schema_fail_memory(weir_schema *s)
{
    if (!s->status) s->status = weir_fail_memory(s->err);
}

bool weir_schema_take_nfa(weir_schema *s, weir_nfa *n)
{
    if (weir_nfa_lacks_memory(n)) weir_schema_fail_memory(s);
    if (n->is_too_large && !s->status)
        s->status = weir_fail(s->err, WEIR_E_LIMIT,
                              "a \"pattern\" is too large to follow, with its repeats written out; "
                              "use smaller counts, and at most %d lookbehinds",
                              WEIR_MAX_LOOKBEHINDS);
    weir_nfa_free(n);
    return weir_schema_spend(s, n->effort);
}

bool weir_schema_spend(weir_schema *s, uint64_t effort)
{
    if (!s->status && (s->effort += effort) > WEIR_MAX_EFFORT)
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
        const keyword *k = keyword_of(member);
        if (!k || k->shape == UNENFORCED ||
            (k->shape > PATTERN_MAP && s->rigor == WEIR_RIGOR_BASIC))
            continue;
        *(const weir_json **)(void *)((char *)&found + k->field) = member;
        found.n_present++;
    }
    return found;
}

/* ---- Checking ---- */

enum { UNSEEN, OPEN, CHECKED };

typedef struct {
    weir_schema *schema;
    bool strict;
    uint8_t *progress;   /* of each subschema, by its place in the text */
    weir_buffer waiting; /* const weir_json *: the schemas of members and items */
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
static bool is_type_name(const weir_json *v) { return is_string(v) && weir_types_named(v); }

static bool is_all(const weir_json *v, weir_json_type container, bool (*test)(const weir_json *))
{
    if (v->type != container) return false;
    for (uint32_t i = 0; i < v->length; i++)
        if (!test(&v->items[i])) return false;
    return true;
}

static bool is_dependency(const weir_json *v)
{
    return is_schema(v) || is_all(v, WEIR_JSON_ARRAY, is_string);
}

/* What the keyword's value should have been, or NULL. Booleans are the forms of drafts 3 and 4. */
static const char *fault_of(const checker *c, const weir_json *v, shape wanted)
{
    const bool is_number = v->type == WEIR_JSON_NUMBER;
    const bool are_schemas = is_all(v, WEIR_JSON_ARRAY, is_schema);
    double step;
    switch (wanted) {
    case TYPES:
        if (is_type_name(v) || (is_all(v, WEIR_JSON_ARRAY, is_type_name) && v->length <= 64))
            return NULL;
        return "must be null, boolean, integer, number, string, array or object, in quotes, or a "
               "list of those";
    case VALUES: return v->type == WEIR_JSON_ARRAY ? NULL : "must be a list";
    case PATTERN:
    case REFERENCE: return is_string(v) ? NULL : "must be a string";
    case BRANCHES:
    case SCHEMAS: return are_schemas ? NULL : "must be a list of schemas";
    case COUNT:
    case CONTAINED_COUNT:
        if (is_number && v->text[0] != '-' && weir_number_is_whole(v)) return NULL;
        return "must be a whole number, 0 or more";
    case BOUND: return is_number ? NULL : "must be a number";
    case EXCLUSIVE_BOUND: return is_number || is_boolean(v) ? NULL : "must be a number";
    case STEP: return weir_json_double(v, &step) && step > 0 ? NULL : "must be a number above 0";
    case FLAG: return is_boolean(v) ? NULL : "must be true or false";
    case DEPENDENCIES:
        return is_all(v, WEIR_JSON_OBJECT, is_dependency)
                   ? NULL
                   : "must give a schema or a list of names for each name";
    case INNER_SCHEMA:
    case OWN_SCHEMA:
    case SCHEMA: return is_schema(v) ? NULL : "must be a schema";
    case SCHEMA_OR_SCHEMAS: return is_schema(v) || are_schemas ? NULL : "must be a schema";
    case PATTERN_MAP:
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
    else if (!s->status && weir_reference_is_pointer(ref))
        s->status = weir_fail(s->err, WEIR_E_ARGUMENT, "\"$ref\" names %.200s, where no schema is",
                              ref->text);
    else if (c->strict)
        refuse(c, WEIR_E_UNSUPPORTED, ref,
               "names another document, which is not fetched; put that under $defs");
}

static void check_pattern(checker *c, const weir_json *via, const char *pattern, size_t length)
{
    if (!c->strict || c->schema->status) return;
    weir_nfa n;
    const char *fault;
    weir_nfa_init(&n, c->schema->quota);
    weir_regex(&n, pattern, length, false, &fault);
    if (weir_schema_take_nfa(c->schema, &n) && fault)
        c->schema->status =
            weir_fail(c->schema->err, WEIR_E_UNSUPPORTED,
                      "\"%s\" %s: %.100s; change it, or turn strict off", via->key, fault, pattern);
}

static void check_keyword(checker *c, const weir_json *v, int depth)
{
    const keyword *k = keyword_of(v);
    if (!k) return;
    const bool is_beyond_basic =
        k->shape >= PATTERN_MAP ||
        (k->shape == REFERENCE && is_string(v) && !weir_reference_is_pointer(v));
    c->schema->is_beyond_basic |= is_beyond_basic;
    if (is_beyond_basic && c->schema->rigor == WEIR_RIGOR_BASIC) return;
    const char *fault = fault_of(c, v, k->shape);
    if (fault) {
        refuse(c, WEIR_E_ARGUMENT, v, fault);
        return;
    }
    switch (k->shape) {
    case REFERENCE: check_reference(c, v, depth); break;
    case PATTERN: check_pattern(c, v, v->text, v->length); break;
    case OWN_SCHEMA: check_schema(c, v, v, depth + 1); break;
    case BRANCHES:
    case DEPENDENCIES:
        for (uint32_t i = 0; i < v->length; i++) check_schema(c, &v->items[i], v, depth + 1);
        break;
    case SCHEMA:
    case INNER_SCHEMA: add_to(&c->waiting, v); break;
    case SCHEMA_OR_SCHEMAS:
    case SCHEMAS:
    case SCHEMA_MAP:
    case PATTERN_MAP:
        if (k->shape == SCHEMA_OR_SCHEMAS && is_schema(v)) {
            add_to(&c->waiting, v);
            break;
        }
        for (uint32_t i = 0; i < v->length; i++) {
            const weir_json *item = &v->items[i];
            add_to(&c->waiting, item);
            if (k->shape == PATTERN_MAP) check_pattern(c, v, item->key, item->key_length);
        }
        break;
    case UNENFORCED:
        if (c->strict)
            refuse(c, WEIR_E_UNSUPPORTED, v,
                   "is a keyword that is not enforced; remove it, or turn strict off");
        break;
    default: break;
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
    for (uint32_t i = 0; i < schema->length; i++) check_keyword(c, &schema->items[i], depth);
    *progress = CHECKED;
}

weir_status weir_schema_check(weir_schema *s, bool strict)
{
    s->rigor = strict ? WEIR_RIGOR_STRICT : WEIR_RIGOR_BASIC;
    return weir_schema_check_again(s);
}

weir_status weir_schema_check_again(weir_schema *s)
{
    if (!is_schema(s->root))
        return s->status = weir_fail(s->err, WEIR_E_ARGUMENT, "a schema must be a JSON object");
    if (s->root->source_length > WEIR_MAX_SCHEMA_BYTES)
        return s->status = weir_fail(s->err, WEIR_E_LIMIT, "it is past the limit of %d MiB",
                                     WEIR_MAX_SCHEMA_BYTES >> 20);
    weir_buffer progress = {.quota = s->quota};
    checker c = {.schema = s, .strict = s->rigor == WEIR_RIGOR_STRICT, .waiting = progress};
    c.progress = weir_buffer_zeros(&progress, s->root->source_length);
    if (!c.progress) return s->status = weir_fail_memory(s->err);
    add_to(&c.waiting, s->root);
    while (c.waiting.length && !s->status) check_schema(&c, take_last(&c.waiting), NULL, 0);
    if (c.waiting.failed) weir_schema_fail_memory(s);
    weir_buffer_free(&c.waiting);
    weir_buffer_free(&progress);
    return s->status;
}
