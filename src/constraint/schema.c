#include "base/numbers.h"
#include "constraint/compiler.h"

/* A job's key is this and its terms. It has no padding. */
typedef struct {
    const weir_spelling *spelling;
    uintptr_t types_read;
} job;

static bool is_working(weir_compiler *c, uint64_t effort)
{
    if (!c->schema.status) c->schema.status = c->grammar->status;
    return weir_schema_spend(&c->schema, effort);
}

static void fail_memory(weir_compiler *c)
{
    if (!c->schema.status) c->schema.status = weir_fail_memory(c->schema.err);
}

static void fail_limit(weir_compiler *c, int limit, const char *what)
{
    if (c->schema.status) return;
    c->schema.status = weir_fail(c->schema.err, WEIR_E_LIMIT,
                                 "one value has more than %d %s; simplify it", limit, what);
}

/* ---- Jobs ---- */

void weir_terms_add(weir_terms *terms, const weir_json *json, bool is_value)
{
    if (json) terms->items[terms->count++] = (weir_term){json, is_value};
}

static bool is_same(weir_term a, weir_term b)
{
    return a.json == b.json && a.is_value == b.is_value;
}

/* Follows bare references, so that all their users share a rule. NULL if anything fits. */
static const weir_json *essence_of(weir_compiler *c, const weir_json *schema)
{
    while (weir_json_is(schema, WEIR_JSON_OBJECT) && is_working(c, 1)) {
        const weir_keywords k = weir_schema_keywords(&c->schema, schema);
        if (k.n_present > (k.ref != NULL)) return schema;
        schema = k.ref ? weir_schema_target(&c->schema, k.ref) : NULL;
    }
    return weir_json_is(schema, WEIR_JSON_FALSE) ? schema : NULL;
}

weir_rule_id weir_compile_inner(weir_compiler *c, const weir_terms *terms, unsigned types_read)
{
    job j = {.spelling = c->spelling->containers->inner};
    if (j.spelling->quoted && types_read != 1U << WEIR_VALUE_STRING) j.types_read = types_read;
    weir_terms plain;
    plain.count = 0;
    for (uint32_t i = 0; i < terms->count; i++) {
        weir_term term = terms->items[i];
        if (!term.is_value) term.json = essence_of(c, term.json);
        if (!term.is_value && weir_json_is(term.json, WEIR_JSON_FALSE)) return WEIR_NEVER;
        for (uint32_t k = 0; k < plain.count; k++)
            if (is_same(plain.items[k], term)) term.json = NULL;
        weir_terms_add(&plain, term.json, term.is_value);
    }
    /* The charge also keeps the lists to a few tens of megabytes. */
    if (!is_working(c, 64 * (uint64_t)plain.count + 64)) return WEIR_NEVER;
    const size_t offset = c->job_keys.length;
    weir_buffer_append(&c->job_keys, &j, sizeof j);
    weir_buffer_append(&c->job_keys, plain.items, plain.count * sizeof(weir_term));
    weir_interned *known = weir_intern(&c->known_jobs, &c->job_keys, offset);
    if (known && !known->value) {
        known->value = weir_grammar_promise(c->grammar);
        weir_buffer_append(&c->jobs, known, sizeof *known);
    }
    if (!known || c->jobs.failed) return fail_memory(c), WEIR_NEVER;
    return known->value;
}

/* ---- One case: the clauses in hand, with nothing left to choose ---- */

static uint32_t count_of(const weir_json *number)
{
    double count;
    return weir_json_double(number, &count) && count < WEIR_UNLIMITED ? (uint32_t)count
                                                                      : WEIR_UNLIMITED;
}

void weir_narrow_counts(weir_rule *rule, const weir_json *least, const weir_json *most)
{
    if (least) rule->least = WEIR_MAX(rule->least, count_of(least));
    if (most) rule->most = WEIR_MIN(rule->most, count_of(most));
}

typedef struct {
    const weir_json *number; /* may be NULL or a boolean, and is then no bound */
    bool is_upper, exclusive;
} bound;

static bound bound_of(const weir_keywords *k, int which)
{
    const bool is_upper = which & 1;
    const weir_json *open = is_upper ? k->exclusive_maximum : k->exclusive_minimum;
    if (which & 2) return (bound){open, is_upper, true};
    return (bound){is_upper ? k->maximum : k->minimum, is_upper,
                   weir_json_is(open, WEIR_JSON_TRUE)};
}

/* Narrows `range`, or else tests `value`. False if the bounds leave nothing. */
static bool apply_bounds(weir_compiler *c, weir_range *range, const weir_json *value)
{
    for (uint32_t i = 0; i < 4 * c->n_clauses; i++) {
        const bound b = bound_of(&c->clauses[i / 4].keywords, (int)(i % 4));
        if (!weir_json_is(b.number, WEIR_JSON_NUMBER)) continue;
        if (!is_working(c, 128 + (uint64_t)b.number->length + (value ? value->length : 0)))
            return false;
        if (range && !weir_range_narrow(range, b.number, b.is_upper, b.exclusive)) return false;
        if (range) continue;
        const int order = weir_number_compare(value, b.number);
        if ((b.is_upper ? -order : order) < b.exclusive) return false;
    }
    return true;
}

static weir_rule string_rule(const weir_compiler *c)
{
    weir_rule rule = {.kind = WEIR_RULE_STRING, .most = WEIR_UNLIMITED};
    rule.alphabet = &c->spelling->string;
    rule.shunned = (uint8_t)c->shunned;
    for (uint32_t i = 0; i < c->n_clauses; i++)
        weir_narrow_counts(&rule, c->clauses[i].keywords.min_length,
                           c->clauses[i].keywords.max_length);
    return rule;
}

static void add_branch(weir_compiler *c, weir_type type, weir_rule_id body)
{
    weir_grammar *g = c->grammar;
    if (body == WEIR_NEVER) return;
    const weir_rule_id before = weir_grammar_pattern(g, c->spelling->before[type]),
                       after = weir_grammar_pattern(g, c->spelling->after[type]),
                       whole = weir_grammar_sequence(g, WEIR_RULES(before, body, after));
    weir_buffer_append(&c->branches, &whole, sizeof whole);
    c->n_branches[type]++;
    g->widest = WEIR_MAX(g->widest, c->n_branches[type]);
}

static void end_word(weir_compiler *c, weir_type type, size_t offset)
{
    const weir_literal word = weir_grammar_word(c->grammar, offset, WEIR_NOTHING);
    weir_buffer_append(&c->words[type], &word, sizeof word);
}

static void add_word(weir_compiler *c, weir_type type, const char *text, size_t length)
{
    const size_t offset = c->grammar->word_bytes.length;
    weir_buffer_append(&c->grammar->word_bytes, text, length);
    end_word(c, type, offset);
}

static void add_listed_string(weir_compiler *c, const weir_json *value)
{
    const weir_rule rule = string_rule(c);
    weir_cursor cursor = {0};
    uint32_t n_characters = 0;
    bool is_plain = weir_resemblance(c->shunned, value->text, value->length) != WEIR_ALIKE;
    for (uint32_t i = 0; i < value->length; i++) {
        const int byte = (unsigned char)value->text[i];
        n_characters += (byte & 0xc0) != 0x80;
        is_plain = is_plain && weir_cursor_take(&cursor, rule.alphabet, byte);
    }
    if (n_characters < rule.least || n_characters > rule.most) return;
    weir_buffer *out = &c->grammar->word_bytes;
    const size_t offset = out->length;
    if (!c->spelling->write_string && is_plain)
        add_word(c, WEIR_VALUE_STRING, value->text, value->length);
    else if (c->spelling->write_string &&
             c->spelling->write_string(out, value->text, value->length))
        end_word(c, WEIR_VALUE_STRING, offset);
}

static void add_simple_value(weir_compiler *c, const weir_json *value, weir_type type)
{
    const char *name = type == WEIR_VALUE_NULL         ? "null"
                       : value->type == WEIR_JSON_TRUE ? "true"
                                                       : "false";
    if (type <= WEIR_VALUE_BOOLEAN)
        add_word(c, type, name, strlen(name));
    else if (type == WEIR_VALUE_STRING)
        add_listed_string(c, value);
    else if (apply_bounds(c, NULL, value))
        add_word(c, type, value->text, value->length);
}

static void add_whole_type(weir_compiler *c, weir_type type)
{
    weir_grammar *g = c->grammar;
    weir_rule number = {.kind = WEIR_RULE_NUMBER};
    switch (type) {
    case WEIR_VALUE_NULL: add_word(c, type, "null", 4); break;
    case WEIR_VALUE_BOOLEAN:
        add_word(c, type, "true", 4);
        add_word(c, type, "false", 5);
        break;
    case WEIR_VALUE_STRING: add_branch(c, type, weir_grammar_add(g, string_rule(c))); break;
    case WEIR_VALUE_ARRAY: add_branch(c, type, weir_compile_array(c)); break;
    case WEIR_VALUE_OBJECT: add_branch(c, type, weir_compile_object(c)); break;
    default:
        number.range = weir_range_of_all(type == WEIR_VALUE_INTEGER);
        if (apply_bounds(c, &number.range, NULL)) add_branch(c, type, weir_grammar_add(g, number));
    }
}

/* The types of which the keywords may rule out some values. */
static unsigned types_narrowed_by(const weir_keywords *k)
{
    const bool numbers = k->minimum || k->maximum || k->exclusive_minimum || k->exclusive_maximum;
    const bool arrays = k->items || k->prefix_items || k->min_items || k->max_items;
    const bool objects = k->properties || k->required || k->additional_properties ||
                         k->min_properties || k->max_properties;
    return (numbers ? 1U << WEIR_VALUE_INTEGER | 1U << WEIR_VALUE_DECIMAL : 0) |
           (unsigned)arrays << WEIR_VALUE_ARRAY | (unsigned)objects << WEIR_VALUE_OBJECT;
}

static void add_case(weir_compiler *c)
{
    const weir_json *value = NULL;
    unsigned types = c->types, narrowed = 0;
    bool is_typed = false;
    for (uint32_t i = 0; i < c->n_clauses; i++) {
        const weir_clause *clause = &c->clauses[i];
        const weir_json *json = clause->term.json;
        types &= weir_types_named(clause->keywords.type);
        narrowed |= types_narrowed_by(&clause->keywords);
        is_typed |= clause->keywords.type || clause->term.is_value;
        if (!clause->term.is_value) continue;
        if (!is_working(c, json->length) || (value && !weir_may_be_equal(value, json))) return;
        value = json;
        types &= 1U << weir_type_of(value);
    }
    if (c->is_survey) {
        if (string_rule(c).least || string_rule(c).most != WEIR_UNLIMITED)
            narrowed |= 1U << WEIR_VALUE_STRING;
        c->shunned &= ~(types & (value ? 1U << WEIR_VALUE_NULL : ~narrowed));
        return;
    }
    /* Whoever lists properties and names no type still means an object. */
    if (!is_typed && types & narrowed) types &= narrowed;
    if (!types) return;
    if (value && weir_type_of(value) < WEIR_VALUE_ARRAY) {
        add_simple_value(c, value, weir_type_of(value));
        return;
    }
    if (++c->n_cases > WEIR_MAX_BRANCHES) fail_limit(c, WEIR_MAX_BRANCHES, "branches");
    for (unsigned type = 0; type < WEIR_N_TYPES && is_working(c, 16); type++)
        if (types >> type & 1) add_whole_type(c, (weir_type)type);
}

/* ---- Choices ---- */

/* False if no value can meet it. */
static bool add_clause(weir_compiler *c, const weir_json *json, bool is_value)
{
    const weir_term term = {json, is_value};
    if (!is_value && !weir_json_is(json, WEIR_JSON_OBJECT))
        return !weir_json_is(json, WEIR_JSON_FALSE);
    for (uint32_t i = 0; i < c->n_clauses; i++)
        if (is_same(c->clauses[i].term, term)) return true;
    if (c->n_clauses == WEIR_MAX_CLAUSES) fail_limit(c, WEIR_MAX_CLAUSES, "schemas");
    if (!is_working(c, 16 + 8 * (uint64_t)c->n_clauses)) return false;
    c->clauses[c->n_clauses++] =
        (weir_clause){term, weir_schema_keywords(&c->schema, is_value ? NULL : json)};
    return true;
}

static bool add_consequences(weir_compiler *c, const weir_keywords *k)
{
    if (k->ref && !add_clause(c, weir_schema_target(&c->schema, k->ref), false)) return false;
    for (uint32_t i = 0; k->all_of && i < k->all_of->length; i++)
        if (!is_working(c, 4) || !add_clause(c, &k->all_of->items[i], false)) return false;
    return !k->constant || add_clause(c, k->constant, true);
}

enum { CONSEQUENCES, ANY_OF, ONE_OF, ENUM, N_STAGES };

/* Goes through each clause's stages from `step` on, and adds a case for every way to choose. */
static void add_cases(weir_compiler *c, uint32_t step)
{
    for (; step < N_STAGES * c->n_clauses; step++) {
        const weir_keywords *k = &c->clauses[step / N_STAGES].keywords;
        const weir_json *const lists[] = {NULL, k->any_of, k->one_of, k->choices};
        const weir_json *list = lists[step % N_STAGES];
        if (step % N_STAGES == CONSEQUENCES && !add_consequences(c, k)) return;
        if (!list) continue;
        const uint32_t n_clauses = c->n_clauses;
        for (uint32_t i = 0; i < list->length && is_working(c, 8 * (uint64_t)n_clauses); i++) {
            if (add_clause(c, &list->items[i], step % N_STAGES == ENUM)) add_cases(c, step + 1);
            c->n_clauses = n_clauses;
        }
        return;
    }
    add_case(c);
}

static void add_all_cases(weir_compiler *c, const weir_terms *terms, bool is_survey)
{
    c->is_survey = is_survey;
    c->n_clauses = c->n_cases = 0;
    memset(c->n_branches, 0, sizeof c->n_branches);
    for (uint32_t i = 0; i < terms->count; i++)
        if (!add_clause(c, terms->items[i].json, terms->items[i].is_value)) return;
    add_cases(c, 0);
}

static void add_branches(weir_compiler *c, const weir_terms *terms)
{
    weir_grammar *g = c->grammar;
    add_all_cases(c, terms, false);
    for (unsigned type = 0; type < WEIR_COUNT(c->words); type++) {
        const weir_rule words = {.kind = WEIR_RULE_WORDS,
                                 .parts = weir_grammar_words(g, &c->words[type])};
        if (words.parts.count) add_branch(c, (weir_type)type, weir_grammar_add(g, words));
        weir_buffer_truncate(&c->words[type], 0);
    }
}

static void fulfil(weir_compiler *c, weir_rule_id promise, const weir_terms *terms)
{
    if (c->shunned) add_all_cases(c, terms, true);
    add_branches(c, terms);
    if (c->shunned) {
        c->spelling = c->spelling->quoted;
        c->types = 1U << WEIR_VALUE_STRING;
        c->shunned = 0;
        add_branches(c, terms);
    }
    if (c->branches.failed) fail_memory(c);
    weir_grammar_fulfil(c->grammar, promise, (const void *)c->branches.data,
                        c->branches.length / sizeof(weir_rule_id));
    weir_buffer_truncate(&c->branches, 0);
}

static void work(weir_compiler *c, weir_rule_id root)
{
    weir_terms terms = {0};
    weir_terms_add(&terms, c->schema.root, false);
    fulfil(c, root, &terms);
    c->is_call = false;
    for (size_t at = 0; at < c->jobs.length && is_working(c, 1); at += sizeof(weir_interned)) {
        weir_interned known;
        job j;
        memcpy(&known, c->jobs.data + at, sizeof known);
        memcpy(&j, c->job_keys.data + known.offset, sizeof j);
        terms.count = (known.length - sizeof j) / sizeof(weir_term);
        memcpy(terms.items, c->job_keys.data + known.offset + sizeof j, known.length - sizeof j);
        c->spelling = j.spelling;
        c->types = WEIR_ALL_TYPES;
        c->shunned = (unsigned)j.types_read;
        fulfil(c, known.value, &terms);
    }
}

weir_rule_id weir_schema_compile(weir_grammar *g, const weir_json *root, weir_schema_use *use)
{
    const weir_rule_id rule = weir_grammar_promise(g);
    if (g->status) return WEIR_NEVER;
    weir_buffer memory = {.quota = &g->quota};
    weir_compiler *c = weir_buffer_zeros(&memory, sizeof *c);
    if (!c) return g->status = weir_fail_memory(g->err), WEIR_NEVER;
    weir_buffer *const buffers[] = {&c->jobs,     &c->job_keys, &c->branches, &c->words[0],
                                    &c->words[1], &c->words[2], &c->words[3], &c->words[4]};
    for (size_t i = 0; i < WEIR_COUNT(buffers); i++) buffers[i]->quota = &g->quota;
    c->grammar = g;
    c->use = use;
    c->schema =
        (weir_schema){.root = root, .effort = use->effort, .err = g->err, .quota = &g->quota};
    c->spelling = use->spelling;
    c->types = use->objects_only ? 1U << WEIR_VALUE_OBJECT : WEIR_ALL_TYPES;
    c->is_call = use->is_call;
    work(c, rule);
    use->effort = c->schema.effort;
    if (!g->status) g->status = c->schema.status;
    for (size_t i = 0; i < WEIR_COUNT(buffers); i++) weir_buffer_free(buffers[i]);
    weir_interner_free(&c->known_jobs);
    weir_buffer_free(&memory);
    return g->status ? WEIR_NEVER : rule;
}
