#include "constraint/grammar.h"

#include <stdlib.h>

#include "base/numbers.h"

enum { ENDLESS = WEIR_MAX_NESTING + 1, MAX_PATTERN_PARTS = 16 };

typedef struct {
    const char *pattern;
    weir_rule_id rule;
    bool is_tight;
} known_pattern;

#define BUFFERS_OF(g)                                                                              \
    {                                                                                              \
        &(g)->rules, &(g)->links, &(g)->symbols, &(g)->words, &(g)->word_bytes, &(g)->patterns,    \
            &(g)->automata, &(g)->automaton_hashes                                                 \
    }

void weir_grammar_init(weir_grammar *g, weir_quota quota)
{
    *g = (weir_grammar){.quota = quota};
    weir_buffer *const all[] = BUFFERS_OF(g);
    for (size_t i = 0; i < WEIR_COUNT(all); i++) all[i]->quota = &g->quota;
}

static void forget_what_is_shared(weir_grammar *g)
{
    weir_interner_free(&g->known_links);
    weir_interner_free(&g->known_words);
    weir_interner_free(&g->known_automata);
    weir_interner_free(&g->known_word_bytes);
}

void weir_grammar_free(weir_grammar *g)
{
    weir_buffer *const all[] = BUFFERS_OF(g);
    for (size_t i = 0; i < WEIR_COUNT(all); i++) weir_buffer_free(all[i]);
    forget_what_is_shared(g);
}

weir_grammar_mark weir_grammar_set_mark(const weir_grammar *g)
{
    const weir_buffer *const all[] = BUFFERS_OF(g);
    weir_grammar_mark mark;
    _Static_assert(WEIR_COUNT(all) == WEIR_COUNT(mark.lengths), "a length for each buffer");
    for (size_t i = 0; i < WEIR_COUNT(all); i++) mark.lengths[i] = all[i]->length;
    return mark;
}

void weir_grammar_roll_back(weir_grammar *g, const weir_grammar_mark *mark)
{
    weir_buffer *const all[] = BUFFERS_OF(g);
    for (size_t i = 0; i < WEIR_COUNT(all); i++) weir_buffer_truncate(all[i], mark->lengths[i]);
    forget_what_is_shared(g);
    if (g->status != WEIR_E_MEMORY) g->status = WEIR_OK;
}

static weir_status check(weir_grammar *g)
{
    const weir_buffer *const all[] = BUFFERS_OF(g);
    size_t bytes = 0;
    for (size_t i = 0; !g->status && i < WEIR_COUNT(all); i++) {
        g->status = weir_buffer_status(all[i], g->err);
        bytes += all[i]->length;
    }
    if (!g->status && bytes > WEIR_MAX_GRAMMAR_BYTES)
        g->status = weir_fail(g->err, WEIR_E_LIMIT,
                              "it unfolds into more than %d MiB of rules; use smaller schemas",
                              WEIR_MAX_GRAMMAR_BYTES >> 20);
    return g->status;
}

static weir_rule *rules_of(weir_grammar *g) { return (void *)g->rules.data; }

static int16_t opener_of(const weir_grammar *g, const weir_rule *rule)
{
    if (rule->kind == WEIR_RULE_TEXT)
        return ((const int16_t *)(const void *)g->symbols.data)[rule->parts.first];
    if (rule->kind > WEIR_RULE_SEQUENCE || !rule->parts.count) return WEIR_NO_SYMBOL;
    const int16_t opener = weir_grammar_rule(g, weir_grammar_link(g, rule, 0))->opener;
    for (uint32_t i = 1; rule->kind == WEIR_RULE_CHOICE && i < rule->parts.count; i++)
        if (weir_grammar_rule(g, weir_grammar_link(g, rule, i))->opener != opener)
            return WEIR_NO_SYMBOL;
    return opener;
}

weir_rule_id weir_grammar_add(weir_grammar *g, weir_rule rule)
{
    static const weir_rule first_rules[] = {
        [WEIR_NEVER] = {.kind = WEIR_RULE_CHOICE, .height = ENDLESS, .opener = WEIR_NO_SYMBOL},
        [WEIR_NOTHING] = {.kind = WEIR_RULE_SEQUENCE, .opener = WEIR_NO_SYMBOL},
    };
    if (!g->rules.length) weir_buffer_append(&g->rules, first_rules, sizeof first_rules);
    if (check(g) || rule.least > rule.most) return WEIR_NEVER;
    g->needs_text |= rule.needs_text;
    rule.height = ENDLESS;
    rule.opener = opener_of(g, &rule);
    weir_buffer_append(&g->rules, &rule, sizeof rule);
    return check(g) ? WEIR_NEVER : (weir_rule_id)(g->rules.length / sizeof rule - 1);
}

weir_slice weir_grammar_links(weir_grammar *g, const weir_rule_id *rules, size_t n)
{
    const weir_slice slice = {(uint32_t)(g->links.length / sizeof *rules), (uint32_t)n};
    weir_buffer_append(&g->links, rules, n * sizeof *rules);
    return slice;
}

/* A choice or a sequence, less the rules that make no difference to it. */
static weir_rule_id join(weir_grammar *g, weir_rule_kind kind, const weir_rule_id *rules, size_t n)
{
    const weir_rule_id neutral = kind == WEIR_RULE_CHOICE ? WEIR_NEVER : WEIR_NOTHING;
    weir_slice parts = weir_grammar_links(g, rules, 0);
    weir_rule_id last = neutral;
    for (size_t i = 0; i < n; i++) {
        if (rules[i] == neutral) continue;
        if (rules[i] == WEIR_NEVER) return WEIR_NEVER;
        parts.count += weir_grammar_links(g, &rules[i], 1).count;
        last = rules[i];
    }
    const size_t offset = parts.first * sizeof *rules;
    if (parts.count < 2) return weir_buffer_truncate(&g->links, offset), last;
    weir_grammar_links(g, &neutral, 1); /* tells the two kinds apart */
    weir_interned *known = weir_intern(&g->known_links, &g->links, offset);
    if (check(g)) return WEIR_NEVER;
    parts.first = known->offset / sizeof *rules;
    if (!known->value)
        known->value = weir_grammar_add(g, (weir_rule){.kind = kind, .parts = parts});
    return known->value;
}

weir_rule_id weir_grammar_choice(weir_grammar *g, const weir_rule_id *rules, size_t n)
{
    return join(g, WEIR_RULE_CHOICE, rules, n);
}

weir_rule_id weir_grammar_sequence(weir_grammar *g, const weir_rule_id *rules, size_t n)
{
    return join(g, WEIR_RULE_SEQUENCE, rules, n);
}

weir_rule_id weir_grammar_promise(weir_grammar *g)
{
    return weir_grammar_add(g, (weir_rule){.kind = WEIR_RULE_CHOICE});
}

void weir_grammar_fulfil(weir_grammar *g, weir_rule_id promise, const weir_rule_id *rules, size_t n)
{
    const weir_slice parts = weir_grammar_links(g, rules, n);
    if (check(g)) return;
    rules_of(g)[promise].parts = parts;
    rules_of(g)[promise].opener = opener_of(g, &rules_of(g)[promise]);
}

/* ---- Patterns ---- */

static int16_t take_symbol(const weir_grammar *g, const char **pattern)
{
    for (size_t i = 0; i < g->n_markers; i++) {
        const char *name = g->marker_names[i];
        if (!name || strncmp(*pattern, name, strlen(name)) != 0) continue;
        *pattern += strlen(name);
        return (int16_t)(WEIR_SYMBOL_MARKER + i);
    }
    const unsigned char byte = (unsigned char)*(*pattern)++;
    return (int16_t)(byte == *WEIR_END ? WEIR_SYMBOL_END : byte);
}

static weir_rule_id take_parts(weir_grammar *g, const char **pattern, bool is_tight);

static weir_rule_id take_part(weir_grammar *g, const char **pattern, bool is_tight)
{
    static const char signs[] = WEIR_BLANK WEIR_GAP WEIR_NUMBER WEIR_OPTIONAL("");
    const char *sign = strchr(signs, **pattern);
    if (**pattern == *WEIR_OPTIONAL("")) {
        ++*pattern;
        const weir_rule_id inner = take_parts(g, pattern, is_tight);
        ++*pattern;
        return weir_grammar_choice(g, WEIR_RULES(WEIR_NOTHING, inner));
    }
    if (sign) {
        ++*pattern;
        if (is_tight && *sign != *WEIR_NUMBER) return WEIR_NOTHING;
        return weir_grammar_add(g, (weir_rule){.kind = (uint8_t)(WEIR_RULE_BLANK + sign - signs)});
    }
    weir_slice parts = {(uint32_t)(g->symbols.length / sizeof(int16_t)), 0};
    bool lacks_marker = false;
    for (; !strchr(signs, **pattern); parts.count++) {
        const int16_t symbol = take_symbol(g, pattern);
        lacks_marker |= symbol >= WEIR_SYMBOL_MARKER && symbol < WEIR_SYMBOL_END &&
                        g->marker_ids[symbol - WEIR_SYMBOL_MARKER] < 0;
        weir_buffer_append(&g->symbols, &symbol, sizeof symbol);
    }
    if (lacks_marker) return WEIR_NEVER;
    return weir_grammar_add(g, (weir_rule){.kind = WEIR_RULE_TEXT, .parts = parts});
}

/* Up to the end of the pattern, or of its optional part. */
static weir_rule_id take_parts(weir_grammar *g, const char **pattern, bool is_tight)
{
    weir_rule_id parts[MAX_PATTERN_PARTS];
    size_t n = 0;
    while (**pattern && **pattern != WEIR_OPTIONAL("")[1] && n < MAX_PATTERN_PARTS)
        parts[n++] = take_part(g, pattern, is_tight);
    return weir_grammar_sequence(g, parts, n);
}

weir_rule_id weir_grammar_pattern(weir_grammar *g, const char *pattern)
{
    return weir_grammar_spaced(g, pattern, false);
}

weir_rule_id weir_grammar_spaced(weir_grammar *g, const char *pattern, bool is_tight)
{
    if (!pattern) return WEIR_NOTHING;
    const known_pattern *known = (const void *)g->patterns.data;
    for (size_t i = 0; i < g->patterns.length / sizeof *known; i++)
        if (known[i].pattern == pattern && known[i].is_tight == is_tight) return known[i].rule;
    const known_pattern made = {pattern, take_parts(g, &(const char *){pattern}, is_tight),
                                is_tight};
    weir_buffer_append(&g->patterns, &made, sizeof made);
    return made.rule;
}

/* ---- Automata ---- */

bool weir_grammar_automaton(weir_grammar *g, weir_nfa *n, weir_node root, uint32_t *offset)
{
    const uint64_t hash = weir_nfa_hash(n, root);
    const size_t length = g->automaton_hashes.length;
    weir_buffer_append(&g->automaton_hashes, &hash, sizeof hash);
    weir_interned *known = weir_intern(&g->known_automata, &g->automaton_hashes, length);
    if (check(g) || !weir_nfa_spend(n, 0)) return false;
    if (!known->value) { /* 1 + its offset, or WEIR_UNLIMITED for none */
        const uint32_t next = (uint32_t)g->automata.length;
        known->value = weir_dfa_build(n, root, &g->automata) ? 1 + next : WEIR_UNLIMITED;
    }
    *offset = known->value - 1;
    return !check(g) && known->value != WEIR_UNLIMITED;
}

/* ---- Words ---- */

weir_literal weir_grammar_word(weir_grammar *g, size_t offset, weir_rule_id then)
{
    const weir_interned *known = weir_intern(&g->known_word_bytes, &g->word_bytes, offset);
    weir_literal word = {.then = then, .turn = WEIR_UNLIMITED};
    if (check(g)) return word;
    word.offset = known->offset;
    word.length = known->length;
    for (uint32_t i = 0; i < word.length; i++)
        word.hash = weir_hash_word(word.hash, (unsigned char)g->word_bytes.data[word.offset + i]);
    return word;
}

static int by_text(const void *left, const void *right)
{
    const weir_literal *a = left, *b = right;
    const int order = memcmp(a->text, b->text, WEIR_MIN(a->length, b->length));
    return order ? order : (a->length > b->length) - (a->length < b->length);
}

static int by_text_then_age(const void *left, const void *right)
{
    const weir_literal *a = left, *b = right;
    const int order = by_text(a, b);
    return order ? order : (a->then > b->then) - (a->then < b->then);
}

static void point_at_texts(const weir_grammar *g, const weir_buffer *buffer)
{
    weir_literal *words = (void *)buffer->data;
    for (size_t i = 0; i < buffer->length / sizeof *words; i++)
        words[i].text = g->word_bytes.data + words[i].offset;
}

weir_slice weir_grammar_words(weir_grammar *g, weir_buffer *buffer)
{
    weir_literal *words = (void *)buffer->data;
    const size_t n = buffer->length / sizeof *words;
    weir_slice slice = {(uint32_t)(g->words.length / sizeof *words), 0};
    g->words.failed |= buffer->failed;
    if (check(g) || !n) return slice;
    point_at_texts(g, buffer);
    qsort(words, n, sizeof *words, by_text_then_age);
    for (size_t i = 0; i < n; i++) {
        if (i && !by_text(&words[i - 1], &words[i])) continue;
        weir_literal word = words[i];
        word.text = NULL;
        word.turn = WEIR_UNLIMITED;
        weir_buffer_append(&g->words, &word, sizeof word);
        words[slice.count++] = words[i];
    }
    const weir_interned *known =
        weir_intern(&g->known_words, &g->words, slice.first * sizeof *words);
    if (check(g)) return (weir_slice){0};
    return (weir_slice){known->offset / sizeof *words, slice.count};
}

void weir_grammar_members(weir_grammar *g, weir_rule *rule, weir_buffer *buffer)
{
    rule->parts = weir_grammar_words(g, buffer);
    rule->turns = weir_grammar_links(g, NULL, 0).first;
    const weir_literal *sorted = (const void *)buffer->data;
    for (uint32_t i = 0; i < rule->parts.count; i++)
        if (sorted[i].turn != WEIR_UNLIMITED) weir_grammar_links(g, WEIR_RULES(i, sorted[i].turn));
}

uint32_t weir_grammar_turn(const weir_grammar *g, const weir_rule *rule, uint32_t word)
{
    const uint32_t *pairs = (const void *)g->links.data;
    for (size_t low = 0, high = rule->n_required; low < high;) {
        const size_t middle = low + (high - low) / 2;
        const uint32_t *pair = pairs + rule->turns + 2 * middle;
        if (pair[0] == word) return pair[1];
        if (pair[0] < word)
            low = middle + 1;
        else
            high = middle;
    }
    return WEIR_UNLIMITED;
}

/* ---- Heights ---- */

static unsigned height_of(const weir_grammar *g, weir_rule_id id)
{
    return weir_grammar_rule(g, id)->height;
}

static unsigned tallest_link(const weir_grammar *g, const weir_rule *rule, uint32_t n)
{
    unsigned height = 0;
    for (uint32_t i = 0; i < n; i++)
        height = WEIR_MAX(height, height_of(g, weir_grammar_link(g, rule, i)));
    return height;
}

/* That of the required members, and of enough others to make up the least number. */
static unsigned height_of_members(const weir_grammar *g, const weir_rule *rule)
{
    uint32_t n_optional[ENDLESS + 1] = {0}; /* by height */
    unsigned required = 0, enough = 0, other = height_of(g, rule->other);
    for (uint32_t i = 0; i < rule->key_rules.count; i++)
        other = WEIR_MIN(
            other, height_of(g, weir_grammar_rule(g, weir_grammar_key_rule(g, rule, i))->other));
    for (uint32_t i = 0; i < rule->parts.count; i++) {
        const weir_literal *word = weir_grammar_word_at(g, rule, i);
        if (weir_grammar_turn(g, rule, i) == WEIR_UNLIMITED)
            n_optional[height_of(g, word->then)]++;
        else
            required = WEIR_MAX(required, height_of(g, word->then));
    }
    for (uint32_t n = rule->n_required; enough < other; enough++)
        if ((n += n_optional[enough]) >= rule->least) break;
    return WEIR_MAX(required, enough);
}

static unsigned measure(const weir_grammar *g, const weir_rule *rule)
{
    const uint32_t n = rule->parts.count;
    unsigned height = ENDLESS;
    switch (rule->kind) {
    case WEIR_RULE_CHOICE:
        for (uint32_t i = 0; i < n; i++)
            height = WEIR_MIN(height, height_of(g, weir_grammar_link(g, rule, i)));
        return height;
    case WEIR_RULE_WORDS:
        for (uint32_t i = 0; i < n && height; i++)
            height = WEIR_MIN(height, height_of(g, weir_grammar_word_at(g, rule, i)->then));
        return height;
    case WEIR_RULE_SEQUENCE: return tallest_link(g, rule, n);
    case WEIR_RULE_LIST:
        height = tallest_link(g, rule, WEIR_MIN(n, rule->least));
        return 1 + (rule->least > n ? WEIR_MAX(height, height_of(g, rule->other)) : height);
    case WEIR_RULE_MEMBERS: return 1 + height_of_members(g, rule);
    default: return 0;
    }
}

weir_status weir_grammar_measure(weir_grammar *g)
{
    weir_grammar_promise(g); /* so that the first rules exist */
    if (check(g)) return g->status;
    weir_rule *rules = rules_of(g);
    for (bool lowered = true; lowered;) {
        lowered = false;
        for (size_t i = 0; i < g->rules.length / sizeof *rules; i++) {
            const unsigned height = rules[i].height ? measure(g, &rules[i]) : 0;
            if (height >= rules[i].height) continue;
            rules[i].height = (uint8_t)height;
            lowered = true;
        }
    }
    return WEIR_OK;
}

weir_status weir_grammar_finish(weir_grammar *g)
{
    if (weir_grammar_measure(g)) return g->status;
    forget_what_is_shared(g);
    point_at_texts(g, &g->words);
    return WEIR_OK;
}
