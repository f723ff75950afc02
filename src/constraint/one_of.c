/* A oneOf is written as an anyOf, which is exact only if no value fits two branches. This proves
 * that for the usual cases: different types, different values, and tagged objects. */
#include <string.h>

#include "constraint/keywords.h"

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

static unsigned types_of(weir_schema *s, const weir_keywords *k)
{
    uint32_t n;
    const weir_json *values = listed_values(k, &n);
    unsigned types = values ? 0 : WEIR_ALL_TYPES;
    weir_schema_spend(s, 8 * (uint64_t)n);
    for (uint32_t i = 0; values && i < n; i++) types |= 1U << weir_type_of(&values[i]);
    return types & weir_types_named(k->type);
}

static bool differ_plainly(weir_schema *s, const weir_keywords *a, const weir_keywords *b)
{
    if (!(types_of(s, a) & types_of(s, b))) return true;
    uint32_t n_a, n_b;
    const weir_json *of_a = listed_values(a, &n_a), *of_b = listed_values(b, &n_b);
    if (!of_a || !of_b || !weir_schema_spend(s, 8 * (uint64_t)n_a * n_b)) return false;
    for (uint32_t i = 0; i < n_a; i++)
        for (uint32_t j = 0; j < n_b; j++)
            if (weir_may_be_equal(&of_a[i], &of_b[j])) return false;
    return true;
}

/* Whether `a` requires a property that `b` forbids, or gives other values. */
static bool differ_in_a_tag(weir_schema *s, const weir_keywords *a, const weir_keywords *b)
{
    if (!a->required || !a->properties || !b->properties) return false;
    for (uint32_t i = 0; i < a->required->length; i++) {
        const weir_json *name = &a->required->items[i];
        if (!weir_schema_spend(s, (uint64_t)a->properties->length + b->properties->length)) break;
        if (strlen(name->text) != name->length) continue;
        const weir_json *in_b = weir_json_get(b->properties, name->text);
        if (!in_b && weir_json_is(b->additional_properties, WEIR_JSON_FALSE)) return true;
        const weir_keywords tag_a =
            keywords_through_references(s, weir_json_get(a->properties, name->text));
        const weir_keywords tag_b = keywords_through_references(s, in_b);
        if (differ_plainly(s, &tag_a, &tag_b)) return true;
    }
    return false;
}

bool weir_branches_are_disjoint(weir_schema *s, const weir_json *branches)
{
    for (uint32_t i = 0; i < branches->length; i++) {
        const weir_keywords a = keywords_through_references(s, &branches->items[i]);
        for (uint32_t j = 0; j < i; j++) {
            const weir_keywords b = keywords_through_references(s, &branches->items[j]);
            if (!weir_schema_spend(s, 1)) return false;
            if (differ_plainly(s, &a, &b)) continue;
            if ((types_of(s, &a) & types_of(s, &b)) != 1U << WEIR_VALUE_OBJECT) return false;
            if (!differ_in_a_tag(s, &a, &b) && !differ_in_a_tag(s, &b, &a)) return false;
        }
    }
    return true;
}
