#include "constraint/matcher.h"

#include <stdio.h>

#include "base/numbers.h"
#include "constraint/frames.h"
#include "constraint/spelling.h"

/* In place of the only symbol that would be taken. */
enum { SEVERAL = -3 };

/* ---- Memory ---- */

/* A mask keeps the readings after each byte of a token, and the cells hold each key of the objects
 * that are open. Only the grammar sets the number of readings, so no reply depends on the quota. */
bool weir_matcher_init(weir_matcher *m, weir_grammar *grammar)
{
    const uint32_t n = WEIR_MIN(16 + 16 * WEIR_MAX(grammar->widest, 1), WEIR_MAX_READINGS);
    const uint64_t for_tops = 4 * WEIR_KIB * n,
                   for_text = grammar->needs_text ? WEIR_MAX_KEPT_TEXT : 0;
    const uint64_t for_cells = for_tops + 256 * WEIR_KIB, wanted = for_tops + for_cells + for_text;
    const uint64_t left = weir_saturating_sub(grammar->quota.most - grammar->quota.held, 1);
    const uint64_t bytes = WEIR_MAX(WEIR_MIN(wanted, left), 16 * WEIR_KIB);
    *m = (weir_matcher){.grammar = grammar, .most_readings = n, .memory.quota = &grammar->quota};
    m->status_when_full = bytes < wanted ? WEIR_E_BUDGET : WEIR_E_LIMIT;
    m->tops_capacity = (uint32_t)(for_tops * bytes / wanted / sizeof *m->tops);
    m->cells_capacity = (uint32_t)(for_cells * bytes / wanted / sizeof *m->cells);
    m->text_capacity = (uint32_t)(for_text * bytes / wanted);
    if (!(m->tops = weir_buffer_extend(&m->memory, bytes))) return false;
    m->cells = (void *)(m->tops + m->tops_capacity);
    if (for_text) m->text = (void *)(m->cells + m->cells_capacity);
    return true;
}

void weir_matcher_free(weir_matcher *m) { weir_buffer_free(&m->memory); }

static uint32_t push(weir_matcher *m, const weir_match_frame *frame)
{
    if (m->n_cells == m->cells_capacity) m->status = m->status_when_full;
    if (m->status) return 0;
    m->cells[m->n_cells] = (weir_cell){*frame, 0};
    return m->n_cells++;
}

/* The frame has taken the symbol, and is the top of a new reading. */
static void keep(weir_matcher *m, const weir_match_frame *frame)
{
    if (m->n_tops >= m->most_tops) return;
    if (m->n_tops == m->tops_capacity) m->status = m->status_when_full;
    if (m->status) return;
    m->tops[m->n_tops] = *frame;
    m->tops[m->n_tops++].is_novel = m->is_novel;
}

/* ---- Offering a symbol ---- */

static void offer(weir_matcher *m, weir_match_frame f);

static bool is_byte(int symbol) { return symbol >= 0 && symbol < WEIR_SYMBOL_MARKER; }

static bool is_over(const weir_matcher *m)
{
    return m->status || m->n_tops >= m->most_tops || m->only_symbol == SEVERAL;
}

/* Says that `symbol` would be taken, and returns whether it is the one on offer. */
static bool wants(weir_matcher *m, int symbol)
{
    if (m->symbol == WEIR_PEEK && symbol != m->only_symbol)
        m->only_symbol = m->only_symbol == WEIR_NO_SYMBOL ? symbol : SEVERAL;
    return symbol == m->symbol;
}

/* A rule has ended. Readings that differed only within it become one. */
static void resume(weir_matcher *m, uint32_t cell)
{
    if (!cell || m->cells[cell].stamp == m->stamp) return;
    m->cells[cell].stamp = m->stamp;
    offer(m, m->cells[cell].frame);
}

static bool may_enter(const weir_matcher *m, weir_rule_id id, unsigned depth)
{
    const int opener = weir_grammar_rule(m->grammar, id)->opener;
    return (opener == WEIR_NO_SYMBOL || opener == m->symbol || m->symbol == WEIR_PEEK) &&
           weir_grammar_fits(m->grammar, id, depth) && !is_over(m);
}

static void enter(weir_matcher *m, weir_rule_id id, uint32_t below, unsigned depth)
{
    if (!may_enter(m, id, depth)) return;
    const weir_rule *rule = weir_grammar_rule(m->grammar, id);
    weir_match_frame f = {.rule = id, .below = below, .role = rule->kind};
    f.depth = (uint16_t)(depth + (rule->kind >= WEIR_RULE_LIST));
    if (rule->kind == WEIR_RULE_WORDS) f.words.end = rule->parts.count;
    const uint32_t n_tops = m->n_tops, n_cells = m->n_cells;
    offer(m, f);
    if (m->n_tops == n_tops) m->n_cells = n_cells;
}

/* Enters a rule, after which `next` goes on. */
static void enter_before(weir_matcher *m, weir_rule_id id, const weir_match_frame *next)
{
    if (may_enter(m, id, next->depth)) enter(m, id, push(m, next), next->depth);
}

static void offer_to_sequence(weir_matcher *m, weir_match_frame f, const weir_rule *rule)
{
    if (!rule->parts.count) {
        resume(m, f.below);
        return;
    }
    const weir_rule_id part = weir_grammar_link(m->grammar, rule, f.at++);
    if (f.at < rule->parts.count)
        enter_before(m, part, &f);
    else
        enter(m, part, f.below, f.depth);
}

static void offer_to_text(weir_matcher *m, weir_match_frame f, const weir_rule *rule)
{
    const int16_t *symbols = (const void *)m->grammar->symbols.data;
    if (f.at == rule->parts.count)
        resume(m, f.below);
    else if (wants(m, symbols[rule->parts.first + f.at++]))
        keep(m, &f);
}

static void offer_to_space(weir_matcher *m, weir_match_frame f)
{
    const uint32_t n_breaks = f.space.n_breaks, n_blanks = f.space.n_blanks;
    const bool may_indent = !m->is_searching && n_blanks < (n_breaks ? WEIR_MAX_INDENT : 1);
    const bool may_break = !m->is_searching && f.role == WEIR_RULE_GAP && !n_blanks && n_breaks < 2;
    if (may_indent && (wants(m, ' ') || (n_breaks && wants(m, '\t')))) {
        f.space.n_blanks++;
        keep(m, &f);
    } else if (may_break && wants(m, '\n')) {
        f.space.n_breaks++;
        keep(m, &f);
    }
    resume(m, f.below);
}

static void offer_to_item_number(weir_matcher *m, weir_match_frame f)
{
    uint32_t list = f.below;
    while (list && m->cells[list].frame.role != WEIR_RULE_LIST) list = m->cells[list].frame.below;
    char digits[16];
    snprintf(digits, sizeof digits, "%u",
             m->grammar->first_item_number + m->cells[list].frame.at - 1);
    if (!digits[f.at])
        resume(m, f.below);
    else if (wants(m, digits[f.at++]))
        keep(m, &f);
}

static bool stays_unlike(weir_match_frame *f, const weir_rule *rule, int byte)
{
    if (!(rule->shunned || rule->shunned_start) || f->text.is_unlike) return true;
    if (rule->shunned_start) {
        f->text.is_unlike = byte != rule->shunned_start[f->text.n_start++];
        return f->text.is_unlike || rule->shunned_start[f->text.n_start];
    }
    f->text.start[f->text.n_start++] = (char)byte;
    const weir_likeness likeness = weir_resemblance(rule->shunned, f->text.start, f->text.n_start);
    f->text.is_unlike = likeness == WEIR_UNLIKE;
    return likeness != WEIR_ALIKE;
}

static void offer_to_string(weir_matcher *m, const weir_match_frame *f, const weir_rule *rule)
{
    const weir_cursor *cursor = &f->text.cursor;
    if (cursor->expecting || cursor->n_characters < rule->most) {
        weir_match_frame next = *f;
        weir_alphabet alphabet = *rule->alphabet;
        alphabet.escapes = weir_rule_escapes(rule);
        wants(m, SEVERAL);
        if (is_byte(m->symbol) && stays_unlike(&next, rule, m->symbol) &&
            weir_cursor_take(&next.text.cursor, &alphabet, m->symbol)) {
            /* Once the count no longer matters it stands still, and so does the mask. */
            if (rule->most == WEIR_UNLIMITED)
                next.text.cursor.n_characters =
                    WEIR_MIN(next.text.cursor.n_characters, rule->least);
            keep(m, &next);
        }
    }
    const bool may_end = !rule->alphabet->escapes || m->symbol == '"' || m->symbol == WEIR_PEEK;
    if (may_end && !cursor->expecting && cursor->n_characters >= rule->least) resume(m, f->below);
}

/* True if the frame, as it is afterwards, has taken the symbol. */
static bool dfa_takes(weir_matcher *m, weir_match_frame *f, const weir_dfa_view *view)
{
    for (int byte = 0; m->symbol == WEIR_PEEK && is_byte(byte) && !is_over(m); byte++) {
        weir_dfa_cursor cursor = f->dfa.cursor;
        if (weir_dfa_take(&cursor, view, byte)) wants(m, byte);
    }
    return is_byte(m->symbol) && weir_dfa_take(&f->dfa.cursor, view, m->symbol);
}

static void offer_to_dfa(weir_matcher *m, weir_match_frame f, const weir_rule *rule)
{
    const weir_dfa_view view = weir_grammar_dfa(m->grammar, rule);
    const bool may_end = weir_dfa_may_end(&f.dfa.cursor, &view);
    if (dfa_takes(m, &f, &view)) keep(m, &f);
    if (may_end) resume(m, f.below);
}

static bool numeral_takes(weir_numeral *numeral, const weir_rule *rule, int symbol)
{
    return rule->kind == WEIR_RULE_NUMBER ? weir_numeral_take(numeral, &rule->range, symbol)
                                          : weir_multiple_take(numeral, &rule->multiples, symbol);
}

static void offer_to_number(weir_matcher *m, const weir_match_frame *f, const weir_rule *rule)
{
    for (const char *c = "0123456789-+.eE"; m->symbol == WEIR_PEEK && *c; c++) {
        weir_numeral numeral = f->numeral;
        if (numeral_takes(&numeral, rule, *c)) wants(m, *c);
    }
    weir_match_frame next = *f;
    if (numeral_takes(&next.numeral, rule, m->symbol)) keep(m, &next);
    if (rule->kind == WEIR_RULE_NUMBER ? weir_numeral_may_end(&f->numeral, &rule->range)
                                       : weir_multiple_may_end(&f->numeral, &rule->multiples))
        resume(m, f->below);
}

/* ---- Lists ---- */

static bool has_used(const weir_matcher *m, const weir_match_frame *container, uint64_t hash)
{
    for (uint32_t cell = container->used; cell; cell = m->cells[cell].frame.below)
        if (m->cells[cell].frame.span.hash == hash) return true;
    return false;
}

/* For a text from `start` up to the symbol on offer. */
static void add_used(weir_matcher *m, weir_match_frame *container, uint64_t hash, uint32_t start)
{
    weir_match_frame link = {.below = container->used};
    link.span.hash = hash;
    link.span.start = start;
    link.span.length = m->n_text - start;
    container->used = push(m, &link);
}

static void begin_item(weir_matcher *m, weir_match_frame f)
{
    f.role = WEIR_IN_ITEM;
    f.span.start = m->n_text;
    enter_before(m, f.rule, &f);
}

static void end_item(weir_matcher *m, const weir_match_frame *f)
{
    const uint64_t hash = weir_hash_value(m->text + f->span.start, m->n_text - f->span.start);
    weir_match_frame list = m->cells[f->below].frame;
    if (has_used(m, &list, hash)) return;
    add_used(m, &list, hash, f->span.start);
    offer(m, list);
}

static void offer_to_list(weir_matcher *m, weir_match_frame f, const weir_rule *rule)
{
    const uint32_t n = f.at++;
    const weir_rule_id lead = n ? rule->next_lead : rule->first_lead;
    const weir_rule_id item =
        n < rule->parts.count ? weir_grammar_link(m->grammar, rule, n) : rule->other;
    if (n < rule->most && weir_grammar_fits(m->grammar, item, f.depth) &&
        may_enter(m, lead, f.depth)) {
        const uint8_t role = rule->needs_text ? WEIR_BEFORE_ITEM : WEIR_UNBEGUN;
        const weir_match_frame unbegun = {
            .rule = item, .below = push(m, &f), .role = role, .depth = f.depth};
        m->is_novel &= !rule->needs_text;
        enter_before(m, lead, &unbegun);
    }
    if (n >= rule->least) resume(m, f.below);
}

/* ---- Words and members ----
 * Required members come in their turn. Any other may come anywhere, once. */

static bool has_spare_room(const weir_match_frame *members, const weir_rule *rule)
{
    return members->members.count + (rule->n_required - members->members.n_required) < rule->most;
}

/* `members` is NULL unless the word is a key. */
static bool may_use(const weir_matcher *m, const weir_match_frame *members, const weir_rule *rule,
                    uint32_t index, unsigned depth)
{
    const weir_literal *word = weir_grammar_word_at(m->grammar, rule, index);
    if (!weir_grammar_fits(m->grammar, word->then, depth)) return false;
    if (!members) return true;
    const uint32_t turn = weir_grammar_turn(m->grammar, rule, index);
    if (turn != WEIR_UNLIMITED) return turn == members->members.n_required;
    return has_spare_room(members, rule) && !has_used(m, members, word->hash);
}

/* `key` is the rule of the members, or one of its `key_rules`. */
static bool may_use_other_key(const weir_matcher *m, const weir_match_frame *members,
                              const weir_rule *key)
{
    return has_spare_room(members, weir_grammar_rule(m->grammar, members->rule)) &&
           weir_grammar_fits(m->grammar, key->other, members->depth);
}

/* The cell for the members below a key, once they have that key. */
static uint32_t add_member(weir_matcher *m, const weir_match_frame *key, uint64_t hash,
                           bool required)
{
    weir_match_frame members = m->cells[key->below].frame;
    if (!required)
        add_used(m, &members, hash, key->role == WEIR_DFA_KEY ? key->dfa.start : m->n_text);
    members.members.count++;
    members.members.n_required += required;
    return push(m, &members);
}

/* The first of the frame's words whose next byte is at least `byte`. */
static uint32_t first_word_from(const weir_matcher *m, const weir_match_frame *f,
                                const weir_rule *rule, int byte)
{
    uint32_t low = f->words.first, high = f->words.end;
    while (low < high) {
        const uint32_t middle = low + (high - low) / 2;
        const weir_literal *word = weir_grammar_word_at(m->grammar, rule, middle);
        if ((unsigned char)word->text[f->words.at] < byte)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void offer_to_words(weir_matcher *m, weir_match_frame f, const weir_rule *rule)
{
    if (f.words.first == f.words.end) return;
    const weir_match_frame below = m->cells[f.below].frame;
    const weir_match_frame *members = f.role == WEIR_KNOWN_KEY ? &below : NULL;
    const uint32_t first = f.words.first;
    const weir_literal *whole = weir_grammar_word_at(m->grammar, rule, first);
    const bool has_whole = whole->length == f.words.at;
    f.words.first += has_whole;
    if (m->symbol != WEIR_PEEK) {
        f.words.end = first_word_from(m, &f, rule, m->symbol + 1);
        f.words.first = first_word_from(m, &f, rule, m->symbol);
    }
    for (uint32_t i = f.words.first; i < f.words.end && !is_over(m); i++) {
        const weir_literal *word = weir_grammar_word_at(m->grammar, rule, i);
        if (!may_use(m, members, rule, i, f.depth) ||
            !wants(m, (unsigned char)word->text[f.words.at]))
            continue;
        f.words.at++;
        keep(m, &f);
        break;
    }
    if (!has_whole || !may_use(m, members, rule, first, f.depth)) return;
    const bool required = members && weir_grammar_turn(m->grammar, rule, first) != WEIR_UNLIMITED;
    enter(m, whole->then, members ? add_member(m, &f, whole->hash, required) : f.below, f.depth);
}

/* A key that has no word has taken its `key_end`, or has none and is offered a marker. */
static void end_other_key(weir_matcher *m, const weir_match_frame *key, uint64_t hash,
                          weir_rule_id value)
{
    const weir_match_frame *members = &m->cells[key->below].frame;
    const weir_rule *rule = weir_grammar_rule(m->grammar, members->rule);
    for (uint32_t i = 0; i < rule->parts.count; i++)
        if (weir_grammar_word_at(m->grammar, rule, i)->hash == hash) return;
    if (has_used(m, members, hash)) return;
    const uint32_t below = add_member(m, key, hash, false);
    const weir_match_frame next = {
        .rule = value, .below = below, .role = WEIR_UNBEGUN, .depth = key->depth};
    if (rule->key_end)
        keep(m, &next);
    else
        offer(m, next);
}

static void offer_to_other_key(weir_matcher *m, weir_match_frame f, const weir_rule *rule)
{
    wants(m, SEVERAL);
    if (!is_byte(m->symbol)) {
        if (!rule->key_end && f.text.cursor.n_characters && !f.text.cursor.expecting)
            end_other_key(m, &f, f.text.hash, rule->other);
        return;
    }
    f.text.hash = weir_hash_word(f.text.hash, (uint64_t)m->symbol);
    if (!rule->key_end || m->symbol != rule->key_end || f.text.cursor.expecting) {
        if (weir_cursor_take(&f.text.cursor, rule->alphabet, m->symbol)) keep(m, &f);
    } else if (f.text.cursor.n_characters) {
        end_other_key(m, &f, f.text.hash, rule->other);
    }
}

static void offer_to_dfa_key(weir_matcher *m, weir_match_frame f, const weir_rule *rule)
{
    const weir_dfa_view view = weir_grammar_dfa(m->grammar, rule);
    const bool may_end = weir_dfa_may_end(&f.dfa.cursor, &view);
    if (may_end && !rule->key_end && !is_byte(m->symbol))
        end_other_key(m, &f, f.dfa.hash, rule->other);
    f.dfa.hash = weir_hash_word(f.dfa.hash, (uint64_t)m->symbol);
    if (may_end && rule->key_end && wants(m, rule->key_end))
        end_other_key(m, &f, f.dfa.hash, rule->other);
    else if (dfa_takes(m, &f, &view))
        keep(m, &f);
}

static void offer_to_key(weir_matcher *m, const weir_match_frame *f, const weir_rule *rule)
{
    const weir_match_frame *members = &m->cells[f->below].frame;
    weir_match_frame known = *f, other = *f, patterned = *f;
    known.role = WEIR_KNOWN_KEY;
    known.words.end = rule->parts.count;
    other.role = WEIR_OTHER_KEY;
    patterned.role = WEIR_DFA_KEY;
    patterned.dfa.start = m->n_text;
    offer_to_words(m, known, rule);
    if (may_use_other_key(m, members, rule)) offer_to_other_key(m, other, rule);
    for (uint32_t i = 0; i < rule->key_rules.count; i++) {
        patterned.rule = weir_grammar_key_rule(m->grammar, rule, i);
        const weir_rule *key = weir_grammar_rule(m->grammar, patterned.rule);
        if (may_use_other_key(m, members, key)) offer_to_dfa_key(m, patterned, key);
    }
}

static bool may_add_member(const weir_matcher *m, const weir_match_frame *f, const weir_rule *rule)
{
    const weir_grammar *g = m->grammar;
    if (f->members.n_required < rule->n_required || may_use_other_key(m, f, rule)) return true;
    for (uint32_t i = 0; i < rule->key_rules.count; i++)
        if (may_use_other_key(m, f, weir_grammar_rule(g, weir_grammar_key_rule(g, rule, i))))
            return true;
    for (uint32_t i = 0; i < rule->parts.count; i++)
        if (may_use(m, f, rule, i, f->depth)) return true;
    return false;
}

static void offer_to_members(weir_matcher *m, const weir_match_frame *f, const weir_rule *rule)
{
    const weir_rule_id lead = f->members.count ? rule->next_lead : rule->first_lead;
    if (may_enter(m, lead, f->depth) && may_add_member(m, f, rule)) {
        const weir_match_frame key = {
            .rule = f->rule, .below = push(m, f), .role = WEIR_BEFORE_KEY, .depth = f->depth};
        m->is_novel &= !rule->needs_text;
        enter_before(m, lead, &key);
    }
    if (f->members.n_required == rule->n_required && f->members.count >= rule->least)
        resume(m, f->below);
}

/* Keeps each reading that comes of this one by taking the symbol. */
static void offer(weir_matcher *m, weir_match_frame f)
{
    const weir_rule *rule = weir_grammar_rule(m->grammar, f.rule);
    switch (f.role) {
    case WEIR_UNBEGUN: enter(m, f.rule, f.below, f.depth); break;
    case WEIR_RULE_CHOICE:
        for (uint32_t i = 0; i < rule->parts.count && !is_over(m); i++)
            enter(m, weir_grammar_link(m->grammar, rule, i), f.below, f.depth);
        break;
    case WEIR_RULE_SEQUENCE: offer_to_sequence(m, f, rule); break;
    case WEIR_RULE_TEXT: offer_to_text(m, f, rule); break;
    case WEIR_RULE_BLANK:
    case WEIR_RULE_GAP: offer_to_space(m, f); break;
    case WEIR_RULE_ITEM_NUMBER: offer_to_item_number(m, f); break;
    case WEIR_RULE_STRING: offer_to_string(m, &f, rule); break;
    case WEIR_RULE_DFA: offer_to_dfa(m, f, rule); break;
    case WEIR_RULE_NUMBER:
    case WEIR_RULE_MULTIPLE: offer_to_number(m, &f, rule); break;
    case WEIR_RULE_LIST: offer_to_list(m, f, rule); break;
    case WEIR_RULE_MEMBERS: offer_to_members(m, &f, rule); break;
    case WEIR_BEFORE_KEY: offer_to_key(m, &f, rule); break;
    case WEIR_OTHER_KEY: offer_to_other_key(m, f, rule); break;
    case WEIR_DFA_KEY: offer_to_dfa_key(m, f, rule); break;
    case WEIR_BEFORE_ITEM: begin_item(m, f); break;
    case WEIR_IN_ITEM: end_item(m, &f); break;
    default: offer_to_words(m, f, rule); break;
    }
}

/* ---- States ---- */

weir_match weir_matcher_start(weir_matcher *m, weir_rule_id rule)
{
    const weir_match_frame f = {.rule = rule, .role = WEIR_UNBEGUN};
    m->n_tops = m->n_cells = 0;
    m->most_tops = 1;
    m->is_novel = true;
    push(m, &f); /* takes up cell 0 */
    keep(m, &f);
    return (weir_match){0, m->n_tops, m->n_cells, 0};
}

weir_match weir_matcher_advance(weir_matcher *m, weir_match from, uint32_t start, uint32_t n,
                                int symbol)
{
    const uint32_t first = m->n_tops = from.first + from.count;
    m->n_cells = from.n_cells;
    m->symbol = symbol;
    m->only_symbol = WEIR_NO_SYMBOL;
    m->stamp++;
    m->n_text = from.n_text;
    if (m->text && from.n_text == m->text_capacity)
        m->status = m->status_when_full;
    else if (m->text)
        m->text[from.n_text++] = (char)(is_byte(symbol) ? symbol : WEIR_MARKER_BYTE);
    for (uint32_t i = 0; i < n; i++) {
        /* Each later reading is left room to go on. */
        m->most_tops = first + m->most_readings - (n - 1 - i);
        m->is_novel = m->tops[from.first + start + i].is_novel;
        offer(m, m->tops[from.first + start + i]);
    }
    return (weir_match){first, m->status ? 0 : m->n_tops - first, m->n_cells, from.n_text};
}

weir_match weir_matcher_step(weir_matcher *m, weir_match from, int symbol)
{
    const weir_match match = weir_matcher_advance(m, from, 0, from.count, symbol);
    return m->text ? weir_drop_repeats(m, match) : match;
}

weir_match weir_matcher_step_one(weir_matcher *m, weir_match from, uint32_t reading, int symbol)
{
    const weir_match match = weir_matcher_advance(m, from, reading, 1, symbol);
    return m->text ? weir_drop_repeats(m, match) : match;
}

int weir_matcher_only_symbol(weir_matcher *m, weir_match from)
{
    weir_matcher_advance(m, from, 0, from.count, WEIR_PEEK);
    return m->only_symbol == SEVERAL ? WEIR_NO_SYMBOL : m->only_symbol;
}

bool weir_matcher_same(const weir_matcher *m, weir_match a, weir_match b)
{
    return a.count == b.count && a.n_text == b.n_text &&
           !memcmp((const char *)(m->tops + a.first), (const char *)(m->tops + b.first),
                   a.count * sizeof *m->tops);
}

static void mark_links(weir_matcher *m, const weir_match_frame *f)
{
    m->cells[f->below].stamp = m->cells[f->used].stamp = 1;
}

static void move_links(const weir_matcher *m, weir_match_frame *f)
{
    f->below = (uint32_t)m->cells[f->below].stamp;
    f->used = (uint32_t)m->cells[f->used].stamp;
}

/* Drops the cells that no reading stands on. Links lead only to earlier cells. Meanwhile a stamp
 * says whether its cell is wanted, and then where it goes. */
static void compact(weir_matcher *m, weir_match *match)
{
    weir_cell *cells = m->cells;
    const uint32_t n = match->n_cells;
    for (uint32_t i = 0; i < n; i++) cells[i].stamp = 0;
    for (uint32_t i = 0; i < match->count; i++) mark_links(m, &m->tops[i]);
    for (uint32_t i = n; i-- > 1;)
        if (cells[i].stamp) mark_links(m, &cells[i].frame);
    cells[0].stamp = 0;
    match->n_cells = 1;
    for (uint32_t i = 1; i < n; i++) {
        if (!cells[i].stamp) continue;
        cells[i].stamp = match->n_cells++;
        move_links(m, &cells[i].frame);
    }
    for (uint32_t i = 0; i < match->count; i++) move_links(m, &m->tops[i]);
    for (uint32_t i = 1; i < n; i++)
        if (cells[i].stamp) cells[cells[i].stamp] = (weir_cell){cells[i].frame, 0};
    m->n_cells_kept = match->n_cells;
}

weir_match weir_matcher_lower(weir_matcher *m, weir_match match, weir_match base)
{
    memmove(m->tops + base.first + base.count, m->tops + match.first,
            match.count * sizeof *m->tops);
    match.first = base.first + base.count;
    return match;
}

static bool needs_text(const weir_matcher *m, weir_match match)
{
    for (uint32_t i = 0; i < match.count; i++)
        for (uint32_t cell = m->tops[match.first + i].below; cell;
             cell = m->cells[cell].frame.below)
            if (weir_grammar_rule(m->grammar, m->cells[cell].frame.rule)->needs_text) return true;
    return false;
}

weir_match weir_matcher_settle(weir_matcher *m, weir_match match)
{
    const uint32_t kept = m->n_cells_kept;
    if (m->text && !needs_text(m, match)) match.n_text = 0;
    match = weir_matcher_lower(m, match, (weir_match){0});
    if (match.n_cells > kept + WEIR_MIN(kept + 64, (m->cells_capacity - kept) / 4))
        compact(m, &match);
    return match;
}

weir_opening weir_matcher_opening(const weir_matcher *m, weir_match match, bool whole_characters)
{
    weir_opening best = {0};
    const weir_alphabet *alphabet = NULL;
    bool are_alike = true;
    for (uint32_t i = 0; i < match.count; i++) {
        const weir_match_frame *f = &m->tops[match.first + i];
        if ((f->role != WEIR_RULE_STRING && f->role != WEIR_OTHER_KEY) || !f->is_novel ||
            (f->text.n_start && !f->text.is_unlike) ||
            !weir_cursor_is_open(&f->text.cursor, whole_characters)) {
            best.watched_by_all = ~0U;
            are_alike = false;
            continue;
        }
        const weir_rule *rule = weir_grammar_rule(m->grammar, f->rule);
        const uint32_t most = f->role == WEIR_OTHER_KEY ? WEIR_UNLIMITED : rule->most;
        const uint32_t room = most - f->text.cursor.n_characters;
        const unsigned watched = weir_alphabet_watches(rule->alphabet);
        best.watched_by_all |= watched;
        are_alike &= f->role == WEIR_RULE_STRING && (!alphabet || alphabet == rule->alphabet) &&
                     rule->alphabet->escapes;
        alphabet = rule->alphabet;
        if (!best.is_open || room > best.room)
            best = (weir_opening){true, room, watched, best.watched_by_all, i, false};
    }
    best.are_alike = are_alike;
    return best;
}

const weir_rule *weir_matcher_dfa_rule(const weir_matcher *m, weir_match match, uint32_t reading,
                                       weir_dfa_cursor *cursor)
{
    const weir_match_frame *f = &m->tops[match.first + reading];
    if ((f->role != WEIR_RULE_DFA && f->role != WEIR_DFA_KEY) || !f->is_novel) return NULL;
    *cursor = f->dfa.cursor;
    return weir_grammar_rule(m->grammar, f->rule);
}
