/* The rules for arrays and objects. */
#include <stdlib.h>

#include "base/numbers.h"
#include "constraint/compiler.h"

static void narrow_to_length(weir_rule *rule, uint32_t length)
{
    rule->least = WEIR_MAX(rule->least, length);
    rule->most = WEIR_MIN(rule->most, length);
}

static weir_rule_id enclose(weir_grammar *g, weir_rule rule, const weir_brackets *brackets)
{
    rule.first_lead = weir_grammar_pattern(g, brackets->first_lead);
    rule.next_lead = weir_grammar_pattern(g, brackets->next_lead);
    const weir_rule_id open = weir_grammar_pattern(g, brackets->open),
                       close = weir_grammar_pattern(g, brackets->close),
                       inside = weir_grammar_add(g, rule);
    return weir_grammar_sequence(g, WEIR_RULES(open, inside, close));
}

/* ---- Arrays ---- */

/* The list that gives a clause's first items one by one, or NULL. */
static const weir_json *first_items(const weir_clause *clause)
{
    const weir_keywords *k = &clause->keywords;
    if (clause->term.is_value) return clause->term.json;
    return weir_json_is(k->items, WEIR_JSON_ARRAY) ? k->items : k->prefix_items;
}

static weir_rule_id item_at(weir_compiler *c, uint32_t index)
{
    weir_terms terms = {0};
    for (uint32_t i = 0; i < c->n_clauses; i++) {
        const weir_clause *clause = &c->clauses[i];
        const weir_json *first = first_items(clause), *rest = clause->keywords.items;
        if (weir_json_is(rest, WEIR_JSON_ARRAY)) rest = clause->keywords.additional_items;
        if (first && index < first->length)
            weir_terms_add(&terms, &first->items[index], clause->term.is_value);
        else
            weir_terms_add(&terms, rest, false);
    }
    return weir_compile_inner(c, &terms, WEIR_ALL_TYPES);
}

weir_rule_id weir_compile_array(weir_compiler *c)
{
    weir_rule rule = {.kind = WEIR_RULE_LIST, .most = WEIR_UNLIMITED};
    uint32_t n_first = 0;
    for (uint32_t i = 0; i < c->n_clauses; i++) {
        const weir_clause *clause = &c->clauses[i];
        const weir_json *first = first_items(clause);
        weir_narrow_counts(&rule, clause->keywords.min_items, clause->keywords.max_items);
        if (first) n_first = WEIR_MAX(n_first, first->length);
        if (first && clause->term.is_value) narrow_to_length(&rule, first->length);
    }
    rule.parts = weir_grammar_links(c->grammar, NULL, 0);
    for (; rule.parts.count < n_first && !c->schema.status; rule.parts.count++) {
        const weir_rule_id item = item_at(c, rule.parts.count); /* adds no links */
        weir_grammar_links(c->grammar, &item, 1);
    }
    rule.other = rule.most > n_first ? item_at(c, n_first) : WEIR_NEVER;
    return enclose(c->grammar, rule, &c->spelling->containers->array);
}

/* ---- Objects ---- */

/* A place where a clause names a key. */
typedef struct {
    const char *key;
    uint32_t key_length;
    uint32_t order;          /* those of `required` come last */
    const weir_json *member; /* NULL in `required` */
    uint32_t clause;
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
        mention m = {item->key, item->key_length, (uint32_t)(all->length / sizeof m), item, clause};
        if (list->type == WEIR_JSON_ARRAY)
            m = (mention){item->text, item->length, m.order, NULL, clause};
        if (!weir_schema_spend(&c->schema, 128 + (uint64_t)m.key_length)) return;
        weir_buffer_append(all, &m, sizeof m);
    }
}

/* The value of a key, given each clause's own member of that name, or NULL. */
static weir_rule_id value_of(weir_compiler *c, const weir_json *const *members, unsigned types_read)
{
    weir_terms terms = {0};
    for (uint32_t i = 0; i < c->n_clauses; i++) {
        const weir_clause *clause = &c->clauses[i];
        if (members[i])
            weir_terms_add(&terms, members[i], clause->term.is_value);
        else if (clause->term.is_value)
            return WEIR_NEVER;
        else if (!clause->keywords.pattern_properties) /* else the key may well fit a pattern */
            weir_terms_add(&terms, clause->keywords.additional_properties, false);
    }
    weir_grammar *g = c->grammar;
    const weir_rule_id value = weir_compile_inner(c, &terms, types_read),
                       lead = weir_grammar_pattern(g, c->spelling->containers->after_key);
    return weir_grammar_sequence(g, WEIR_RULES(lead, value));
}

/* Takes all the mentions of one key. False if it is required and cannot be written. */
static bool add_key(weir_compiler *c, const mention *mentions, size_t n, weir_buffer *words)
{
    const weir_containers *style = c->spelling->containers;
    const weir_json *members[WEIR_MAX_CLAUSES] = {0};
    bool required = false;
    for (size_t i = 0; i < n; i++) {
        if (mentions[i].member) members[mentions[i].clause] = mentions[i].member;
        required |= !mentions[i].member || c->clauses[mentions[i].clause].term.is_value;
    }
    const unsigned types_read =
        style->inner->quoted ? c->use->types_read(c->use->user, mentions->key, mentions->key_length)
                             : WEIR_ALL_TYPES;
    const weir_rule_id value = value_of(c, members, types_read);
    if (style->inner->quoted) weir_schema_spend(&c->schema, c->use->effort_to_read);
    weir_buffer *text = &c->grammar->word_bytes;
    const size_t offset = text->length;
    if (!style->write_key(text, mentions->key, mentions->key_length)) return !required;
    weir_buffer_append(text, &style->key_end, 1);
    weir_literal word = weir_grammar_word(c->grammar, offset, value);
    if (required) word.turn = mentions->order;
    weir_buffer_append(words, &word, sizeof word);
    return true;
}

static bool add_keys(weir_compiler *c, weir_rule *rule, weir_buffer *all, weir_buffer *words)
{
    for (uint32_t i = 0; i < c->n_clauses; i++) {
        const weir_clause *clause = &c->clauses[i];
        add_mentions(c, i, clause->term.is_value ? clause->term.json : clause->keywords.properties,
                     all);
    }
    for (uint32_t i = 0; i < c->n_clauses; i++)
        add_mentions(c, i, c->clauses[i].keywords.required, all);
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
    words->failed |= all->failed;
    weir_grammar_members(c->grammar, rule, words);
    return true;
}

/* A schema that lists its properties gets no others, unless it asks for them: they would be valid,
 * but nobody reads them, and a reply that may add keys need never end. */
static bool invites_other_keys(const weir_compiler *c, const weir_rule *rule)
{
    bool lists = c->is_call && !c->n_clauses;
    for (uint32_t i = 0; i < c->n_clauses; i++) {
        const weir_keywords *k = &c->clauses[i].keywords;
        if (k->additional_properties || k->pattern_properties) return true;
        lists |= k->properties && (k->properties->length || c->is_call);
    }
    return !lists || rule->least > rule->n_required;
}

weir_rule_id weir_compile_object(weir_compiler *c)
{
    static const weir_json *const no_members[WEIR_MAX_CLAUSES];
    const weir_containers *style = c->spelling->containers;
    weir_rule rule = {.kind = WEIR_RULE_MEMBERS, .most = WEIR_UNLIMITED};
    rule.alphabet = &style->key;
    rule.key_end = style->key_end;
    for (uint32_t i = 0; i < c->n_clauses; i++)
        weir_narrow_counts(&rule, c->clauses[i].keywords.min_properties,
                           c->clauses[i].keywords.max_properties);
    weir_buffer mentions = {.quota = c->schema.quota}, words = mentions;
    const bool writable = add_keys(c, &rule, &mentions, &words);
    weir_buffer_free(&mentions);
    weir_buffer_free(&words);
    if (!writable) return WEIR_NEVER;
    rule.other =
        invites_other_keys(c, &rule) ? value_of(c, no_members, WEIR_ALL_TYPES) : WEIR_NEVER;
    return enclose(c->grammar, rule, &style->object);
}
