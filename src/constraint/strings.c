/* The rules for strings and keys. Whatever a schema says of a string is a regular language. */
#include "base/numbers.h"
#include "constraint/compiler.h"
#include "constraint/formats.h"
#include "constraint/regex.h"

typedef struct {
    weir_compiler *c;
    weir_nfa nfa;
    bool allows_unusual; /* of formats */
} languages;

static void begin(languages *l, weir_compiler *c, bool allows_unusual)
{
    *l = (languages){.c = c, .allows_unusual = allows_unusual};
    weir_nfa_init(&l->nfa, c->schema.quota);
}

/* False after any failure. */
static bool end(languages *l) { return weir_schema_take_nfa(&l->c->schema, &l->nfa); }

/* ---- Languages ---- */

/* Without strict, one that cannot be read rules nothing out, nor does one that would rule out far
 * too much. */
static weir_node of_pattern(languages *l, const char *pattern, size_t length, bool is_wide)
{
    const char *fault;
    l->nfa.is_inexact = false;
    const weir_node node = weir_regex(&l->nfa, pattern, length, is_wide, &fault);
    if (fault || (l->nfa.is_inexact && l->c->schema.rigor != WEIR_RIGOR_STRICT))
        return is_wide ? WEIR_NO_TEXT : WEIR_ANY_TEXT;
    return node;
}

static weir_node of_length(languages *l, uint32_t least, uint32_t most, bool is_wide)
{
    weir_nfa *n = &l->nfa;
    if (least > most || (least > WEIR_MAX_DFA_STATES && !is_wide)) return WEIR_NO_TEXT;
    const bool is_open = most == WEIR_UNLIMITED || (most > WEIR_MAX_DFA_STATES && is_wide);
    const uint32_t any = weir_nfa_interval(n, 0, WEIR_LAST_CODE);
    weir_node rest = is_open ? WEIR_ANY_TEXT : WEIR_EMPTY_TEXT;
    for (uint32_t i = WEIR_MIN(is_open ? least : most, WEIR_MAX_DFA_STATES); i > 0; i--)
        rest = weir_nfa_or(n, weir_nfa_character(n, any, rest),
                           i > least ? WEIR_EMPTY_TEXT : WEIR_NO_TEXT);
    return rest;
}

static weir_node of_format(languages *l, const weir_string_format *format, bool is_wide)
{
    if (!format) return WEIR_ANY_TEXT;
    const char *narrow = l->allows_unusual && format->unusual ? format->unusual : format->usual;
    const char *pattern = is_wide ? format->superset : narrow;
    return pattern ? of_pattern(l, pattern, strlen(pattern), is_wide) : WEIR_ANY_TEXT;
}

static weir_node of_values(languages *l, const weir_json *values, uint32_t count)
{
    weir_node any = WEIR_NO_TEXT;
    for (uint32_t i = 0; i < count && weir_nfa_spend(&l->nfa, 1); i++)
        if (values[i].type == WEIR_JSON_STRING)
            any = weir_nfa_or(
                &l->nfa, any,
                weir_nfa_literal(&l->nfa, values[i].text, values[i].length, WEIR_EMPTY_TEXT));
    return any;
}

/* The format and the pattern. Narrows the rule's counts by the rest. */
static weir_node of_own_keywords(languages *l, const weir_keywords *k, weir_rule *rule,
                                 bool is_wide)
{
    weir_narrow_counts(rule, k->min_length, k->max_length);
    const weir_string_format *format = weir_string_format_of(k->format, rule->most);
    if (format && format->most && !is_wide) rule->most = WEIR_MIN(rule->most, format->most);
    const weir_node formatted = of_format(l, format, is_wide);
    if (!k->pattern) return formatted;
    return weir_nfa_and(&l->nfa, formatted,
                        of_pattern(l, k->pattern->text, k->pattern->length, is_wide));
}

static weir_node of_schema(languages *l, const weir_json *schema, bool is_wide);

static weir_node outside(languages *l, const weir_json *schema, bool is_wide)
{
    return weir_nfa_not(&l->nfa, of_schema(l, schema, !is_wide));
}

static weir_node of_branches(languages *l, const weir_json *list, bool just_one, bool is_wide)
{
    weir_nfa *n = &l->nfa;
    weir_node some = WEIR_NO_TEXT, none = WEIR_ANY_TEXT; /* of the branches so far */
    for (uint32_t i = 0; i < list->length; i++) {
        const weir_node in = of_schema(l, &list->items[i], is_wide);
        const weir_node out = just_one ? outside(l, &list->items[i], is_wide) : WEIR_ANY_TEXT;
        const weir_node earlier = weir_nfa_and(n, some, out);
        some = weir_nfa_or(n, earlier, weir_nfa_and(n, none, in));
        none = weir_nfa_and(n, none, out);
    }
    return some;
}

static weir_node of_conditional(languages *l, const weir_keywords *k, bool is_wide)
{
    weir_nfa *n = &l->nfa;
    const weir_node in = of_schema(l, k->condition, is_wide),
                    out = outside(l, k->condition, is_wide);
    const weir_node then = weir_nfa_and(n, in, of_schema(l, k->then, is_wide));
    return weir_nfa_or(n, then, weir_nfa_and(n, out, of_schema(l, k->otherwise, is_wide)));
}

static weir_node of_schema(languages *l, const weir_json *schema, bool is_wide)
{
    weir_schema *s = &l->c->schema;
    weir_nfa *n = &l->nfa;
    const weir_keywords k = weir_schema_keywords(s, schema);
    if (weir_json_is(schema, WEIR_JSON_FALSE) || !weir_nfa_spend(n, 8) || s->status)
        return WEIR_NO_TEXT;
    weir_node all = k.ref ? of_schema(l, weir_schema_target(s, k.ref), is_wide) : WEIR_ANY_TEXT;
    if (k.ref && is_wide) return all; /* drafts before 2019 ignore the rest */
    if (!(weir_types_named(k.type) >> WEIR_VALUE_STRING & 1)) return WEIR_NO_TEXT;
    weir_rule counts = {.most = WEIR_UNLIMITED};
    all = weir_nfa_and(n, all, of_own_keywords(l, &k, &counts, is_wide));
    all = weir_nfa_and(n, all, of_length(l, counts.least, counts.most, is_wide));
    if (k.constant) all = weir_nfa_and(n, all, of_values(l, k.constant, 1));
    if (k.choices) all = weir_nfa_and(n, all, of_values(l, k.choices->items, k.choices->length));
    for (uint32_t i = 0; k.all_of && i < k.all_of->length; i++)
        all = weir_nfa_and(n, all, of_schema(l, &k.all_of->items[i], is_wide));
    if (k.any_of) all = weir_nfa_and(n, all, of_branches(l, k.any_of, false, is_wide));
    if (k.one_of)
        all = weir_nfa_and(
            n, all, of_branches(l, k.one_of, !is_wide && s->rigor == WEIR_RIGOR_STRICT, is_wide));
    if (k.negation) all = weir_nfa_and(n, all, outside(l, k.negation, is_wide));
    return k.condition ? weir_nfa_and(n, all, of_conditional(l, &k, is_wide)) : all;
}

/* What the case says of a string, beyond the counts that it gives the rule. */
static weir_node of_case(languages *l, weir_rule *rule)
{
    const weir_compiler *c = l->c;
    weir_node all = WEIR_ANY_TEXT;
    for (uint32_t i = 0; i < c->n_clauses; i++)
        all = weir_nfa_and(&l->nfa, all, of_own_keywords(l, &c->clauses[i].keywords, rule, false));
    for (uint32_t i = 0; i < weir_count_conditions(c); i++)
        if (weir_condition_at(c, i)->kind == WEIR_TEXT_FAILS)
            all = weir_nfa_and(&l->nfa, all, outside(l, weir_condition_at(c, i)->json, false));
    return all;
}

/* What reads back as it was written. Any text with the first four bytes of a closing tag is left
 * out, which takes fewer states than the whole tag. */
static weir_node of_alphabet(languages *l, const weir_alphabet *alphabet, weir_escapes escapes,
                             unsigned shunned)
{
    weir_nfa *n = &l->nfa;
    weir_buffer set = {.quota = l->c->schema.quota}, likeness = set;
    for (uint32_t code = 0; code < 0x80; code++)
        if (!(weir_class_of((int)code) & alphabet->banned) ||
            (escapes && code && strchr("\"\\\b\f\n\r\t", (int)code)) ||
            (escapes == WEIR_ESCAPES_JSON && code < ' '))
            weir_charset_add(&set, code, code);
    weir_charset_add(&set, 0x80, 0xd7ff);
    weir_charset_add(&set, 0xe000, WEIR_LAST_CODE);
    weir_node all = weir_nfa_star(n, weir_nfa_set(n, &set), WEIR_EMPTY_TEXT);
    for (size_t i = 0; i < 2 && alphabet->closing_tags[i]; i++) {
        size_t length = 4;
        while ((alphabet->closing_tags[i][length] & 0xc0) == 0x80) length++;
        const weir_node tag = weir_nfa_literal(n, alphabet->closing_tags[i], length, WEIR_ANY_TEXT);
        all = weir_nfa_and(
            n, all,
            weir_nfa_not(n, weir_nfa_star(n, weir_nfa_interval(n, 0, WEIR_LAST_CODE), tag)));
    }
    if (shunned) weir_write_resemblance(&likeness, shunned);
    n->nodes.failed |= likeness.failed;
    if (likeness.length)
        all = weir_nfa_and(n, all,
                           weir_nfa_not(n, of_pattern(l, likeness.data, likeness.length, true)));
    weir_buffer_free(&likeness);
    return all;
}

/* ---- Texts that are known ---- */

static bool ends_with_verdict(languages *l, weir_node language, const char *text, size_t length)
{
    const bool accepts = weir_nfa_accepts(&l->nfa, language, text, length);
    return end(l) && accepts;
}

bool weir_text_fits(weir_compiler *c, const char *text, size_t length, const weir_json *schema,
                    bool is_wide)
{
    languages l;
    begin(&l, c, true);
    return ends_with_verdict(&l, of_schema(&l, schema, is_wide), text, length);
}

bool weir_key_matches(weir_compiler *c, const char *key, size_t length, const weir_json *member,
                      bool is_wide)
{
    languages l;
    begin(&l, c, true);
    return ends_with_verdict(&l, of_pattern(&l, member->key, member->key_length, is_wide), key,
                             length);
}

bool weir_string_meets_clauses(weir_compiler *c, const weir_json *value)
{
    languages l;
    weir_rule counts = {.most = WEIR_UNLIMITED};
    uint32_t n_characters = 0;
    for (uint32_t i = 0; i < value->length; i++) n_characters += (value->text[i] & 0xc0) != 0x80;
    begin(&l, c, true);
    return ends_with_verdict(&l, of_case(&l, &counts), value->text, value->length) &&
           n_characters >= counts.least && n_characters <= counts.most;
}

/* ---- Rules ---- */

/* Makes it a rule of that language. False if no text of its length is left. */
static bool ends_with_automaton(languages *l, weir_node language, weir_rule *rule)
{
    weir_nfa *n = &l->nfa;
    const weir_escapes escapes = weir_rule_escapes(rule);
    language = weir_nfa_and(n, language, of_length(l, rule->least, WEIR_UNLIMITED, false));
    language = weir_nfa_and(n, language, of_alphabet(l, rule->alphabet, escapes, rule->shunned));
    rule->kind = WEIR_RULE_DFA;
    const bool is_live = weir_grammar_automaton(l->c->grammar, n, language, &rule->automaton);
    return end(l) && is_live &&
           weir_grammar_dfa(l->c->grammar, rule).states[0].distance <= rule->most;
}

weir_rule_id weir_compile_string(weir_compiler *c)
{
    for (int attempt = 0; attempt < 2 && !c->schema.status; attempt++) {
        weir_rule rule = {
            .kind = WEIR_RULE_STRING, .is_canonical = c->is_canonical, .most = WEIR_UNLIMITED};
        rule.alphabet = &c->spelling->string;
        rule.shunned = (uint8_t)c->shunned;
        languages l;
        begin(&l, c, attempt);
        const weir_node language = of_case(&l, &rule);
        if (language == WEIR_ANY_TEXT ? end(&l) : ends_with_automaton(&l, language, &rule))
            return weir_grammar_add(c->grammar, rule);
    }
    return WEIR_NEVER;
}

bool weir_compile_keys(weir_compiler *c, const weir_json *first, const weir_json *second,
                       weir_rule *rule)
{
    *rule = (weir_rule){.least = 1, .most = WEIR_UNLIMITED};
    rule->alphabet = &c->spelling->containers->key;
    languages l;
    begin(&l, c, false);
    weir_node all = WEIR_ANY_TEXT;
    for (uint32_t i = 0; i < c->n_clauses; i++) {
        const weir_keywords *k = &c->clauses[i].keywords;
        all = weir_nfa_and(&l.nfa, all, of_schema(&l, k->property_names, false));
        for (uint32_t j = 0; k->pattern_properties && j < k->pattern_properties->length; j++) {
            const weir_json *member = &k->pattern_properties->items[j];
            const bool matches = weir_same_key(member, first) || weir_same_key(member, second);
            const weir_node node = of_pattern(&l, member->key, member->key_length, !matches);
            all = weir_nfa_and(&l.nfa, all, matches ? node : weir_nfa_not(&l.nfa, node));
        }
    }
    return ends_with_automaton(&l, all, rule);
}
