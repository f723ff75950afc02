/* The rules for arrays and objects. */
#include <stdlib.h>

#include "base/numbers.h"
#include "constraint/compiler.h"

static void narrow_to_length(weir_rule *rule, uint32_t length)
{
    rule->least = WEIR_MAX(rule->least, length);
    rule->most = WEIR_MIN(rule->most, length);
}

/* By the facts: they count items and members alike. */
static void narrow_by_facts(const weir_compiler *c, weir_rule *rule)
{
    for (uint32_t i = 0; i < weir_count_conditions(c); i++) {
        const weir_condition *fact = weir_condition_at(c, i);
        if (fact->kind == WEIR_FIRST_ITEM_FAILS) rule->least = WEIR_MAX(rule->least, 1);
        if (fact->kind != WEIR_BELOW && fact->kind != WEIR_ABOVE) continue;
        const uint32_t count = weir_count_of(fact->json);
        if (count == (fact->kind == WEIR_BELOW ? 0 : WEIR_UNLIMITED))
            rule->most = 0, rule->least = WEIR_MAX(rule->least, 1);
        else if (fact->kind == WEIR_BELOW)
            rule->most = WEIR_MIN(rule->most, count - 1);
        else
            rule->least = WEIR_MAX(rule->least, count + 1);
    }
}

static weir_rule_id pattern(weir_compiler *c, const char *text)
{
    return weir_grammar_spaced(c->grammar, text, c->is_canonical);
}

static weir_rule_id enclose(weir_compiler *c, weir_rule rule, const weir_brackets *brackets)
{
    rule.first_lead = pattern(c, brackets->first_lead);
    rule.next_lead = pattern(c, brackets->next_lead);
    const weir_rule_id open = pattern(c, brackets->open), close = pattern(c, brackets->close),
                       inside = weir_grammar_add(c->grammar, rule);
    return weir_grammar_sequence(c->grammar, WEIR_RULES(open, inside, close));
}

static const weir_clause *clause_of(const weir_compiler *c, const weir_json *schema)
{
    for (uint32_t i = 0; schema && i < c->n_clauses; i++)
        if (c->clauses[i].schema == schema) return &c->clauses[i];
    return NULL;
}

/* A bit for a clause, and for each within it. Their keywords are what it counts as evaluating. */
static uint64_t clauses_within(weir_compiler *c, const weir_json *schema, uint64_t found)
{
    const weir_clause *clause = clause_of(c, schema);
    if (!weir_schema_spend(&c->schema, 16) || !clause || found >> (clause - c->clauses) & 1)
        return found;
    found |= UINT64_C(1) << (clause - c->clauses);
    const weir_keywords *k = &clause->keywords;
    const weir_json *const lists[] = {k->all_of, k->any_of, k->one_of};
    for (size_t i = 0; i < WEIR_COUNT(lists); i++)
        for (uint32_t j = 0; lists[i] && j < lists[i]->length; j++)
            found = clauses_within(c, &lists[i]->items[j], found);
    if (k->ref) found = clauses_within(c, weir_schema_target(&c->schema, k->ref), found);
    if (!weir_json_is(k->condition, WEIR_JSON_OBJECT)) return found;
    found = clauses_within(c, k->condition, found);
    return clauses_within(c, clause_of(c, k->condition) ? k->then : k->otherwise, found);
}

/* Adds each clause's unevaluatedItems or unevaluatedProperties, unless it has one of `evaluating`
 * within it. */
static void add_unevaluated(weir_compiler *c, bool is_item, uint64_t evaluating, weir_terms *terms)
{
    for (uint32_t i = 0; i < c->n_clauses; i++) {
        const weir_keywords *k = &c->clauses[i].keywords;
        const weir_json *rest = is_item ? k->unevaluated_items : k->unevaluated_properties;
        if (rest && !(clauses_within(c, c->clauses[i].schema, 0) & evaluating))
            weir_terms_add(terms, rest, WEIR_FITS);
    }
}

/* ---- Arrays ---- */

/* The list that gives a clause's first items one by one, or NULL. */
static const weir_json *first_items(const weir_clause *clause)
{
    const weir_keywords *k = &clause->keywords;
    if (clause->value) return clause->value;
    return weir_json_is(k->items, WEIR_JSON_ARRAY) ? k->items : k->prefix_items;
}

/* The items that `contains` asks for come first. */
static uint32_t count_contained(const weir_keywords *k)
{
    if (!k->contains) return 0;
    return k->min_contains ? weir_count_of(k->min_contains) : 1;
}

static weir_rule_id item_at(weir_compiler *c, uint32_t index, bool must_differ)
{
    weir_terms terms = {0};
    uint64_t evaluating = 0;
    for (uint32_t i = 0; i < c->n_clauses; i++) {
        const weir_clause *clause = &c->clauses[i];
        const weir_keywords *k = &clause->keywords;
        const weir_json *first = first_items(clause);
        const uint32_t n_before = terms.count;
        if (first && index < first->length)
            weir_terms_add(&terms, &first->items[index], clause->value ? WEIR_EQUALS : WEIR_FITS);
        else
            weir_terms_add(&terms,
                           weir_json_is(k->items, WEIR_JSON_ARRAY) ? k->additional_items : k->items,
                           WEIR_FITS);
        evaluating |= (uint64_t)(terms.count > n_before) << i;
        if (index < count_contained(k))
            weir_terms_add(&terms, k->contains, WEIR_FITS);
        else if (k->max_contains)
            weir_terms_add(&terms, k->contains, WEIR_FAILS);
    }
    add_unevaluated(c, true, evaluating, &terms);
    for (uint32_t i = 0; !index && i < weir_count_conditions(c); i++)
        if (weir_condition_at(c, i)->kind == WEIR_FIRST_ITEM_FAILS)
            weir_terms_add(&terms, weir_condition_at(c, i)->json, WEIR_FAILS);
    return weir_compile_inner(c, &terms, WEIR_ALL_TYPES, c->is_canonical || must_differ);
}

static bool has_repeat(weir_compiler *c, const weir_json *list)
{
    for (uint32_t i = 0; i < list->length && !c->schema.status; i++)
        for (uint32_t j = 0; j < i; j++)
            if (weir_values_equal(&c->schema, &list->items[i], &list->items[j])) return true;
    return false;
}

weir_rule_id weir_compile_array(weir_compiler *c)
{
    weir_rule rule = {.kind = WEIR_RULE_LIST, .most = WEIR_UNLIMITED};
    const weir_json *value = NULL;
    uint32_t n_first = 0;
    narrow_by_facts(c, &rule);
    if (c->conditions.length) n_first = 1; /* for WEIR_FIRST_ITEM_FAILS */
    for (uint32_t i = 0; i < c->n_clauses; i++) {
        const weir_clause *clause = &c->clauses[i];
        const weir_keywords *k = &clause->keywords;
        const weir_json *first = first_items(clause);
        const uint32_t n_contained = count_contained(k);
        if (k->max_contains && n_contained > weir_count_of(k->max_contains)) return WEIR_NEVER;
        weir_narrow_counts(&rule, k->min_items, k->max_items);
        rule.least = WEIR_MAX(rule.least, n_contained);
        rule.needs_text |= k->unique_items != NULL;
        n_first = WEIR_MAX(n_first, WEIR_MAX(first ? first->length : 0, n_contained));
        if (clause->value) narrow_to_length(&rule, (value = clause->value)->length);
    }
    if (value && rule.needs_text && has_repeat(c, value)) return WEIR_NEVER;
    rule.needs_text &= !value && rule.most > 1;
    rule.parts = weir_grammar_links(c->grammar, NULL, 0);
    for (; rule.parts.count < n_first && !c->schema.status; rule.parts.count++) {
        const weir_rule_id item = item_at(c, rule.parts.count, rule.needs_text); /* adds no links */
        weir_grammar_links(c->grammar, &item, 1);
        weir_schema_spend(&c->schema, 16);
    }
    rule.other = rule.most > n_first ? item_at(c, n_first, rule.needs_text) : WEIR_NEVER;
    return enclose(c, rule, &c->spelling->containers->array);
}

/* ---- Objects ---- */

/* A place where a clause or a fact names a key. */
typedef struct {
    const char *key;
    uint32_t key_length;
    uint32_t order;          /* those of `required` come last */
    const weir_json *member; /* NULL in `required` */
    uint32_t clause;
    const weir_condition *fact; /* in place of those two */
} mention;

static int by_key(const mention *a, const mention *b)
{
    if (a->key_length != b->key_length) return a->key_length < b->key_length ? -1 : 1;
    return memcmp(a->key, b->key, a->key_length);
}

static int by_key_then_order(const void *left, const void *right)
{
    const mention *a = left, *b = right;
    const int order = by_key(a, b);
    return order ? order : (a->order > b->order) - (a->order < b->order);
}

static int by_turn(const void *left, const void *right)
{
    const weir_literal *a = left, *b = right;
    return (a->turn > b->turn) - (a->turn < b->turn);
}

static void add_mentions(weir_compiler *c, uint32_t clause, const weir_json *list, weir_buffer *all)
{
    if (!list || list->type < WEIR_JSON_ARRAY) return;
    for (uint32_t i = 0; i < list->length; i++) {
        const weir_json *item = &list->items[i];
        mention m = {item->key, item->key_length, (uint32_t)(all->length / sizeof m),
                     item,      clause,           NULL};
        if (list->type == WEIR_JSON_ARRAY)
            m = (mention){item->text, item->length, m.order, NULL, clause, NULL};
        if (!weir_schema_spend(&c->schema, 128 + (uint64_t)m.key_length)) return;
        weir_buffer_append(all, &m, sizeof m);
    }
}

/* A key that is known, or else any that matches the patterns of two members of patternProperties,
 * which may be NULL, and no others. */
typedef struct {
    const char *text;
    size_t length;
    const weir_json *first, *second;
} key;

static bool matches(weir_compiler *c, const key *k, const weir_json *member, bool is_wide)
{
    if (k->text) return weir_key_matches(c, k->text, k->length, member, is_wide);
    return weir_same_key(member, k->first) || weir_same_key(member, k->second);
}

/* Adds what a clause says of a key's value. `member` is its own of that name, or NULL. False if it
 * rules the key out. */
static bool add_terms(weir_compiler *c, const weir_clause *clause, const key *k,
                      const weir_json *member, weir_terms *terms, uint64_t *evaluating)
{
    const weir_json *patterns = clause->keywords.pattern_properties,
                    *names = clause->keywords.property_names;
    weir_terms_add(terms, member, clause->value ? WEIR_EQUALS : WEIR_FITS);
    if (clause->value) return member;
    if (c->schema.rigor == WEIR_RIGOR_BASIC && patterns)
        return true; /* the key may well match one */
    bool is_covered = member;
    for (uint32_t i = 0; patterns && i < patterns->length && !c->schema.status; i++) {
        if (!matches(c, k, &patterns->items[i], true)) continue;
        weir_terms_add(terms, &patterns->items[i], WEIR_FITS);
        is_covered = is_covered || matches(c, k, &patterns->items[i], false);
    }
    if (!is_covered) weir_terms_add(terms, clause->keywords.additional_properties, WEIR_FITS);
    if (is_covered || clause->keywords.additional_properties)
        *evaluating |= UINT64_C(1) << (clause - c->clauses);
    return !names || !k->text || weir_text_fits(c, k->text, k->length, names, false);
}

/* The value of a key, given all the mentions of it. */
static weir_rule_id value_of(weir_compiler *c, const key *k, const mention *mentions, size_t n,
                             unsigned types_read)
{
    const weir_json *members[WEIR_MAX_CLAUSES] = {0};
    weir_terms terms = {0};
    for (size_t i = 0; i < n; i++) {
        const weir_condition *fact = mentions[i].fact;
        if (fact && fact->kind == WEIR_LACKS_KEY) return WEIR_NEVER;
        if (fact) weir_terms_add(&terms, fact->json, WEIR_FAILS);
        if (mentions[i].member) members[mentions[i].clause] = mentions[i].member;
    }
    uint64_t evaluating = 0;
    for (uint32_t i = 0; i < c->n_clauses; i++)
        if (!add_terms(c, &c->clauses[i], k, members[i], &terms, &evaluating)) return WEIR_NEVER;
    add_unevaluated(c, false, evaluating, &terms);
    const weir_rule_id value = weir_compile_inner(c, &terms, types_read, c->is_canonical),
                       lead = pattern(c, c->spelling->containers->after_key);
    return weir_grammar_sequence(c->grammar, WEIR_RULES(lead, value));
}

/* Takes all the mentions of one key. False if it is required and cannot be written. */
static bool add_key(weir_compiler *c, const mention *mentions, size_t n, weir_buffer *words)
{
    const weir_containers *style = c->spelling->containers;
    bool required = false;
    for (const mention *m = mentions; m < mentions + n; m++)
        required |=
            m->fact ? m->fact->kind == WEIR_HAS_KEY : !m->member || c->clauses[m->clause].value;
    const unsigned types_read =
        style->inner->quoted ? c->use->types_read(c->use->user, mentions->key, mentions->key_length)
                             : WEIR_ALL_TYPES;
    const key known = {.text = mentions->key, .length = mentions->key_length};
    const weir_rule_id value = value_of(c, &known, mentions, n, types_read);
    if (style->inner->quoted) weir_schema_spend(&c->schema, c->use->effort_to_read);
    if (required && value == WEIR_NEVER) return false;
    weir_buffer *text = &c->grammar->word_bytes;
    const size_t offset = text->length;
    if (!style->write_key(text, mentions->key, mentions->key_length)) return !required;
    if (style->key_end) weir_buffer_append(text, &style->key_end, 1);
    weir_literal word = weir_grammar_word(c->grammar, offset, value);
    if (required) word.turn = mentions->order;
    weir_buffer_append(words, &word, sizeof word);
    return true;
}

static bool add_keys(weir_compiler *c, weir_rule *rule, weir_buffer *all, weir_buffer *words)
{
    for (uint32_t i = 0; i < c->n_clauses; i++) {
        const weir_clause *clause = &c->clauses[i];
        add_mentions(c, i, clause->value ? clause->value : clause->keywords.properties, all);
    }
    for (uint32_t i = 0; i < c->n_clauses; i++)
        add_mentions(c, i, c->clauses[i].keywords.required, all);
    for (uint32_t i = 0; i < weir_count_conditions(c); i++) {
        const weir_condition *fact = weir_condition_at(c, i);
        const mention m = {fact->key, fact->key_length, (uint32_t)(all->length / sizeof m),
                           .fact = fact};
        if (fact->key && weir_schema_spend(&c->schema, 128)) weir_buffer_append(all, &m, sizeof m);
    }
    mention *mentions = (void *)all->data;
    const size_t n = all->length / sizeof *mentions;
    if (n) qsort(mentions, n, sizeof *mentions, by_key_then_order);
    for (size_t first = 0, end = 0; first < n && !c->schema.status; first = end) {
        while (end < n && !by_key(&mentions[first], &mentions[end])) end++;
        if (!add_key(c, &mentions[first], end - first, words)) return false;
    }

    weir_literal *keys = (void *)words->data;
    const size_t n_keys = words->length / sizeof *keys;
    if (n_keys) qsort(keys, n_keys, sizeof *keys, by_turn);
    for (size_t i = 0; i < n_keys && keys[i].turn != WEIR_UNLIMITED; i++)
        keys[i].turn = rule->n_required++;
    rule->least = WEIR_MAX(rule->least, rule->n_required);
    weir_grammar_members(c->grammar, rule, words);
    return true;
}

/* A schema that lists its properties or their patterns gets no others, unless it asks for them:
 * they would be valid, but nobody reads them, and a reply that may add keys need never end. */
static bool invites_other_keys(const weir_compiler *c, const weir_rule *rule)
{
    bool lists = c->is_call && !c->n_clauses, has_patterns = false;
    for (uint32_t i = 0; i < c->n_clauses; i++) {
        const weir_keywords *k = &c->clauses[i].keywords;
        if (k->additional_properties || k->unevaluated_properties ||
            (k->pattern_properties && c->schema.rigor == WEIR_RIGOR_BASIC))
            return true;
        lists |= k->properties && (k->properties->length || c->is_call);
        has_patterns |= k->pattern_properties && k->pattern_properties->length;
    }
    return !has_patterns && (!lists || rule->least > rule->n_required);
}

static void add_key_rule(weir_compiler *c, const weir_json *first, const weir_json *second,
                         weir_buffer *rules)
{
    weir_rule rule;
    const weir_rule_id value =
        value_of(c, &(key){.first = first, .second = second}, NULL, 0, WEIR_ALL_TYPES);
    if (value == WEIR_NEVER || !weir_compile_keys(c, first, second, &rule)) return;
    rule.other = value;
    rule.key_end = c->spelling->containers->key_end;
    const weir_rule_id id = weir_grammar_add(c->grammar, rule);
    weir_buffer_append(rules, &id, sizeof id);
}

/* A key that has no word may match one pattern, or two if they are few, or none if it is invited.
 */
static void add_other_keys(weir_compiler *c, weir_rule *rule)
{
    enum { FEW = 6, MOST = 64 };
    const weir_json *patterns[MOST];
    size_t n = 0;
    bool has_names = false;
    for (uint32_t i = 0; i < c->n_clauses && c->schema.rigor != WEIR_RIGOR_BASIC; i++) {
        const weir_json *all = c->clauses[i].keywords.pattern_properties;
        has_names |= c->clauses[i].keywords.property_names != NULL;
        for (uint32_t j = 0; all && j < all->length && n < MOST; j++) {
            size_t k = 0;
            while (k < n && !weir_same_key(patterns[k], &all->items[j])) k++;
            if (k == n) patterns[n++] = &all->items[j];
        }
    }
    const bool is_invited = invites_other_keys(c, rule);
    if (!n && !has_names) {
        if (is_invited) rule->other = value_of(c, &(key){0}, NULL, 0, WEIR_ALL_TYPES);
        return;
    }
    weir_buffer rules = {.quota = c->schema.quota};
    if (is_invited) add_key_rule(c, NULL, NULL, &rules);
    for (size_t i = 0; i < n && !c->schema.status; i++) {
        add_key_rule(c, patterns[i], NULL, &rules);
        for (size_t j = 0; j < i && n <= FEW; j++)
            add_key_rule(c, patterns[i], patterns[j], &rules);
    }
    if (rules.failed) weir_schema_fail_memory(&c->schema);
    rule->key_rules = weir_grammar_links(c->grammar, (const void *)rules.data,
                                         rules.length / sizeof(weir_rule_id));
    rule->needs_text = rule->key_rules.count;
    c->grammar->widest = WEIR_MAX(c->grammar->widest, rule->key_rules.count / 4);
    weir_buffer_free(&rules);
}

weir_rule_id weir_compile_object(weir_compiler *c)
{
    const weir_containers *style = c->spelling->containers;
    weir_rule rule = {.kind = WEIR_RULE_MEMBERS, .most = WEIR_UNLIMITED};
    rule.alphabet = &style->key;
    rule.key_end = style->key_end;
    narrow_by_facts(c, &rule);
    for (uint32_t i = 0; i < c->n_clauses; i++)
        weir_narrow_counts(&rule, c->clauses[i].keywords.min_properties,
                           c->clauses[i].keywords.max_properties);
    weir_buffer mentions = {.quota = c->schema.quota}, words = mentions;
    const bool writable = add_keys(c, &rule, &mentions, &words);
    if (mentions.failed) weir_schema_fail_memory(&c->schema);
    weir_buffer_free(&mentions);
    weir_buffer_free(&words);
    if (!writable) return WEIR_NEVER;
    add_other_keys(c, &rule);
    return enclose(c, rule, &style->object);
}
