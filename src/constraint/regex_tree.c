/* Turns a pattern's tree into nodes, from the end backwards.
 *
 * A backreference is not regular, but it is once its group has a fixed text. So a group that is
 * referred to becomes a choice among its shortest texts, each with its own copy of what follows. */
#include "constraint/regex_tree.h"

#include "base/numbers.h"
#include "constraint/dfa.h"

typedef struct {
    weir_nfa *nfa;
    weir_re_tree *trees;
    weir_capture *captures;
    uint32_t n_referred_to, n_fixed; /* of those */
} emitter;

static weir_node emit(emitter *e, uint32_t id, weir_node next);

/* Counts that no automaton here could follow are rounded, outwards if the language is wide. */
static weir_node emit_repeat(emitter *e, weir_re_tree t, weir_node next)
{
    weir_nfa *n = e->nfa;
    if (t.most != WEIR_RE_UNBOUNDED && t.most > WEIR_MAX_DFA_STATES)
        t.most = t.is_wide ? WEIR_RE_UNBOUNDED : WEIR_MAX_DFA_STATES;
    if (t.least > WEIR_MAX_DFA_STATES && !t.is_wide) return WEIR_NO_TEXT;
    t.least = WEIR_MIN(t.least, WEIR_MAX_DFA_STATES);
    weir_node rest = next;
    if (t.most == WEIR_RE_UNBOUNDED) {
        const weir_node loop = weir_nfa_loop(n, next), body = emit(e, t.a, loop);
        weir_nfa_close_loop(n, loop, body);
        rest = t.least ? body : loop;
        t.most = t.least -= t.least > 0;
    }
    for (uint32_t i = t.most; i > 0 && weir_nfa_spend(n, 1); i--) {
        rest = emit(e, t.a, rest);
        if (i > t.least) rest = weir_nfa_or(n, rest, next);
    }
    return rest;
}

/* The tree, after any text. */
static weir_node emit_search(emitter *e, uint32_t id, weir_node next)
{
    const weir_node match = emit(e, id, next);
    if (e->trees[id].is_anchored) return match;
    return weir_nfa_star(e->nfa, weir_nfa_interval(e->nfa, 0, WEIR_LAST_CODE), match);
}

static weir_node emit_once(emitter *e, weir_re_tree *look)
{
    if (!look->b && look->kind == WEIR_RE_AHEAD) look->b = emit(e, look->a, WEIR_ANY_TEXT);
    if (!look->b && look->kind == WEIR_RE_BEHIND)
        look->b = weir_nfa_after(e->nfa, emit_search(e, look->a, WEIR_EMPTY_TEXT));
    return look->b;
}

/* A wide language must also have the group's other texts, with references that are unknown. They
 * can be told from the listed ones only if each is one character. */
static weir_node emit_capture(emitter *e, weir_re_tree t, weir_node next)
{
    weir_nfa *n = e->nfa;
    weir_capture *group = &e->captures[t.group];
    if (!group->is_referred_to || (t.is_wide && e->trees[t.a].kind != WEIR_RE_SET))
        return emit(e, t.a, emit(e, t.b, next));
    n->is_inexact = true;
    if (!group->is_listed) {
        const uint32_t most = e->n_referred_to > 2 ? 2 : e->n_referred_to > 1 ? 16 : 128;
        group->is_listed = true;
        group->texts.quota = n->nodes.quota;
        weir_list_shortest_texts(n, emit(e, group->body, WEIR_EMPTY_TEXT), most, &group->texts);
    }
    weir_node all = WEIR_NO_TEXT, listed = WEIR_NO_TEXT;
    e->n_fixed++;
    for (size_t at = 0, length; at < group->texts.length && weir_nfa_spend(n, 1);
         at += length + 1) {
        const char *text = group->text = group->texts.data + at;
        length = strlen(text);
        all = weir_nfa_or(n, all, weir_nfa_literal(n, text, length, emit(e, t.b, next)));
        listed = weir_nfa_or(n, listed, weir_nfa_literal(n, text, length, WEIR_ANY_TEXT));
    }
    e->n_fixed--;
    group->text = NULL;
    if (!t.is_wide) return all;
    const weir_node any = emit(e, t.a, emit(e, t.b, next));
    return weir_nfa_or(n, all, weir_nfa_and(n, any, weir_nfa_not(n, listed)));
}

static weir_node emit_reference(emitter *e, weir_re_tree t, weir_node next)
{
    weir_nfa *n = e->nfa;
    const char *text = e->captures[t.group].text;
    n->is_inexact = true;
    if (text) return weir_nfa_literal(n, text, strlen(text), next);
    return t.is_wide ? weir_nfa_star(n, weir_nfa_interval(n, 0, WEIR_LAST_CODE), next)
                     : WEIR_NO_TEXT;
}

static weir_node emit(emitter *e, uint32_t id, weir_node next)
{
    weir_nfa *n = e->nfa;
    if (!weir_nfa_spend(n, 1)) return WEIR_NO_TEXT;
    weir_re_tree *t = &e->trees[id];
    weir_node node = WEIR_NO_TEXT;
    switch (t->kind) {
    case WEIR_RE_EMPTY: return next;
    case WEIR_RE_SET: return weir_nfa_character(n, t->a, next);
    case WEIR_RE_REPEAT: return emit_repeat(e, *t, next);
    case WEIR_RE_CAPTURE: return emit_capture(e, *t, next);
    case WEIR_RE_REFERENCE: return emit_reference(e, *t, next);
    case WEIR_RE_SEQUENCE:
        for (; e->trees[id].kind == WEIR_RE_SEQUENCE; id = e->trees[id].a)
            next = emit(e, e->trees[id].b, next);
        return emit(e, id, next);
    case WEIR_RE_CHOICE:
        for (; e->trees[id].kind == WEIR_RE_CHOICE; id = e->trees[id].a)
            node = weir_nfa_or(n, node, emit(e, e->trees[id].b, next));
        return weir_nfa_or(n, node, emit(e, id, next));
    case WEIR_RE_START: node = weir_nfa_after(n, WEIR_EMPTY_TEXT); break;
    case WEIR_RE_END: node = WEIR_EMPTY_TEXT; break;
    default: /* a lookaround does not depend on what follows, so it is made once */
        node =
            t->kind == WEIR_RE_AHEAD && e->n_fixed ? emit(e, t->a, WEIR_ANY_TEXT) : emit_once(e, t);
        if (t->is_negated) node = weir_nfa_not(n, node);
    }
    return weir_nfa_and(n, node, next);
}

weir_node weir_regex_emit(weir_nfa *n, weir_re_tree *trees, weir_capture *captures, uint32_t root)
{
    emitter e = {.nfa = n, .trees = trees, .captures = captures};
    for (size_t i = 1; i <= WEIR_MAX_CAPTURES; i++) e.n_referred_to += captures[i].is_referred_to;
    const weir_node node = emit_search(&e, root, WEIR_ANY_TEXT);
    for (size_t i = 1; i <= WEIR_MAX_CAPTURES; i++) weir_buffer_free(&captures[i].texts);
    return node;
}
