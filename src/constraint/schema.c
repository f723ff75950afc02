/* Jobs, and the choices that make their cases; see compiler.h. */
#include "base/numbers.h"
#include "constraint/compiler.h"

/* A job's key is this and its terms. It has no padding. */
typedef struct {
    const weir_spelling *spelling;
    uint32_t types_read, is_canonical;
} job;

static bool is_working(weir_compiler *c, uint64_t effort)
{
    if (!c->schema.status) c->schema.status = c->grammar->status;
    return weir_schema_spend(&c->schema, effort);
}

void weir_compiler_fail_limit(weir_compiler *c, int limit, const char *what)
{
    if (c->schema.status) return;
    c->schema.status = weir_fail(c->schema.err, WEIR_E_LIMIT,
                                 "one value has more than %d %s; simplify it", limit, what);
}

/* ---- Jobs ---- */

void weir_terms_add(weir_terms *terms, const weir_json *json, weir_sense sense)
{
    if (!json || terms->count > WEIR_MAX_CLAUSES) return;
    if (terms->count < WEIR_MAX_CLAUSES) terms->items[terms->count] = (weir_term){json, sense};
    terms->count++;
}

const weir_json *weir_essence_of(weir_compiler *c, const weir_json *schema)
{
    while (weir_json_is(schema, WEIR_JSON_OBJECT) && is_working(c, 1)) {
        const weir_keywords k = weir_schema_keywords(&c->schema, schema);
        if (k.n_present > (k.ref != NULL)) return schema;
        schema = k.ref ? weir_schema_target(&c->schema, k.ref) : NULL;
    }
    return weir_json_is(schema, WEIR_JSON_FALSE) ? schema : NULL;
}

weir_rule_id weir_compile_inner(weir_compiler *c, const weir_terms *terms, unsigned types_read,
                                bool is_canonical)
{
    job j = {.spelling = c->spelling->containers->inner, .is_canonical = is_canonical};
    if (j.spelling->quoted && types_read != 1U << WEIR_VALUE_STRING) j.types_read = types_read;
    weir_terms plain;
    plain.count = 0;
    if (terms->count > WEIR_MAX_CLAUSES) weir_compiler_fail_limit(c, WEIR_MAX_CLAUSES, "schemas");
    for (uint32_t i = 0; i < terms->count && !c->schema.status; i++) {
        weir_term term = terms->items[i];
        if (term.sense != WEIR_EQUALS) term.json = weir_essence_of(c, term.json);
        const bool is_false = weir_json_is(term.json, WEIR_JSON_FALSE);
        if (term.sense == WEIR_FITS ? is_false : !term.json) return WEIR_NEVER;
        if (term.sense == WEIR_FAILS && is_false) continue;
        for (uint32_t k = 0; k < plain.count; k++)
            if (plain.items[k].json == term.json && plain.items[k].sense == term.sense)
                term.json = NULL;
        weir_terms_add(&plain, term.json, (weir_sense)term.sense);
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
    if (!known || c->jobs.failed) return weir_schema_fail_memory(&c->schema), WEIR_NEVER;
    return known->value;
}

/* ---- One case: the clauses in hand, with nothing left to choose ---- */

static weir_bound bound_of(const weir_condition *fact)
{
    const bool is_bound = fact->kind == WEIR_BELOW || fact->kind == WEIR_ABOVE;
    return (weir_bound){is_bound ? fact->json : NULL, fact->kind == WEIR_BELOW, !fact->or_equal};
}

/* False if nothing is left. */
static bool narrow(weir_compiler *c, weir_range *range, weir_bound b)
{
    return !b.number || b.number->type != WEIR_JSON_NUMBER ||
           (is_working(c, 128 + (uint64_t)b.number->length) &&
            weir_range_narrow(range, b.number, b.is_upper, b.exclusive));
}

static weir_rule_id compile_number(weir_compiler *c, bool is_whole)
{
    weir_range range = weir_range_of_all(is_whole);
    weir_multiples multiples = {.is_canonical = c->is_canonical};
    for (uint32_t i = 0; i < c->n_clauses; i++) {
        const weir_keywords *k = &c->clauses[i].keywords;
        for (int which = 0; which < 4; which++)
            if (!narrow(c, &range, weir_bound_of(k, which))) return WEIR_NEVER;
        if (k->multiple_of && is_working(c, 1024 + (uint64_t)k->multiple_of->length))
            weir_multiples_narrow(&multiples, k->multiple_of);
    }
    for (uint32_t i = 0; i < weir_count_conditions(c); i++) {
        if (!narrow(c, &range, bound_of(weir_condition_at(c, i)))) return WEIR_NEVER;
        multiples.is_canonical |= weir_condition_at(c, i)->kind == WEIR_NOT_WHOLE;
    }
    if (!multiples.step && (is_whole || !multiples.is_canonical))
        return weir_grammar_add(c->grammar, (weir_rule){.kind = WEIR_RULE_NUMBER, .range = range});
    if (!weir_multiples_bound(&multiples, &range)) return WEIR_NEVER;
    return weir_grammar_add(c->grammar,
                            (weir_rule){.kind = WEIR_RULE_MULTIPLE, .multiples = multiples});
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
    if (!weir_string_meets_clauses(c, value)) return;
    weir_buffer *out = &c->grammar->word_bytes;
    const size_t offset = out->length;
    weir_cursor cursor = {0};
    bool is_plain = weir_resemblance(c->shunned, value->text, value->length) != WEIR_ALIKE;
    for (uint32_t i = 0; i < value->length && is_plain; i++)
        is_plain = weir_cursor_take(&cursor, &c->spelling->string, (unsigned char)value->text[i]);
    /* Where tags close strings, a listed "</" is spelled in another way than a free one. */
    if (c->is_canonical && c->spelling->string.closing_tags[0] && strstr(value->text, "</")) return;
    if (!c->spelling->write_string && is_plain)
        add_word(c, WEIR_VALUE_STRING, value->text, value->length);
    else if (c->spelling->write_string &&
             c->spelling->write_string(out, value->text, value->length))
        end_word(c, WEIR_VALUE_STRING, offset);
}

static void add_listed_number(weir_compiler *c, const weir_json *value, weir_type type)
{
    for (uint32_t i = 0; i < c->n_clauses; i++) {
        const weir_keywords *k = &c->clauses[i].keywords;
        uint64_t effort = 0;
        for (int which = 0; which < 5; which++) {
            const weir_json *number = which < 4 ? weir_bound_of(k, which).number : k->multiple_of;
            if (number) effort += 128 + (uint64_t)number->length + value->length;
        }
        if (!is_working(c, effort) || !weir_meets_bounds(k, value)) return;
        if (k->multiple_of && !weir_is_multiple(value, k->multiple_of, false)) return;
    }
    const char *text = value->text;
    size_t length = value->length;
    if (c->is_canonical) {
        if (memchr(text, 'e', length) || memchr(text, 'E', length)) return;
        while (memchr(text, '.', length) && strchr("0.", text[length - 1])) length--;
        if (length == 2 && !memcmp(text, "-0", 2)) text++, length--;
    }
    add_word(c, type, text, length);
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
    else
        add_listed_number(c, value, type);
}

static void add_whole_type(weir_compiler *c, weir_type type)
{
    switch (type) {
    case WEIR_VALUE_NULL: add_word(c, type, "null", 4); break;
    case WEIR_VALUE_BOOLEAN:
        add_word(c, type, "true", 4);
        add_word(c, type, "false", 5);
        break;
    case WEIR_VALUE_STRING: add_branch(c, type, weir_compile_string(c)); break;
    case WEIR_VALUE_ARRAY: add_branch(c, type, weir_compile_array(c)); break;
    case WEIR_VALUE_OBJECT: add_branch(c, type, weir_compile_object(c)); break;
    default: add_branch(c, type, compile_number(c, type == WEIR_VALUE_INTEGER));
    }
}

/* The types of which the keywords may rule out some values. */
static unsigned types_narrowed_by(const weir_keywords *k)
{
    const bool numbers =
        k->minimum || k->maximum || k->exclusive_minimum || k->exclusive_maximum || k->multiple_of;
    const bool strings = k->min_length || k->max_length || k->pattern || k->format;
    const bool arrays = k->items || k->prefix_items || k->min_items || k->max_items ||
                        k->unique_items || k->contains;
    const bool objects = k->properties || k->required || k->additional_properties ||
                         k->min_properties || k->max_properties || k->pattern_properties ||
                         k->property_names;
    return (numbers ? 1U << WEIR_VALUE_INTEGER | 1U << WEIR_VALUE_DECIMAL : 0) |
           (unsigned)strings << WEIR_VALUE_STRING | (unsigned)arrays << WEIR_VALUE_ARRAY |
           (unsigned)objects << WEIR_VALUE_OBJECT;
}

/* Conditions are settled for one type at a time, and for null and booleans for one value. */
static void settle_each(weir_compiler *c, unsigned types, const weir_json *value)
{
    static const weir_json constants[] = {
        {.type = WEIR_JSON_NULL}, {.type = WEIR_JSON_FALSE}, {.type = WEIR_JSON_TRUE}};
    const unsigned all = c->types, n_clauses = c->n_clauses;
    for (size_t i = 0; !value && i < WEIR_COUNT(constants); i++) {
        if (types >> weir_type_of(&constants[i]) & 1 &&
            weir_add_term(c, &constants[i], WEIR_EQUALS))
            weir_add_cases(c, n_clauses);
        c->n_clauses = n_clauses;
    }
    for (unsigned type = value ? 0 : WEIR_VALUE_INTEGER; type < WEIR_N_TYPES; type++) {
        c->types = 1U << type;
        if (types & c->types) weir_settle(c, (weir_type)type, value);
    }
    c->types = all;
}

static void add_case(weir_compiler *c)
{
    const weir_json *value = NULL;
    unsigned types = c->types, narrowed = 0;
    bool is_typed = false;
    for (uint32_t i = 0; i < c->n_clauses; i++) {
        const weir_clause *clause = &c->clauses[i];
        const weir_json *json = clause->value;
        types &= weir_types_named(clause->keywords.type);
        narrowed |= types_narrowed_by(&clause->keywords);
        is_typed |= clause->keywords.type || json;
        if (!json) continue;
        if (!is_working(c, json->length) || (value && !weir_may_be_equal(value, json))) return;
        value = json;
        types &= 1U << weir_type_of(value);
    }
    if (c->is_survey) {
        if (!c->conditions.length)
            c->shunned &= ~(types & (value ? 1U << WEIR_VALUE_NULL : ~narrowed));
        return;
    }
    /* Whoever lists properties and names no type still means an object. */
    if (!is_typed && types & narrowed) types &= narrowed;
    if (!types) return;
    if (c->n_settled < weir_count_conditions(c)) {
        settle_each(c, types, value);
    } else if (value && weir_type_of(value) < WEIR_VALUE_ARRAY) {
        add_simple_value(c, value, weir_type_of(value));
    } else {
        if (++c->n_cases > WEIR_MAX_BRANCHES)
            weir_compiler_fail_limit(c, WEIR_MAX_BRANCHES, "branches");
        for (unsigned type = 0; type < WEIR_N_TYPES && is_working(c, 16); type++)
            if (types >> type & 1) add_whole_type(c, (weir_type)type);
    }
}

/* ---- Choices ---- */

bool weir_add_term(weir_compiler *c, const weir_json *json, weir_sense sense)
{
    if (sense == WEIR_FAILS)
        return weir_add_condition(c, (weir_condition){.kind = WEIR_MUST_FAIL, .json = json}), true;
    if (sense == WEIR_FITS && !weir_json_is(json, WEIR_JSON_OBJECT))
        return !weir_json_is(json, WEIR_JSON_FALSE);
    const weir_json *value = sense == WEIR_EQUALS ? json : NULL, *schema = value ? NULL : json;
    for (uint32_t i = 0; i < c->n_clauses; i++)
        if (c->clauses[i].value == value && c->clauses[i].schema == schema) return true;
    if (c->n_clauses == WEIR_MAX_CLAUSES) weir_compiler_fail_limit(c, WEIR_MAX_CLAUSES, "schemas");
    if (!is_working(c, 16 + 8 * (uint64_t)c->n_clauses)) return false;
    c->clauses[c->n_clauses++] =
        (weir_clause){value, schema, weir_schema_keywords(&c->schema, schema)};
    return true;
}

static bool add_consequences(weir_compiler *c, const weir_keywords *k)
{
    if (k->ref && !weir_add_term(c, weir_schema_target(&c->schema, k->ref), WEIR_FITS))
        return false;
    for (uint32_t i = 0; k->all_of && i < k->all_of->length; i++)
        if (!is_working(c, 4) || !weir_add_term(c, &k->all_of->items[i], WEIR_FITS)) return false;
    if (k->negation) weir_add_term(c, k->negation, WEIR_FAILS);
    for (size_t i = 0; i < WEIR_COUNT(k->dependencies); i++)
        for (uint32_t j = 0; k->dependencies[i] && j < k->dependencies[i]->length; j++)
            weir_add_condition(c, (weir_condition){.kind = WEIR_DEPENDENCY,
                                                   .json = &k->dependencies[i]->items[j]});
    return !k->constant || weir_add_term(c, k->constant, WEIR_EQUALS);
}

enum { CONSEQUENCES, ANY_OF, ONE_OF, ENUM, IF, N_STAGES };

/* False if no value can meet it. */
static bool add_option(weir_compiler *c, const weir_keywords *k, uint32_t stage,
                       const weir_json *list, uint32_t option)
{
    if (stage == IF && option)
        return weir_add_term(c, k->condition, WEIR_FAILS) &&
               weir_add_term(c, k->otherwise, WEIR_FITS);
    if (stage == IF) /* or else a list of these, one for each tag, would multiply */
        return !weir_has_other_tag(c, k->condition) && weir_add_term(c, k->condition, WEIR_FITS) &&
               weir_add_term(c, k->then, WEIR_FITS);
    const bool is_exclusive = stage == ONE_OF && c->schema.rigor == WEIR_RIGOR_STRICT;
    for (uint32_t i = 0; is_exclusive && i < list->length; i++)
        if (i != option) weir_add_term(c, &list->items[i], WEIR_FAILS);
    return weir_add_term(c, &list->items[option], stage == ENUM ? WEIR_EQUALS : WEIR_FITS);
}

/* Goes through each clause's stages from `step` on. The caller takes back what that adds. */
static void choose(weir_compiler *c, uint32_t step)
{
    for (; step < N_STAGES * c->n_clauses; step++) {
        const uint32_t stage = step % N_STAGES;
        const weir_keywords *k = &c->clauses[step / N_STAGES].keywords;
        const weir_json *const lists[] = {NULL, k->any_of, k->one_of, k->choices,
                                          k->then || k->otherwise ? k->condition : NULL};
        if (stage == CONSEQUENCES && !add_consequences(c, k)) return;
        if (!lists[stage]) continue;
        const uint32_t n_clauses = c->n_clauses, n_options = stage == IF ? 2 : lists[stage]->length;
        const size_t length = c->conditions.length;
        for (uint32_t i = 0; i < n_options && is_working(c, 8 * (uint64_t)n_clauses); i++) {
            if (add_option(c, k, stage, lists[stage], i)) choose(c, step + 1);
            c->n_clauses = n_clauses;
            weir_buffer_truncate(&c->conditions, length);
        }
        return;
    }
    add_case(c);
}

void weir_add_cases(weir_compiler *c, uint32_t first) { choose(c, N_STAGES * first); }

static void add_all_cases(weir_compiler *c, const weir_terms *terms, bool is_survey)
{
    c->is_survey = is_survey;
    c->n_clauses = c->n_cases = 0;
    c->n_ways = 1;
    memset(c->n_branches, 0, sizeof c->n_branches);
    weir_buffer_truncate(&c->conditions, 0);
    for (uint32_t i = 0; i < terms->count; i++)
        if (!weir_add_term(c, terms->items[i].json, (weir_sense)terms->items[i].sense)) return;
    weir_add_cases(c, 0);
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
    if (c->branches.failed) weir_schema_fail_memory(&c->schema);
    weir_grammar_fulfil(c->grammar, promise, (const void *)c->branches.data,
                        c->branches.length / sizeof(weir_rule_id));
    weir_buffer_truncate(&c->branches, 0);
}

static void work(weir_compiler *c, weir_rule_id root)
{
    weir_terms terms = {0};
    weir_terms_add(&terms, c->schema.root, WEIR_FITS);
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
        c->shunned = j.types_read;
        c->is_canonical = j.is_canonical;
        fulfil(c, known.value, &terms);
    }
}

/* Takes the effort from `schema`, and gives it back. */
static weir_rule_id compile(weir_grammar *g, weir_schema *schema, const weir_schema_use *use)
{
    const weir_rule_id rule = weir_grammar_promise(g);
    if (g->status) return WEIR_NEVER;
    weir_buffer memory = {.quota = &g->quota};
    weir_compiler *c = weir_buffer_zeros(&memory, sizeof *c);
    if (!c) return g->status = weir_fail_memory(g->err), WEIR_NEVER;
    weir_buffer *const buffers[] = {&c->jobs,       &c->job_keys, &c->branches,
                                    &c->conditions, &c->words[0], &c->words[1],
                                    &c->words[2],   &c->words[3], &c->words[4]};
    for (size_t i = 0; i < WEIR_COUNT(buffers); i++) buffers[i]->quota = &g->quota;
    c->grammar = g;
    c->use = use;
    c->schema = *schema;
    c->spelling = use->spelling;
    c->types = use->objects_only ? 1U << WEIR_VALUE_OBJECT : WEIR_ALL_TYPES;
    c->is_call = use->is_call;
    work(c, rule);
    schema->effort = c->schema.effort;
    if (!g->status) g->status = c->schema.status;
    for (size_t i = 0; i < WEIR_COUNT(buffers); i++) weir_buffer_free(buffers[i]);
    weir_interner_free(&c->known_jobs);
    weir_buffer_free(&memory);
    return g->status ? WEIR_NEVER : rule;
}

/* Without strict, a schema that gets nowhere at full rigor falls back on the basic one. Half of the
 * effort is kept for that. WEIR_NEVER if it must. */
static weir_rule_id compile_if_possible(weir_grammar *g, weir_schema *schema,
                                        const weir_schema_use *use)
{
    const weir_grammar_mark mark = weir_grammar_set_mark(g);
    weir_schema full = *schema;
    full.rigor = WEIR_RIGOR_FULL;
    full.effort += WEIR_MAX_EFFORT / 2;
    g->status = weir_schema_check_again(&full);
    weir_rule_id rule = full.is_beyond_basic ? compile(g, &full, use) : WEIR_NEVER;
    if (!rule || weir_grammar_measure(g) || !weir_grammar_fits(g, rule, use->is_call)) {
        if (g->status || full.is_beyond_basic) weir_grammar_roll_back(g, &mark);
        rule = WEIR_NEVER;
    }
    schema->effort =
        WEIR_MAX(schema->effort, WEIR_MIN(full.effort, WEIR_MAX_EFFORT) - WEIR_MAX_EFFORT / 2);
    return rule;
}

weir_rule_id weir_schema_compile(weir_grammar *g, const weir_json *root, weir_schema_use *use)
{
    weir_schema schema = {.root = root, .effort = use->effort, .err = g->err, .quota = &g->quota};
    schema.rigor = use->strict ? WEIR_RIGOR_STRICT : WEIR_RIGOR_BASIC;
    weir_rule_id rule =
        root && !use->strict && !g->status ? compile_if_possible(g, &schema, use) : WEIR_NEVER;
    if (!rule) rule = compile(g, &schema, use);
    use->effort = schema.effort;
    return rule;
}
