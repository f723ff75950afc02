/* Finds the tokens that may come next, by walking the trie of the vocabulary. Inside a string
 * nearly all tokens are plain text, and whole branches are settled at once. */
#include "constraint/constraint.h"

#include "base/numbers.h"

static void allow_up_to(uint8_t *restrict allowed, const uint16_t *restrict lengths, size_t n,
                        uint16_t longest)
{
    enum { BLOCK = 16 }; /* of a fixed size, which compilers vectorise at -O2 */
    size_t i = 0;
    for (; i + BLOCK <= n; i += BLOCK)
        for (size_t j = 0; j < BLOCK; j++) allowed[i + j] |= lengths[i + j] <= longest;
    for (; i < n; i++) allowed[i] |= lengths[i] <= longest;
}

/* The tokens of the nodes from `first` up to `end`. */
static void allow_nodes(weir_constraint *c, uint32_t first, uint32_t end)
{
    const weir_trie_node *nodes = c->lexicon->nodes;
    const uint32_t rank = nodes[first].first_rank, n = nodes[end].first_rank - rank;
    if (n == 1)
        c->allowed[rank] = 1;
    else if (n)
        memset(c->allowed + rank, 1, n);
}

static bool begins_character(int byte) { return (byte & 0xc0) != 0x80; }

static void allow_below(weir_constraint *c, uint32_t at, weir_match match, uint32_t n_characters);

/* ---- Inside an automaton, which is followed without the matcher ---- */

typedef struct {
    weir_constraint *c;
    weir_match match;
    uint32_t reading;
    weir_dfa_view view;
    int key_end;
} dfa_walk;

/* The bytes since `match`, from the last. */
typedef struct path {
    const struct path *before;
    int byte;
} path;

static weir_match replay(const dfa_walk *w, const path *p)
{
    weir_matcher *m = &w->c->matcher;
    if (!p->before) return weir_matcher_step_one(m, w->match, w->reading, p->byte);
    return weir_matcher_step(m, replay(w, p->before), p->byte);
}

/* Allows the tokens at a node, whose bytes, of `n_characters`, led to `cursor`. True if their
 * lengths alone also settle those below. */
static bool allow_at_once(const dfa_walk *w, const weir_dfa_cursor *cursor, uint32_t at,
                          uint32_t n_characters)
{
    const weir_lexicon *x = w->c->lexicon;
    const weir_trie_node *node = &x->nodes[at];
    allow_nodes(w->c, at, at + 1);
    if (node->end == at + 1) return true;
    if (cursor->form > WEIR_DFA_FOUR_BYTES) return false;
    n_characters -= cursor->form && n_characters; /* the state is still the one before it */
    const weir_dfa_state *state = &w->view.states[cursor->state];
    const uint32_t left = w->view.most - cursor->n_characters;
    uint32_t room = 0;
    for (unsigned r = 0; r < WEIR_N_REPERTOIRES; r++)
        room = WEIR_MAX(room, node->repertoires >> r & 1 ? state->room[r] : 0U);
    room = WEIR_MIN(room, left - WEIR_MIN(left, state->farthest));
    if (room && node->longest <= n_characters + room) return allow_nodes(w->c, at, node->end), true;
    if (!node->repertoires || room < WEIR_MIN(left, state->reach)) return false;
    const uint32_t first = node->first_rank, n = x->nodes[node->end].first_rank - first;
    allow_up_to(w->c->allowed + first, x->lengths + first, n, (uint16_t)(n_characters + room));
    return true;
}

static void allow_in_dfa(const dfa_walk *w, uint32_t at, weir_dfa_cursor cursor, const path *before,
                         uint32_t n_characters)
{
    const weir_trie_node *nodes = w->c->lexicon->nodes;
    const bool may_end = weir_dfa_may_end(&cursor, &w->view);
    for (uint32_t child = at + 1; child < nodes[at].end; child = nodes[child].end) {
        const weir_trie_node *node = &nodes[child];
        const path p = {before, node->byte};
        const uint32_t n = n_characters + begins_character(p.byte);
        weir_dfa_cursor next = cursor;
        /* Whatever follows a string starts with one of these, or with a marker. */
        if (may_end && (p.byte == '"' || p.byte == '\n' || p.byte == '<' || p.byte == w->key_end)) {
            const weir_match match = replay(w, &p);
            if (match.count) allow_below(w->c, child, match, n);
        } else if (weir_dfa_take(&next, &w->view, p.byte) && !allow_at_once(w, &next, child, n)) {
            allow_in_dfa(w, child, next, &p, n);
        }
    }
}

/* Takes each reading on its own, if any is in an automaton. */
static bool allow_by_automata(weir_constraint *c, uint32_t at, weir_match match,
                              uint32_t n_characters)
{
    const weir_trie_node *nodes = c->lexicon->nodes;
    weir_dfa_cursor cursor;
    uint32_t first = 0;
    while (first < match.count && !weir_matcher_dfa_rule(&c->matcher, match, first, &cursor))
        first++;
    if (first == match.count) return false;
    for (uint32_t i = 0; i < match.count; i++) {
        const weir_rule *rule = weir_matcher_dfa_rule(&c->matcher, match, i, &cursor);
        if (rule) {
            const dfa_walk w = {c, match, i, weir_grammar_dfa(&c->grammar, rule), rule->key_end};
            allow_in_dfa(&w, at, cursor, NULL, n_characters);
        }
        for (uint32_t child = at + 1; !rule && child < nodes[at].end; child = nodes[child].end) {
            const int byte = nodes[child].byte;
            const weir_match next = weir_matcher_step_one(&c->matcher, match, i, byte);
            if (next.count) allow_below(c, child, next, n_characters + begins_character(byte));
        }
    }
    return true;
}

/* ---- Elsewhere ---- */

/* Allows the tokens at and below a node whose bytes, of `n_characters`, led to `match`. */
static void allow_below(weir_constraint *c, uint32_t at, weir_match match, uint32_t n_characters)
{
    const weir_trie_node *nodes = c->lexicon->nodes;
    allow_nodes(c, at, at + 1);
    if (nodes[at].end == at + 1 || allow_by_automata(c, at, match, n_characters)) return;
    const weir_opening open = weir_matcher_opening(&c->matcher, match, at == 0);
    const uint64_t longest = (uint64_t)n_characters + open.room;
    for (uint32_t child = at + 1; child < nodes[at].end; child = nodes[child].end) {
        const weir_trie_node *node = &nodes[child];
        const uint32_t first = node->first_rank, n = nodes[node->end].first_rank - first;
        const bool plain = open.is_open && !(node->classes & open.watched);
        if (plain && node->longest <= longest) {
            memset(c->allowed + first, 1, n);
        } else if (plain && open.watched_by_all != ~0U && !(node->classes & open.watched_by_all)) {
            allow_up_to(c->allowed + first, c->lexicon->lengths + first, n, (uint16_t)longest);
        } else {
            const weir_match next =
                open.are_alike && !(node->classes & WEIR_CLASS_QUOTE)
                    ? weir_matcher_step_one(&c->matcher, match, open.roomiest, node->byte)
                    : weir_matcher_step(&c->matcher, match, node->byte);
            if (next.count)
                allow_below(c, child, next, n_characters + begins_character(node->byte));
        }
    }
}

static void allow_symbol(weir_constraint *c, int symbol)
{
    c->allowed[c->lexicon->n_texts + (uint32_t)(symbol - WEIR_SYMBOL_MARKER)] =
        weir_step_symbol(&c->triggers, &c->matcher, c->match, symbol).count > 0;
}

void weir_constraint_prepare(weir_constraint *c)
{
    if (c->knows_allowed || weir_constraint_is_idle(c)) return;
    memset(c->allowed, 0, c->lexicon->n_ranks);
    allow_below(c, 0, c->match, 0);
    for (size_t i = 0; i < c->grammar.n_markers; i++) allow_symbol(c, WEIR_SYMBOL_MARKER + (int)i);
    allow_symbol(c, WEIR_SYMBOL_END);
    c->knows_allowed = true;
}
