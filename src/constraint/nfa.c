#include "constraint/nfa.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "base/utf8.h"

enum { FIRST_NODE = WEIR_EMPTY_TEXT + 1, MAX_DEPTH = 200, MAX_EFFORT = 20000000 };

/* Of nodes and of formulas. A formula TUPLE is the main one, and then each lookbehind's. */
enum { OR, AND, NOT, CHARACTER, AFTER, TUPLE };

typedef struct {
    uint32_t kind, a, b; /* CHARACTER: a set and a node; AFTER: a bit of the context */
    /* Of the walks: */
    uint32_t stamp, is_open;
    uint32_t formula, context; /* its last expansion, if `context` is not 0 */
} node;

/* A formula's id is odd if it accepts the empty text. Above that bit it has a CHARACTER node, with
 * ATOM, or else a place in `formulas`, where a head of kind | count << 3 precedes the operands. */
enum { NO = 0, YES = 1, END = 3, FIRST_FORMULA = 4, ATOM = 1 << 30 };

/* What is known of the text so far. The low bits say which lookbehinds hold. */
enum { AT_START = 1 << WEIR_MAX_LOOKBEHINDS, KNOWN = AT_START << 1 };

#define BUFFERS_OF(n)                                                                              \
    {                                                                                              \
        &(n)->nodes, &(n)->intervals, &(n)->formulas, &(n)->sets, &(n)->operands, &(n)->visits     \
    }

void weir_nfa_init(weir_nfa *n, weir_quota *quota)
{
    *n = (weir_nfa){0};
    weir_buffer *const all[] = BUFFERS_OF(n);
    for (size_t i = 0; i < WEIR_COUNT(all); i++) all[i]->quota = quota;
}

void weir_nfa_free(weir_nfa *n)
{
    weir_buffer *const all[] = BUFFERS_OF(n);
    for (size_t i = 0; i < WEIR_COUNT(all); i++) weir_buffer_free(all[i]);
    weir_interner_free(&n->known_sets);
    weir_interner_free(&n->known_formulas);
}

bool weir_nfa_lacks_memory(const weir_nfa *n)
{
    return n->nodes.failed || n->intervals.failed || n->formulas.failed || n->sets.failed ||
           n->operands.failed || n->visits.failed;
}

bool weir_nfa_spend(weir_nfa *n, uint64_t effort)
{
    n->is_too_large |= (n->effort += effort) > MAX_EFFORT;
    return !n->is_too_large && !weir_nfa_lacks_memory(n);
}

/* ---- Nodes ---- */

static node *node_at(const weir_nfa *n, weir_node id)
{
    return (node *)(void *)n->nodes.data + (id - FIRST_NODE);
}

static weir_node add(weir_nfa *n, uint32_t kind, uint32_t a, uint32_t b)
{
    const weir_node id = FIRST_NODE + (weir_node)(n->nodes.length / sizeof(node));
    n->is_too_large |= id >= WEIR_MAX_NFA_NODES;
    if (!weir_nfa_spend(n, 4)) return WEIR_NO_TEXT;
    weir_buffer_append(&n->nodes, &(node){.kind = kind, .a = a, .b = b}, sizeof(node));
    return n->nodes.failed ? WEIR_NO_TEXT : id;
}

uint32_t weir_nfa_set(weir_nfa *n, weir_buffer *set)
{
    const size_t offset = n->intervals.length;
    weir_nfa_spend(n, 16 + set->length);
    weir_charset_normalise(set);
    weir_charset_absorb(&n->intervals, set);
    weir_interned *known = weir_intern(&n->known_sets, &n->intervals, offset);
    if (known && !known->value) {
        weir_buffer_append(&n->sets, known, sizeof *known);
        known->value = (uint32_t)(n->sets.length / sizeof *known);
    }
    return known ? known->value - 1 : 0;
}

uint32_t weir_nfa_interval(weir_nfa *n, uint32_t first, uint32_t last)
{
    weir_buffer set = {.quota = n->sets.quota};
    weir_charset_add(&set, first, last);
    return weir_nfa_set(n, &set);
}

weir_node weir_nfa_character(weir_nfa *n, uint32_t set, weir_node next)
{
    return next == WEIR_NO_TEXT ? next : add(n, CHARACTER, set, next);
}

weir_node weir_nfa_or(weir_nfa *n, weir_node a, weir_node b)
{
    if (a == WEIR_NO_TEXT || b == WEIR_ANY_TEXT) return b;
    return b == WEIR_NO_TEXT || a == WEIR_ANY_TEXT ? a : add(n, OR, a, b);
}

weir_node weir_nfa_and(weir_nfa *n, weir_node a, weir_node b)
{
    if (a == WEIR_ANY_TEXT || b == WEIR_NO_TEXT) return b;
    return b == WEIR_ANY_TEXT || a == WEIR_NO_TEXT ? a : add(n, AND, a, b);
}

weir_node weir_nfa_not(weir_nfa *n, weir_node a)
{
    return a <= WEIR_ANY_TEXT ? !a : add(n, NOT, a, 0);
}

weir_node weir_nfa_loop(weir_nfa *n, weir_node exit) { return add(n, OR, WEIR_NO_TEXT, exit); }

void weir_nfa_close_loop(weir_nfa *n, weir_node loop, weir_node body)
{
    if (loop >= FIRST_NODE) node_at(n, loop)->a = body;
}

weir_node weir_nfa_star(weir_nfa *n, uint32_t set, weir_node next)
{
    const weir_node loop = weir_nfa_loop(n, next);
    weir_nfa_close_loop(n, loop, weir_nfa_character(n, set, loop));
    return loop;
}

weir_node weir_nfa_after(weir_nfa *n, weir_node before)
{
    if (before == WEIR_EMPTY_TEXT) return add(n, AFTER, AT_START, 0);
    n->is_too_large |= n->n_lookbehinds == WEIR_MAX_LOOKBEHINDS;
    if (n->is_too_large) return WEIR_NO_TEXT;
    n->lookbehinds[n->n_lookbehinds] = before;
    return add(n, AFTER, 1U << n->n_lookbehinds++, 0);
}

weir_node weir_nfa_literal(weir_nfa *n, const char *text, size_t length, weir_node next)
{
    for (size_t end = length, at = length; at-- > 0 && next != WEIR_NO_TEXT;) {
        if ((text[at] & 0xc0) == 0x80) continue;
        uint32_t code;
        weir_utf8_decode(text + at, end - at, &code);
        next = weir_nfa_character(n, weir_nfa_interval(n, code, code), next);
        end = at;
    }
    return next;
}

uint64_t weir_nfa_hash(const weir_nfa *n, weir_node root)
{
    uint64_t hash = weir_hash_bytes(root, n->nodes.data, n->nodes.length);
    hash = weir_hash_bytes(hash, n->intervals.data, n->intervals.length);
    hash = weir_hash_bytes(hash, n->sets.data, n->sets.length);
    return weir_hash_bytes(hash, n->lookbehinds, sizeof n->lookbehinds);
}

/* ---- Formulas ---- */

static uint32_t *words_of(const weir_buffer *buffer) { return (void *)buffer->data; }
static size_t height_of(const weir_buffer *stack) { return stack->length / sizeof(uint32_t); }
static void push(weir_buffer *stack, uint32_t word)
{
    weir_buffer_append(stack, &word, sizeof word);
}

/* The head, which moves when a formula is added. NULL if it has no operands. */
static const uint32_t *head_of(const weir_nfa *n, uint32_t formula)
{
    if (formula < FIRST_FORMULA || formula & ATOM) return NULL;
    return words_of(&n->formulas) + (formula - FIRST_FORMULA) / 2;
}

static uint32_t intern(weir_nfa *n, uint32_t kind, const uint32_t *operands, size_t count,
                       bool accepts)
{
    const size_t offset = n->formulas.length;
    if (!weir_nfa_spend(n, 4 + count)) return NO;
    push(&n->formulas, kind | (uint32_t)count << 3);
    weir_buffer_append(&n->formulas, operands, count * sizeof *operands);
    const weir_interned *known = weir_intern(&n->known_formulas, &n->formulas, offset);
    return known ? FIRST_FORMULA + known->offset / 2 + accepts : NO;
}

static uint32_t negation_of(weir_nfa *n, uint32_t formula)
{
    const uint32_t *head = head_of(n, formula);
    if (head && (*head & 7) == NOT) return head[1];
    return formula <= YES ? !formula : intern(n, NOT, &formula, 1, !(formula & 1));
}

static void push_operand(weir_nfa *n, uint32_t kind, uint32_t formula)
{
    const uint32_t *head = head_of(n, formula);
    if (head && (*head & 7) == kind)
        weir_buffer_append(&n->operands, head + 1, (*head >> 3) * sizeof *head);
    else if (formula != (kind == OR ? NO : YES))
        push(&n->operands, formula);
}

static int ascending(const void *left, const void *right)
{
    const uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

/* Pops the operands from `base` up. */
static uint32_t join(weir_nfa *n, uint32_t kind, size_t base)
{
    const size_t count = height_of(&n->operands) - base;
    if (!count) return kind == OR ? NO : YES;
    uint32_t *operands = words_of(&n->operands) + base;
    if (count > 1) qsort(operands, count, sizeof *operands, ascending);
    weir_nfa_spend(n, 2 * count);
    size_t n_distinct = 0, n_accepting = 0;
    for (size_t i = 0; i < count; i++) {
        if (n_distinct && operands[i] == operands[n_distinct - 1]) continue;
        n_accepting += operands[i] & 1;
        operands[n_distinct++] = operands[i];
    }
    const bool accepts = kind == OR ? n_accepting > 0 : n_accepting == n_distinct;
    const bool is_settled = n_distinct == 1 || operands[0] <= YES;
    const uint32_t formula =
        is_settled ? operands[0] : intern(n, kind, operands, n_distinct, accepts);
    weir_buffer_truncate(&n->operands, base * sizeof *operands);
    return formula;
}

static bool may_go_deeper(weir_nfa *n)
{
    n->is_too_large |= n->depth == MAX_DEPTH;
    return weir_nfa_spend(n, 1);
}

/* Pushes each node that choices alone lead to from `root`, once, on the visits. Choices are among
 * them. */
static void visit(weir_nfa *n, weir_node root)
{
    const uint32_t stamp = ++n->stamp;
    size_t at = height_of(&n->visits);
    for (push(&n->visits, root); at < height_of(&n->visits); at++) {
        const weir_node id = words_of(&n->visits)[at];
        if (id < FIRST_NODE || node_at(n, id)->kind != OR) continue;
        const weir_node both[] = {node_at(n, id)->a, node_at(n, id)->b};
        for (size_t i = 0; i < WEIR_COUNT(both); i++) {
            if (both[i] >= FIRST_NODE && node_at(n, both[i])->stamp == stamp) continue;
            if (both[i] >= FIRST_NODE) node_at(n, both[i])->stamp = stamp;
            push(&n->visits, both[i]);
        }
    }
}

static uint32_t expand(weir_nfa *n, weir_node id, uint32_t context);

/* A loop whose body is only an assertion comes back to it, and adds nothing. */
static uint32_t expand_conjunction(weir_nfa *n, node *at, uint32_t context)
{
    if (at->is_open) return n->n_cycles++, NO;
    const size_t base = height_of(&n->operands);
    at->is_open = true;
    const uint32_t first = expand(n, at->a, context);
    push_operand(n, AND, first);
    if (first != NO) push_operand(n, AND, expand(n, at->b, context));
    at->is_open = false;
    return join(n, AND, base);
}

static uint32_t expand_choice(weir_nfa *n, weir_node id, uint32_t context)
{
    const size_t base = height_of(&n->operands), first = height_of(&n->visits);
    visit(n, id);
    for (size_t i = first; i < height_of(&n->visits) && weir_nfa_spend(n, 2); i++) {
        const weir_node option = words_of(&n->visits)[i];
        if (option < FIRST_NODE || node_at(n, option)->kind != OR)
            push_operand(n, OR, expand(n, option, context));
    }
    weir_buffer_truncate(&n->visits, first * sizeof id);
    return join(n, OR, base);
}

/* The formula for a node, in terms of those that take a character. */
static uint32_t expand(weir_nfa *n, weir_node id, uint32_t context)
{
    if (id < FIRST_NODE) return id == WEIR_EMPTY_TEXT ? END : id;
    node *at = node_at(n, id);
    if (at->kind == CHARACTER) return ATOM | id << 1;
    if (at->kind == AFTER) return context & at->a ? YES : NO;
    if (at->context == context) return at->formula;
    if (!may_go_deeper(n)) return NO;
    const uint32_t n_cycles = n->n_cycles;
    n->depth++;
    if (at->kind == NOT)
        at->formula = negation_of(n, expand(n, at->a, context));
    else
        at->formula =
            at->kind == OR ? expand_choice(n, id, context) : expand_conjunction(n, at, context);
    n->depth--;
    at->context = n->n_cycles == n_cycles ? context : 0;
    return at->formula;
}

static bool set_has(const weir_nfa *n, uint32_t set, uint32_t code)
{
    const weir_interned *place = (const weir_interned *)(const void *)n->sets.data + set;
    const weir_interval *first = (const void *)(n->intervals.data + place->offset);
    size_t count = place->length / sizeof *first;
    for (size_t half; (half = count / 2); count -= half)
        if (first[half].first <= code) first += half;
    return count && first->first <= code && code <= first->last;
}

static uint32_t derive(weir_nfa *n, uint32_t formula, uint32_t code, uint32_t context)
{
    if (formula < FIRST_FORMULA) return formula == YES;
    if (!may_go_deeper(n)) return NO;
    if (formula & ATOM) {
        const node *at = node_at(n, (formula - ATOM) / 2);
        return set_has(n, at->a, code) ? expand(n, at->b, context) : NO;
    }
    const uint32_t kind = *head_of(n, formula) & 7, count = *head_of(n, formula) >> 3;
    const size_t base = height_of(&n->operands);
    uint32_t last = NO;
    n->depth++;
    for (uint32_t i = 1; i <= count; i++) {
        last = derive(n, head_of(n, formula)[i], code, context);
        if (kind != NOT) push_operand(n, kind, last);
        if (last == (kind == OR ? YES : NO)) break;
    }
    n->depth--;
    return kind == NOT ? negation_of(n, last) : join(n, kind, base);
}

/* ---- States ---- */

static uint32_t state_of(weir_nfa *n, const uint32_t *parts)
{
    if (!n->n_lookbehinds || parts[0] <= YES) return parts[0];
    return intern(n, TUPLE, parts, 1 + n->n_lookbehinds, parts[0] & 1);
}

/* In these two, a lookbehind depends only on those before it. */
uint32_t weir_nfa_start(weir_nfa *n, weir_node root)
{
    uint32_t parts[1 + WEIR_MAX_LOOKBEHINDS], context = KNOWN | AT_START;
    for (uint32_t i = 0; i < n->n_lookbehinds; i++) {
        parts[1 + i] = expand(n, n->lookbehinds[i], context);
        context |= (parts[1 + i] & 1) << i;
    }
    parts[0] = expand(n, root, context);
    return state_of(n, parts);
}

uint32_t weir_nfa_step(weir_nfa *n, uint32_t state, uint32_t code)
{
    if (!n->n_lookbehinds || state <= YES) return derive(n, state, code, KNOWN);
    uint32_t parts[1 + WEIR_MAX_LOOKBEHINDS], context = KNOWN;
    memcpy(parts, head_of(n, state) + 1, (1 + n->n_lookbehinds) * sizeof *parts);
    for (uint32_t i = 0; i < n->n_lookbehinds; i++) {
        parts[1 + i] = derive(n, parts[1 + i], code, context);
        context |= (parts[1 + i] & 1) << i;
    }
    parts[0] = derive(n, parts[0], code, context);
    return state_of(n, parts);
}

bool weir_nfa_accepts(weir_nfa *n, weir_node root, const char *text, size_t length)
{
    uint32_t state = weir_nfa_start(n, root);
    for (size_t at = 0; at < length && state > YES;) {
        uint32_t code;
        at += weir_utf8_decode(text + at, length - at, &code);
        state = weir_nfa_step(n, state, code);
    }
    return state & 1;
}
