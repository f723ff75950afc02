/* Settles what `not`, `oneOf`, `if` and `dependencies` ask of a value of one type.
 *
 * A value fails a schema if it fails one of its keywords, so each keyword offers a way: to lack a
 * required key, say, or to lie below the minimum. Every way is sure, but not all are found, and
 * only the first are taken where they would multiply. So some valid values are lost. */
#include "base/numbers.h"
#include "constraint/compiler.h"

enum { MOST_WAYS = 8, MOST_DEPTH = 256 };
enum { NUMBERS = 1 << WEIR_VALUE_INTEGER | 1 << WEIR_VALUE_DECIMAL };

/* How much a way asks of the value. A free one asks for what it would be anyway, and an odd one for
 * a key that nothing else asks for. */
typedef enum { FREE, PLAIN, DOUBTFUL, ODD } cost;

typedef struct {
    weir_compiler *c;
    weir_type type;
    const weir_json *value;
    weir_condition found[MOST_WAYS]; /* the cheapest first */
    cost costs[MOST_WAYS];
    uint32_t count;
} ways;

void weir_add_condition(weir_compiler *c, weir_condition condition)
{
    weir_schema_spend(&c->schema, 4);
    weir_buffer_append(&c->conditions, &condition, sizeof condition);
    if (c->conditions.failed) weir_schema_fail_memory(&c->schema);
}

static void offer(ways *w, weir_condition way, cost price)
{
    uint32_t at = w->count;
    w->count += w->count < MOST_WAYS;
    for (; at && w->costs[at - 1] > price; at--)
        if (at < MOST_WAYS) w->found[at] = w->found[at - 1], w->costs[at] = w->costs[at - 1];
    if (at < MOST_WAYS) w->found[at] = way, w->costs[at] = price;
}

/* ---- Schemas that plainly differ ---- */

/* Keywords that all of a schema's values meet; there may be others. */
static weir_keywords keywords_through_references(weir_schema *s, const weir_json *schema)
{
    weir_keywords k = weir_schema_keywords(s, schema);
    while (k.ref && !k.type && !k.choices && !k.constant && !s->status)
        k = weir_schema_keywords(s, weir_schema_target(s, k.ref));
    return k;
}

/* NULL unless the values are listed. */
static const weir_json *listed_values(const weir_keywords *k, uint32_t *n)
{
    *n = k->constant ? 1 : k->choices ? k->choices->length : 0;
    return k->constant ? k->constant : *n ? k->choices->items : NULL;
}

/* Whether it admits none of `n` values, as far as its type and its own list show. */
static bool admits_none(weir_schema *s, const weir_keywords *k, const weir_json *values, uint32_t n)
{
    uint32_t n_own;
    const weir_json *own = listed_values(k, &n_own);
    const unsigned types = weir_types_named(k->type);
    for (uint32_t i = 0; i < n && weir_schema_spend(s, 8); i++) {
        if (!(types >> weir_type_of(&values[i]) & 1)) continue;
        if (!own) return false;
        for (uint32_t j = 0; j < n_own; j++)
            if (weir_values_equal(s, &values[i], &own[j])) return false;
    }
    return true;
}

static bool differ_plainly(weir_schema *s, const weir_json *one, const weir_json *other)
{
    const weir_keywords a = keywords_through_references(s, one),
                        b = keywords_through_references(s, other);
    uint32_t n;
    const weir_json *values = listed_values(&a, &n);
    if (values) return admits_none(s, &b, values, n);
    if ((values = listed_values(&b, &n))) return admits_none(s, &a, values, n);
    return weir_json_is(other, WEIR_JSON_FALSE) ||
           !(weir_types_named(a.type) & weir_types_named(b.type));
}

/* ---- Objects ---- */

/* What the clauses and the facts say of a key. */
typedef struct {
    bool is_named, is_required, is_forbidden;
    bool differs, is_alike; /* its value, from a given schema */
} key_status;

static key_status status_of(weir_compiler *c, const char *key, uint32_t length,
                            const weir_json *schema)
{
    weir_schema *s = &c->schema;
    key_status is = {0};
    for (uint32_t i = 0; i < c->n_clauses; i++) {
        const weir_clause *clause = &c->clauses[i];
        const weir_keywords *k = &clause->keywords;
        const weir_json *own =
            weir_find_named(s, clause->value ? clause->value : k->properties, key, length);
        const bool is_closed =
            weir_json_is(k->additional_properties, WEIR_JSON_FALSE) && !k->pattern_properties;
        is.is_required |= (own && clause->value) || weir_find_named(s, k->required, key, length);
        is.is_forbidden |= !own && (clause->value || is_closed);
        is.is_named |= own || is.is_required;
        if (!own || !schema) continue;
        if (clause->value) {
            const weir_keywords theirs = keywords_through_references(s, schema);
            is.differs |= admits_none(s, &theirs, own, 1);
        } else {
            is.differs |= differ_plainly(s, own, schema);
            is.is_alike |= weir_values_equal(s, own, schema);
        }
    }
    weir_schema_spend(s, weir_count_conditions(c));
    for (uint32_t i = 0; i < weir_count_conditions(c); i++) {
        const weir_condition *fact = weir_condition_at(c, i);
        if (!fact->key || fact->key_length != length || memcmp(fact->key, key, length) != 0)
            continue;
        is.is_forbidden |= fact->kind == WEIR_LACKS_KEY;
        is.is_required |= fact->kind == WEIR_HAS_KEY;
    }
    is.is_named |= is.is_required;
    return is;
}

bool weir_has_other_tag(weir_compiler *c, const weir_json *schema)
{
    const weir_json *all = weir_schema_keywords(&c->schema, weir_essence_of(c, schema)).properties;
    for (uint32_t i = 0; all && i < all->length && !c->schema.status; i++)
        if (status_of(c, all->items[i].key, all->items[i].key_length, &all->items[i]).differs)
            return true;
    return false;
}

/* For keys that the clauses name, and the schema does not. */
static bool offer_other_keys(ways *w, const weir_keywords *k, const weir_json *named)
{
    const weir_json *rest = weir_essence_of(w->c, k->additional_properties);
    for (uint32_t i = 0; rest && named && i < named->length && !w->c->schema.status; i++) {
        const char *key = named->items[i].key;
        const uint32_t length = named->items[i].key_length;
        bool is_covered = weir_find_named(&w->c->schema, k->properties, key, length);
        for (uint32_t j = 0;
             !is_covered && k->pattern_properties && j < k->pattern_properties->length; j++)
            is_covered =
                weir_key_matches(w->c, key, length, &k->pattern_properties->items[j], true);
        if (is_covered) continue;
        const key_status is = status_of(w->c, key, length, rest);
        if (is.is_required && (is.differs || rest->type == WEIR_JSON_FALSE)) return true;
        if (!is.is_forbidden && !is.is_alike)
            offer(w, (weir_condition){WEIR_HAS_KEY, rest, key, length, false},
                  rest->type == WEIR_JSON_FALSE ? PLAIN : DOUBTFUL);
    }
    return false;
}

static bool offer_for_object(ways *w, const weir_keywords *k)
{
    weir_compiler *c = w->c;
    for (uint32_t i = 0; k->properties && i < k->properties->length && !c->schema.status; i++) {
        const weir_json *member = &k->properties->items[i];
        const key_status is = status_of(c, member->key, member->key_length, member);
        if (is.differs && (is.is_required || weir_find_named(&c->schema, k->required, member->key,
                                                             member->key_length)))
            return true;
        if (is.is_forbidden || is.is_alike || !weir_essence_of(c, member)) continue;
        const cost if_named = is.differs ? PLAIN : DOUBTFUL;
        offer(w, (weir_condition){WEIR_HAS_KEY, member, member->key, member->key_length, false},
              is.is_named ? if_named : ODD);
    }
    for (uint32_t i = 0; weir_json_is(k->required, WEIR_JSON_ARRAY) && i < k->required->length;
         i++) {
        const weir_json *name = &k->required->items[i];
        const key_status is = status_of(c, name->text, name->length, NULL);
        if (is.is_forbidden || c->schema.status) return true;
        if (!is.is_required)
            offer(w, (weir_condition){WEIR_LACKS_KEY, NULL, name->text, name->length, false},
                  is.is_named ? PLAIN : FREE);
    }
    for (uint32_t i = 0; i < c->n_clauses; i++) {
        const weir_clause *clause = &c->clauses[i];
        if (offer_other_keys(w, k, clause->value ? clause->value : clause->keywords.properties))
            return true;
    }
    return false;
}

/* ---- Other types ---- */

static void offer_outside(ways *w, const weir_json *least, const weir_json *most, bool or_equal)
{
    if (weir_json_is(least, WEIR_JSON_NUMBER))
        offer(w, (weir_condition){WEIR_BELOW, least, .or_equal = or_equal}, DOUBTFUL);
    if (weir_json_is(most, WEIR_JSON_NUMBER))
        offer(w, (weir_condition){WEIR_ABOVE, most, .or_equal = or_equal}, DOUBTFUL);
}

static void offer_for_array(ways *w, const weir_keywords *k)
{
    const weir_json *first = k->prefix_items ? k->prefix_items : k->items;
    if (weir_json_is(first, WEIR_JSON_ARRAY)) first = first->length ? first->items : NULL;
    if (weir_essence_of(w->c, first))
        offer(w, (weir_condition){.kind = WEIR_FIRST_ITEM_FAILS, .json = first}, DOUBTFUL);
    offer_outside(w, k->min_items, k->max_items, false);
}

static bool offer_for_number(ways *w, const weir_keywords *k)
{
    if (w->value)
        return !weir_meets_bounds(k, w->value) ||
               (k->multiple_of && !weir_is_multiple(w->value, k->multiple_of, true));
    uint32_t n;
    const weir_json *values = listed_values(k, &n), *least = NULL, *most = NULL;
    for (uint32_t i = 0; i < n && weir_schema_spend(&w->c->schema, 64); i++) {
        if (values[i].type != WEIR_JSON_NUMBER) continue;
        if (!least || weir_number_compare(&values[i], least) < 0) least = &values[i];
        if (!most || weir_number_compare(&values[i], most) > 0) most = &values[i];
    }
    offer_outside(w, least, most, false);
    offer_outside(w, k->minimum, k->maximum, false);
    offer_outside(w, k->exclusive_minimum, k->exclusive_maximum, true);
    if (w->type == WEIR_VALUE_DECIMAL && !(weir_types_named(k->type) >> WEIR_VALUE_DECIMAL & 1))
        offer(w, (weir_condition){.kind = WEIR_NOT_WHOLE}, PLAIN);
    return false;
}

/* ---- Ways ---- */

/* 1.0 is written as a decimal, and counts as an integer. */
static bool lacks_the_type(ways *w, const weir_keywords *k)
{
    const unsigned ours = w->type == WEIR_VALUE_DECIMAL ? NUMBERS : 1U << w->type;
    uint32_t n;
    const weir_json *values = listed_values(k, &n);
    unsigned types = values ? 0 : WEIR_ALL_TYPES;
    weir_schema_spend(&w->c->schema, 8 * (uint64_t)n);
    for (uint32_t i = 0; i < n; i++) types |= 1U << weir_type_of(&values[i]);
    return !(types & weir_types_named(k->type) & ours);
}

static bool fails_or_offer(ways *w, const weir_json *schema);

static bool fails_all(const ways *w, const weir_json *branches)
{
    ways unused = {.c = w->c, .type = w->type, .value = w->value};
    for (uint32_t i = 0; i < branches->length; i++)
        if (!fails_or_offer(&unused, &branches->items[i])) return false;
    return true;
}

/* True if the value fails the schema as it is. Else it offers the ways to. */
static bool fails_or_offer(ways *w, const weir_json *schema)
{
    weir_schema *s = &w->c->schema;
    if (weir_json_is(schema, WEIR_JSON_FALSE) || !weir_schema_spend(s, 8)) return true;
    const weir_keywords k = weir_schema_keywords(s, schema);
    /* Drafts before 2019 ignore what stands beside a reference. */
    if (k.ref) return fails_or_offer(w, weir_schema_target(s, k.ref));
    if (w->value ? admits_none(s, &k, w->value, 1) : lacks_the_type(w, &k)) return true;
    for (uint32_t i = 0; k.all_of && i < k.all_of->length; i++)
        if (fails_or_offer(w, &k.all_of->items[i])) return true;
    const weir_json *const lists[] = {k.any_of, k.one_of};
    for (size_t i = 0; i < WEIR_COUNT(lists); i++) {
        if (lists[i] && fails_all(w, lists[i])) return true;
        if (lists[i])
            offer(w, (weir_condition){.kind = WEIR_MUST_FAIL_ALL, .json = lists[i]}, DOUBTFUL);
    }
    if (k.negation) offer(w, (weir_condition){.kind = WEIR_MUST_FIT, .json = k.negation}, DOUBTFUL);
    if (w->type == WEIR_VALUE_ARRAY) offer_for_array(w, &k);
    if (w->type != WEIR_VALUE_OBJECT) return NUMBERS >> w->type & 1 && offer_for_number(w, &k);
    offer_outside(w, k.min_properties, k.max_properties, false);
    return offer_for_object(w, &k);
}

/* True if it needs none. */
static bool find_ways(ways *w, weir_condition condition)
{
    const weir_json *json = condition.json;
    if (condition.kind == WEIR_DEPENDENCY && w->type == WEIR_VALUE_OBJECT) {
        const key_status is = status_of(w->c, json->key, json->key_length, NULL);
        if (!is.is_required)
            offer(w, (weir_condition){WEIR_LACKS_KEY, NULL, json->key, json->key_length, false},
                  is.is_named ? PLAIN : FREE);
        offer(w, (weir_condition){.kind = WEIR_HAS_DEPENDENTS, .json = json}, PLAIN);
        return is.is_forbidden;
    }
    if (condition.kind != WEIR_MUST_FAIL || fails_or_offer(w, json)) return true;
    if (w->type != WEIR_VALUE_STRING) return false;
    w->count = 0; /* an automaton has all the ways at once */
    if (w->value) return !weir_text_fits(w->c, w->value->text, w->value->length, json, true);
    offer(w, (weir_condition){.kind = WEIR_TEXT_FAILS, .json = json}, FREE);
    return false;
}

static void require(weir_compiler *c, const char *key, uint32_t length)
{
    weir_add_condition(c, (weir_condition){WEIR_HAS_KEY, NULL, key, length, false});
}

/* False if no value can go that way. */
static bool take(weir_compiler *c, weir_condition way)
{
    const weir_json *json = way.json;
    switch (way.kind) {
    case WEIR_MUST_FIT: return weir_add_term(c, json, WEIR_FITS);
    case WEIR_MUST_FAIL_ALL:
        for (uint32_t i = 0; i < json->length; i++) weir_add_term(c, &json->items[i], WEIR_FAILS);
        return true;
    case WEIR_HAS_DEPENDENTS:
        require(c, json->key, json->key_length);
        if (json->type != WEIR_JSON_ARRAY) return weir_add_term(c, json, WEIR_FITS);
        for (uint32_t i = 0; i < json->length; i++)
            require(c, json->items[i].text, json->items[i].length);
        return true;
    default: return weir_add_condition(c, way), true;
    }
}

static void take_each(weir_compiler *c, const ways *w)
{
    const uint32_t n_clauses = c->n_clauses, n_ways = c->n_ways;
    const size_t length = c->conditions.length;
    uint32_t n = WEIR_MIN(w->count, WEIR_MAX(WEIR_MAX_WAYS / n_ways, 1));
    while (n > 1 && w->costs[0] == PLAIN && w->costs[n - 1] == ODD) n--;
    if (c->depth++ == MOST_DEPTH) weir_compiler_fail_limit(c, MOST_DEPTH, "conditions");
    c->n_ways *= n;
    for (uint32_t i = 0; i < n && !c->schema.status; i++) {
        if (take(c, w->found[i])) weir_add_cases(c, n_clauses);
        c->n_clauses = n_clauses;
        weir_buffer_truncate(&c->conditions, length);
    }
    c->n_ways = n_ways;
    c->depth--;
}

void weir_settle(weir_compiler *c, weir_type type, const weir_json *value)
{
    const uint32_t n_settled = c->n_settled;
    const size_t length = c->conditions.length;
    ways w = {.c = c, .type = type, .value = value};
    bool must_choose = false;
    while (!must_choose && c->n_settled < weir_count_conditions(c) && !c->schema.status) {
        w.count = 0;
        if (find_ways(&w, *weir_condition_at(c, c->n_settled++))) continue;
        must_choose = !w.count || w.costs[0] != FREE;
        if (!must_choose) weir_add_condition(c, w.found[0]);
    }
    if (must_choose)
        take_each(c, &w);
    else if (!c->schema.status)
        weir_add_cases(c, c->n_clauses);
    c->n_settled = n_settled;
    weir_buffer_truncate(&c->conditions, length);
}
